"""Names that are probably two spellings of one."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterator
from decimal import Decimal
from itertools import combinations

MOST_NAMES = 20_000  # among more, typos are not looked for
LONG_WORD = 7  # letters; so long a word is seldom another with one letter more or two swapped

Words = tuple[str, ...]
# A number, with its sign at the start; a word; or a sign that means something, as in A+ or <50K.
TOKEN = re.compile(r"(?:^-)?\d+(?:\.\d+)?|[^\W\d_]+|-$|[^\w\s!\"'(),\-./:;?\[\]\u2010-\u2027]")


def similar_pairs(
    names: list[str], looks_stray: Callable[[int, int], bool]
) -> list[tuple[int, int]]:
    """Pairs of places in `names`. Names with different numbers in them are never similar.

    One letter also tells horse from house, so such a pair counts only if `looks_stray` finds that
    one of the two is used as a mistake would be.
    """
    words = [_words(name) for name in names]
    first: dict[str, int] = {}
    pairs = []
    for place, tokens in enumerate(words):
        key = _joined(tokens)
        if tokens and first.setdefault(key, place) != place:
            pairs.append((first[key], place))
    for key, place in first.items():
        pairs += [(first[single], place) for single in _singulars(key) if single in first]

    distinct = {words[place]: place for place in first.values()}
    close = list(_one_slip_apart(distinct)) if len(names) <= MOST_NAMES else []
    # Where many names are so close, they are codes.
    if len(close) <= max(5, len(names) // 4):
        pairs += [(a, b) for a, b, surely in close if surely or looks_stray(a, b)]
    return sorted({(min(pair), max(pair)) for pair in pairs})


def have_same_words(name: str, other: str) -> bool:
    """Whether they differ only by punctuation, accents or leading zeros, and are no numbers."""
    return _joined(_words(name)) == _joined(_words(other)) and any(map(str.isalpha, name))


def _joined(tokens: Words) -> str:
    return "".join(token if token.isalpha() else f" {token} " for token in tokens)


def _words(name: str) -> Words:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name.strip()).replace("&", " and ")
    plain = re.sub("[\u0300-\u036f\u200b-\u200f\ufeff]", "", unicodedata.normalize("NFKD", spaced))
    tokens = TOKEN.findall(plain.casefold())
    return tuple(_number(token) if token[-1].isdecimal() else token for token in tokens)


def _number(token: str) -> str:
    digits = format(Decimal(token), "f")
    return digits.rstrip("0").rstrip(".") if "." in digits else digits


def _singulars(key: str) -> list[str]:
    endings = {"s": "", "es": "", "ies": "y"}
    stems = (key[: -len(end)] + single for end, single in endings.items() if key.endswith(end))
    return [stem for stem in stems if stem[-3:].isalpha() and len(stem) >= 3]


def _one_slip_apart(names: dict[Words, int]) -> Iterator[tuple[int, int, bool]]:
    """Names alike but for a slip in one word, and whether that alone shows a mistake."""
    # Two such words become the same once a letter is taken from one of them, or from both.
    buckets: dict[tuple[Words, str, Words], dict[str, int]] = defaultdict(dict)
    for words, place in names.items():
        for at, word in enumerate(words):
            if word.isalpha() and 3 <= len(word) <= 30:
                for cut in range(len(word) + 1):
                    buckets[words[:at], word[:cut] + word[cut + 1 :], words[at + 1 :]][word] = place
    found = {}
    for bucket in buckets.values():
        for (word, a), (other, b) in combinations(bucket.items(), 2):
            length, swapped = max(len(word), len(other)), _is_swap(word, other)
            uneven = len(word) != len(other)
            changed = not uneven and sum(x != y for x, y in zip(word, other, strict=True)) == 1
            if swapped or (length > 3 and (uneven or changed)):
                found[a, b] = length >= LONG_WORD and not changed
    return ((a, b, surely) for (a, b), surely in found.items())


def _is_swap(word: str, other: str) -> bool:
    swaps = (word[:i] + word[i + 1] + word[i] + word[i + 2 :] for i in range(len(word) - 1))
    return other in swaps
