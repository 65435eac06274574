"""The tables of differences from the baseline."""

from collections.abc import Iterator, Sequence

from dgbench.harness.reporting.report import Report
from dgbench.harness.reporting.tables import fields
from dgbench.harness.reporting.tables.scores import combinations
from dgbench.harness.reporting.tables.table import Column, Field, Table
from dgbench.harness.reporting.text import captions, words
from dgbench.harness.reporting.text.notation import Notation
from dgbench.harness.results.grouping import group_by
from dgbench.harness.results.leaderboard import Leaderboard
from dgbench.harness.results.leaderboard.columns import Key
from dgbench.harness.results.leaderboard.rows import Row
from dgbench.harness.results.scores.layout import MOST_DOMAINS
from dgbench.harness.results.stats.estimates import (
    BY_PREDICTIONS,
    BY_SCORES,
    SEEDS_ONLY,
    Difference,
    Wins,
)

COVERS = {
    SEEDS_ONLY: "those seeds alone, on this test set",
    BY_SCORES: "those seeds and, from the scores alone, for the test set's size",
    BY_PREDICTIONS: "those seeds and for the finite test set",
}
OUTLOOKS = {
    "more seeds": "More seeds may settle {}.",
    "test set": "The test set is too small to settle {}.",
    "too close": "Too close for more seeds to settle: {}.",
}


def verdicts(report: Report, board: Leaderboard) -> Iterator[Table]:
    return (table for metric in board.metrics for table in _verdicts(board, metric))


def _verdicts(board: Leaderboard, metric: str) -> Iterator[Table]:
    if not (rows := _challengers(board, metric)):
        return
    main, notation = board.main(metric), Notation.of(board, metric)
    own = [board.columns[main][row.label] for row in rows]
    here, new = [one.difference for one in own], [one.new_domains for one in own]
    columns = _gaps(board, rows, {main: "Difference [95% interval]"})
    caption = _caption(board, [main])
    if (targets := len(board.layout.targets)) > 1:
        wins = [one.wins for one in own]
        columns = [
            Column("On a new domain", [*map(_verdict, new)], is_main=True),
            Column(f"On these {targets:,}", [*map(_verdict, here)]),
            *columns,
            Column(
                "Won", [Field(f"{w.won} of {w.targets}", w.won) if w else Field("") for w in wins]
            ),
            Column("Worst loss", [_loss(one, notation) for one in wins]),
            Column("p (new)", [*map(_p, new)]),
            Column("p (these)", [*map(_p, here)]),
        ]
        caption += " The verdict on a new domain also takes the targets as a sample of domains."
    else:
        columns.append(Column("p (Holm)", [*map(_p, here)]))
        columns.append(Column("Verdict", [*map(_verdict, here)], is_main=True))
    if len(board.layout.seeds) == 1:  # nothing was tested
        columns = [column for column in columns if column.is_numeric]
    elif margin := board.margin_of(metric):
        caption += f" Same: surely within ±{margin:g}, the margin."
    outlooks = board.outlooks(metric) if len(board.layout.seeds) > 1 else {}
    unsettled = group_by((row.label for row in rows if row.label in outlooks), outlooks.__getitem__)
    said = [OUTLOOKS[outlook].format(words.listed(labels)) for outlook, labels in unsettled.items()]
    name = main[1].title() + f" {board.facts(metric).title}" * (len(board.metrics) > 1)
    yield _table(
        "baseline", name, board, metric, rows, columns, caption, [" ".join(said)] * bool(said)
    )


def _verdict(gap: Difference | None) -> Field:
    verdict = gap.verdict if gap else "untested"
    return Field(verdict, muted=not gap or not gap.is_settled, verdict=verdict)


def _p(gap: Difference | None) -> Field:
    if gap is None or (p := gap.p_holm) is None:
        return Field("")
    return Field("<0.001" if p < 0.001 else f"{p:.3f}", p)


def _loss(wins: Wins | None, notation: Notation) -> Field:
    if wins is None or not wins.lost:
        return Field("none" if wins else "", muted=True)
    return Field(notation(wins.worst_loss), wins.worst_loss, f"({wins.worst_target})")


def by_target(report: Report, board: Leaderboard) -> Iterator[Table]:
    metric = board.headline
    if not (rows := _challengers(board, metric)) or len(board.domains(metric)) < 2:
        return
    name, keys = "Each domain", {(metric, domain): domain for domain in board.domains(metric)}
    if len(keys) > MOST_DOMAINS:
        name, keys = "Each combination", combinations(board, metric)
        if len(keys) > 1:
            del keys[board.main(metric)]  # it has a table of its own
    columns, caption = _gaps(board, rows, keys), _caption(board, [*keys])
    yield _table("by_target", name, board, metric, rows, columns, caption, [])


def _challengers(board: Leaderboard, metric: str) -> list[Row]:
    """None unless some row has a difference from the baseline."""
    has_any = any(one.difference for one in board.main_column(metric).values())
    return [row for row in board.rows if has_any and row.label != board.baseline]


def _gaps(board: Leaderboard, rows: Sequence[Row], keys: dict[Key, str]) -> list[Column]:
    how = Notation.of(board, next(iter(keys))[0]), captions.seed_count([board])
    return [
        Column(heading, [fields.difference(board.columns[key][row.label], *how) for row in rows])
        for key, heading in keys.items()
    ]


def _table(
    kind: str,
    name: str,
    board: Leaderboard,
    metric: str,
    rows: Sequence[Row],
    columns: list[Column],
    caption: str,
    said: list[str],
) -> Table:
    columns = [fields.methods(rows), *columns]
    name = words.marked(f"{name} against {board.baseline}", board.rule)
    said = [*fields.footnotes(columns), *said, *captions.on_chosen_rows([board])]
    bold = f"p < 0.05 on {words.these_targets(board)}." if kind == "baseline" else "p < 0.05."
    return Table(kind, name, board, columns, caption, said, bold, metric=metric)


def _caption(board: Leaderboard, keys: Sequence[Key]) -> str:
    facts, seeds = board.facts(keys[0][0]), len(board.layout.seeds)
    start = f"{words.RULES[board.rule]} {words.gap_unit(facts)}"
    if seeds == 1:
        return f"{start} on one seed (n = 1), so no tests.{words.direction(facts)}"
    used = {one.tested_on for key in keys for one in board.columns[key].values() if one.values}
    least = next(text for tested_on, text in COVERS.items() if tested_on in used or not used)
    least += ", and for adding seeds by the scores" * (board.layout.looks > 1)
    return (
        f"{start} {captions.over_seeds([board])}.{words.direction(facts)} Intervals and tests "
        f"allow for {least}. {words.TERMS['Holm']} Intervals are not so corrected."
    )
