"""A trial's id covers all that decides its result, and nothing else.

Settings at their defaults and parts that are empty are left out, so a new one keeps every id.
"""

from collections.abc import Callable
from typing import Any

from dgbench.harness.core.hashing import digest
from dgbench.harness.core.method import Method
from dgbench.harness.core.records import ENGINE_VERSION, CrossFit, TrialSpec
from dgbench.harness.core.registry import METHODS
from dgbench.harness.core.settings import Scoring, Settings, Training
from dgbench.harness.core.trial import Trial
from dgbench.harness.identity.backbones import backbone_identity
from dgbench.harness.identity.code import code_version

UNSTATED_RATE = 0.01  # that an id without a rate stands for


def trial_id(trial: Trial, data_key: str, sources: list[str], targets: list[str]) -> str:
    spec, settings = trial.spec, trial.settings.model_dump(mode="json", exclude_defaults=True)
    scoring = spec.stable_features and Scoring.model_validate(spec.stable_features)
    return digest(
        [
            [spec.role, spec.method.name, spec.method.version, settings],
            [data_key, sources, targets, spec.left_out, spec.seed],
            [backbone_identity(trial.backbone), train_identity(trial.train)],
            [scoring and scoring.model_dump(exclude_defaults=True), []],
            spec.preparation and spec.preparation.id,
            *filter(None, [spec.members, *choice_identity(trial)]),
        ]
    )


def train_identity(train: Training) -> dict[str, Any]:
    """The rate must be resolved."""
    unstated = {"lr"} if train.lr == UNSTATED_RATE else set()
    return train.model_dump(exclude_defaults=True, exclude=unstated)


def choice_identity(trial: Trial) -> list[str | None]:
    """What else than its settings decides which weights a trial keeps."""
    spec = trial.spec
    return [
        spec.metric_versions.get(trial.train.validation_metric),
        "past its warm-up" if trial.planned_warmup() else None,
        digest(names)
        if trial.train.head == "text" and (names := trial.dataset.class_names)
        else None,
        f"engine {spec.engine}" if spec.engine > 1 else None,
    ]


def method_version(
    method: type[Method], settings: Settings, version_of: Callable[[type], str] = code_version
) -> str:
    """With those of the classes that its settings name, unless they are at their first."""
    named = map(version_of, method.named_classes(settings).values())
    return "/".join([version_of(method), *(version for version in named if version != "1")])


def refit_spec(spec: TrialSpec) -> TrialSpec:
    """The same settings, trained on every domain. A merge's members are their refits too."""
    trial = Trial.of(spec)
    version = of_members = method_version(trial.method, trial.settings)
    if trained := trial.method.merges_trials_of:
        of_members = method_version(METHODS[trained], METHODS[trained].Settings())

    def refit_id(original: str, version: str) -> str:
        return digest(["refit", original, version, ENGINE_VERSION])

    changes = {
        "id": refit_id(spec.id, version),
        "refit": True,
        "engine": ENGINE_VERSION,
        "method": spec.method.model_copy(update={"version": version}),
        "members": [refit_id(member, of_members) for member in spec.members],
        "stable_features": None,
        "diagnostics": [],
        "preparation": spec.preparation and refit_spec(spec.preparation),
    }
    return spec.model_copy(update=changes)


def cross_fit_spec(spec: TrialSpec, how: CrossFit) -> TrialSpec:
    """The same settings, trained with the targets' own labels."""
    changes = {
        "id": digest(["cross-fit", spec.id, how.fold, how.with_sources]),
        "cross_fit": how,
        # A small target may have one example to validate on, or none.
        "train": spec.train | {"validation_over": "pooled"},
        "stable_features": None,
        "diagnostics": [],
    }
    return spec.model_copy(update=changes)
