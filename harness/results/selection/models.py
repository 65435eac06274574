"""The model that each rule selects in each cell."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dgbench.harness.core.errors import InputError
from dgbench.harness.core.index import Candidate, Cell, Rule
from dgbench.harness.core.records import UNDEFINED_SCORE, Part, TrialRecord
from dgbench.harness.metrics.predictions import Predictions
from dgbench.harness.results import missing
from dgbench.harness.results.metrics import current_metrics
from dgbench.harness.results.selection.rules import (
    Choice,
    assess,
    best_of,
    reported_part,
    validation_metric,
)
from dgbench.harness.results.selection.trial_summaries import mean_over_domains
from dgbench.harness.results.sources.cells import StoredCell
from dgbench.harness.results.sources.lookup import narrowed
from dgbench.harness.results.store.migrations import OldResult

Records = Mapping[str, TrialRecord]
Curve = NDArray[np.float64]


class Draw(NamedTuple):
    """A finished candidate, at the checkpoint that the rule would choose."""

    values: dict[str, Any]
    score: float
    held_out: float


@dataclass(frozen=True, eq=False)
class Model:
    """A selected checkpoint."""

    stored: StoredCell
    rule: Rule
    candidate: Candidate
    record: TrialRecord  # without the metrics' curves and the preprocessing, which can be large
    evaluation: int  # a place in its history
    score: float  # what the rule chose by; higher is better
    unfinished: bool  # whether trials to come may take its place
    outdated: tuple[str, ...]  # why its figures are known to be wrong
    plotted: str  # the metric of the next three
    held_out_curve: Curve
    source_curve: Curve
    draws: tuple[Draw | None, ...]  # of all the cell's candidates

    @property
    def cell(self) -> Cell:
        return self.stored.cell

    @property
    def label(self) -> str:
        return self.stored.row.label

    @property
    def takes_steps(self) -> bool:
        return bool(self.record.spec.members or self.record.history.step[-1])

    @cached_property
    def is_constant(self) -> bool:
        """Whether it is known to give every example the same outputs."""
        if self.takes_steps or isinstance(found := self.predictions(), str):
            return False
        arrays = found.outputs.prediction, found.outputs.confidence
        return not any(np.ptp(array) for array in arrays if array is not None)

    def predictions(self) -> Predictions | str:
        """Read from its file, or else why it has none."""
        if "predictions" not in self.record.digests:
            return missing.NO_PREDICTIONS
        if self.evaluation != self.record.kept:
            return missing.OTHER_CHECKPOINT
        return self.stored.predictions(self.record) or missing.DAMAGED_PREDICTIONS


Selection = Model | str  # or why a rule selects none


def select(
    cells: Iterable[StoredCell], rules: Sequence[Rule], metrics: Sequence[str] = ()
) -> Iterator[tuple[StoredCell, Records, dict[Rule, Selection]]]:
    """Each cell with its records, which are read once, and what each rule selects in it.

    Searches come first, since a rerun follows its search. Of `metrics`, the first that a trial
    recorded is the one that its model has curves of.
    """
    searches: dict[object, dict[Rule, Selection]] = {}
    for stored in sorted(cells, key=lambda one: one.cell.role != "search"):
        cell, place = stored.cell, (stored.row, frozenset(stored.cell.targets))
        named = dict.fromkeys(trial for one in cell.candidates for trial in one.trials())
        records = {trial: record for trial in named if (record := stored.record(trial))}
        # A merge is of its own seed's search.
        own = (place, cell.seed) if cell.merges else place
        search = searches.get(own, {}) if cell.role == "rerun" else {}
        found = {rule: _select(stored, rule, records, search.get(rule), metrics) for rule in rules}
        if cell.role == "search":
            searches[place] = searches[place, cell.seed] = found
        yield stored, records, found


def selected_models(row: Sequence[StoredCell], target: str | None, seed: int | None) -> list[Model]:
    """What `source-val` selects for each target, or for one. The seed is by default the first."""
    cells = narrowed([one for one in row if one.cell.role != "search"], target=target)
    cells = narrowed(cells, seed=cells[0].cell.seed if seed is None else seed)
    searches = (one for one in row if one.cell.role == "search")
    models = []
    for stored, _, found in select([*searches, *cells], ["source-val"]):
        if stored.cell.role == "search":
            continue
        if isinstance(model := found["source-val"], str):
            raise _no_model(stored, model)
        models.append(model)
    return models


def _no_model(stored: StoredCell, why: str) -> InputError:
    advice = missing.ADVICE | {
        missing.NOT_PLANNED: "Add `source-val` to the study's `selection` and run it again."
    }
    held_out = f" with {stored.cell.targets[0]} held out" if stored.cell.targets else ""
    return InputError(
        f"'{stored.row.label}' has no model for seed {stored.cell.seed}{held_out} ({why}). "
        + advice.get(why, "`dgbench status` says more, and a run trains what is missing.")
    )


def is_planned(stored: StoredCell, rule: Rule) -> bool:
    if any(rule in study.selection for study in stored.studies):
        return True
    if stored.cell.role == "rerun":
        return False
    return rule != "leave-one-out" or any(one.left_out for one in stored.cell.candidates)


def _select(
    stored: StoredCell,
    rule: Rule,
    records: Records,
    search: Selection | None,
    metrics: Sequence[str],
) -> Selection:
    cell = stored.cell
    candidates = [one for one in cell.candidates if one.rule in (None, rule)]
    if isinstance(search, Model):  # folders that searched more or less may have rerun others
        winners = [one for one in candidates if one.values == search.candidate.values]
        candidates = winners or candidates
    needed = (t for c in candidates for t in (c.trials() if rule == "leave-one-out" else [c.trial]))
    states = {
        records[t].state if t in records else "damaged" if stored.is_damaged(t) else missing.NOT_RUN
        for t in needed
    }
    assessed = [assess(rule, candidate, records.get) for candidate in candidates]
    if (choice := best_of(assessed)) is None:
        if not is_planned(stored, rule):
            return missing.NOT_PLANNED
        reasons = ("failed", "damaged", missing.NOT_RUN, "diverged", "stopped")
        why = next((reason for reason in reasons if reason in states), missing.NOT_RUN)
        return search if why == missing.NOT_RUN and isinstance(search, str) else why
    checkpoints = 1 if rule == "oracle" else len(choice.record.history.step)
    if choice.score == UNDEFINED_SCORE and len(candidates) * checkpoints > 1:
        return missing.NO_CHOICE
    unfinished = (
        (cell.role != "rerun" and len(candidates) < cell.size)
        or not states <= {"done", "stopped", "diverged"}
        or (isinstance(search, Model) and search.unfinished)
    )
    return _model(stored, rule, choice, assessed, unfinished, metrics)


def _model(
    stored: StoredCell,
    rule: Rule,
    choice: Choice,
    assessed: list[Choice | None],
    unfinished: bool,
    metrics: Sequence[str],
) -> Model:
    record, part = choice.record, reported_part(rule, stored.cell)
    current = current_metrics(stored.cell, record)
    plotted = next((name for name in metrics if name in current), validation_metric(record))

    def curve(part: Part) -> Curve:
        steps = range(len(record.history.step))
        return np.array([mean_over_domains(record, plotted, part, i) for i in steps])

    def draw(one: Choice) -> Draw:
        held_out = mean_over_domains(one.record, plotted, part, one.evaluation)
        return Draw(one.candidate.values, one.score, held_out)

    light = {
        "history": record.history.model_copy(update={"metrics": {}, "pooled": {}}),
        "model": record.model and record.model.model_copy(update={"preprocessing": {}}),
    }
    return Model(
        stored=stored,
        rule=rule,
        candidate=choice.candidate,
        record=record.model_copy(update=light),
        evaluation=choice.evaluation,
        score=choice.score,
        unfinished=unfinished,
        outdated=OldResult(stored, choice.candidate, record, choice.evaluation).faults(),
        plotted=plotted,
        held_out_curve=curve(part),
        source_curve=curve("validation"),
        draws=tuple(draw(one) if one else None for one in assessed),
    )
