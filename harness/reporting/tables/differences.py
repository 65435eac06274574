"""The tables of differences from the baseline."""

from collections.abc import Iterator, Sequence

from dgbench.harness.reporting.report import Report
from dgbench.harness.reporting.tables import fields
from dgbench.harness.reporting.tables.scores import combinations
from dgbench.harness.reporting.tables.table import Column, Field, Table
from dgbench.harness.reporting.text import opening, words
from dgbench.harness.reporting.text.notation import Notation
from dgbench.harness.results.leaderboard import Leaderboard
from dgbench.harness.results.leaderboard.columns import Key
from dgbench.harness.results.leaderboard.rows import Row
from dgbench.harness.results.scores.layout import MOST_DOMAINS
from dgbench.harness.results.stats.estimates import BY_PREDICTIONS, BY_SCORES, SEEDS_ONLY

COVERS = {
    SEEDS_ONLY: "those seeds alone, on this test set",
    BY_SCORES: "those seeds and, from the scores alone, for the test set's size",
    BY_PREDICTIONS: "those seeds and for the finite test set",
}


def verdicts(report: Report, board: Leaderboard) -> Iterator[Table]:
    return (table for metric in board.metrics for table in _verdicts(board, metric))


def _verdicts(board: Leaderboard, metric: str) -> Iterator[Table]:
    if not (rows := _challengers(board, metric)):
        return
    main, has_seeds = board.main(metric), len(board.layout.seeds) > 1
    outlooks = opening.outlooks(board, metric) if has_seeds else {}
    ps, said = [], []
    for row in rows:
        gap, outlook = board.columns[main][row.label].difference, outlooks.get(row.label)
        p, verdict = (gap.p_holm, gap.verdict) if gap else (None, "untested")
        needs, is_open = (
            f"({opening.needs(outlook)})" if outlook else "",
            not gap or not gap.is_settled,
        )
        ps.append(Field("") if p is None else Field("<0.001" if p < 0.001 else f"{p:.3f}", p))
        said.append(Field(verdict, aside=needs, muted=is_open, verdict=verdict))
    more = " In brackets: what it would take to settle a gap of that size." * bool(outlooks)
    if (margin := board.margin_of(metric)) and has_seeds:
        more += f" Same: surely within ±{margin:g}, the margin."
    name = main[1].title() + f" {board.facts(metric).title}" * (len(board.metrics) > 1)
    keys = {main: "Difference [95% interval]"}
    after = Column("p (Holm)", ps), Column("Verdict", said)
    yield _table("baseline", name, board, rows, keys, after, more)


def by_target(report: Report, board: Leaderboard) -> Iterator[Table]:
    metric = board.headline
    if not (rows := _challengers(board, metric)) or len(board.domains(metric)) < 2:
        return
    name, keys = "Each domain", {(metric, domain): domain for domain in board.domains(metric)}
    if len(keys) > MOST_DOMAINS:
        name, keys = "Each combination", combinations(board, metric)
        if len(keys) > 1:
            del keys[board.main(metric)]  # it has a table of its own
    yield _table("by_target", name, board, rows, keys)


def _challengers(board: Leaderboard, metric: str) -> list[Row]:
    """None unless some row has a difference from the baseline."""
    has_any = any(one.difference for one in board.main_column(metric).values())
    return [row for row in board.rows if has_any and row.label != board.baseline]


def _table(
    kind: str,
    name: str,
    board: Leaderboard,
    rows: Sequence[Row],
    keys: dict[Key, str],
    after: Sequence[Column] = (),
    more_caption: str = "",
) -> Table:
    metric = next(iter(keys))[0]
    how = Notation.of(board, metric), len(board.layout.seeds)
    gaps = (
        Column(heading, [fields.difference(board.columns[key][row.label], *how) for row in rows])
        for key, heading in keys.items()
    )
    columns = [fields.methods(rows), *gaps, *after]
    name = words.marked(f"{name} against {board.baseline}", board.rule)
    caption, notes = _caption(board, [*keys]) + more_caption, [*fields.footnotes(columns)]
    bold = "p < 0.05 after Holm's correction."
    return Table(kind, name, board, columns, caption, notes, bold, metric=metric)


def _caption(board: Leaderboard, keys: Sequence[Key]) -> str:
    facts, seeds = board.facts(keys[0][0]), len(board.layout.seeds)
    start = f"{words.RULES[board.rule]} {words.gap_unit(facts)}"
    if seeds == 1:
        return f"{start} on one seed (n = 1), so no tests.{words.direction(facts)}"
    used = {one.tested_on for key in keys for one in board.columns[key].values() if one.values}
    least = next(text for tested_on, text in COVERS.items() if tested_on in used or not used)
    return (
        f"{start} over n = {seeds} seeds.{words.direction(facts)} Intervals and tests allow for "
        f"{least}. {words.TERMS['Holm']} Intervals are not so corrected."
    )
