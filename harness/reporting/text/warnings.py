"""What stands beside a verdict, since it may undo it."""

from collections import Counter
from collections.abc import Iterator, Mapping

from dgbench.harness.core.records import UNDEFINED_SCORE
from dgbench.harness.reporting.text.notation import Notation
from dgbench.harness.reporting.text.notes import outdated_rows
from dgbench.harness.reporting.text.words import MOST_NOTES, floor_name, main_title, some
from dgbench.harness.results.grouping import group_by
from dgbench.harness.results.leaderboard import Leaderboard
from dgbench.harness.results.selection.models import Model
from dgbench.harness.results.sources.ablation import is_number

FEW_BLOCKS = 20
LEAST_RISE = 0.005  # of the validation score, as a share of it


def warnings(board: Leaderboard, metric: str) -> Iterator[str]:
    yield from outdated_rows(board)
    if (leader := board.leader(metric)) and board.by_label[leader].is_outside:
        yield f"{leader} was trained outside dgbench, which cannot vouch for what it saw."
    elif leader:
        yield from _against_simple_fits(board, metric)
    column = board.main_column(metric)
    if early := [label for label in board.ranking(metric) if column[label].unfinished]:
        yield f"Searches are unfinished, so these rows may change: {some(early, 5)}."
    errors = (error for one in column.values() for error in one.errors.values())
    if 0 < (blocks := max((error.blocks.bit_count() for error in errors), default=0)) < FEW_BLOCKS:
        yield (
            f"The test set holds only about {blocks} independent examples, objects or split "
            "groups, so it can show little."
        )
    rows = board.by_label.values()
    if rising := [r.label for r in rows if 2 * sum(map(_is_improving, r.models)) > len(r.models)]:
        yield (
            f"Still improving on validation when training ended: {some(rising, 5)}. "
            "A longer training may change the order."
        )
    if not any(one.by_value for one in board.cells):  # an ablation's rows are parts of one search
        yield from _unequal_budgets(board)
        yield from _edges_of_ranges(board)


def _against_simple_fits(board: Leaderboard, metric: str) -> Iterator[str]:
    if (low := board.at_chance(metric)) and (chance := board.chance(metric)) is not None:
        figure = Notation.of(board, metric).figure(chance, board.facts(metric))
        floor = floor_name(board, metric)
        yield f"Not shown to beat {floor}, which scores {figure}: {some(low, 5)}."
    ranking, column = board.ranking(metric), board.main_column(metric)
    simple = [label for label in ranking if not board.by_label[label].takes_steps]
    if (leaders := [label for label in simple if column[label].leads]) and simple != [*ranking]:
        yield (
            f"A simple baseline leads: no trained network has a better {main_title(board, metric)} "
            f"than {leaders[0]}, which takes no gradient steps."
        )


def _is_improving(model: Model) -> bool:
    """Whether validation peaked in the last tenth of training, and rose over the last quarter."""
    if len((history := model.record.history).score) < 3:
        return False
    best, end = history.best(), history.step[-1]
    curve = list(zip(history.step, history.score, strict=True))[history.choosable_from :]
    before = max((score for step, score in curve if step <= 0.75 * end), default=UNDEFINED_SCORE)
    has_risen = history.score[best] - before > LEAST_RISE * abs(before)
    return before != UNDEFINED_SCORE and has_risen and history.step[best] >= 0.9 * end


def _unequal_budgets(board: Leaderboard) -> Iterator[str]:
    sizes, lengths = {}, {}
    for row in board.by_label.values():
        own = sorted({one.cell.size for one in row.all_cells if one.cell.role != "rerun"})
        if row.takes_steps or own != [1]:  # a fit with nothing to search was denied nothing
            sizes[row.label] = tuple(map(str, own))
        lengths[row.label] = tuple(sorted(set(map(_length, row.models)) - {""}))
    if unequal := _unequal(sizes):
        yield f"Unequal search budgets, in candidates per cell: {unequal}."
    if unequal := _unequal(lengths):
        yield f"Unequal training budgets: {unequal}."


def _length(model: Model) -> str:
    """Of training, where the study set it: "500 steps"."""
    spec = model.record.spec
    unit = "steps" if spec.train.get("steps") else "epochs"
    is_set = spec.train.get(unit) and f"train.{unit}" not in model.candidate.values
    return (
        f"{spec.train[unit]:,} {unit}" if is_set and model.takes_steps and not spec.members else ""
    )


def _unequal(budgets: Mapping[str, tuple[str, ...]]) -> str:
    labels = group_by(filter(budgets.get, budgets), budgets.__getitem__)
    if len({size for own in labels for size in own}) < 2:
        return ""
    each = [f"{' or '.join(own)} for {some(rows, 4)}" for own, rows in labels.items()]
    return "; ".join(each[:MOST_NOTES]) + "; and others" * (len(each) > MOST_NOTES)


def _edges_of_ranges(board: Leaderboard) -> Iterator[str]:
    """Where most of a row's searches chose the same end. One alone often does by chance."""
    labels: dict[str, list[str]] = {}
    for row in board.by_label.values():
        for edge, n in Counter(edge for model in row.searches for edge in _edges(model)).items():
            if 2 * n > len(row.searches):
                labels.setdefault(edge, []).append(row.label)
    if each := [f"{edge} for {some(rows, 3)}" for edge, rows in labels.items()]:
        more = f"; and {len(each) - MOST_NOTES} more" * (len(each) > MOST_NOTES)
        yield (
            f"Searches chose the edge of what they tried: {'; '.join(each[:MOST_NOTES])}{more}. "
            "A wider range may do better."
        )


def _edges(model: Model) -> Iterator[str]:
    """The numbers towards whose lowest or highest value validation was still clearly rising."""
    for key, value in model.candidate.values.items():
        draws = [draw for draw in model.draws if draw and is_number(draw.values.get(key))]
        by_value = group_by(draws, lambda draw: draw.values[key])  # noqa: B023
        if len(by_value) < 3 or not value or value not in (min(by_value), max(by_value)):
            continue  # nothing lies below a weight of nothing
        is_lowest = value == min(by_value)
        nearest = sorted(by_value, reverse=not is_lowest)[:3]
        edge, next_, third = (max(draw.score for draw in by_value[one]) for one in nearest)
        # Less of a method's penalty only leads to plain training, which has its own row.
        is_pointless = is_lowest and key == "method.penalty" and model.takes_steps
        if edge - next_ > LEAST_RISE * abs(next_) and next_ > third and not is_pointless:
            yield f"the {'lowest' if is_lowest else 'highest'} {key}"
