"""A base for datasets that are drawn anew for each seed."""

from typing import ClassVar, Literal

from dgbench.harness.core.dataset import Dataset
from dgbench.harness.core.errors import InputError, suggest

Split = Literal["train", "validation", "test"]


class GeneratedDataset(Dataset):
    """Name the domains, and draw each of `parts` in `load` from a random stream of its own."""

    generated: ClassVar[bool] = True
    known_domains: ClassVar[tuple[str, ...]]

    def domains(self) -> list[str]:
        return list(self.known_domains)

    def content_digest(self) -> str | None:
        return "generated"  # the settings and the version say it all

    def parts(self) -> list[tuple[str, Split]]:
        """The (domain, split) pairs that these sources and targets call for."""
        domains = self.domains()
        targets = self.targets if isinstance(self.targets, list) else []
        validating = self.validation_domains or []
        sources = [name for name in self.sources or domains if name not in targets + validating]
        for name in sources + validating + targets:
            if name not in domains:
                raise InputError(f"There is no domain '{name}'. {suggest(name, domains)}")
        # Beside validation domains, a source would train on the objects that they show.
        splits: list[Split] = ["train"] if validating else ["train", "validation"]
        if self.targets == "none":
            splits.append("test")
        parts = [(name, split) for name in sources for split in splits]
        parts += [(name, "validation") for name in validating]
        return parts + [(name, "test") for name in targets]
