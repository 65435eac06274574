"""Whether a trial's budget reaches past its method's warm-up, told without building the method."""

from contextlib import suppress
from dataclasses import dataclass, field
from types import SimpleNamespace

from dgbench.harness.core.method import Method
from dgbench.harness.core.records import TrialSpec
from dgbench.harness.core.registry import method_class
from dgbench.harness.core.settings import Settings, Training
from dgbench.harness.data.loading import load_examples
from dgbench.harness.data.splits import make_split
from dgbench.harness.planning.needs import Unsuitable
from dgbench.harness.planning.scenarios import Scenario
from dgbench.harness.training.sampling import Sampler
from dgbench.harness.training.warmup import ends_in_warmup, warmup_steps


def planned_warmup(
    method: type[Method], settings: Settings, train: Training, steps_per_epoch: int = 1
) -> int:
    """0 for a method that cannot tell before its `setup`. Its trial checks again."""
    steps = (train.steps or train.epochs * steps_per_epoch) * method.takes_steps
    unbuilt = method.__new__(method)
    task = SimpleNamespace(steps=steps, steps_per_epoch=steps_per_epoch)
    vars(unbuilt).update(settings=settings, task=task)
    with suppress(AttributeError):
        return warmup_steps(unbuilt, train)
    return 0


@dataclass
class Warmups:
    """One seed's split stands for all, since they hardly differ in size."""

    scenario: Scenario
    _per_epoch: dict[tuple[object, ...], int] = field(default_factory=dict)

    def check(self, spec: TrialSpec) -> None:
        method, train = method_class(spec.role, spec.method.name), Training(**spec.train)
        settings = method.Settings(**spec.method.settings)
        if not planned_warmup(method, settings, train):
            return
        # dgbench's own warm-ups are shares of the budget, so a split would tell nothing more.
        is_enough = train.steps and "+" not in spec.method.version
        per_epoch = 1 if is_enough else self._steps_per_epoch(spec, train)
        steps = train.steps or train.epochs * per_epoch
        if (warmup := planned_warmup(method, settings, train, per_epoch)) >= steps:
            raise Unsuitable(spec.method.name, *ends_in_warmup(warmup, steps))

    def _steps_per_epoch(self, spec: TrialSpec, train: Training) -> int:
        key = spec.left_out, train.sampling, train.batch_size, train.domains_per_batch
        if key not in self._per_epoch:
            dataset = self.scenario.dataset
            table = load_examples(dataset, spec.seed).table
            split = make_split(table, dataset, spec.seed, spec.left_out)
            self._per_epoch[key] = Sampler(split.tags[split.train], split.n_sources, train).steps
        return self._per_epoch[key]
