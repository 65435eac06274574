"""What the driver and a worker say to each other. No target metric is part of it."""

from dataclasses import dataclass, field, replace

from dgbench.harness.core.records import Failure, State, TrialRecord, TrialSpec


@dataclass(frozen=True)
class JobOutcome:
    state: State
    score: float | None = None  # the best source-validation score so far
    rung_scores: dict[int, float] = field(default_factory=dict)
    failure: Failure | None = None
    seconds: float = 0.0  # of its own work

    def advised(self, advice: str) -> "JobOutcome":
        """With this advice, if it is a failure that a retry may mend and that has none."""
        if self.failure is None or self.failure.fatal or self.failure.advice:
            return self
        return replace(self, failure=self.failure.model_copy(update={"advice": advice}))


@dataclass(frozen=True)
class Job:
    """A spec, and how to run it."""

    spec: TrialSpec
    cpus: float = 1
    gpus: float = 0
    packed: bool = False  # whether dgbench chose to have it share its GPU
    bank_shards: int = 1
    bank_cpus: float = 0  # for each shard, as are the GPUs
    bank_gpus: float = 0
    rungs: tuple[
        float, ...
    ] = ()  # shares of the steps past the warm-up, at which a scheduler may stop it
    checkpoint_seconds: float = 60
    keep_weights: bool = True

    @property
    def threads(self) -> int:
        return max(1, int(self.cpus))

    @property
    def bundles(self) -> tuple[tuple[float, float], ...]:
        """The (CPUs, GPUs) that are reserved together: the trial's, then each match actor's."""
        shard = (self.bank_cpus, self.bank_gpus)
        return ((self.cpus, self.gpus), *[shard] * (self.bank_shards if any(shard) else 0))

    def rung_evaluations(self, record: TrialRecord) -> dict[int, int]:
        """For each rung reached, the first evaluation at or past it. The last one is no rung."""
        steps = [step for step in record.history.step if step < record.planned_steps]
        warmup = record.steps_before_penalty
        reached: dict[int, int] = {}
        for rung, share in enumerate(self.rungs):
            due = warmup + max(1, round(share * (record.planned_steps - warmup)))
            before = sum(step < due for step in steps)
            if before < len(steps) and before not in reached.values():
                reached[rung] = before
        return reached

    def pauses_at(self, record: TrialRecord) -> bool:
        return len(record.history.step) - 1 in self.rung_evaluations(record).values()

    def outcome(self, record: TrialRecord) -> JobOutcome:
        history, rungs = record.history, self.rung_evaluations(record)
        first = sum(step <= record.steps_before_penalty for step in history.step)
        at_rungs = {rung: max(history.score[first : i + 1]) for rung, i in rungs.items()}
        score = max(history.score[history.choosable_from :], default=None)
        return JobOutcome(record.state, score, at_rungs, record.failure, record.cost.seconds)
