"""A study's datasets, checked, with each choice of sources and targets."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Self

import pandas as pd

from dgbench.harness.config.reading import Study
from dgbench.harness.config.schema import StudyEntry
from dgbench.harness.core.dataset import Dataset, InputKind
from dgbench.harness.core.errors import InputError, suggest
from dgbench.harness.core.index import Finding
from dgbench.harness.core.match_tables import has_true_matches
from dgbench.harness.core.names import natural_order
from dgbench.harness.core.records import Component
from dgbench.harness.core.settings import Augmentation, TaskKind
from dgbench.harness.data.check.report import DataReport, inspect_data
from dgbench.harness.data.check.split_leakage import (
    copy_notes,
    leak_findings,
    leak_summary,
    leaking_sources,
    shared_objects,
)
from dgbench.harness.data.coded_table import TEST, code_table
from dgbench.harness.data.duplicates import search
from dgbench.harness.data.inputs.kinds import modality_of
from dgbench.harness.data.loading import ROLES, fingerprint, load_examples
from dgbench.harness.data.messages import shortened
from dgbench.harness.data.roles import Roles
from dgbench.harness.data.splits import (
    NothingToTrainOn,
    Split,
    kept_for_training,
    make_split,
    thinned,
)
from dgbench.harness.identity.code import code_version
from dgbench.harness.identity.data import data_key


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
    classes: tuple[str, ...] = ()  # that the sources have
    image_size: int | None = None  # of what the network gets
    has_texts: bool = False  # alone, or among a table's columns
    text_pairs: bool = False
    findings: tuple[Finding, ...] = ()
    handling: tuple[str, ...] = ()  # the versions of the harness's steps that bear on this data
    # Shared by a dataset's scenarios, so that its images are looked at once for each size.
    _fingerprints: dict[int, str] = field(default_factory=dict, compare=False, repr=False)

    @property
    def task(self) -> TaskKind:
        return self.dataset.task

    @property
    def validation_domains(self) -> list[str]:
        return self.dataset.validation_domains or []

    @property
    def left_out(self) -> list[str]:
        """By leave-one-out. In time only the latest source, or the future would train the past."""
        order = self.dataset.timeline
        return [max(self.sources, key=order.index)] if order else self.sources

    @property
    def data_key(self) -> str:
        order = self.dataset.timeline
        validating = self.validation_domains + (["latest of", *order] if order else [])
        return data_key(self.component, self.fingerprint, validating, self.handling)

    def as_table(self) -> Self:
        """As a method that counts terms sees it, to which texts are a table's columns."""
        return replace(self, kind="rows", text_pairs=False) if self.kind == "text" else self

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
        report.warnings += copy_notes(load_examples(dataset, 0).table)
        scenarios = list(_scenarios(entry, dataset, seed, report))
    except InputError as error:
        report.errors.append(str(error))
        return report, []
    findings = [finding for scenario in scenarios for finding in scenario.findings]
    report.warnings[:0] = leak_summary(findings)
    return report, scenarios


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
    if dataset.class_names:
        labels = natural_order(load_examples(dataset, 0).table["label"].astype(str))
        for label in sorted(dataset.class_names.keys() - labels):
            raise InputError(
                f"`class_names` has '{label}', which is no label. {suggest(label, labels)}"
            )
    content, version = fingerprint(dataset), code_version(type(dataset))
    written = dataset.model_dump(mode="json", include=ROLES) if dataset.generated else {}
    by_size: dict[int, str] = {}
    few = None
    for targets in roles.held_out():
        settled = dataset.model_copy(
            update={
                "sources": roles.sources_for(targets),
                "validation_domains": roles.validating or None,
                "targets": targets or "none",
                "timeline": roles.timeline or None,
            }
        )
        examples = load_examples(settled, seed)
        inputs = modality_of(examples.inputs)
        if inputs.image_size is None and dataset.augment != Augmentation():
            raise InputError(f"`augment` is for images, and these are {inputs.kind}. Remove it.")
        if few is None or dataset.generated:
            few = thinned(examples.table, settled)
        settled, split, leaks = _split(few, examples.table, settled, seed)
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
            kind=inputs.kind,
            has_objects=has_objects,
            sources=settled.sources or [],
            targets=targets,
            classes=tuple(split.classes),
            image_size=inputs.image_size,
            has_texts=inputs.has_texts,
            text_pairs=inputs.are_pairs,
            findings=(*leaks, *findings),
            handling=(*_split_versions(examples.table, dataset), *inputs.versions(dataset)),
            _fingerprints=by_size,
        )


def _split(
    few: pd.DataFrame, table: pd.DataFrame, dataset: Dataset, seed: int
) -> tuple[Dataset, Split, list[Finding]]:
    """The dataset without the sources that would leak whole, its split, and what that found."""
    try:
        split = make_split(few, dataset, seed)
    except InputError as error:
        if few is not table:  # the whole table has the last word, and the true counts
            return _split(table, table, dataset, seed)
        if not isinstance(error, NothingToTrainOn) or dataset.generated:
            raise
        if not (others := [name for name in dataset.sources or [] if name not in error.domains]):
            raise
        fewer, split, found = _split(
            few, table, dataset.model_copy(update={"sources": others}), seed
        )
        return fewer, split, [leaking_sources(table, error.domains), *found]
    shared = [] if dataset.generated else shared_objects(few, split)  # a generator means to
    return dataset, split, [*leak_findings(few, split), *shared]


def _split_versions(table: pd.DataFrame, dataset: Dataset) -> list[str]:
    """Only where it applies, so that a better search leaves all other trials their ids."""
    coded = code_table(table)
    is_tied = coded.has_units or (coded.objects.max() >= 0 and TEST in coded.marks)
    versions = [f"splits {search.VERSION}"] if is_tied and not dataset.generated else []
    if dataset.validation_domains and kept_for_training(coded).any():
        versions.append("test objects do not validate")
    return versions
