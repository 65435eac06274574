"""The shape of one dataset and backbone's table: its metrics, seeds and targets."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

from dgbench.harness.core.index import Cell, seed_steps
from dgbench.harness.core.names import natural_order
from dgbench.harness.results.metrics import GROUP_METRICS, SOURCE, shown_metrics

MOST_DOMAINS = 20  # that get a column or a curve each


@dataclass(frozen=True)
class Layout:
    cells: Sequence[Cell]  # that are reported
    metrics: list[str]  # the first is the headline
    seeds: list[int]
    targets: list[str]
    folds: int  # how many sets of targets are held out in turn

    @classmethod
    def of(cls, cells: Sequence[Cell], asked_metrics: Sequence[str]) -> Self:
        reported = [cell for cell in cells if cell.role != "search"]
        folds = {frozenset(cell.targets) for cell in reported}
        targets = natural_order(target for fold in folds for target in fold)
        times = {target: cell.time or 0 for cell in reported for target in cell.targets}
        targets.sort(key=times.__getitem__)
        seeds = sorted({cell.seed for cell in reported})
        return cls(reported, shown_metrics(asked_metrics, cells), seeds, targets, len(folds))

    @property
    def is_forward(self) -> bool:
        """Whether the targets are times, each trained only on earlier ones."""
        return self.cells[0].time is not None

    @cached_property
    def most_seeds(self) -> int | None:
        """Where `seeds: auto` let the scores decide how many ran."""
        return max((cell.most_seeds or 0 for cell in self.cells), default=0) or None

    @property
    def looks(self) -> int:
        return len(seed_steps(self.most_seeds)) if self.most_seeds else 1

    @cached_property
    def overlap(self) -> float:
        """One source's share of a fold's. With one set of sources, a claim is about that set."""
        sets = {frozenset(cell.sources) for cell in self.cells}
        return len(sets) / sum(map(len, sets)) if len(sets) > 1 else 0.0

    def places(self) -> list[str]:
        """The domains under which a figure stands that each model has once, such as its overlap."""
        if self.folds == 1:
            return [""]
        firsts = (min(cell.targets) for cell in self.cells)
        return sorted(set(firsts)) if self._has_large_folds else self.targets

    def has_domain_columns(self, metric: str) -> bool:
        if metric in (*self.metrics, *GROUP_METRICS):
            return True
        return metric.startswith(SOURCE) if self.folds == 1 else not self._has_large_folds

    def has_combinations(self, metric: str) -> bool:
        """Whether its domains are also pooled and ranked, and not only averaged."""
        return metric in self.metrics and bool(self.targets or metric not in GROUP_METRICS)

    @property
    def _has_large_folds(self) -> bool:
        return len(self.targets) > max(self.folds, MOST_DOMAINS)
