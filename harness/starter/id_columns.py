"""For `dgbench init`: the columns that only say who or what a row is about.

A name such as patient_id is believed. Without one the rows decide: an id's numbers avoid each
other or come in a block for each domain, and the rows of one id are alike while the next id's are
not. A measurement ties by chance and varies smoothly, and a category recurs across the domains.
"""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from dgbench.harness.core.dataset import MAX_CATEGORIES
from dgbench.harness.core.hashing import random_stream
from dgbench.harness.readers.tables.features import FEW, tells_time

WHO = (
    "patient|subject|subj|participant|person|individual|respondent|user|customer|client|"
    "member|student|employee|speaker|author|reviewer|donor|animal|household|family|account|"
    "case|record|sample|specimen|lesion|encounter|passenger|row|serial"
)
KINDS = (
    "product|item|sku|brand|make|model|category|type|kind|genre|species|drug|diagnosis|occupation|"
    "job|department|team|city|town|neighbou?rhood|district|county|region|state|country|zip|postcode"
)
SOMEONES = rf"(?:.*[\W_])?(?:{WHO}|pat|pt)[\W_]*"
NAMES_SOMEONE = re.compile(rf"{SOMEONES}(?:id|no|nr|nbr)\W*|mrn")
MAY_COUNT = re.compile(rf"{SOMEONES}(?:num|number)\W*")  # which patient, or how many
MAY_NAME_SOMEONE = re.compile(rf"(?:{WHO})[\W_]*(?:code|key|name)?")
NAMES_A_KIND = re.compile(rf".*(?:{KINDS})(?:[\W_]*(?:name|code))?")
NAMES_AN_ID = re.compile(r"(?:.*[\W_])?(?:u?u?id|guid|pid|identifier)|id[\W_].*|index|idx|key")
FEW_ROWS = 12  # of one value, on average: beyond that it may well be a category
CLUSTER = 30  # the same, for what lies within one domain, such as a school
ENOUGH = 10  # values that repeat, to tell anything from
MOST_PAIRS, MOST_WITNESSES = 5000, 30
EXPECTED_TIES = 4  # a measurement would have none in one table of fifty
SURE = 3.5  # standard errors

Column: TypeAlias = "pd.Series[Any]"


@dataclass
class IdColumns:
    ids: list[str] = field(default_factory=list)  # no features
    codes: list[str] = field(default_factory=list)  # named as ids, but of a few shared things
    group: str | None = None  # rows with one value of it must stay together
    is_measured: bool = False  # the group is told by a measurement, which stays a feature
    per_domain: bool = False  # each domain numbers its groups anew


def find_ids(
    columns: Mapping[str, Column],
    others: Mapping[str, Column],
    labels: Column,
    domains: Column,
    are_features: bool,
    has_inputs: bool,
) -> IdColumns:
    """`columns` hold floats or categories. `others` are inputs that are no ids, such as dates.

    `has_inputs`: whether texts or images are among those.
    """
    table = pd.DataFrame({**columns, **others})
    order = random_stream(0, "ids").permutation(len(table))  # so that no pair is of neighbours
    rows = _Rows(
        table.iloc[order], labels.iloc[order], domains.iloc[order], are_features, has_inputs
    )
    rows = rows.without_copies()
    found, best = IdColumns(), 0.0
    candidates = [key for key, values in columns.items() if _is_discrete(values)]
    # The likeliest first: what else is fixed for a patient would look like an id too.
    candidates.sort(
        key=lambda key: (not is_named(key), not _is_dense(columns[key].drop_duplicates()))
    )
    for key in candidates:
        if not rows.is_id(key):
            if NAMES_AN_ID.fullmatch(key) and table[key].dtype == float:
                found.codes.append(key)
            continue
        found.ids.append(key)
        values = table[key]
        per_domain = rows.is_numbered_anew(key)
        groups = _within(values, domains) if per_domain else values
        repeats = float((groups.duplicated(keep=False) & values.notna()).mean())
        worth = repeats * (0.1 + max(rows.likeness(key, per_domain, is_id=True)))
        holds_it = found.group and _is_nested(table[found.group], groups) and groups.nunique() > FEW
        if worth > best or (worth and holds_it):
            found.group, found.per_domain, best = key, per_domain, max(best, worth)
            is_first = ~groups[rows.table.index].duplicated() | values[rows.table.index].isna()
            rows = rows.where(is_first.to_numpy())
            found.is_measured = rows.is_measurement(key)
        rows = replace(rows, table=rows.table.drop(columns=key)).without_copies()
    return found


@dataclass(frozen=True)
class _Rows:
    """In a random order, with their places in the file as the index."""

    table: pd.DataFrame
    labels: Column
    domains: Column
    may_measure: bool
    has_inputs: bool

    def where(self, kept: NDArray[np.bool_]) -> "_Rows":
        return replace(
            self, table=self.table[kept], labels=self.labels[kept], domains=self.domains[kept]
        )

    def without_copies(self) -> "_Rows":
        """A copied row is no sign of anything. Among a few categories, equal rows are no copies."""
        if (self.table.head(MOST_PAIRS).nunique() > 5 * FEW).sum() > 1:
            return self.where(~self.table.duplicated().to_numpy())
        return self

    def is_measurement(self, key: str) -> bool:
        values = self.table[key]
        return not (is_named(key) or _is_dense(values)) and self._measures(values)

    def is_id(self, key: str) -> bool:
        values = self.table[key]
        sizes = values.value_counts().loc[lambda counts: counts > 0]
        is_number, may_count = values.dtype == float, bool(MAY_COUNT.fullmatch(key))
        is_small = (sizes**2).sum() <= FEW_ROWS * sizes.sum()
        is_nested = len(sizes) > self.domains.nunique() and _is_nested(values, self.domains)
        if NAMES_SOMEONE.fullmatch(key) or (may_count and not is_number):
            return bool(len(sizes) >= ENOUGH / 2 or sizes.max() == 1)
        if len(sizes) <= FEW:
            is_apart = is_nested or (may_count and _is_in_runs(values, self.domains))
            is_someone = (may_count or MAY_NAME_SOMEONE.fullmatch(key)) and is_apart
            return bool(
                (is_named(key) and sizes.max() == 1) or (is_someone and len(sizes) >= ENOUGH / 2)
            )
        if _is_nested(self.domains, values) and not is_small:
            return False  # it describes the domains
        if is_named(key) and (is_small or is_nested or len(sizes) > MAX_CATEGORIES):
            return True
        if tells_time(key, values):
            return False
        if not is_number and sizes.max() == 1:
            return True
        if (
            self.may_measure
            and NAMES_A_KIND.fullmatch(key)
            and not (is_number and sizes.max() == 1)
        ):
            return False
        if is_number and self._is_numbering(values, may_count and (is_nested or _is_even(values))):
            return True
        if self.has_inputs and is_small and next(self.likeness(key, is_id=True)) > 0.9:
            return True  # it says which text this is a version of
        label, *features = self.likeness(key, within=may_count and not is_small)
        if is_number and self._measures(values):
            label = 0  # a count that decides the label is alike in it too
        typical = float(np.median(features)) if len(features) > 1 else 0
        if may_count or (is_nested and sizes.mean() <= CLUSTER):
            return max(label, typical) > 0 or (is_nested and max(features, default=0) > 0)
        if not is_small:
            return label > 0.5 and (typical > 0.5 or is_nested or is_named(key))
        are_words = not is_number and sizes.index.astype(str).str.contains(r"\d").mean() < 0.5
        return (all if are_words else any)([label > 0.5, typical > 0.25])

    def _is_numbering(self, values: Column, is_likely: bool) -> bool:
        """Whether no number stands twice in a domain, in a way that a measurement would not."""
        if not (is_likely or _within(values, self.domains).dropna().duplicated().any()):
            is_likely = _is_in_blocks(values, self.domains) or (
                _is_dense(values) if values.dropna().is_unique else _rises(values, self.domains)
            )
        return is_likely and not self._measures(values)

    def is_numbered_anew(self, key: str) -> bool:
        """Whether patient 1 of one hospital has nothing in common with patient 1 of the next."""
        firsts = self.where(~_within(self.table[key], self.domains).duplicated().to_numpy())
        shared = firsts.table[key].dropna().duplicated(keep=False)
        return bool(shared.mean() > 0.5 and not any(firsts.likeness(key, is_id=True)))

    def likeness(self, key: str, within: bool = False, is_id: bool = False) -> Iterator[float]:
        """For the label and the other columns: 1 if rows of one value agree, 0 if as by chance.

        A number's rows are compared with the next number's, so that a smooth relation gives 0.
        """
        values = self.table[key]
        values = _within(values, self.domains) if within else values
        is_ordered = self.may_measure and not is_id and values.dtype == float
        codes = pd.factorize(values, sort=is_ordered)[0]
        order = np.argsort(codes, kind="stable")[np.count_nonzero(codes < 0) :]
        starts = np.flatnonzero(np.diff(codes[order], prepend=-1))
        pairs = np.flatnonzero(np.diff(starts) > 1)
        pairs = pairs[:: len(pairs) // MOST_PAIRS + 1]
        trios = order[[starts[pairs], starts[pairs] + 1, starts[pairs + 1]],]
        names = [name for name in self.table if name != key]
        witnesses = (self.table[name] for name in names[:: len(names) // MOST_WITNESSES + 1])
        yield _agreement(self.labels, trios) or 0.0
        yield from (one for column in witnesses if (one := _agreement(column, trios)) is not None)

    def _measures(self, values: Column) -> bool:
        """Whether the label follows it within domains, and not just as the file was sorted."""
        if _rises(values, self.domains):
            return False
        ranks = values.groupby(self.domains).rank(pct=True)
        labels = self.labels
        common = labels.value_counts().index[:FEW]
        signs = [labels.rank()] if labels.dtype == float else [labels == one for one in common]
        with np.errstate(invalid="ignore", divide="ignore"):
            links = [abs(ranks.corr(sign.astype(float))) for sign in signs]
        return any(link > SURE / np.sqrt(values.count()) for link in links)


def _agreement(column: Column, trios: NDArray[np.intp]) -> float | None:
    """How much nearer the first rows are to the second than to the third; 0 if it may be chance."""
    if trios.shape[1] < ENOUGH:
        return None
    cells = column.iloc[trios.ravel()]
    if column.dtype == float:
        first, second, third = cells.rank(na_option="top").to_numpy().reshape(3, -1)
        near, far = np.abs(first - second), np.abs(first - third)
    else:
        codes = pd.factorize(cells)[0].reshape(3, -1)
        near, far = (codes[1:] != codes[0]).astype(float)
    if not far.any():
        return None
    gain = far - near
    is_sure = gain.mean() > SURE * gain.std() / np.sqrt(len(gain))
    return float(gain.mean() / far.mean()) if is_sure else 0.0


def is_named(key: str) -> bool:
    return any(name.fullmatch(key) for name in (NAMES_SOMEONE, MAY_NAME_SOMEONE, NAMES_AN_ID))


def _is_discrete(values: Column) -> bool:
    return bool(values.count()) and (values.dtype != float or not (values.dropna() % 1).any())


def _is_dense(values: Column) -> bool:
    """Whether these different numbers lie so close that a measurement would have had ties."""
    if values.dtype != float:
        return True
    gaps = np.diff(np.sort(values.dropna()))
    return bool(
        np.count_nonzero(gaps <= 10) / 20 >= EXPECTED_TIES or 0 < len(gaps) == (gaps == 1).sum()
    )


def _is_even(values: Column) -> bool:
    """Whether numbers are all different and of about one length, as counts seldom are."""
    return values.dropna().is_unique and bool(values.max() <= 3 * values.median())


def _is_in_runs(values: Column, domains: Column) -> bool:
    """Whether the rows of each value stand together in the file."""
    groups = _within(values, domains).sort_index().dropna()
    return bool((groups.diff() != 0).sum() == groups.nunique() <= len(groups) / 4)


def _is_in_blocks(values: Column, domains: Column) -> bool:
    ends = values.groupby(domains).agg(["min", "max"]).dropna().sort_values("min").to_numpy()
    return len(ends) > 1 and bool((ends[1:, 0] > ends[:-1, 1]).all())


def _rises(values: Column, domains: Column) -> bool:
    return bool((values.sort_index().groupby(domains).diff().dropna() > 0).mean() > 0.95)


def _is_nested(inner: Column, outer: Column) -> bool:
    """Whether nearly each value of `inner` that repeats has one value of `outer`."""
    counts = outer.groupby(inner, observed=True).agg(["size", "nunique"])
    repeated = counts["nunique"][counts["size"] > 1]
    return bool(len(repeated) and (repeated == 1).mean() > 0.9)


def _within(values: Column, domains: Column) -> Column:
    return values.groupby([domains, values], observed=True).ngroup().astype(float)
