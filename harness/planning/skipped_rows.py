"""The rows that a study asks for only where they suit it, and that do not."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

from dgbench.harness.config.recipes import Recipe
from dgbench.harness.core.errors import Unsuitable


class SkippedRows:
    """A row that one target does not suit is left out of its whole table."""

    def __init__(self) -> None:
        self._reasons: dict[tuple[str, str, str], str] = {}  # by dataset, backbone and label

    @contextmanager
    def if_unsuitable(self, recipe: Recipe, dataset: str) -> Iterator[None]:
        try:
            yield
        except Unsuitable as refusal:
            if not recipe.method.if_suitable:
                raise
            self._reasons.setdefault(_titles(recipe, dataset), refusal.reason)

    def has(self, recipe: Recipe, dataset: str) -> bool:
        return _titles(recipe, dataset) in self._reasons

    def notes(self) -> list[str]:
        """One for each table and reason."""
        labels: defaultdict[tuple[str, str, str], list[str]] = defaultdict(list)
        for (dataset, backbone, label), reason in self._reasons.items():
            labels[dataset, backbone, reason].append(label)
        return [
            f"Left out of {dataset} on {backbone}: {', '.join(own)}. "
            f"{'Each' if own[1:] else 'It'} {reason}."
            for (dataset, backbone, reason), own in labels.items()
        ]


def _titles(recipe: Recipe, dataset: str) -> tuple[str, str, str]:
    return dataset, recipe.backbone.title, recipe.method.title
