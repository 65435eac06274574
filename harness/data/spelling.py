"""Names that are certainly two spellings of one, such as `dog` and `Dog`."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from itertools import combinations

import numpy as np
import pandas as pd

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
    """Gives each domain and class its commonest spelling, in place, and says what changed."""
    found = list(_merge(table, "domain", "Domain"))
    if not pd.api.types.is_float_dtype(table["label"]):
        found += _merge(table, "label", "Class")
    return found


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
    if not len(changed := np.flatnonzero(kept != np.arange(len(names)))):
        return
    table[column] = pd.Series(names, dtype=str).array.take(
        np.append(kept, -1)[codes], allow_fill=True
    )
    pairs = [f"{quoted(names[p])} as {quoted(names[kept[p]])}" for p in changed[:PAIRS_SHOWN]]
    more = f", and {len(changed) - PAIRS_SHOWN:,} more" if len(changed) > PAIRS_SHOWN else ""
    yield (
        f"{noun} names that are spelt in several ways count as one, in {sizes[changed].sum():,} "
        f"examples: {', '.join(pairs)}{more}. If they are different, rename one."
    )


def _alike(names: Iterable[str], keep_case: bool = False) -> dict[str, list[int]]:
    places = defaultdict(list)
    for place, name in enumerate(names):
        places[spelling_key(name, keep_case)].append(place)
    return {key: found for key, found in places.items() if len(found) > 1}
