"""Warnings that stand beside a board's verdict, since they may undo it."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

from dgbench.harness.reporting import data_notes
from dgbench.harness.reporting.notation import Notation
from dgbench.harness.reporting.wording import MOST_NOTES, main_title, some
from dgbench.harness.results.board import Board, Row
from dgbench.harness.results.row_scorer import CONSTANT

FEW_LOTS = 20


def of_board(board: Board, metric: str) -> Iterator[str]:
    yield from outdated(board)
    if board.leader_on(metric):
        yield from _against_simple_fits(board, metric)
    ranked = [row for row, _ in board.ranked(metric)]
    if early := [row.label for row in ranked if row.scores[board.main(metric)].unfinished]:
        yield f"Searches are unfinished, so these rows may change: {some(early, 5)}."
    errors = (e for row in board.rows for e in row.scores[board.main(metric)].errors.values())
    if 0 < (lots := max((error.lots.bit_count() for error in errors), default=0)) < FEW_LOTS:
        yield (
            f"The test set holds only about {lots} independent examples, objects or split groups, "
            "so it can show little."
        )
    if rising := [row.label for row in board.rows if _is_improving(row)]:
        yield (
            f"Still improving on validation when training ended: {some(rising, 5)}. "
            "A longer training may change the order."
        )
    if any(result.titled.by_value for result in board.results):
        return  # an ablation's rows are parts of one search
    # A fit with no steps and nothing to search was denied nothing.
    searched = (row for row in board.rows if row.takes_steps or row.budget != {1})
    if unequal := _unequal((row, sorted(row.budget)) for row in searched):
        yield f"Unequal search budgets, in candidates per cell: {unequal}."
    lengths = ((row, sorted({one.length for one in row.reported} - {""})) for row in board.rows)
    if unequal := _unequal(lengths):
        yield f"Unequal training budgets: {unequal}."
    yield from _edges(board)


def outdated(board: Board) -> Iterator[str]:
    labels = defaultdict(list)
    for row in board.rows:
        for cause in row.outdated:
            labels[cause].append(row.label)
    for cause, own in labels.items():
        rows = "Every row" if len(own) == len(board.rows) > 1 else some(own, 5)
        yield data_notes.outdated([cause], "Each of " * (1 < len(own) < len(board.rows)) + rows)


def floor_name(board: Board, metric: str) -> str:
    name, _ = board.floor(metric) or ("", None)
    if name == CONSTANT:
        return "giving every example the same answer"
    is_row = any(row.label == name and row.is_constant for row in board.rows)
    return f"{name} (the same answer for every example)" if is_row else name


def _against_simple_fits(board: Board, metric: str) -> Iterator[str]:
    if (low := board.at_chance(metric)) and (chance := board.chance(metric)) is not None:
        figure = Notation.of(board, metric).figure(chance, board.facts[metric])
        labels = some([row.label for row in low], 5)
        yield f"No better than {floor_name(board, metric)}, which scores {figure}: {labels}."
    ranked = [row for row, _ in board.ranked(metric)]
    leaders = (row for row in ranked if row.scores[board.main(metric)].leads)
    simple = next((row for row in leaders if not row.takes_steps), None)
    if simple and any(row.takes_steps for row in ranked):
        yield (
            f"A simple baseline leads: no trained network has a better {main_title(board, metric)} "
            f"than {simple.label}, which takes no gradient steps."
        )


def _is_improving(row: Row) -> bool:
    chosen = [result for result in row.reported if result.chosen]
    return 2 * sum(result.is_improving for result in chosen) > len(chosen)


def _unequal(budgets: Iterable[tuple[Row, list[int] | list[str]]]) -> str:
    labels = defaultdict(list)
    for row, own in budgets:
        if own:
            labels[tuple(map(str, own))].append(row.label)
    if len({size for own in labels for size in own}) < 2:
        return ""
    each = [f"{' or '.join(own)} for {some(rows, 4)}" for own, rows in labels.items()]
    return "; ".join(each[:MOST_NOTES]) + "; and others" * (len(each) > MOST_NOTES)


def _edges(board: Board) -> Iterator[str]:
    """Where most of a row's searches chose the same end. One alone often does by chance."""
    labels = defaultdict(list)
    for row in board.rows:
        searches = [search for search in row.searches if search.chosen]
        for edge, n in Counter(edge for search in searches for edge in search.edges).items():
            if 2 * n > len(searches):
                labels[edge].append(row.label)
    each = [f"the {end} {key} for {some(rows, 3)}" for (key, end), rows in labels.items()]
    if each:
        more = f"; and {len(each) - MOST_NOTES} more" * (len(each) > MOST_NOTES)
        yield (
            f"Searches chose the edge of what they tried: {'; '.join(each[:MOST_NOTES])}{more}. "
            "A wider range may do better."
        )
