"""Rows' labels and figures as the fields of a table, and what their marks mean."""

from collections.abc import Iterable, Iterator, Sequence

from dgbench.harness.reporting.tables.table import Column, Field
from dgbench.harness.reporting.text.notation import Notation
from dgbench.harness.reporting.text.words import listed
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
    marks = (
        text,
        f"(n={n})" if n < seeds or estimate.gaps else "",
        "†" if estimate.unfinished else "",
    )
    return " ".join(filter(None, marks))


def with_telling_marks(columns: Sequence[Column]) -> tuple[list[Column], list[str]]:
    """A mark that most cells carry tells nothing. So only the ranking column marks its ties, and
    where most of its rows tie, a note names the others instead."""
    numeric = [column for column in columns if column.is_numeric]
    main = next((column for column in numeric if column.is_main), numeric[0] if numeric else None)
    pairs = zip(columns[0].fields, main.fields, strict=True) if main else ()
    own = [(row, one) for row, one in pairs if not row.muted]  # a reference is not ranked
    is_common = 2 * sum(one.tied for _, one in own) > len(own)
    marked = [
        column._replace(fields=[one._replace(tied=False) for one in column.fields])
        if is_common or column is not main
        else column
        for column in columns
    ]
    if not (main and is_common):
        return marked, []
    behind = [row.text for row, one in own if one.value is not None and not (one.bold or one.tied)]
    but = f", except {listed(behind, 5)}" if behind else ""
    where = f" in {main.heading}" * (len(numeric) > 1)
    return marked, [f"No row can be told from the best{where}{but}."]
