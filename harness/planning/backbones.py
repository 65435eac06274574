"""A plan's backbones, each resolved once: that reads files, and may ask the hub."""

import contextlib
import functools
import itertools
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from dgbench.harness.backbones.families import family_of
from dgbench.harness.backbones.resolving import (
    backbone_warnings,
    default_image_size,
    resolve_backbone,
)
from dgbench.harness.backbones.text import TextModels
from dgbench.harness.backbones.text_coverage import unread_text
from dgbench.harness.config.problems import Problems
from dgbench.harness.config.reading import Study
from dgbench.harness.core.dataset import Texts
from dgbench.harness.core.errors import InputError
from dgbench.harness.core.settings import Backbone
from dgbench.harness.data.loading import load_examples
from dgbench.harness.identity.backbones import backbone_identity
from dgbench.harness.identity.code import code_version
from dgbench.harness.planning.scenarios import Scenario


@dataclass(frozen=True)
class ResolvedBackbone:
    backbone: Backbone
    identity: dict[str, Any]  # what of it goes into ids
    image_size: int | None  # for a dataset that names none


@dataclass
class ResolvedBackbones:
    folder: Path  # where their paths start
    # Each is taken once, since training may change a notebook's globals.
    version_of: Callable[[type], str] = field(default_factory=lambda: functools.cache(code_version))
    _resolved: dict[tuple[str, str, bool], ResolvedBackbone] = field(default_factory=dict)
    _warnings: dict[tuple[object, ...], list[str]] = field(default_factory=dict)

    def resolve(self, written: Backbone, scenario: Scenario) -> ResolvedBackbone:
        kind = scenario.kind
        key = written.model_dump_json(), kind, scenario.text_pairs
        if key not in self._resolved:
            backbone = resolve_backbone(
                written, kind, self.folder, scenario.text_pairs, self.version_of
            )
            size = default_image_size(backbone) if kind == "images" else None
            identity = backbone_identity(backbone)
            self._resolved[key] = ResolvedBackbone(backbone, identity, size)
        return self._resolved[key]

    def warnings(self, written: Backbone, scenario: Scenario) -> list[str]:
        domains = frozenset([*scenario.sources, *scenario.validation_domains, *scenario.targets])
        key = written.model_dump_json(), scenario.fingerprint, scenario.image_size, domains
        if key not in self._warnings:
            backbone = self.resolve(written, scenario).backbone
            found = backbone_warnings(backbone, scenario.kind, scenario.image_size)
            family = family_of(backbone, scenario.kind)
            if isinstance(family, TextModels) and family.is_at_hand():
                examples = load_examples(scenario.dataset, 0)
                assert isinstance(examples.inputs, Texts)
                found += unread_text(family, examples.inputs, examples.table["domain"])
            self._warnings[key] = [f"Backbone '{backbone.name}': {each}" for each in found]
        return self._warnings[key]


def text_warnings(study: Study, scenarios: list[Scenario]) -> list[str]:
    """What the study's encoders would not read of one dataset. It may fetch their tokenizers."""
    backbones, found = ResolvedBackbones(study.backbone_folder), []
    points = [r.point(r.probes()[0], Problems(study.document)) for r in study.recipes]
    for scenario, point in itertools.product(scenarios, filter(None, points)):
        if scenario.kind == "text":
            with contextlib.suppress(InputError):  # no fault of the data's; a run refuses it
                found += backbones.warnings(point.backbone, scenario)
    return list(dict.fromkeys(found))
