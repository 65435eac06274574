"""What lies behind the scores of one method: its cells, its models and its trials."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from dgbench.harness.core.index import OUTSIDE, Disclosure
from dgbench.harness.core.records import Cost, TrialRecord
from dgbench.harness.results.selection.models import Model
from dgbench.harness.results.selection.trial_summaries import Trial
from dgbench.harness.results.sources.cells import StoredCell


@dataclass(frozen=True, eq=False)
class Row:
    label: str
    all_cells: Sequence[StoredCell]
    all_models: Sequence[Model]
    trials: Sequence[Trial]
    preparations: Mapping[str, TrialRecord]

    @cached_property
    def cells(self) -> list[StoredCell]:
        """Those that are reported. A search in mode `once` only finds what they train."""
        return [one for one in self.all_cells if one.cell.role != "search"]

    @cached_property
    def models(self) -> list[Model]:
        return [model for model in self.all_models if model.cell.role != "search"]

    @cached_property
    def searches(self) -> list[Model]:
        """The winners of the cells that chose among trials."""
        return [model for model in self.all_models if model.cell.role != "rerun"]

    @cached_property
    def runs(self) -> list[Trial]:
        """The trials that have a record, each once."""
        return list({trial.run: trial for trial in self.trials if trial.run}.values())

    @property
    def takes_steps(self) -> bool:
        return any(model.takes_steps for model in self.models)

    @property
    def is_outside(self) -> bool:
        """Whether it was added from its predictions, so that nothing is known of its training."""
        return OUTSIDE in self.disclosures

    @property
    def is_constant(self) -> bool:
        return bool(self.models) and all(model.is_constant for model in self.models)

    @cached_property
    def disclosures(self) -> list[Disclosure]:
        return sorted({one for stored in self.cells for one in stored.cell.disclosures})

    @cached_property
    def examples_seen(self) -> int:
        return sum(cost.examples_seen for cost in self._costs())

    @cached_property
    def device_seconds(self) -> float:
        return math.fsum(cost.seconds * (cost.gpus or cost.cpus) for cost in self._costs())

    def _costs(self) -> list[Cost]:
        return [
            *(t.cost for t in self.runs),
            *(record.cost for record in self.preparations.values()),
        ]

    @cached_property
    def outdated(self) -> list[str]:
        return list(dict.fromkeys(why for model in self.models for why in model.outdated))
