"""A board's figures. Each function makes a tidy table, and gives it to a chart."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from statistics import fmean, median_low

import numpy as np
import pandas as pd

from dgbench.harness.core.names import natural_order
from dgbench.harness.core.records import MetricFacts
from dgbench.harness.reporting import wording
from dgbench.harness.reporting.answers import MOST_TARGETS, Answers
from dgbench.harness.reporting.error_analysis import confusion_shares
from dgbench.harness.reporting.figures import Description, axes, charts
from dgbench.harness.reporting.figures.style import PALETTE, Style, Styles
from dgbench.harness.reporting.notation import Notation
from dgbench.harness.reporting.trial_log import LoggedTrial
from dgbench.harness.reporting.trials_table import NO_SCORES, target_title, varied_settings
from dgbench.harness.results.ablation import is_number, value_text
from dgbench.harness.results.board import Board, Row
from dgbench.harness.results.cell_results import CellResult, Curve
from dgbench.harness.results.statistics import expected_by_budget

Figures = Iterator[Description]
CurvesOf = Callable[[CellResult], dict[str, Curve]]
CURVE_POINTS = 80
PANEL_DOTS = 300
MOST_PANELS = 100  # of terms, and of settings
DIAGNOSTICS = {
    "training_error": "Training error (%)",
    "irm_penalty": "IRM penalty",
    "match_distance": "Match distance",
}


def styles_of(boards: Sequence[Board]) -> Styles:
    """Where methods are many, the baselines and the leaders get the palette."""
    ranks: dict[str, list[int]] = defaultdict(list)
    for board in boards:
        ranked = {row.label: rank for rank, (row, _) in enumerate(board.ranked(board.headline))}
        for row in board.rows:
            rank = ranked.get(row.label, len(board.rows))
            ranks[row.label].append(-1 if row.label == board.baseline else rank)
    labels = list(ranks)
    if len(labels) > len(PALETTE):
        labels.sort(key=lambda label: fmean(ranks[label]))
    return {label: Style(place) for place, label in enumerate(labels)}


def plotted(board: Board) -> tuple[str, MetricFacts]:
    """The metric of the charts: the headline, unless the trials recorded no curves of it."""
    counts = Counter(result.plotted for result in board.results if result.plotted)
    metric = max(counts, key=counts.__getitem__, default=board.headline)
    return metric, board.catalog.facts(metric)


def model_title(board: Board, row: Row, result: CellResult) -> str:
    target = f", {target_title(result.cell.targets)} held out" if board.groups > 1 else ""
    return f"{row.label}, seed {result.cell.seed}{target}"


def differences(board: Board, metric: str, styles: Styles) -> Figures:
    gaps = {row.label: row.scores[board.main(metric)].difference for row in board.rows}
    notation = Notation.of(board, metric)
    table = pd.DataFrame(
        {"method": label, "text": notation.signed(gap.mean)}
        | {"mean": gap.mean, "low": gap.low, "high": gap.high}
        | {"found": gap.verdict in ("better", "worse")}
        if gap
        else {"method": label, "text": "baseline" if label == board.baseline else "missing"}
        for label, gap in gaps.items()
    )
    if any(gaps.values()):
        title = f"Difference in {board.facts[metric].title} from {board.baseline}"
        yield charts.differences(title, table, styles)


def learning_curves(board: Board, styles: Styles) -> Figures:
    (metric, facts), (source, held_out) = plotted(board), _score_titles(board)
    for name, title, chance in (("held_out", held_out, _chance(board)), ("source", source, None)):
        x, table = _curves(board, name, lambda one: one.curves if one.plotted == metric else {})
        if len(table):
            y = axes.close_up(None, table["y"], facts.unit)
            yield charts.lines(title, table, x, y, styles, chance)
    yield from _loss_curves(board, styles, {"loss": "Training loss"}, lambda one: one.curves)


def term_curves(board: Board, styles: Styles) -> Figures:
    counts = Counter(name for result in board.results for name in result.terms)
    titles = {name: name for name, _ in counts.most_common(MOST_PANELS)}
    return _loss_curves(board, styles, titles, lambda one: one.terms)


def diagnostic_curves(board: Board, styles: Styles) -> Figures:
    return _loss_curves(board, styles, DIAGNOSTICS, lambda one: one.curves)


def decision_regions(board: Board) -> Figures:
    for row in board.rows:
        first = next((result for result in row.reported if result.has_regions), None)
        record = first.titled.record(first.chosen.trial) if first and first.chosen else None
        if first is None or record is None or (regions := record.regions) is None:
            continue
        names = {
            i: f"class {n}" for i, n in enumerate(record.model.classes if record.model else [])
        }
        xs = np.linspace(regions.extent[0], regions.extent[1], len(regions.grid[0]) + 1)
        ys = np.linspace(regions.extent[2], regions.extent[3], len(regions.grid) + 1)
        runs = []
        for y, line in enumerate(regions.grid):
            for digit, run in itertools.groupby(range(len(line)), line.__getitem__):
                places = list(run)
                runs.append((xs[places[0]], xs[places[-1] + 1], ys[y], ys[y + 1], int(digit, 36)))
        areas = pd.DataFrame(runs, columns=["x", "x2", "y", "y2", "label"])
        dots = _thinned(pd.DataFrame(regions.points, columns=["x", "y", "label", "part"]), 240)
        dots["part"] = np.where(dots["part"].isin(first.cell.targets), "held out", "source")
        for table in (areas, dots):
            table["label"] = [names.get(label, "unseen class") for label in table["label"]]
        title, classes = model_title(board, row, first), [*names.values(), "unseen class"]
        yield charts.regions(title, areas, dots, regions.axes, classes, row.label)


def confusions(answers: Answers) -> Figures:
    for target, own in answers.by_target():
        yield charts.confusion(f"On {target}", confusion_shares(own), answers.row.label)


def predictions(answers: Answers, styles: Styles) -> Figures:
    """For a regression: a sample of the first seed's examples."""
    for target, own in answers.by_target():
        first = _thinned(own[own["seed"] == own["seed"].min()].sort_values("label"), PANEL_DOTS)
        table = _points(answers.row.label, first["label"], first["prediction"])
        if len(table):
            yield charts.predictions(f"On {target}", table, styles)


def score_by_setting(board: Board, trials: list[LoggedTrial], styles: Styles, most: int) -> Figures:
    """Two panels for each setting. A dot is the mean of a row's trials with the same values."""
    metric, facts = plotted(board)
    title = wording.capitalised(wording.titled("", facts).strip())
    alike: dict[tuple[str, str], list[LoggedTrial]] = defaultdict(list)
    for trial in trials:
        if metric in trial.record.scores and trial.result.cell.role != "rerun":
            alike[trial.label, repr(trial.values)].append(trial)
    draws = pd.DataFrame(
        (own[0].label, own[0].values, *np.mean([one.record.scores[metric] for one in own], axis=0))
        for own in alike.values()
    )
    settings = varied_settings([own[0] for own in alike.values()])[:MOST_PANELS]
    for setting in settings:
        having = draws[[setting in values for values in draws[1]]]
        having = _thinned(having, max(50, most // len(settings)))
        values = [own[setting] for own in having[1]]
        if all(is_number(value) and np.isfinite(float(value)) for value in values):
            x = axes.around(setting, values, log_from=20)
        else:
            x = axes.of_names(setting, natural_order(values := list(map(value_text, values))))
        for column, part, chance in ((2, "validation", None), (3, "held out", _chance(board))):
            if len(table := _points(having[0], values, having[column])):
                y = axes.close_up(title, table["y"], facts.unit)
                yield charts.dots(f"{setting}: {part}", table, x, y, styles, chance)


def validation_against_held_out(
    board: Board, trials: list[LoggedTrial], styles: Styles, most: int
) -> Figures:
    """A panel for each target, since a hard one would pass for a bad trial."""
    (metric, facts), titles = plotted(board), _score_titles(board)
    panels = defaultdict(list)
    for trial in trials:
        if not trial.result.is_constant:  # which would squeeze the rest into a corner
            dot = trial.label, *trial.record.scores.get(metric, NO_SCORES)
            panels[target_title(trial.result.cell.targets)].append(dot)
    targets = natural_order(panels)[:MOST_TARGETS]
    for target in targets:
        if len(every := _points(*zip(*panels[target], strict=True))):
            room = max(1, most // (len(targets) * len({dot[0] for dot in panels[target]})))
            table = pd.concat(_thinned(own, room) for _, own in every.groupby("method"))
            title = (
                f"{'All trials' if len(table) == len(every) else 'A sample of trials'}: {target}"
            )
            x, y = (axes.close_up(titles[i], table[c], facts.unit) for i, c in enumerate("xy"))
            yield charts.dots(title, table, x, y, styles, None if targets[1:] else _chance(board))


def search_budget(board: Board, styles: Styles) -> Figures:
    parts, (metric, facts) = [], plotted(board)
    for row in board.rows:
        searches = [search.draws if search.plotted == metric else [] for search in row.searches]
        merges = any(result.cell.merges for result in row.reported)  # and so chooses no trial
        if (size := min(map(len, searches), default=0)) > 1 and not merges:
            budgets = sorted(set(np.geomspace(1, size, CURVE_POINTS).round().astype(int).tolist()))
            means = np.mean([expected_by_budget(draws, budgets) for draws in searches], axis=0)
            parts.append(_points(row.label, budgets, means))
    if parts and len(table := pd.concat(parts, ignore_index=True)):
        x = axes.around("Trials searched", table["x"])
        y = axes.close_up(_score_titles(board)[1], table["y"], facts.unit)
        yield charts.lines(f"Expected {facts.title} by budget", table, x, y, styles, _chance(board))


def _chance(board: Board) -> float | None:
    metric, _ = plotted(board)
    return board.chance(metric) if metric in board.metrics else None


def _score_titles(board: Board) -> list[str]:
    parts = wording.validation_title(board), "Held-out" if board.targets else "Test"
    return [wording.titled(part, plotted(board)[1]) for part in parts]


def _loss_curves(board: Board, styles: Styles, titles: dict[str, str], of: CurvesOf) -> Figures:
    for name, title in titles.items():
        x, table = _curves(board, name, of)
        if len(table):  # one term can differ by orders of magnitude between methods
            y = axes.around(None, table["y"], log_from=300)
            y = y if "type" in y["scale"] else axes.close_up(None, table["y"])
            yield charts.lines(title, table, x, y, styles)


def _curves(board: Board, name: str, of: CurvesOf) -> tuple[Description, pd.DataFrame]:
    """The axis of steps, and each row's mean curve over the stretch that all its trials cover."""
    stepped = [one.curves for one in board.results if one.chosen and one.curves["step"][-1]]
    unit = "epoch" if all("epoch" in curves for curves in stepped) else "step"
    span = np.array([max((curves[unit][end] for curves in stepped), default=0) for end in (0, -1)])
    points = []
    for row in board.rows if stepped else []:
        lines, chosen = [], []
        for result in (one for one in row.reported if name in of(one)):
            if result.curves["step"][-1]:
                lines.append((result.curves[unit], of(result)[name]))
                chosen.append(result.curves[unit][result.evaluation])
            else:  # a fit that takes no steps is level
                lines.append((span, of(result)[name][[-1, -1]]))
        if not lines:
            continue
        shortest = min((steps for steps, _ in lines), key=lambda steps: steps[-1])
        if not len(grid := shortest[shortest >= max(steps[0] for steps, _ in lines)]):
            continue
        ring = [np.clip(median_low(chosen), grid[0], grid[-1])] if chosen else []
        grid = np.union1d(grid[_evenly(len(grid), CURVE_POINTS)], ring)
        mean = np.mean([np.interp(grid, steps, values) for steps, values in lines], axis=0)
        pairs = zip(grid, mean, strict=True)
        points += [(row.label, x, y, x in ring) for x, y in pairs if np.isfinite(y)]
    table = pd.DataFrame(points, columns=["method", "x", "y", "chosen"])
    return axes.around(unit.title(), table["x"]), table


def _points(*columns: object) -> pd.DataFrame:
    """The table of a method, x and y, without what cannot be drawn."""
    table = pd.DataFrame(dict(zip(("method", "x", "y"), columns, strict=True)))
    return table[~table.isin([np.inf, -np.inf]).any(axis=1)].dropna()


def _thinned(table: pd.DataFrame, most: int) -> pd.DataFrame:
    return table.iloc[_evenly(len(table), most)].copy()


def _evenly(size: int, most: int) -> list[int]:
    return [round(place) for place in np.linspace(0, size - 1, min(most, size))]
