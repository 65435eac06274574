"""Diverse weight averaging (Ramé et al., 2022)."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Literal, TypeAlias

from torch import Tensor

from dgbench.harness.core import register_method
from dgbench.harness.core.method import FinishedTrial
from dgbench.methods.erm import ERM

State: TypeAlias = dict[str, Tensor]


@register_method("diwa")
class DiWA(ERM):
    """The average of the networks that ERM's search trained from one start."""

    class Settings(ERM.Settings):
        members: Literal["uniform", "greedy"] = "uniform"

    settings: Settings
    merges_trials_of = "erm"
    needs = replace(ERM.needs, trials=2)

    def merge_trials(self, trials: Sequence[FinishedTrial]) -> None:
        alike = [trial for trial in trials if trial.same_start]
        if len(alike) < len(trials):
            self.notes.append("DiWA left out the trials that started from another backbone.")
        mean: State = {}
        count, best = 0, -math.inf
        for trial in alike:
            state = trial.weights()
            widened = _mean_with(mean, count, state) if count else state
            if self.settings.members == "greedy":
                self._take(widened)
                if (score := self.task.validation_score(self.network)) < best:
                    continue
                best = score
            mean, count = widened, count + 1
        self._take(mean)
        if len(alike) == 1:
            self.notes.append("Only one trial was left to average, so DiWA is ERM.")
        elif count == 1:
            self.notes.append("No other trial helped the best one, so greedy DiWA is ERM.")

    def _take(self, state: State) -> None:
        self.network.load_state_dict(state)
        self.task.measure_batch_norms(self.network)


def _mean_with(mean: State, count: int, state: State) -> State:
    """Whole numbers, such as counters, stay those of the first member."""
    return {
        key: value.lerp(state[key], 1 / (count + 1)) if value.is_floating_point() else value
        for key, value in mean.items()
    }
