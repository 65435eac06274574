"""All that a report needs of one cell, so that its records need not stay in memory."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from dgbench.harness.core.index import Candidate, Cell, Rule
from dgbench.harness.core.records import (
    UNDEFINED_SCORE,
    MatchQuality,
    Part,
    StableFeatures,
    TrialRecord,
)
from dgbench.harness.metrics.domains import combine
from dgbench.harness.metrics.predictions import Predictions
from dgbench.harness.results.cautions import Edge, edges, is_improving
from dgbench.harness.results.chosen_model import (
    NO_CHOICE,
    NO_PREDICTIONS,
    ByDomain,
    ChosenModel,
    by_domain,
    current_metrics,
)
from dgbench.harness.results.constant_predictor import Answer, constant_answer
from dgbench.harness.results.metric_catalog import MetricCatalog
from dgbench.harness.results.migrations import corrections
from dgbench.harness.results.sampling_error import SamplingError
from dgbench.harness.results.scores import NOT_RUN
from dgbench.harness.results.selection import (
    Choice,
    assess,
    best_of,
    reported_part,
    validation_metric,
)
from dgbench.harness.results.titled_cell import TitledCell

Records = Mapping[str, TrialRecord]
Curve = NDArray[np.float64]

NOT_PLANNED = "not planned"
# With `targets: none` a trial records these over the whole test split, as the one domain "test".
GROUP_METRICS = ("worst_group_accuracy", "weighted_accuracy")


@dataclass
class CellResult:
    titled: TitledCell
    reason: str = ""  # why nothing was chosen
    unfinished: bool = False  # whether trials to come may change the choice
    chosen: Candidate | None = None
    evaluation: int = 0  # the chosen one, as a place in `curves`
    # By metric, with `source_` before those on validation. A string says why there are no values.
    values: dict[str, ByDomain | str] = field(default_factory=dict)
    errors: dict[str, dict[str, SamplingError | None]] = field(default_factory=dict)  # of `values`
    fewest_examples: dict[str, int] = field(default_factory=dict)  # by domain, if no predictions
    constant_answer: Answer | None = None
    classes: int = 0
    held_out: Predictions | str = NO_PREDICTIONS  # dropped once its row's cells are pooled
    recorded_pooled: dict[str, float | str] = field(default_factory=dict)  # by metric
    not_finite: set[str] = field(default_factory=set)  # held-out domains with such outputs
    has_predictions: bool = False
    takes_steps: bool = True
    is_constant: bool = False
    length: str = ""  # of training, as the study set it: "500 steps"
    is_improving: bool = False
    edges: list[Edge] = field(default_factory=list)
    members: int = 0  # how many trials the chosen one merges
    stable_features: StableFeatures | None = None
    match_quality: MatchQuality | None = None
    notes: list[str] = field(default_factory=list)
    outdated: tuple[str, ...] = ()  # why its figures are known to be wrong
    has_regions: bool = False
    plotted: str = ""  # the metric of `curves` and `draws`
    curves: dict[str, Curve] = field(default_factory=dict)  # of the chosen trial, with its `step`
    terms: dict[str, Curve] = field(default_factory=dict)  # of its loss
    # For a random search run to its end: each draw's score and held-out figure, or None.
    draws: list[tuple[float, float] | None] = field(default_factory=list)

    @property
    def cell(self) -> Cell:
        return self.titled.cell


def result_of(
    titled: TitledCell, rule: Rule, records: Records, metrics: list[str], catalog: MetricCatalog
) -> CellResult:
    """Apply the rule to a cell, given the records that it has."""
    cell, part = titled.cell, reported_part(rule, titled.cell)
    candidates = [candidate for candidate in cell.candidates if candidate.rule in (None, rule)]
    needed = [t for c in candidates for t in (c.trials() if rule == "leave-one-out" else [c.trial])]
    states = {records[t].state if t in records else titled.why_absent(t) for t in needed}
    result = CellResult(titled)
    assessed = [assess(rule, candidate, records.get) for candidate in candidates]
    choice = best_of(assessed)
    if shown := choice.record if choice else next(iter(records.values()), None):
        curves = (metric for metric in metrics if metric in current_metrics(cell, shown))
        result.plotted = next(curves, validation_metric(shown))
    if choice and _is_arbitrary(choice, len(candidates), rule):
        result.reason, choice = NO_CHOICE, None
    elif choice:
        undrawn = cell.role != "rerun" and len(candidates) < cell.size
        result.unfinished = undrawn or not states <= {"done", "stopped", "diverged"}
        _describe(result, choice, part)
        result.edges = list(edges(choice, list(filter(None, assessed))))
        if cell.role != "search":
            _measure(result, ChosenModel(titled, choice), part, metrics, catalog)
    elif is_planned(titled, rule):
        reasons = ("failed", "damaged", NOT_RUN, "diverged", "stopped")
        result.reason = next((reason for reason in reasons if reason in states), NOT_RUN)
    else:
        result.reason = NOT_PLANNED

    is_random = cell.role != "rerun" and (cell.algorithm, cell.scheduler) == ("random", "none")
    if is_random and choice and not result.unfinished:
        result.draws = [
            (one.score, mean_of(one.record, part, result.plotted, one.evaluation)) if one else None
            for one in assessed
        ]
    return result


def _is_arbitrary(choice: Choice, candidates: int, rule: Rule) -> bool:
    checkpoints = 1 if rule == "oracle" else len(choice.record.history.step)
    return choice.score == UNDEFINED_SCORE and candidates * checkpoints > 1


def mean_of(record: TrialRecord, part: Part, metric: str, evaluation: int) -> float:
    """The average over the domains in a trial's curves, or NaN."""
    curves = record.history.metrics.get(metric, {}).get(part, {}).values()
    mean = combine([curve[evaluation] for curve in curves], "average", True)
    return np.nan if mean is None else mean


def is_planned(titled: TitledCell, rule: Rule) -> bool:
    if any(rule in study.selection for study in titled.studies):
        return True
    if titled.cell.role == "rerun":
        return False
    return rule != "leave-one-out" or any(c.left_out for c in titled.cell.candidates)


def _describe(result: CellResult, choice: Choice, part: Part) -> None:
    record, history = choice.record, choice.record.history
    result.chosen, result.evaluation = choice.candidate, choice.evaluation
    result.has_predictions = "predictions" in record.digests
    result.members = len(record.spec.members)
    result.takes_steps = bool(result.members or history.step[-1])
    result.is_improving = is_improving(history)
    result.classes = len(record.model.classes) if record.model else 0
    unit = "steps" if record.spec.train.get("steps") else "epochs"
    is_set = record.spec.train.get(unit) and f"train.{unit}" not in choice.candidate.values
    if is_set and history.step[-1] and not result.members:
        result.length = f"{record.spec.train[unit]:,} {unit}"
    result.stable_features, result.match_quality = record.stable_features, record.match_quality
    result.notes = list(record.notes)
    result.outdated = corrections(
        result.titled.studies[0], result.cell, choice.candidate, record, choice.evaluation
    )
    result.has_regions = record.regions is not None
    lines: dict[str, Sequence[float | None]] = {"step": history.step, "loss": history.loss}
    lines.update(history.diagnostics)
    if record.spec.train.get("epochs") and not record.spec.train.get("steps"):
        lines["epoch"] = history.epoch  # the budget's unit is the fair one to compare in
    if result.plotted in history.metrics:
        evaluations = range(len(history.step))
        lines["held_out"] = [mean_of(record, part, result.plotted, i) for i in evaluations]
        lines["source"] = [mean_of(record, "validation", result.plotted, i) for i in evaluations]
    result.curves = {name: np.array(line, float) for name, line in lines.items() if line}
    result.terms = {name: np.array(line, float) for name, line in history.terms.items()}


def _measure(
    result: CellResult, model: ChosenModel, part: Part, metrics: list[str], catalog: MetricCatalog
) -> None:
    result.held_out, result.recorded_pooled = model.of(part), model.recorded_pooled(part)
    if not isinstance(validation := model.of("validation"), str):
        result.constant_answer = constant_answer(validation)
    result.not_finite = model.not_finite(part)
    result.is_constant = not result.takes_steps and model.is_constant()
    for metric in GROUP_METRICS:
        if recorded := model.recorded(metric, part):
            result.values[metric] = recorded

    def figures(metric: str, part: Part) -> ByDomain | str:
        computed = by_domain(model.of(part), metric, catalog)
        return (model.recorded(metric, part) or computed) if isinstance(computed, str) else computed

    for metric in metrics:
        if metric not in result.values:
            result.values[metric] = figures(metric, part)
        if metric == "accuracy" and isinstance(result.held_out, str):
            result.fewest_examples = model.fewest_examples(part)
        # The curves spare scoring every source again, but a plugin may have been edited since.
        is_plugin = metric in result.cell.metric_versions
        recorded = None if is_plugin else model.recorded(metric, "validation")
        result.values[f"source_{metric}"] = recorded or figures(metric, "validation")
