"""Names that are certainly two spellings of one, such as `dog` and `Dog`."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from itertools import combinations

import numpy as np
import pandas as pd

from dgbench.harness.core.matches import Indices
from dgbench.harness.data.coded_table import number
from dgbench.harness.data.messages import quoted

SHORT = 2  # characters, up to which case may tell names apart: the letters a and A, Co and CO
ANSWERS = {"y", "n", "no", "ok", "t", "f", "m"}  # short, but typed in either case
STRAY = 0.1  # of the other spelling's examples, up to which a name looks like a slip
PAIRS_SHOWN = 3


def spelling_key(name: str, keep_case: bool = False) -> str:
    """The same for names that differ only by case, spacing, a last full stop or Unicode form."""
    visible = re.sub("[\u200b\ufeff]", "", unicodedata.normalize("NFC", name))
    spaced = re.sub(r"(?<=[^\W_])_(?=[^\W_])", " ", visible)
    tidy = re.sub(r"(?<=\w)\.$", "", " ".join(spaced.split()))
    return tidy if keep_case else tidy.casefold()


def is_case_meant(
    names: list[str], are_both_used: Callable[[int, int], bool] = lambda a, b: True
) -> bool:
    """Whether some short names, by their places, differ by case alone."""
    return any(
        len(key) <= SHORT
        and key not in ANSWERS
        and spelling_key(names[a], keep_case=True) != spelling_key(names[b], keep_case=True)
        and are_both_used(a, b)
        for key, places in _alike(names).items()
        for a, b in combinations(places, 2)
    )


def merge_spellings(table: pd.DataFrame) -> list[str]:
    """Gives each domain, class and id one spelling, in place, and says what changed."""
    found = list(_merge(table, "domain", "Domain"))
    if not pd.api.types.is_float_dtype(table["label"]):
        found += _merge(table, "label", "Class")
    for column, noun in (("split_group", "Split group"), ("object", "Object")):
        codes, names = number(table[column]) if column in table else (np.arange(0), [])
        found += _renamed(table, column, noun, codes, names, first_spellings(names))
    return found


def first_spellings(ids: list[str]) -> Indices:
    """For each id, the place of the first like it, as P007 and p-7, or 00007 and 7, are."""
    keys = pd.Series(ids, dtype=str).str.normalize("NFKC").str.lower()
    keys = keys.str.replace("^[ ']+|[\u200b\ufeff]", "", regex=True).str.strip()
    keys = keys.str.replace(r"([a-z])[-_ ]+([0-9])", r"\1\2", regex=True)
    keys = keys.str.replace(r"(^|[^0-9.])0+([0-9])", r"\1\2", regex=True)
    return np.flatnonzero(~keys.duplicated())[pd.factorize(keys)[0]]


def _merge(table: pd.DataFrame, column: str, noun: str) -> Iterator[str]:
    codes, names = number(table[column])
    if not _alike(names):
        return
    sizes = np.bincount(codes[codes >= 0])
    domains = number(table["domain"])[0]

    def are_both_used(a: int, b: int) -> bool:
        meet = np.isin(domains[codes == a], domains[codes == b]).any()
        return bool(meet and sizes[[a, b]].min() > STRAY * sizes[[a, b]].max())

    keep_case = column == "label" and is_case_meant(names, are_both_used)
    kept = np.arange(len(names))
    for places in _alike(names, keep_case).values():
        kept[places] = min(places, key=lambda p: (-sizes[p], len(names[p]), names[p]))
    yield from _renamed(table, column, noun, codes, names, kept)


def _renamed(
    table: pd.DataFrame, column: str, noun: str, codes: Indices, names: list[str], kept: Indices
) -> Iterator[str]:
    """Puts the name at its place in `kept` for each name."""
    if not len(changed := np.flatnonzero(kept != np.arange(len(names)))):
        return
    spelt = np.array([*(names[place] for place in kept), None], object)
    table[column] = pd.Series(spelt[codes], table.index, table[column].dtype)
    count = np.isin(codes, changed).sum()
    pairs = [f"{quoted(names[p])} as {quoted(names[kept[p]])}" for p in changed[:PAIRS_SHOWN]]
    more = f", and {len(changed) - PAIRS_SHOWN:,} more" if len(changed) > PAIRS_SHOWN else ""
    yield (
        f"{noun} names that are spelt in several ways count as one, in {count:,} "
        f"examples: {', '.join(pairs)}{more}. If they are different, rename one."
    )


def _alike(names: Iterable[str], keep_case: bool = False) -> dict[str, list[int]]:
    places = defaultdict(list)
    for place, name in enumerate(names):
        places[spelling_key(name, keep_case)].append(place)
    return {key: found for key, found in places.items() if len(found) > 1}
