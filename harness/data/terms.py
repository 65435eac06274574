"""The words of a text in any script, and the terms that a bag of words counts.

Exported models rest on these rules, so a change to them needs a field in `TextColumn`.
"""

import re
import unicodedata
import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dgbench.harness.core.dataset import MOST_TERMS, TERM_BITS

HAN_AND_KANA = "\u3040-\u30ff\u3400-\u9fff\U00020000-\U0003ffff"
UNSPACED = f"{HAN_AND_KANA}\u0e00-\u109f\u1780-\u17ff"  # and Thai, Lao, Tibetan, Myanmar and Khmer
# Python's \w lacks the combining marks, such as Hindi's vowels, and would cut a word at each.
MARKS = "".join(c for c in map(chr, range(2**16)) if unicodedata.category(c).startswith("M"))
LETTER, CHARACTER = rf"[^\W{UNSPACED}]", f"[{UNSPACED}][{MARKS}]*+"
WORD = rf"{LETTER}+(?:(?:[{MARKS}\u200c\u200d]+|'(?={LETTER})){LETTER}*)*"
TOKEN = re.compile(rf"{WORD}|{CHARACTER}|\S")
CHARACTER_PAIR = re.compile(f"(?![{MARKS}])(?=({CHARACTER}{CHARACTER}))")
PIECE = 4  # characters: enough to match a word's other forms and misspellings
MIXER = np.uint64(0x9E3779B97F4A7C15)


def words(text: str) -> list[str]:
    """With punctuation and emoji. Where a script has no spaces: its characters, and their pairs."""
    plain = _plain(text)
    return TOKEN.findall(plain) + CHARACTER_PAIR.findall(plain)


def hashed_terms(texts: Sequence[str]) -> NDArray[np.uint32]:
    """Of one row's texts, in rising order and with repeats. The bits above `TERM_BITS` group them.

    Each text's words and pairs of words are a group. The pieces of all the texts are group 0.
    """
    plain = [_plain(text) for text in texts]
    # A Han character says as much as a piece does. A Korean syllable falls into its letters.
    spelt = unicodedata.normalize("NFD", re.sub(f"[{HAN_AND_KANA}]+", "", " ".join(plain)))
    found = [_runs(np.frombuffer(f" {spelt} ".encode("utf-32-le"), "<u4"), PIECE)]
    for place, text in enumerate(plain):
        tokens = np.array([zlib.crc32(token.encode()) for token in TOKEN.findall(text)], np.uint32)
        group = 1 + place % (2 ** (32 - TERM_BITS) - 1)
        found += [_runs(tokens, length) + np.uint32(group << TERM_BITS) for length in (1, 2)]
    return np.sort(np.concatenate([terms[: MOST_TERMS // len(found)] for terms in found]))


def _plain(text: str) -> str:
    folded = unicodedata.normalize("NFKC", text).casefold()
    return " ".join(folded.replace("\N{RIGHT SINGLE QUOTATION MARK}", "'").split())


def _runs(codes: NDArray[Any], length: int) -> NDArray[np.uint32]:
    """A hash of each run of so many codes."""
    mixed = np.zeros(max(len(codes) - length + 1, 0), np.uint64)
    for start in range(length):
        mixed = (mixed ^ (mixed >> np.uint64(32)) ^ codes[start : start + len(mixed)]) * MIXER
    return (mixed >> np.uint64(64 - TERM_BITS)).astype(np.uint32)
