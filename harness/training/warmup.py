"""The first steps of a trial, in which its method does not yet act. None can be chosen."""

import math

from dgbench.harness.core.method import Method
from dgbench.harness.core.settings import Training


def warmup_steps(method: Method, train: Training) -> int:
    """The method's own, or those of `head_first` if it acts only on the features."""
    steps = method.task.steps
    idle = math.ceil(train.head_first * steps) * method.needs(method.settings).trainable_features
    return max(method.steps_before_penalty(), idle) if steps else 0


def ends_in_warmup(warmup: int, steps: int) -> tuple[str, str]:
    """The reason, which follows the method's name, and the fix."""
    return (
        f"would never act: its warm-up takes {warmup:,} steps, of a budget of {steps:,}",
        "Train for longer, or shorten its warm-up or train.head_first.",
    )
