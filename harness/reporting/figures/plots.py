"""A leaderboard's figures. Each function makes tidy tables, and gives them to charts."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from operator import attrgetter
from statistics import median_low

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from dgbench.harness.core.names import natural_order
from dgbench.harness.reporting.figures import Description, axes, charts
from dgbench.harness.reporting.figures.style import Styles
from dgbench.harness.reporting.predictions import MOST_TARGETS
from dgbench.harness.reporting.report import Report
from dgbench.harness.reporting.tables.mistakes import confusion_shares
from dgbench.harness.reporting.text import words
from dgbench.harness.reporting.text.notation import Notation
from dgbench.harness.results.grouping import group_by
from dgbench.harness.results.leaderboard import Leaderboard
from dgbench.harness.results.metrics import SOURCE
from dgbench.harness.results.selection.models import Model
from dgbench.harness.results.selection.trial_summaries import Trial, varied_settings
from dgbench.harness.results.sources.ablation import is_number, value_text
from dgbench.harness.results.stats.search_budget import expected_by_budget

Curves = Mapping[str, ArrayLike | list[float | None]]
CurvesOf = Callable[[Model], Curves]
RING = "A ring marks the median chosen step."
CURVE_POINTS = 80
EARLY = 0.2  # the share of training that may lie off a curve's scale
MOST_DOTS = 3000  # of one kind, on a whole page
FEWEST_DOTS = 300
PANEL_DOTS = 300
MOST_PANELS = 100  # of terms, and of settings
DIAGNOSTICS = {
    "training_error": "Training error (%)",
    "irm_penalty": "IRM penalty",
    "match_distance": "Match distance",
}


@dataclass(frozen=True)
class Panels:
    """Figures under one heading."""

    kind: str
    name: str
    board: Leaderboard
    figures: list[Description]
    caption: str
    metric: str = ""  # if another metric has other figures

    def title_of(self, figure: Description) -> str:
        """What a figure's name is made from."""
        kind = "" if figure["title"].lower().startswith(self.kind) else self.kind
        return f"{kind} {figure['title']} {self.board.title}"


def model_title(board: Leaderboard, model: Model) -> str:
    target = f", {words.target_title(model.cell.targets)} held out" * (board.layout.folds > 1)
    return f"{model.label}, seed {model.cell.seed}{target}"


def differences(report: Report, board: Leaderboard) -> Iterator[Panels]:
    marks = ", with 95% intervals. A filled marker is a verdict of better or worse"
    marks *= len(board.layout.seeds) > 1
    for metric in board.metrics:
        gaps = {row.label: board.main_column(metric)[row.label].difference for row in board.rows}
        facts, notation = board.facts(metric), Notation.of(board, metric)
        table = pd.DataFrame(
            {"method": label, "text": notation.signed(gap.mean)}
            | {"mean": gap.mean, "low": gap.low, "high": gap.high}
            | {"found": gap.verdict in ("better", "worse")}
            if gap
            else {"method": label, "text": "baseline" if label == board.baseline else "missing"}
            for label, gap in gaps.items()
        )
        if any(gaps.values()):
            title = f"Difference in {facts.title} from {board.baseline}"
            chart = charts.differences(title, table, report.styles)
            name = f"Difference from {board.baseline}"
            caption = f"{words.gap_unit(facts)}{marks}.{words.direction(facts)}"
            yield from _panels("difference", name, board, [chart], caption, metric)


def score_over_time(report: Report, board: Leaderboard) -> Iterator[Panels]:
    for metric in board.metrics if board.layout.is_forward and board.layout.folds > 1 else ():
        facts, times = board.facts(metric), board.domains(metric)
        points = [
            (row.label, time, mean)
            for heading, time in times.items()
            for row in board.rows
            if (mean := board.columns[metric, heading][row.label].mean) is not None
            and not row.is_constant  # which would squeeze the rest together
        ]
        if points:
            table = pd.DataFrame(points, columns=["method", "x", "y"])
            x = axes.of_names(None, list(times.values()))
            x["sort"] = None  # the lines follow time, and not the alphabet
            x["axis"]["labelOverlap"] = True
            y = axes.close_up(None, table["y"], facts.unit)
            title = f"{words.titled('Held-out', facts)} over time"
            chart = charts.lines(title, table, x, y, report.styles)
            caption = "Each point is the mean of models that were trained only on earlier domains."
            caption += words.direction(facts)
            yield from _panels("time", "Over time", board, [chart], caption, metric)


def learning_curves(report: Report, board: Leaderboard) -> Iterator[Panels]:
    figures = []
    source, held_out = _score_titles(board)

    def curves(model: Model) -> Curves:
        both = {held_out: model.held_out_curve, source: model.source_curve}
        return both if model.plotted == board.plotted else {}

    for title, chance in ((held_out, _chance(board)), (source, None)):
        x, table = _curves(board, title, curves)
        if len(table):
            y = axes.close_up(None, _settled(table), board.facts(board.plotted).unit)
            figures.append(charts.lines(title, table, x, y, report.styles, chance))
    titles = {"loss": "Training loss"}
    figures += _loss_curves(
        board, report.styles, titles, lambda one: {"loss": one.record.history.loss}
    )
    caption = (
        f"The chosen trials, averaged over seeds and domains. {RING} Each method's loss includes "
        "its own penalty."
    ) + " A fit that takes no steps is a level line." * any(not r.takes_steps for r in board.rows)
    return _panels("curves", "Learning curves", board, figures, caption)


def term_curves(report: Report, board: Leaderboard) -> Iterator[Panels]:
    counts = Counter(name for model in board.models for name in model.record.history.terms)
    titles = {name: name for name, _ in counts.most_common(MOST_PANELS)}
    figures = _loss_curves(board, report.styles, titles, lambda one: one.record.history.terms)
    caption = f"The parts of each method's loss, averaged over the chosen trials. {RING}"
    return _panels("terms", "Loss terms", board, figures, caption)


def diagnostic_curves(report: Report, board: Leaderboard) -> Iterator[Panels]:
    of = attrgetter("record.history.diagnostics")
    figures = _loss_curves(board, report.styles, DIAGNOSTICS, of)
    caption = f"On the sources' training examples, averaged over the chosen trials. {RING}"
    return _panels("diagnostics", "Towards zero training error", board, figures, caption)


def decision_regions(report: Report, board: Leaderboard) -> Iterator[Panels]:
    figures = []
    for row in board.rows:
        first = next((model for model in row.models if model.record.regions), None)
        if first is None or (regions := (record := first.record).regions) is None:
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
        title, classes = model_title(board, first), [*names.values(), "unseen class"]
        figures.append(charts.regions(title, areas, dots, regions.axes, classes, row.label))
    whose = words.kept_models(board.rule)
    caption = f"Each method's first seed. The shading is the class that it predicts. {whose}"
    return _panels("regions", "Decision regions", board, figures, caption)


def confusions(report: Report, board: Leaderboard) -> Iterator[Panels]:
    leader, whose = report.leaders[board], words.kept_models(board.rule)
    figures = (
        charts.confusion(f"On {target}", confusion_shares(own), leader.row.label)
        for target, own in leader.by_target()
        if board.cells[0].cell.task != "regression"
    )
    caption = f"Each row is a true class, in percent of its examples, over the seeds. {whose}"
    return _panels(
        "confusion", f"Confusion matrices of {leader.row.label}", board, figures, caption
    )


def regression_fits(report: Report, board: Leaderboard) -> Iterator[Panels]:
    leader, whose, figures = report.leaders[board], words.kept_models(board.rule), []
    for target, own in leader.by_target() if board.cells[0].cell.task == "regression" else ():
        first = _thinned(own[own["seed"] == own["seed"].min()].sort_values("label"), PANEL_DOTS)
        if len(table := _points(leader.row.label, first["label"], first["prediction"])):
            figures.append(charts.predictions(f"On {target}", table, report.styles))
    caption = f"A sample of each target, on the first seed. The line is a perfect fit. {whose}"
    return _panels("predictions", f"Predictions of {leader.row.label}", board, figures, caption)


def score_by_setting(report: Report, board: Leaderboard) -> Iterator[Panels]:
    """Two panels for each setting. A dot is the mean of a row's trials with the same values."""
    figures, most = [], max(FEWEST_DOTS, MOST_DOTS // len(report.boards))
    facts = board.facts(board.plotted)
    title = words.capitalised(words.titled("", facts).strip())
    scored = (t for t in board.candidates if t.step is not None and t.cell.role != "rerun")
    alike = group_by(scored, lambda trial: (trial.stored.row.label, repr(trial.values)))
    draws = pd.DataFrame(
        (label, own[0].values, *np.mean([_scores(board, one) for one in own], axis=0))
        for (label, _), own in alike.items()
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
                figures.append(
                    charts.dots(f"{setting}: {part}", table, x, y, report.styles, chance)
                )
    caption = (
        "A dot is one draw of the settings, averaged over the targets and seeds that tried it. "
        "Choose settings by the validation panels: the held-out ones look at the target."
    )
    return _panels("settings", "Score against each setting", board, figures, caption)


def validation_against_held_out(report: Report, board: Leaderboard) -> Iterator[Panels]:
    """A panel for each target, since a hard one would pass for a bad trial."""
    figures, most = [], max(FEWEST_DOTS, MOST_DOTS // len(report.boards))
    facts, titles = board.facts(board.plotted), _score_titles(board)
    constants = {model.stored for model in board.models if model.is_constant}
    panels = defaultdict(list)
    for trial in board.candidates:
        if trial.stored not in constants:  # which would squeeze the rest into a corner
            dot = trial.stored.row.label, *_scores(board, trial)
            panels[words.target_title(trial.cell.targets)].append(dot)
    targets = natural_order(panels)[:MOST_TARGETS]
    for target in targets:
        if len(every := _points(*zip(*panels[target], strict=True))):
            room = max(1, most // (len(targets) * len({dot[0] for dot in panels[target]})))
            table = pd.concat(_thinned(own, room) for _, own in every.groupby("method"))
            title = (
                f"{'All trials' if len(table) == len(every) else 'A sample of trials'}: {target}"
            )
            x, y = (axes.close_up(titles[i], table[c], facts.unit) for i, c in enumerate("xy"))
            figures.append(
                charts.dots(
                    title, table, x, y, report.styles, None if targets[1:] else _chance(board)
                )
            )
    name = f"Does validation predict held-out {facts.title}?"
    caption = "A dot is one trial at its best source-validation checkpoint."
    return _panels("validation", name, board, figures, caption)


def search_budget(report: Report, board: Leaderboard) -> Iterator[Panels]:
    parts, facts = [], board.facts(board.plotted)
    for row in board.rows:
        searches = [
            [draw and (draw.score, draw.held_out) for draw in model.draws]
            for model in row.searches
            if (model.cell.algorithm, model.cell.scheduler) == ("random", "none")
            and model.plotted == board.plotted
            and not model.unfinished
        ]
        # Each cell must be such a search, or the rerun of one. A merge chooses no trial.
        reruns = sum(one.cell.role == "rerun" and not one.cell.merges for one in row.cells)
        is_whole = len(searches) + reruns == len(row.all_cells)
        if is_whole and (size := min(map(len, searches), default=0)) > 1:
            budgets = sorted(set(np.geomspace(1, size, CURVE_POINTS).round().astype(int).tolist()))
            means = np.mean([expected_by_budget(draws, budgets) for draws in searches], axis=0)
            parts.append(_points(row.label, budgets, means))
    if parts and len(table := pd.concat(parts, ignore_index=True)):
        x = axes.around("Trials searched", table["x"])
        y = axes.close_up(_score_titles(board)[1], table["y"], facts.unit)
        title = f"Expected {facts.title} by budget"
        chart = charts.lines(title, table, x, y, report.styles, _chance(board))
        caption = (
            f"The expected result of choosing by {board.rule} among that many trials. It is drawn "
            "for random searches that ran to the end without early stopping."
        )
        yield from _panels("budget", "Search budget", board, [chart], caption)


def _panels(
    kind: str,
    name: str,
    board: Leaderboard,
    figures: Iterable[Description],
    caption: str,
    metric: str = "",
) -> Iterator[Panels]:
    mark = words.marked("", board.rule)  # a saved figure must say so too
    if shown := [figure | {"title": figure["title"] + mark} for figure in figures]:
        notes = dict.fromkeys(n for figure in shown for n in figure["description"].splitlines())
        yield Panels(kind, name + mark, board, shown, " ".join([caption, *notes]), metric)


def _chance(board: Leaderboard) -> float | None:
    return board.chance(board.plotted) if board.plotted in board.metrics else None


def _scores(board: Leaderboard, trial: Trial) -> tuple[float, float]:
    return trial.score(SOURCE + board.plotted), trial.score(board.plotted)


def _score_titles(board: Leaderboard) -> list[str]:
    parts = words.validation_title(board), "Held-out" if board.layout.targets else "Test"
    return [words.titled(part, board.facts(board.plotted)) for part in parts]


def _loss_curves(
    board: Leaderboard, styles: Styles, titles: dict[str, str], of: CurvesOf
) -> Iterator[Description]:
    for name, title in titles.items():
        x, table = _curves(board, name, of)
        if len(table):  # one term can differ by orders of magnitude between methods
            y = axes.around(None, table["y"], log_from=300)
            y = y if "type" in y["scale"] else axes.close_up(None, _settled(table))
            yield charts.lines(title, table, x, y, styles)


def _curves(board: Leaderboard, name: str, of: CurvesOf) -> tuple[Description, pd.DataFrame]:
    """The axis of steps, and each row's mean curve over the stretch that all its trials cover."""
    stepped = [model.record for model in board.models if model.record.history.step[-1]]
    # The budget's unit is the fair one to compare in.
    by_epoch = all(r.spec.train.get("epochs") and not r.spec.train.get("steps") for r in stepped)
    unit = "epoch" if by_epoch else "step"
    ends = [max((getattr(r.history, unit)[end] for r in stepped), default=0) for end in (0, -1)]
    points = []
    for row in board.rows if stepped else []:
        lines, chosen = [], []
        for model in row.models:
            if np.isnan(curve := np.array(of(model).get(name, ()), float)).all():
                continue
            if (history := model.record.history).step[-1]:
                lines.append((np.array(getattr(history, unit), float), curve))
                chosen.append(lines[-1][0][model.evaluation])
            else:  # a fit that takes no steps is level
                lines.append((np.array(ends, float), curve[[-1, -1]]))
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


def _settled(curves: pd.DataFrame) -> "pd.Series[float]":
    """The heights that an axis must hold. An untrained network's would flatten the rest."""
    end = curves.groupby("method")["x"].transform("max")
    return curves["y"][(curves["x"] >= EARLY * end) | curves["chosen"]]


def _points(*columns: object) -> pd.DataFrame:
    """The table of a method, x and y, without what cannot be drawn."""
    table = pd.DataFrame(dict(zip(("method", "x", "y"), columns, strict=True)))
    return table[~table.isin([np.inf, -np.inf]).any(axis=1)].dropna()


def _thinned(table: pd.DataFrame, most: int) -> pd.DataFrame:
    return table.iloc[_evenly(len(table), most)].copy()


def _evenly(size: int, most: int) -> list[int]:
    return [round(place) for place in np.linspace(0, size - 1, min(most, size))]
