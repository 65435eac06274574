"""Which metrics a dataset is judged by."""

from collections.abc import Collection

from dgbench.harness.core.errors import InputError
from dgbench.harness.core.registry import METRICS
from dgbench.harness.core.settings import TaskKind

DEFAULT_METRICS: dict[TaskKind, str] = {"classification": "accuracy", "regression": "rmse"}


def metrics_for(listed: list[str], task: TaskKind) -> list[str]:
    """The listed metrics that suit the task, or else its default. The first is the headline."""
    return [name for name in listed if task in METRICS[name].tasks] or [DEFAULT_METRICS[task]]


def check_metric(name: str, tasks: Collection[TaskKind]) -> None:
    """Raises `InputError` unless the metric exists and suits one of the tasks."""
    suits = METRICS[name].tasks
    if tasks and set(suits).isdisjoint(tasks):
        others = [other for other in METRICS.names() if set(METRICS[other].tasks) & set(tasks)]
        raise InputError(
            f"The metric '{name}' is for {suits[0]}. Give the dataset `task: {suits[0]}`, or "
            f"choose from: {', '.join(others)}."
        )
