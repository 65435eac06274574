"""Copies among texts."""

from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from dgbench.harness.core.matches import Indices
from dgbench.harness.data.duplicates import sketches
from dgbench.harness.data.duplicates.near import pairs_within

TEXT_REACH = 0.6  # between unit vectors: about four shingles in five are shared
FEWEST_BYTES = 48  # in a shorter text, one word is too much of it
FIRST_WORDS = 7
PUNCTUATION = r"""[.,!?"']+"""
UNSPACED = r"([\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}])"


def first_words(frame: pd.DataFrame) -> pd.DataFrame:
    """Texts as a table of their first words, which shows whether they come from a template."""
    columns = []
    for _, column in frame.items():
        texts = pc.utf8_trim_whitespace(pc.utf8_lower(_texts(column)))
        start = pc.utf8_slice_codeunits(texts, 0, 16 * FIRST_WORDS)
        plain = pc.utf8_trim_whitespace(pc.replace_substring_regex(start, PUNCTUATION, " "))
        spaced = pc.replace_substring_regex(plain, UNSPACED, r"\1 ")
        words = pc.utf8_split_whitespace(spaced, max_splits=FIRST_WORDS)
        padded = pc.list_slice(words, 0, FIRST_WORDS, return_fixed_size_list=True)
        columns += [pc.list_element(padded, place) for place in range(FIRST_WORDS)]
        has_more = pc.greater(pc.list_value_length(words), FIRST_WORDS)
        columns.append(pc.if_else(pc.or_(has_more, pc.not_equal(start, texts)), texts, ""))
    table: pd.DataFrame = pa.table(columns, names=list(map(str, range(len(columns))))).to_pandas()
    return table


def _texts(column: "pd.Series[Any]") -> pa.Array:
    return pa.chunked_array([pa.array(column.astype("str"))]).combine_chunks().fill_null("")


def near_texts(frame: pd.DataFrame, rows: Indices) -> Indices:
    columns = [_texts(column).take(rows) for _, column in frame.items()]
    texts = pc.binary_join_element_wise(*columns, pa.scalar("", "large_string"))
    is_long = pc.binary_length(texts).to_numpy() >= FEWEST_BYTES
    vectors = sketches.shingles(texts)
    return pairs_within(vectors, TEXT_REACH * (is_long & vectors.any(axis=1)))
