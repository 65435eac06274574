"""Whether a trial's budget reaches past its method's warm-up, told without building the method."""

from dataclasses import dataclass, field

from dgbench.harness.core.errors import EndsInWarmup
from dgbench.harness.core.records import TrialSpec
from dgbench.harness.core.settings import Training
from dgbench.harness.core.trial import Trial
from dgbench.harness.data.loading import load_examples
from dgbench.harness.data.splits import make_split
from dgbench.harness.planning.scenarios import Scenario
from dgbench.harness.training.sampling import Sampler


@dataclass
class Warmups:
    """One seed's split stands for all, since they hardly differ in size."""

    scenario: Scenario
    _per_epoch: dict[tuple[object, ...], int] = field(default_factory=dict)

    def check(self, spec: TrialSpec) -> None:
        trial = Trial.of(spec)
        if not trial.planned_warmup():
            return
        # dgbench's own warm-ups are shares of the budget, so a split would tell nothing more.
        is_enough = trial.train.steps and "+" not in spec.method.version
        per_epoch = 1 if is_enough else self._steps_per_epoch(spec, trial.train)
        if (warmup := trial.planned_warmup(per_epoch)) >= (steps := trial.steps(per_epoch)):
            raise EndsInWarmup(spec.method.name, warmup, steps)

    def _steps_per_epoch(self, spec: TrialSpec, train: Training) -> int:
        key = spec.left_out, train.sampling, train.batch_size, train.domains_per_batch
        if key not in self._per_epoch:
            dataset = self.scenario.dataset
            table = load_examples(dataset, spec.seed).table
            split = make_split(table, dataset, spec.seed, spec.left_out)
            self._per_epoch[key] = Sampler(split.tags[split.train], split.n_sources, train).steps
        return self._per_epoch[key]
