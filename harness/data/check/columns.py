"""Feature columns that a model cannot take as they are written, or that a target has otherwise."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import bdtrc

from dgbench.harness.core.dataset import MAX_CATEGORIES, Rows
from dgbench.harness.core.matches import Indices
from dgbench.harness.data.check.counts import CountedData
from dgbench.harness.data.coded_table import Mask
from dgbench.harness.data.duplicates.sketches import FEWEST_VALUES
from dgbench.harness.data.encoding import CategoricalColumn, NumericColumn, distinct_names
from dgbench.harness.data.messages import listed, quoted, some_names
from dgbench.harness.data.outliers import Values, is_code, where
from dgbench.harness.readers.tables.threads import side_by_side

UNSEEN_SHARE, UNSEEN_ROWS = 0.05, 5  # of a domain; fewer are the rare categories of any table
EMPTY_SHARE = 0.95  # of a domain
BY_CHANCE = 1e-6  # so small, as there may be thousands of domains
FAR = 10  # times the range of the usual values; a merely skewed column stays nearer
LEAP = 1000  # times farther out than the next label: no tail is that thin
ONE_BY_ONE = 3  # columns with findings of a kind; more are listed under one title
VALUES_SHOWN = 3
SAMPLE = 10_000  # rows that show where each domain lies

TITLES = {
    "codes": "Codes for a missing value",
    "unseen": "Categories that training never sees",
    "empty": "Values that a held-out domain lacks",
    "stuck": "Measurements that have one value in a whole domain",
    "tamed": "Values that a held-out domain has on another scale",
    "far": "Values far from all others",
    "constant": "Values that vary only outside the sources",
    "spelt": "Categories that are spelt in several ways",
}
Found = Iterator[tuple[str, str]]  # a kind, and what follows the column's name


def column_findings(data: CountedData, rows: Rows) -> Iterator[str]:
    if not data.taught.any():
        return
    found: dict[str, dict[str, str]] = defaultdict(dict)

    def of_column(column: "pd.Series[Any]") -> list[tuple[str, str]]:
        if pd.api.types.is_numeric_dtype(column):
            return list(_of_numbers(data, column, rows))
        return list(_of_categories(data, column))

    each = side_by_side(of_column, (column for _, column in rows.frame.items()), len(rows.frame))
    for name, findings in zip(rows.frame.columns, each, strict=True):
        for kind, text in findings:
            found[kind][str(name)] = f"Column {quoted(str(name))} {text}"
    for kind, title in TITLES.items():
        if len(found[kind]) > ONE_BY_ONE:
            yield listed(f"{title}, in the columns {some_names(found[kind])}", found[kind].values())
        else:
            yield from found[kind].values()


def label_codes(data: CountedData) -> Iterator[str]:
    """A regression cannot leave such a label out unasked, nor be scored on it."""
    labels = data.labels
    if not (plausible := NumericColumn.fit("label", labels, standardize=True).plausible):
        return
    coded = is_code(labels, plausible) & data.used
    if coded.sum() > 1 or (np.abs(labels[coded]) > 100).any():  # a single 99 may be real
        yield (
            f"The label is {_cells(data, labels, coded)}, far from all other labels, as a code "
            "for a missing one is. List it in `missing_labels` with `skip_unlabelled: true`, or "
            "correct those rows."
        )


def absurd_labels(data: CountedData) -> Iterator[str]:
    """A few labels beside which the error on all others would count for nothing."""
    distances = np.abs(data.labels - np.median(data.labels)) * data.used
    known = np.sort(distances[distances > 0])
    tail = known[-(len(known) // 10 + 1) :]
    if len(leaps := tail[1:][tail[1:] > LEAP * tail[:-1]]):
        yield (
            f"The label is {_cells(data, data.labels, distances >= leaps[0])}, over {LEAP:,} times "
            "as far out as any other. Correct it, or list it in `missing_labels` with "
            "`skip_unlabelled: true`. If it is real, predict the label's logarithm."
        )


def far_labels(data: CountedData) -> Iterator[str]:
    labels = data.labels
    if (far := _far(NumericColumn.fit("label", labels, standardize=True), labels)).any():
        yield (
            f"The label is {_cells(data, labels, far)}, far from the other labels. These count "
            "as written, and may decide the error. Check that they are real."
        )


def _of_numbers(data: CountedData, column: "pd.Series[Any]", rows: Rows) -> Found:
    standardize = rows.standardize
    show = _date if column.name in rows.read_options.get("date_columns", ()) else _number
    written = column.to_numpy(np.float64, na_value=np.nan)
    fitted = NumericColumn.fit("", written[data.taught_rows], standardize=True)
    values, used = fitted.raw(column)[:, 0], data.used
    gaps = np.isnan(values)
    if (coded := gaps & ~np.isnan(written) & used).any():
        result = "It counts as missing." if standardize else "List it in `missing`."
        yield "codes", f"has {_cells(data, written, coded, show)}, a code for no value. {result}"
    yield from _emptiness(data, gaps)
    yield from _stuck(data, values)
    if not standardize:
        return
    if (tamed := _tamed_domains(data, values)).any():
        yield (
            "tamed",
            f"lies so far from training in {_domains(data, tamed)} that most values there are "
            "clipped or count as missing. Check its unit. If they are real, give "
            "`standardize: false`, and if it is an id, list it in `drop_columns`.",
        )
    elif (far := _far(fitted, values) & used).any():
        cells = _cells(data, values, far, show)
        yield "far", f"has {cells}, far from its other values. They have no say in its scale."
    if (
        not fitted.scale
        and (new := ~np.isclose(values, fitted.fill, 1e-12, 0) & ~gaps & used).any()
    ):
        state = "empty" if gaps[data.taught].all() else "constant"
        cells = _cells(data, values, new, show)
        yield "constant", f"is {state} in the sources, so models ignore it. It has {cells}."


def _stuck(data: CountedData, values: Values) -> Found:
    """A measurement's lowest or highest value in all of a domain, as where 0 stands for none."""
    sizes, known = data.counts.sum(axis=1), where(~np.isnan(values), values)
    if len(np.unique(known[:: len(known) // SAMPLE + 1])) < FEWEST_VALUES:
        return
    for end in known.min(), known.max():
        counts = _by_domain(data, values == end)
        share = (counts.sum() - counts) / np.maximum(sizes.sum() - sizes, 1)
        is_found = data.is_used & (counts >= EMPTY_SHARE * sizes)
        is_found &= bdtrc(counts - 1, sizes, share) < BY_CHANCE
        if is_found.any() and _varies_within_domains(data, values):
            yield (
                "stuck",
                f"is {end:.10g} in {counts[is_found].sum():,} of the {sizes[is_found].sum():,} "
                f"rows of {_domains(data, is_found)}. If that stands for no value, empty those "
                "cells, or list the column in `drop_columns`.",
            )


def _varies_within_domains(data: CountedData, values: Values) -> bool:
    """Unlike a hospital's number of beds."""
    return bool(pd.Series(values).groupby(data.coded.domains).nunique().max() >= FEWEST_VALUES)


def _tamed_domains(data: CountedData, values: Values) -> Mask:
    """Held-out domains whose values mostly do not reach a network as they are."""
    domains, found = data.coded.domains, np.zeros(len(data.domains), bool)
    some = np.arange(0, len(values), len(values) // SAMPLE + 1)
    some = some[_is_held_out(data)[domains[some]] & ~np.isnan(values[some])]
    medians = pd.Series(values[some]).groupby(domains[some]).median()
    # Any domain between these two has one of them to learn from, or is held out with it.
    for domain in {*medians.nsmallest(1).index, *medians.nlargest(1).index}:
        together = data.folds == data.folds[domain]
        taught = data.taught & ~(together & (data.folds >= 0))[domains]
        sides = values >= medians[domain], values <= medians[domain]
        if 10 * min(np.count_nonzero(taught & side) for side in sides) > np.count_nonzero(taught):
            continue
        fitted = NumericColumn.fit("", values[taught], standardize=True)
        known = ~np.isnan(values)
        tamed = known & (fitted.is_absurd(values) | (fitted.clipped(values) != values))
        found |= together & (2 * _by_domain(data, tamed) > _by_domain(data, known))
    return found & _is_held_out(data)


def _of_categories(data: CountedData, column: "pd.Series[Any]") -> Found:
    codes, names = distinct_names(column)
    if len(names) > MAX_CATEGORIES:  # training refuses it, or takes only a part
        return
    yield from _emptiness(data, codes < 0)
    fitted = CategoricalColumn.fit("", column)
    if others := set(names) - set(fitted.categories):
        yield "spelt", f"has {some_names(others)} in another spelling too. Both count as one."
    places = np.nan_to_num(fitted.raw(column)[:, 0], nan=fitted.width).astype(np.int64)
    folds = data.folds[data.coded.domains]
    # A category is seen if the sources have it in a fold other than the row's own.
    taught = (
        pd.Series(folds[data.taught_rows]).groupby(places[data.taught_rows]).agg(["min", "max"])
    )
    first, last = taught.reindex(range(fitted.width + 1)).to_numpy().T
    only_in = np.where((first == last) & (first >= 0), first, np.nan)
    unseen = (codes >= 0) & (np.isnan(first)[places] | (only_in[places] == folds))
    counts, sizes = _by_domain(data, unseen), data.counts.sum(axis=1)
    is_found = _is_held_out(data) & (counts >= np.maximum(UNSEEN_SHARE * sizes, UNSEEN_ROWS))
    if is_found.any():
        cells = unseen & is_found[data.coded.domains]
        values = some_names(names[code] for code in np.unique(codes[cells]))
        known = [fitted.categories[p] for p in np.unique(places[~unseen & (codes >= 0)])]
        yield (
            "unseen",
            f"has {values} in {cells.sum():,} rows of {_domains(data, is_found)}, which training "
            "never sees, so they count as missing."
            + (f" If they stand for {some_names(known)}, spell them alike." if known else ""),
        )


def _emptiness(data: CountedData, gaps: Mask) -> Found:
    if not gaps.any():
        return
    counts, sizes = _by_domain(data, gaps), data.counts.sum(axis=1)
    share = _in_sources(data, gaps) / np.maximum(_in_sources(data, np.ones_like(gaps)), 1)
    is_found = _is_held_out(data) & (counts >= EMPTY_SHARE * sizes)
    is_found &= (share < EMPTY_SHARE) & (bdtrc(counts - 1, sizes, share) < BY_CHANCE)
    if is_found.any():
        yield (
            "empty",
            f"is missing in {counts[is_found].sum():,} of the {sizes[is_found].sum():,} rows of "
            f"{_domains(data, is_found)}, where a model must do without it. If it will be "
            "missing in use too, list it in `drop_columns`.",
        )


def _is_held_out(data: CountedData) -> Mask:
    return (data.folds >= 0) | data.is_validating


def _by_domain(data: CountedData, rows: Mask) -> Indices:
    return np.bincount(data.coded.domains[rows], minlength=len(data.domains))


def _in_sources(data: CountedData, rows: Mask) -> Values:
    """How many of these rows the sources have, while each domain is held out."""
    taught, folds = _by_domain(data, rows & data.taught), data.folds
    held_out: Values = np.bincount(folds + 1, taught * (folds >= 0))[folds + 1].astype(float)
    return np.asarray(taught.sum() - held_out)


def _far(fitted: NumericColumn, values: Values) -> Mask:
    if not fitted.usual:
        return np.zeros(len(values), bool)
    beyond = fitted.distances(values) > FAR * (fitted.usual[1] - fitted.usual[0])
    return beyond | fitted.is_absurd(values)


def _domains(data: CountedData, chosen: Mask) -> str:
    return some_names(data.domains[domain] for domain in np.flatnonzero(chosen))


def _number(value: float) -> str:
    return f"{value:.10g}"


def _date(days: float) -> str:
    return str(np.datetime64(round(days * 86_400), "s")).removesuffix("T00:00:00")


def _cells(
    data: CountedData, values: Values, rows: Mask, show: Callable[[float], str] = _number
) -> str:
    """The farthest values first, so that common ones do not hide an absurd one."""
    common = np.unique(values[rows])
    common = common[np.argsort(-np.abs(common - np.nanmedian(values)))]
    shown = ", ".join(map(show, common[:VALUES_SHOWN]))
    more = " and other values" * (len(common) > VALUES_SHOWN)
    count = f"{rows.sum():,} rows (such as " if rows.sum() > 1 else "1 row ("
    return f"{shown}{more} in {count}{data.first(rows & (values == common[0]))})"
