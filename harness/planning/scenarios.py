"""A study's datasets, checked, with each choice of sources and targets."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Self

from dgbench.harness.config.plugins import code_version
from dgbench.harness.config.reading import Study
from dgbench.harness.config.schema import StudyEntry
from dgbench.harness.core.dataset import Dataset, ImageArray, ImageFiles, InputKind, Inputs, Texts
from dgbench.harness.core.errors import InputError
from dgbench.harness.core.hashing import digest
from dgbench.harness.core.index import Finding
from dgbench.harness.core.match_tables import has_true_matches
from dgbench.harness.core.records import Component
from dgbench.harness.core.settings import Augmentation, TaskKind
from dgbench.harness.data.check import DataReport, inspect_data
from dgbench.harness.data.loading import ROLES, fingerprint, load_examples
from dgbench.harness.data.phrases import shortened
from dgbench.harness.data.roles import Roles
from dgbench.harness.data.splits import make_split, thinned


@dataclass(frozen=True)
class Scenario:
    title: str
    dataset: Dataset  # with its sources and targets settled
    component: Component
    fingerprint: str
    kind: InputKind
    has_objects: bool  # that more than one source shows
    sources: list[str]
    targets: list[str]  # empty when testing on the test split
    image_size: int | None = None  # of what the network gets
    text_pairs: bool = False
    findings: tuple[Finding, ...] = ()
    # Shared by a dataset's scenarios, so that its images are looked at once for each size.
    _fingerprints: dict[int, str] = field(default_factory=dict, compare=False, repr=False)

    @property
    def task(self) -> TaskKind:
        return self.dataset.task

    @property
    def validation_domains(self) -> list[str]:
        return self.dataset.validation_domains or []

    @property
    def data_key(self) -> str:
        # Rows that chose on different domains are different studies of the data.
        content = [self.component.name, self.component.version, self.fingerprint]
        return digest([*content, *self.validation_domains])

    def for_image_size(self, size: int | None) -> Self:
        """The scenario at the size that a backbone expects, unless the study chose a size."""
        unset = type(self.dataset).model_fields.keys() - self.dataset.model_fields_set
        if size is None or self.image_size in (None, size) or "image_size" not in unset:
            return self
        dataset = self.dataset.model_copy(update={"image_size": size})
        if size not in self._fingerprints:
            self._fingerprints[size] = fingerprint(dataset)
        component = self.component.model_copy(update={"settings": dataset.model_dump(mode="json")})
        content = self._fingerprints[size]
        return replace(
            self, dataset=dataset, component=component, fingerprint=content, image_size=size
        )


def examine(
    entry: StudyEntry, dataset: Dataset, seed: int = 0
) -> tuple[DataReport, list[Scenario]]:
    """Check a dataset whose files are in place. With any error there are no scenarios."""
    report = inspect_data(dataset)
    if report.errors:
        return report, []
    try:
        return report, list(_scenarios(entry, dataset, seed, report))
    except InputError as error:
        report.errors.append(str(error))
        return report, []


def load_scenarios(study: Study) -> tuple[list[Scenario], list[str]]:
    """Download and check every dataset. Gives the scenarios and the warnings."""
    scenarios, warnings, errors = [], study.warnings(), []
    for position, (entry, dataset) in enumerate(
        zip(study.config.datasets, study.datasets, strict=True)
    ):
        dataset.prepare()
        report, found = examine(entry, dataset, study.config.seeds[0])
        scenarios += found
        warnings += [f"{entry.title}: {warning}" for warning in report.warnings]
        place = study.document.where(("datasets", position))
        errors += [f"{place}: {entry.title}: {error}" for error in report.errors]
    if errors:
        messages = [*errors, *(f"Warning: {warning}" for warning in warnings)]
        raise InputError(shortened("\n".join(messages)))
    return scenarios, warnings


def _scenarios(
    entry: StudyEntry, dataset: Dataset, seed: int, report: DataReport
) -> Iterator[Scenario]:
    loaded = list(report.counts.index)
    findings = tuple(Finding(kind="data", message=shortened(text)) for text in report.warnings)
    # The default `domains` would read the files once more.
    roles = Roles(
        dataset, loaded if type(dataset).domains is Dataset.domains else dataset.domains()
    )
    content, version = fingerprint(dataset), code_version(type(dataset))
    written = dataset.model_dump(mode="json", include=ROLES) if dataset.generated else {}
    by_size: dict[int, str] = {}
    few = None
    for targets in roles.held_out():
        held_out = set(targets)
        sources = [name for name in roles.sources if name not in held_out]
        named = {"sources": sources, "validation_domains": roles.validating or None}
        settled = dataset.model_copy(update={**named, "targets": targets or "none"})
        examples = load_examples(settled, seed)
        inputs, kind = examples.inputs, examples.inputs.kind
        if kind != "images" and dataset.augment != Augmentation():
            raise InputError(f"`augment` is for images, and these are {kind}. Remove it.")
        if few is None or dataset.generated:
            few = thinned(examples.table, settled)
        try:
            split = make_split(few, settled, seed)
        except InputError:  # the whole table has the last word, and the true counts
            split = make_split(examples.table, settled, seed)
        has_objects = has_true_matches(split.tags[split.train])
        settings = settled.model_dump(mode="json")
        component = Component(
            name=entry.name, version=version, settings=settings, written_roles=written
        )
        yield Scenario(
            title=entry.title,
            dataset=settled,
            component=component,
            fingerprint=content,
            kind=kind,
            has_objects=has_objects,
            sources=sources,
            targets=targets,
            image_size=_image_size(inputs),
            text_pairs=isinstance(inputs, Texts) and inputs.frame.shape[1] == 2,
            findings=findings,
            _fingerprints=by_size,
        )


def _image_size(inputs: Inputs) -> int | None:
    if isinstance(inputs, ImageArray):
        return inputs.size or min(inputs.pixels.shape[2:])
    return inputs.size if isinstance(inputs, ImageFiles) else None
