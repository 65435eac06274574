"""Rows' labels and figures as the fields of a table, and what their marks mean."""

from collections.abc import Iterable, Iterator, Sequence

from dgbench.harness.reporting.tables.table import Column, Field
from dgbench.harness.reporting.text.notation import Notation
from dgbench.harness.results.leaderboard.rows import Row
from dgbench.harness.results.missing import NO_MATCHES
from dgbench.harness.results.stats.estimates import Estimate

MARKS = {
    "group_labels": ("(g)", "Trained with group labels."),
    "fits_on_validation": (
        "(v)",
        "Fitted on validation data, so its validation figures flatter it.",
    ),
    "target_batches": ("(t)", "Predicts from a batch of the target's inputs, not from one alone."),
    "outside": ("(o)", "Trained outside dgbench, which cannot vouch for what it saw."),
    "outdated": ("(outdated)", "An earlier version got it wrong, and a run trains it again."),
}


def label(text: str, rows: Iterable[Row]) -> Field:
    known = {one for row in rows for one in (*row.disclosures, *["outdated"] * bool(row.outdated))}
    return Field(text, aside=" ".join(mark for one, (mark, _) in MARKS.items() if one in known))


def methods(rows: Iterable[Row]) -> Column:
    return Column("Method", [label(row.label, [row]) for row in rows])


def figure(estimate: Estimate, spread: float | None, notation: Notation, seeds: int) -> Field:
    if (mean := estimate.mean) is None:
        return Field("" if estimate.missing == NO_MATCHES else estimate.missing, muted=True)
    size = "" if spread is None else f"± {notation(spread)}"
    aside = _aside(size, estimate, len(estimate.values), seeds)
    return Field(notation(mean), mean, aside, bold=estimate.leads, tied=estimate.tied)


def difference(estimate: Estimate, notation: Notation, seeds: int) -> Field:
    if (gap := estimate.difference) is None:
        return Field("no shared seed" if estimate.values else estimate.missing, muted=True)
    interval = "" if gap.low is None or gap.high is None else notation.interval(gap.low, gap.high)
    aside = _aside(interval, estimate, gap.n, seeds)
    return Field(notation.signed(gap.mean), gap.mean, aside, bold=gap.significant)


def footnotes(columns: Sequence[Column]) -> Iterator[str]:
    if any("†" in one.aside for column in columns for one in column.fields):
        yield "† The search is unfinished, so its choice may change."
    marks = {mark for one in columns[0].fields for mark in one.aside.split()}
    if meanings := [" ".join(pair) for pair in MARKS.values() if pair[0] in marks]:
        yield " ".join(meanings)


def _aside(text: str, estimate: Estimate, n: int, seeds: int) -> str:
    marks = (text, f"(n={n})" if n < seeds else "", "†" if estimate.unfinished else "")
    return " ".join(filter(None, marks))
