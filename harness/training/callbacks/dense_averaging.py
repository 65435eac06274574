"""The mean of the weights over the steps in which the validation loss lies in its valley."""

from collections.abc import Callable, Iterable
from functools import reduce
from statistics import fmean
from typing import Any, NamedTuple

import torch
from torch import Tensor

from dgbench.harness.core.settings import DenseAveraging
from dgbench.harness.training.loop import Callback, Loop

STILL_FALLING = (
    "The validation loss was still falling at the end, so dense averaging took only the last "
    "steps. Train for longer, or at a higher rate."
)


class Stretch(NamedTuple):
    """Steps that follow one another, and end at a check of the validation loss."""

    weights: list[Tensor]  # their mean, on the CPU
    steps: int
    checks: int
    loss: float  # the lowest at those checks


class ValleyAverage(Callback):
    """Stretches are joined as soon as their fate is the same, so few copies are held at once.

    Until the valley opens, `stretches` begin at the lowest loss so far. From then on the first is
    the valley, and a second holds the checks above `ceiling` that have followed it.
    """

    def __init__(self, weights: Iterable[Tensor], settings: DenseAveraging, steps: int) -> None:
        self.settings = settings
        self.steps = steps
        self.weights = list(weights)
        self.mean = [weight.detach().clone() for weight in self.weights]  # since the last check
        self.checked_at = 0
        self.stretches: list[Stretch] = []
        self.ceiling: float | None = None

    @property
    def is_closed(self) -> bool:
        above = sum(stretch.checks for stretch in self.stretches[1:])
        return self.ceiling is not None and above >= self.settings.overfit_patience

    def after_step(self, loop: Loop) -> None:
        if (step := loop.task.step - loop.warmup) > 0:
            self.update(step, lambda: loop.task.validation_loss(loop.method.network))

    def after_training(self, loop: Loop) -> None:
        loop.method.notes += self.finish()
        loop.task.measure_batch_norms(loop.method.network)
        loop.keep_weights(loop.method.network)

    def update(self, step: int, validation_loss: Callable[[], float]) -> None:
        if self.is_closed:
            return
        length, checks = step - self.checked_at, self.settings.checks
        with torch.no_grad():
            torch._foreach_lerp_(self.mean, self.weights, 1 / length)
        if step * checks // self.steps > self.checked_at * checks // self.steps:
            on_cpu = [mean.to("cpu", copy=True) for mean in self.mean]
            self._add(Stretch(on_cpu, length, 1, validation_loss()))
            self.checked_at = step

    def finish(self) -> list[str]:
        """Put the average in the place of the weights. Gives notes for the report."""
        is_open = self.ceiling is not None
        valley = self.stretches[0] if is_open else reduce(_joined, self.stretches)
        with torch.no_grad():
            for weight, mean in zip(self.weights, valley.weights, strict=True):
                weight.copy_(mean)
        return [] if is_open else [STILL_FALLING]

    def _add(self, latest: Stretch) -> None:
        stretches = self.stretches
        stretches.append(latest)
        if self.ceiling is None:
            if latest.loss < stretches[0].loss:
                del stretches[:-1]
            if len(stretches) < self.settings.optimum_patience:
                return
            self.ceiling = (1 + self.settings.tolerance) * fmean(one.loss for one in stretches)
        below = (place for place, one in enumerate(stretches) if one.loss <= self.ceiling)
        end = max(below, default=0) + 1
        self.stretches = [reduce(_joined, run) for run in (stretches[:end], stretches[end:]) if run]

    def state_dict(self) -> dict[str, Any]:
        own = {"mean": self.mean, "checked_at": self.checked_at, "ceiling": self.ceiling}
        return {"valley": own | {"stretches": [tuple(stretch) for stretch in self.stretches]}}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        own = state["valley"]
        for mean, saved in zip(self.mean, own["mean"], strict=True):
            mean.copy_(saved)
        self.checked_at, self.ceiling = own["checked_at"], own["ceiling"]
        self.stretches = [Stretch(*stretch) for stretch in own["stretches"]]


def _joined(first: Stretch, second: Stretch) -> Stretch:
    """It reuses the first one's tensors."""
    steps = first.steps + second.steps
    torch._foreach_lerp_(first.weights, second.weights, second.steps / steps)
    return Stretch(first.weights, steps, first.checks + second.checks, min(first.loss, second.loss))
