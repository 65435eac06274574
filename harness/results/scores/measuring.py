"""A selected model's figures: from its predictions, or from its curves, or why there are none."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import NamedTuple, TypeVar

import numpy as np

from dgbench.harness.core.errors import InputError
from dgbench.harness.core.index import Cell
from dgbench.harness.core.metric import Metric, NotKept
from dgbench.harness.core.records import History, Part
from dgbench.harness.metrics.domains import combine
from dgbench.harness.metrics.predictions import Predictions, join_predictions
from dgbench.harness.results import missing
from dgbench.harness.results.metrics import (
    GROUP_METRICS,
    MATCH_METRICS,
    SOURCE,
    STABLE_METRICS,
    WEIGHTED,
    WORST_GROUP,
    code_of,
    current_metrics,
)
from dgbench.harness.results.scores.constant import Answer, answered, constant_answer
from dgbench.harness.results.scores.layout import MOST_DOMAINS, Layout
from dgbench.harness.results.selection.models import Model, Records, Selection
from dgbench.harness.results.selection.rules import reported_part
from dgbench.harness.results.stats.sampling_error import (
    BLOCKS,
    FEWER_BLOCKS,
    SamplingError,
    examples_behind,
    from_predictions,
)

MOST_INFLATION = 1.1  # of a variance by a few groups, which the cautious binomial test absorbs
T = TypeVar("T")
Value = float | str  # or why there is none
ByDomain = Mapping[str, float | None]  # None where the metric is undefined
Figure = tuple[Value, SamplingError | None]


@dataclass(frozen=True)
class Measurement:
    """Of one cell under one rule."""

    cell: Cell
    values: Mapping[str, ByDomain | Value] = field(default_factory=dict)  # by metric
    otherwise: str = missing.NOT_RECORDED  # why it has no other metric
    errors: Mapping[str, Mapping[str, SamplingError | None]] = field(default_factory=dict)
    unfinished: bool = False
    has_predictions: bool = False  # if only of another checkpoint
    not_finite: frozenset[str] = frozenset()  # held-out domains in which it gave NaN or infinity
    sizes: Mapping[str, int] = field(default_factory=dict)  # without predictions: the least of each
    may_be_linked: bool = False  # without predictions: whether examples may come in groups
    # These are dropped once the cells of a seed are pooled.
    held_out: Predictions | str = missing.NO_PREDICTIONS
    recorded_pooled: Mapping[str, Value] = field(default_factory=dict)
    constant: Answer | None = None

    def figure(self, metric: str, domain: str) -> Figure:
        found = self.values.get(metric, self.otherwise)
        if not isinstance(found, Mapping):
            return found, None
        # A small domain may have no example in the part that is scored.
        if (value := found.get(domain)) is not None:
            return value, self.errors.get(metric, {}).get(domain)
        return missing.NOT_FINITE if domain in self.not_finite else missing.UNDEFINED, None


class SeedMeasurements(NamedTuple):
    """Of one row on one seed."""

    cells: Sequence[Measurement]
    pooled: Mapping[str, Figure]  # by metric


@dataclass(frozen=True)
class Measurer:
    layout: Layout
    _linked: dict[frozenset[str], bool] = field(default_factory=dict)  # by the targets

    @property
    def blocks(self) -> int:
        return BLOCKS if len(self.layout.targets) <= MOST_DOMAINS else FEWER_BLOCKS

    def measure(self, cell: Cell, model: Selection, records: Records) -> Measurement:
        if isinstance(model, str):
            return Measurement(cell, otherwise=model)
        record, part = records[model.candidate.trial], reported_part(model.rule, cell)
        current = current_metrics(cell, record)
        stored = model.predictions()
        held_out, validation = (
            stored if isinstance(stored, str) else stored.of(one) for one in (part, "validation")
        )

        validation = validation or missing.NOT_RECORDED  # an added row may have none

        def recorded(metric: str, part: Part) -> ByDomain:
            curves = record.history.metrics[metric].get(part, {}) if metric in current else {}
            return {domain: curve[model.evaluation] for domain, curve in curves.items()}

        def computed(metric: str, part: Part, predictions: Predictions | str) -> ByDomain | str:
            found = _computed(Predictions.by_domain, predictions, metric)
            return (recorded(metric, part) or found) if isinstance(found, str) else found

        values: dict[str, ByDomain | Value] = {
            name: found for name in GROUP_METRICS if (found := recorded(name, part))
        }
        for name in self.layout.metrics:
            values[name] = values.get(name) or computed(name, part, held_out)
            # The curves spare scoring every source again, but a plugin may have been edited since.
            source = name not in cell.metric_versions and recorded(name, "validation")
            values[SOURCE + name] = self._of_sources(
                source or computed(name, "validation", validation)
            )
        if record.stable_features:
            values |= {name: getattr(record.stable_features, name) for name in STABLE_METRICS}
        for name in MATCH_METRICS:
            value = getattr(record.match_quality, name, None)
            values[name] = missing.NO_MATCHES if value is None else value
        is_counted = isinstance(held_out, str) and "accuracy" in self.layout.metrics
        return Measurement(
            cell,
            values,
            errors=self._errors(cell, values, held_out),
            unfinished=model.unfinished,
            has_predictions="predictions" in record.digests,
            not_finite=_not_finite(held_out),
            sizes=_sizes(record.history, part) if is_counted else {},
            may_be_linked=is_counted and self._may_be_linked(model),
            held_out=held_out,
            recorded_pooled={
                name: _or_undefined(parts[part][model.evaluation])
                for name, parts in record.history.pooled.items()
                if part in parts and name in current
            },
            constant=None if isinstance(validation, str) else constant_answer(validation),
        )

    def of_predictions(self, cell: Cell, held_out: Predictions) -> Measurement:
        """Of held-out predictions that no one trial gave."""
        values = {m: _computed(Predictions.by_domain, held_out, m) for m in self.layout.metrics}
        if not cell.targets and isinstance(groups := values.get(WORST_GROUP), dict):
            values[WORST_GROUP] = {"test": combine(groups.values(), "worst", True)}
        errors = self._errors(cell, values, held_out)
        return Measurement(cell, values, errors=errors, has_predictions=True, held_out=held_out)

    def pool(self, cells: Sequence[Measurement]) -> SeedMeasurements:
        """Each metric on the held-out examples of all these cells together."""
        parts = [one.held_out for one in cells if not isinstance(one.held_out, str)]
        absent = next((one.held_out for one in cells if isinstance(one.held_out, str)), "")
        together = absent or (parts[0] if len(parts) == 1 else join_predictions(parts))
        recorded = cells[0].recorded_pooled if len(cells) == 1 else {}
        found: dict[str, Figure] = {}
        for name in self.layout.metrics:
            value = _or_undefined(_computed(Predictions.pooled, together, name))
            if isinstance(value, str) or isinstance(together, str) or not (code := code_of(name)):
                found[name] = recorded.get(name, value), None
            else:
                found[name] = value, from_predictions(together, slice(None), code, self.blocks)
        light = [replace(one, held_out=missing.NO_PREDICTIONS) for one in cells]
        return SeedMeasurements(light, found)

    def constant(self, cells: Sequence[Measurement]) -> SeedMeasurements | None:
        """The constant predictor on the examples of these cells, if their labels are known."""
        found = []
        with suppress(InputError):  # a plugin's metric may refuse a constant
            for one in cells:
                if isinstance(one.held_out, str) or one.constant is None:
                    return None
                found.append(self.of_predictions(one.cell, answered(one.held_out, one.constant)))
            return self.pool(found)
        return None

    def _may_be_linked(self, model: Model) -> bool:
        """The predictions of any checkpoint show the groups. DomainBed's datasets have none."""
        if "predictions" not in model.record.digests:
            return model.record.format_version == 1
        if (targets := frozenset(model.cell.targets)) not in self._linked:
            if (found := model.stored.predictions(model.record)) is None:
                return True
            sizes = np.unique(found.group, return_counts=True)[1]
            self._linked[targets] = bool(sizes @ sizes > MOST_INFLATION * len(found))
        return self._linked[targets]

    def _of_sources(self, values: ByDomain | str) -> ByDomain | Value:
        """Their mean, where the cells of a row validate on different domains."""
        if isinstance(values, str) or self.layout.folds == 1:
            return values
        return _or_undefined(combine(values.values(), "average", True))

    def _errors(
        self, cell: Cell, values: Mapping[str, ByDomain | Value], held_out: Predictions | str
    ) -> dict[str, dict[str, SamplingError | None]]:
        if isinstance(held_out, str):
            return {}
        found, rows = {}, held_out.rows_by_domain()
        for name in {*self.layout.metrics, WORST_GROUP} & values.keys():
            own, code = values[name], code_of(name)
            is_one_test = name == WORST_GROUP and not cell.targets
            # Where it takes probabilities that were not kept, the values are the recorded ones.
            if is_one_test or (held_out.classes and held_out.outputs.kept_probabilities is None):
                own = _computed(Predictions.by_domain, held_out, name)
            if not isinstance(own, Mapping) or code is None:
                continue
            defined = {d: value for d, value in own.items() if value is not None and d in rows}
            errors = {d: from_predictions(held_out, rows[d], code, self.blocks) for d in defined}
            if is_one_test and defined and (error := errors[min(defined, key=defined.__getitem__)]):
                errors = {"test": replace(error, choices=error.choices * len(defined))}
            found[name] = errors
        return found


def _computed(
    compute: Callable[[Predictions, Metric], T], predictions: Predictions | str, metric: str
) -> T | str:
    if metric == WEIGHTED:
        return missing.NOT_RECORDED
    if isinstance(predictions, str):
        return predictions
    if (code := code_of(metric)) is None:
        return missing.NEEDS_PLUGIN
    try:
        return compute(predictions, code)
    except NotKept:
        return missing.NO_PROBABILITIES
    except Exception as error:
        if predictions.classes and predictions.outputs.confidence is None:  # an added row's
            return missing.NO_PROBABILITIES
        raise InputError(
            f"The metric '{metric}' failed with {error!r:.300}. Repair {type(code).__name__}."
            "compute, which should return NaN where the metric is undefined."
        ) from error


def _or_undefined(value: Value | None) -> Value:
    return missing.UNDEFINED if value is None else value


def _not_finite(held_out: Predictions | str) -> frozenset[str]:
    if isinstance(held_out, str):
        return frozenset()
    outputs = held_out.outputs
    numbers = outputs.prediction if outputs.confidence is None else outputs.confidence
    return frozenset(held_out.domains[d] for d in np.unique(held_out.domain[~np.isfinite(numbers)]))


def _sizes(history: History, part: Part) -> dict[str, int]:
    """The fewest examples that each domain can have, by the digits of its accuracy's curve."""
    curves = history.metrics.get("accuracy", {}).get(part, {})
    return {domain: size for domain, curve in curves.items() if (size := examples_behind(curve))}
