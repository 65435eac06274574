"""Which domains a study trains on, validates on and holds out."""

import re
from collections.abc import Iterator

import numpy as np

from dgbench.harness.core.dataset import Dataset, Folds, Forward
from dgbench.harness.core.errors import InputError, suggest
from dgbench.harness.core.matches import Indices
from dgbench.harness.core.names import natural_order
from dgbench.harness.data.messages import some_names
from dgbench.harness.data.timeline import in_time_order


class Roles:
    """The parts that a dataset's settings give to these domains."""

    def __init__(self, dataset: Dataset, domains: list[str]) -> None:
        self.dataset, self.domains = dataset, natural_order(domains)
        self.validating = self._matching(dataset.validation_domains or [])
        self.named = self._matching(dataset.targets) if isinstance(dataset.targets, list) else []
        self.rotates = dataset.targets == "each" or isinstance(dataset.targets, Folds | Forward)
        chosen = set(domains if dataset.sources is None else self._matching(dataset.sources))
        self.sources = natural_order(chosen - {*self.named, *self.validating})  # in any scenario
        targets = dataset.targets
        self.n_folds = targets.folds if isinstance(targets, Folds) else len(self.sources)
        self.timeline: list[str] = []  # of forward targets: the domains in use, the earliest first
        self._disorder = ""
        if isinstance(targets, Forward):
            self.n_folds = targets.forward
            try:
                in_use = [*self.sources, *self.validating]
                self.timeline = in_time_order(in_use, getattr(dataset, "date_order", None))
            except InputError as error:
                self._disorder, self.n_folds = str(error), 0

    def held_out(self) -> list[list[str]]:
        """Each scenario's targets, in an order that is the same however they were written."""
        if not self.rotates:
            return [self.named]
        if self.timeline:
            return [[name] for name in self.timeline[-self.n_folds :]]
        folds = min(self.n_folds, len(self.sources))
        return [self.sources[fold::folds] for fold in range(folds)]

    def sources_for(self, targets: list[str]) -> list[str]:
        barred = set(self.timeline[self.timeline.index(targets[0]) :] if self.timeline else targets)
        return [name for name in self.sources if name not in barred]

    def folds(self, domains: list[str]) -> Indices:
        """For each of these domains, the scenario that holds it out, or -1."""
        scenario = {name: i for i, targets in enumerate(self.held_out()) for name in targets}
        return np.array([scenario.get(name, -1) for name in domains], dtype=np.int64)

    def mistakes(self) -> Iterator[str]:
        given = {
            "sources": self._matching(self.dataset.sources or []),
            "targets": self.named,
            "validation_domains": self.validating,
        }
        known = set(self.domains)
        for key, names in given.items():
            if absent := [name for name in names if name not in known]:
                verb = "has" if len(absent) == 1 else "have"
                yield (
                    f"`{key}` names {some_names(absent)}, which {verb} no examples. "
                    + suggest(absent[0], self.domains)
                )
        written = set(self.dataset.sources or [])  # a pattern gives way to the other roles
        clashes = {
            "a source and a target": written & set(self.named),
            "a source and a validation domain": written & set(self.validating),
            "a target and a validation domain": set(self.named) & set(self.validating),
        }
        for pair, both in clashes.items():
            if both:
                yield f"A domain cannot be both {pair}: {some_names(both)}."
        if any(clashes.values()):
            return
        if len(self.sources) <= self.rotates:
            yield (
                f"No source domain is left to train on: the domains are {some_names(self.domains)}."
                " Add a domain, or change `sources` or `targets`."
            )
        elif self._disorder:
            yield self._disorder
        elif self.timeline and self.n_folds >= len(self.sources):
            yield (
                f"`targets` asks for the last {self.n_folds} of {len(self.sources)} domains, so "
                f"the first has none to train on. Give `forward: {len(self.sources) - 1}` or less."
            )
        elif late := set(self.timeline[-self.n_folds :]) & set(self.validating):
            yield (
                f"The last {self.n_folds} domains are targets, so {some_names(late)} cannot "
                "validate. Name earlier `validation_domains`, or none: the latest sources then do."
            )
        elif self.n_folds > len(self.sources):
            yield (
                f"`targets` asks for {self.n_folds} folds, and there are {len(self.sources)} "
                "domains to deal. Give fewer folds, or `targets: each`."
            )

    def _matching(self, names: list[str]) -> list[str]:
        """`*` stands for any text. A pattern that fits no domain stays, and so is reported."""

        def fits(name: str) -> list[str]:
            if "*" not in name or name in self.domains:
                return [name]
            pattern = re.compile(".*".join(map(re.escape, name.split("*"))), re.DOTALL)
            return list(filter(pattern.fullmatch, self.domains)) or [name]

        return natural_order(domain for name in names for domain in fits(name))
