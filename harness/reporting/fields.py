"""The cells of a table, and what their marks mean."""

from collections.abc import Iterator

from dgbench.harness.core.index import Disclosure
from dgbench.harness.reporting.notation import Notation
from dgbench.harness.reporting.report_table import Field
from dgbench.harness.results.board import Row
from dgbench.harness.results.scores import NO_MATCHES, Score
from dgbench.harness.results.statistics import Spread, spread_of

DISCLOSURES: dict[Disclosure, tuple[str, str]] = {
    "group_labels": ("(g)", "Trained with group labels."),
    "fits_on_validation": (
        "(v)",
        "Fitted on validation data, so its validation figures flatter it.",
    ),
    "target_batches": ("(t)", "Predicts from a batch of the target's inputs, not from one alone."),
}
OUTDATED = "(outdated)", "An earlier version got it wrong, and a run trains it again."


def label(text: str, *rows: Row | None) -> Field:
    known = {one for row in rows if row for one in row.disclosures}
    marks = [mark for one, (mark, _) in DISCLOSURES.items() if one in known]
    marks += [OUTDATED[0]] * any(row.outdated for row in rows if row)
    return Field(text, aside=" ".join(marks))


def figure(score: Score, notation: Notation, seeds: int, spread: Spread, population: bool) -> Field:
    if score.mean is None:
        return Field("" if score.reason == NO_MATCHES else score.reason, muted=True)
    size = spread_of(score.values.values(), spread, population)
    aside = _aside("" if size is None else f"± {notation(size)}", score, len(score.values), seeds)
    return Field(notation(score.mean), score.mean, aside, bold=score.leads, tied=score.tied)


def difference(score: Score, notation: Notation, seeds: int) -> Field:
    gap = score.difference
    if gap is None:
        return Field("no shared seed" if score.values else score.reason, muted=True)
    interval = "" if gap.low is None or gap.high is None else notation.interval(gap.low, gap.high)
    aside = _aside(interval, score, gap.n, seeds)
    return Field(notation.signed(gap.mean), gap.mean, aside, bold=gap.significant)


def footnotes(rows: list[list[Field]]) -> Iterator[str]:
    if any("†" in one.aside for row in rows for one in row):
        yield "† The search is unfinished, so its choice may change."
    marks = {mark for row in rows for mark in row[0].aside.split()}
    if meanings := [
        " ".join(pair) for pair in (*DISCLOSURES.values(), OUTDATED) if pair[0] in marks
    ]:
        yield " ".join(meanings)


def _aside(text: str, score: Score, n: int, seeds: int) -> str:
    marks = (text, f"(n={n})" if n < seeds else "", "†" if score.unfinished else "")
    return " ".join(filter(None, marks))
