"""Summarises training inputs, and compares new ones with the summary.

Any large batch has a few empty cells, rare categories and extreme values. So it is doubted only
for what chance does not explain, by three tests whose levels add up to 1 in 25.
"""

import logging
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from dgbench.harness.core.matches import Indices
from dgbench.harness.core.names import joined
from dgbench.harness.core.records import ModelCard
from dgbench.harness.data.coded_table import Mask
from dgbench.harness.data.messages import date_of, number_of, quoted, some_names
from dgbench.harness.data.outliers import Values
from dgbench.harness.data.shares import chance_of_excess, percent
from dgbench.harness.serving.input_check.observing import Observed, Tabular, columns_of
from dgbench.harness.serving.input_check.summary import (
    FEWEST,
    InputSummary,
    Range,
    Subspace,
    Usual,
)

MARK = "unusual"  # the output's column
FOR_SHARES = 0.01  # more rows are so than in training
FOR_FAR = 0.01  # a value lies too far out for any tail like training's
FOR_NEW = 0.02  # over all columns, too many rows have what training never had
EMPTY, UNSEEN, OUTSIDE, UNLIKE = "empty", "unseen", "out of range", "unlike the sources"
MARGIN = 0.1  # of a column's range, so that the oldest or the youngest is not marked
MOST_SAID = 6

log = logging.getLogger("dgbench")


@dataclass(frozen=True, eq=False)
class Sign:
    """One way in which inputs can be unusual, and those that are."""

    name: str  # of a column, or of a kind of features
    what: str
    rows: Mask
    usual: Usual
    values: Values | None = None  # that may be out of range

    @property
    def has_fitted_ends(self) -> bool:
        ends = self.usual.range if self.what == OUTSIDE else None
        return bool(ends and ends.low < ends.high)

    @property
    def count(self) -> float:
        """In training. The two values that gave a range its ends could not be outside it."""
        return self.usual.counts[self.what] + 2 * self.has_fitted_ends


def summarise(seen: Observed, frame: pd.DataFrame | None, groups: Indices) -> InputSummary:
    """`frame` and `groups` are of the training examples, in random order.

    `seen` is of a sample, which begins with any that the model cannot have learnt by heart.
    """
    if len(np.unique(groups)) < FEWEST:  # too few to show how groups vary
        groups = np.arange(len(groups))
    firsts, linked = np.unique(groups, return_index=True)[1], np.bincount(groups)[groups].mean()
    summary = InputSummary(columns={}, features={}, linked=round(linked, 2))
    for name, column in columns_of(seen.card).items():
        assert frame is not None
        usual = summary.columns[name] = Usual(examples=round(len(frame) / linked, 2), counts={})
        if column and column.kind == "numeric":
            usual.range = Range.fit(column.raw(frame[name])[firsts, 0], MARGIN)
        for sign in _signs(name, column, frame[name], usual):
            # A category that only one group has was as good as unseen.
            is_alone = sign.what == UNSEEN and _is_alone(frame[name], groups)
            usual.counts[sign.what] = float(f"{np.sum(sign.rows | is_alone) / linked:.6g}")
    for name, batches, order in seen.features():
        held_back, taught = np.array_split(np.vstack([*batches])[np.argsort(order)], 2)
        subspace = Subspace.fit(taught) if len(taught) >= FEWEST else None
        if subspace and (ends := Range.fit(distances := subspace.distances(held_back))):
            # The examples that gave the axes lie nearer, and may well be given again.
            ends.low = min(ends.low, (Range.fit(subspace.distances(taught)) or ends).low)
            counts = {OUTSIDE: float(np.count_nonzero(ends.excludes(distances)))}
            usual = Usual(examples=len(distances), counts=counts, range=ends, subspace=subspace)
            summary.features[name] = usual
    return summary


def check(seen: Observed) -> dict[str, list[str]]:
    """Warns of what is unusual, and if anything is, gives the column that marks those rows."""
    if (summary := seen.card.training_inputs) is None:
        for sign in _column_signs(seen, defaultdict(lambda: Usual(examples=0, counts={}))):
            if sign.rows.any() if sign.what == UNSEEN else sign.rows.all():
                log.warning("%s", _of_column(seen, sign))
        return {}
    signs = [*_column_signs(seen, summary.columns), *_feature_signs(seen, summary.features)]
    found = sorted(_beyond_chance(signs, summary.linked), key=lambda sign: -sign.rows.sum())
    if not found:
        return {}
    columns = [sign for sign in found if not sign.usual.subspace]
    marks = {f"{sign.name} {sign.what}": sign.rows for sign in columns}
    if unlike := [sign for sign in found if sign.usual.subspace]:
        marks[UNLIKE] = np.any([sign.rows for sign in unlike], axis=0)
        log.warning("%s", _of_features(seen.card, unlike, marks[UNLIKE]))
    for sign in columns[:MOST_SAID]:
        log.warning("%s", _of_column(seen, sign))
    if others := some_names(sign.name for sign in columns[MOST_SAID:]):
        log.warning("More is unusual in %s.", others)
    reasons: list[list[str]] = [[] for _ in seen.order]
    for mark, rows in marks.items():
        for row in np.flatnonzero(rows):
            reasons[row].append(mark)
    marked = _rows(np.any([*marks.values()], axis=0))
    log.warning("The output's column '%s' marks %s, whose labels may be far off.", MARK, marked)
    return {MARK: ["; ".join(own[:MOST_SAID]) for own in reasons]}


def _column_signs(seen: Observed, usual: Mapping[str, Usual]) -> Iterator[Sign]:
    for name, column in columns_of(seen.card).items():
        assert seen.frame is not None
        yield from _signs(name, column, seen.frame[name], usual[name])


def _feature_signs(seen: Observed, usual: Mapping[str, Usual]) -> Iterator[Sign]:
    for name, batches, order in seen.features():
        if (own := usual.get(name)) and own.subspace and own.range:
            distances = np.concatenate([*map(own.subspace.distances, batches)])[np.argsort(order)]
            yield Sign(name, OUTSIDE, own.range.excludes(distances), own, distances)


def _signs(name: str, column: Tabular | None, cells: "pd.Series[Any]", usual: Usual) -> list[Sign]:
    if column is None:
        return [Sign(name, EMPTY, (cells.isna() | (cells == "")).to_numpy(bool), usual)]
    values = column.raw(cells)[:, 0]
    if column.kind == "categorical":
        is_empty = cells.isna().to_numpy()
        is_unseen = np.isnan(values) & ~is_empty
        return [Sign(name, EMPTY, is_empty, usual), Sign(name, UNSEEN, is_unseen, usual)]
    signs = [Sign(name, EMPTY, np.isnan(values), usual)]
    if usual.range:
        written = cells.to_numpy(float, na_value=np.nan)  # with any codes for a missing value
        signs.append(Sign(name, OUTSIDE, usual.range.excludes(written), usual, values))
    return signs


def _is_alone(cells: "pd.Series[Any]", groups: Indices) -> Mask:
    codes = pd.factorize(cells)[0]
    return np.asarray((codes >= 0) & (pd.Series(groups).groupby(codes).transform("nunique") == 1))


def _beyond_chance(signs: list[Sign], linked: float) -> Iterator[Sign]:
    """Linked examples, such as a patient's visits, count as one in a batch too."""

    def is_too_often(rows: Mask, count: float, size: float, level: float) -> bool:
        share, batch = rows.mean(), max(len(rows) / linked, 1)
        # However large the batch, training's own share is known only so well.
        is_above = share > (count + 3 * np.sqrt(count) + 4) / size
        return bool(is_above and chance_of_excess(share * batch, batch, count, size) <= level)

    # What training had at most twice bounds how often an example has what it had at most once.
    plain = [sign for sign in signs if not sign.has_fitted_ends]
    rare = {sign: sign.rows for sign in plain if sign.count < 1.5}
    bound, is_new = sum(s.count for s in plain if s.count < 2.5), np.any([*rare.values()], axis=0)
    are_new = bool(rare) and is_too_often(is_new, bound, plain[0].usual.examples, FOR_NEW)
    is_blank = np.all([sign.rows for sign in signs if sign.what == EMPTY], axis=0)  # no input
    ranges, level = sum(sign.values is not None for sign in signs), FOR_SHARES / (len(signs) or 1)
    for sign in (sign for sign in signs if sign.rows.any()):
        rows, usual = sign.rows, sign.usual
        if (are_new and sign in rare) or is_too_often(rows, sign.count, usual.examples, level):
            yield sign
        elif sign.what == EMPTY and not sign.count and is_blank.any():
            yield replace(sign, rows=is_blank)
        elif sign.values is not None and usual.range:
            is_far = usual.range.chances(sign.values) * len(rows) * ranges <= FOR_FAR
            if is_far.any():
                yield replace(sign, rows=is_far)


def _of_column(seen: Observed, sign: Sign) -> str:
    usual, start, rows = sign.usual, f"Column {quoted(sign.name)}", _rows(sign.rows)
    assert seen.frame is not None
    cells = seen.frame[sign.name][sign.rows]
    if sign.values is not None and usual.range:
        is_date = sign.name in seen.card.preprocessing["read_options"].get("date_columns", ())
        is_tiny = usual.range.low <= cells.iloc[0] < usual.range.least
        low, high = usual.range.least if is_tiny else usual.range.low, usual.range.high
        ends = (date_of(end) if is_date else f"{end:.12g}" for end in (low, high))
        value = (date_of if is_date else number_of)(cells.iloc[0])
        advice = "Refit the model on such dates." if is_date else "Check its unit."
        return (
            f"{start} is out of range in {rows}, such as {value}. In training it was nearly "
            f"always {' to '.join(dict.fromkeys(ends))}{', if not 0' * bool(is_tiny)}. {advice}"
        )
    if sign.what == UNSEEN:
        names = some_names(map(str, cells.unique()))
        return (
            f"{start} has categories that training never saw in {rows}, taken as missing: "
            f"{names}. Check their spelling."
        )
    said = "wholly empty" if sign.rows.all() else f"empty in {rows}"
    if usual.examples:
        said += f", against {percent(usual.counts[EMPTY] / usual.examples)} in training"
    return f"{start} is {said}. Fill it in if you can."


def _of_features(card: ModelCard, signs: list[Sign], rows: Mask) -> str:
    kinds = joined([sign.name for sign in signs])
    return (
        f"The {'images' if card.kind == 'images' else 'texts'} are unlike the sources' in "
        f"{_rows(rows)}, by their {kinds}. Check some labels before you rely on them."
    )


def _rows(rows: Mask) -> str:
    return f"{rows.sum():,} of {len(rows):,} row{'s' * (len(rows) > 1)}"
