"""What a results folder already holds, as far as it bears on a plan."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from itertools import combinations
from typing import Self, get_args

from dgbench.harness.config.reading import Study
from dgbench.harness.core.records import TrialSpec
from dgbench.harness.core.settings import Diagnostic
from dgbench.harness.identity.code import CodeVersions
from dgbench.harness.planning.scenarios import Scenario
from dgbench.harness.results.store import Store

# Results format 1 put the diagnostics in a trial's id.
FORMER_DIAGNOSTICS = [
    list(some) for size in (1, 2, 3) for some in combinations(sorted(get_args(Diagnostic)), size)
]


@dataclass(frozen=True)
class EarlierWork:
    versions: CodeVersions
    store: Store | None = None
    trials: set[str] = field(default_factory=set)  # that have a record or a checkpoint

    @classmethod
    def read(cls, study: Study, store: Store | None) -> Self:
        indexes = [study.rerun.index] if study.rerun else []
        indexes += store.studies() if store else []
        versions = CodeVersions({k: v for index in indexes for k, v in index.code_versions.items()})
        if store is None:
            return cls(versions)
        begun = {name.partition(".")[0] for name in store.names("checkpoints")}
        return cls(versions, store, store.ids() | begun)

    def with_first_version(self, scenario: Scenario) -> Scenario:
        version = self.versions.of(type(scenario.dataset))
        return replace(
            scenario, component=scenario.component.model_copy(update={"version": version})
        )

    def trial_id(self, identify: Callable[[list[str]], str]) -> str:
        """The id without diagnostics, unless the folder has the trial only under one with some."""
        plain = identify([])
        if plain in self.trials or not self.trials:
            return plain
        return next((id_ for id_ in map(identify, FORMER_DIAGNOSTICS) if id_ in self.trials), plain)

    def missing_curves(self, specs: Iterable[TrialSpec]) -> list[str]:
        """A warning, if any of these is reused and was not run with all that it now asks for."""
        missing: dict[str, None] = {}
        for spec in specs:
            wanted = [*spec.diagnostics, *spec.metrics]
            extras = [n for n in wanted if n not in ("accuracy", spec.train["validation_metric"])]
            if not (extras and self.store and spec.id in self.trials):
                continue
            record = self.store.record(spec.id)
            if record and record.state == "done":
                has = {*record.spec.diagnostics, *record.history.metrics}
                missing |= dict.fromkeys(name for name in extras if name not in has)
        if not missing:
            return []
        return [
            f"Finished trials are reused that have no curves of {', '.join(missing)}. To get "
            "those, run into a new --out."
        ]
