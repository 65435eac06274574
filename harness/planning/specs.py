"""From one point of a recipe to the spec of its trial, and the id that follows from it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from dgbench.harness.config.metric_choice import DEFAULT_METRICS, metrics_for
from dgbench.harness.config.recipes import LAYER_KEYS, VALIDATION_KEYS, Point
from dgbench.harness.config.schema import MethodEntry, StudyConfig
from dgbench.harness.core.default_rates import rate_carries_over, with_rate
from dgbench.harness.core.errors import InputError
from dgbench.harness.core.method import Method, Preparation
from dgbench.harness.core.records import ENGINE_VERSION, Component, Role, TrialSpec
from dgbench.harness.core.registry import METHODS, METRICS, PREPARATIONS, method_class
from dgbench.harness.core.settings import PROMPTS, Backbone, Scoring, TaskKind, Training
from dgbench.harness.core.trial import Trial
from dgbench.harness.identity.trials import UNSTATED_RATE, method_version, trial_id
from dgbench.harness.planning.backbones import ResolvedBackbones
from dgbench.harness.planning.needs import check_needs
from dgbench.harness.planning.scenarios import Scenario


@dataclass(frozen=True)
class SpecMaker:
    """Holds what all of a row's trials on one scenario have in common."""

    config: StudyConfig
    entry: MethodEntry
    scenario: Scenario
    bfloat16: bool  # what `precision: auto` may use
    backbones: ResolvedBackbones

    @property
    def scoring(self) -> Scoring | None:
        is_own = "stable_features" in self.entry.model_fields_set
        return (self.entry if is_own else self.config).stable_features

    @cached_property
    def metrics(self) -> list[str]:
        return metrics_for(self.config.metrics, self.scenario.task)

    def make(
        self, point: Point, seed: int, left_out: str | None = None, members: Sequence[str] = ()
    ) -> TrialSpec:
        """Raises `InputError` if the scenario cannot give the method what it needs."""
        if not (point.train.steps or point.train.epochs):
            raise InputError("With train.epochs at 0, nothing would be trained. Raise it.")
        # Nothing reports an extra trial's stable features, and no objects means none to measure.
        scoring = self.scoring if self.scenario.has_objects and left_out is None else None
        name, method = self.entry.name, METHODS[self.entry.name]
        if method.merges_trials_of and not members:  # the same trials as in that method's own row
            self._spec("trial", name, point, seed, left_out, scoring)  # the merge has needs too
            name = method.merges_trials_of
            point = replace(point, method=METHODS[name].Settings())
        return self._spec("trial", name, point, seed, left_out, scoring, members)

    def training(self, train: Training) -> Training:
        """With the study's own defaults: the headline metric, and a precision that suits."""
        decided: dict[str, Any] = {}
        if "validation_metric" not in train.model_fields_set:
            decided["validation_metric"] = self.metrics[0]
            if self.config.headline_over != "average":
                decided["validation_over"] = train.validation_over or self.config.headline_over
        if train.precision == "auto":
            # A table's few inputs would lose their digits, and gain no speed.
            fast = self.bfloat16 and self.scenario.kind != "rows"
            decided["precision"] = "bfloat16" if fast else "float32"
        return train.model_copy(update=decided)

    def _spec(
        self,
        role: Role,
        name: str,
        point: Point,
        seed: int,
        left_out: str | None,
        scoring: Scoring | None,
        members: Sequence[str] = (),
    ) -> TrialSpec:
        scenario, method = self.scenario, method_class(role, name)
        backbone = point.backbone
        train = with_method_keys(self.training(point.train), method, point)
        given = Point(point.method, train, self.backbones.resolve(backbone, scenario).backbone)
        check_needs(self.entry.name, method, given, scenario, left_out)

        preparation = None
        if wanted := method.preparation(point.method):
            own = _inherited(_own_keys(wanted), train, scenario.task)
            stage = Point(wanted.settings, own, wanted.backbone or backbone)
            # A preparation has no classifier, so it is scored on its features.
            scored = (
                Scoring(split=scoring.split) if scoring and method.scored_on_preparation else None
            )
            preparation = self._spec("preparation", wanted.name, stage, seed, left_out, scored)

        if not method.takes_steps:
            train, backbone = _for_a_fit(method, point, train)
        if (train.domains_per_batch or 0) >= len(scenario.sources) - (left_out is not None):
            train = train.model_copy(update={"domains_per_batch": None})
        backbone = self.backbones.resolve(backbone, scenario).backbone
        if train.head != "text":  # so that other prompts leave it its id
            backbone = backbone.model_copy(update={"prompts": PROMPTS})
        if method.takes_steps and train.epochs:
            train = with_rate(train, backbone)
        else:
            train = train.model_copy(update={"lr": UNSTATED_RATE})
        metrics = self.metrics if role == "trial" else []
        version_of = self.backbones.version_of
        versions = {name: version_of(METRICS[name]) for name in (train.validation_metric, *metrics)}
        spec = TrialSpec(
            id="",
            role=role,
            engine=ENGINE_VERSION,
            dataset=scenario.component,
            fingerprint=scenario.fingerprint,
            backbone=backbone.model_dump(mode="json"),
            method=Component(
                name=name,
                version=method_version(method, point.method, version_of),
                settings=point.method.model_dump(mode="json"),
            ),
            train=train.model_dump(),
            seed=seed,
            left_out=left_out,
            members=list(members),
            stable_features=scoring.model_dump() if scoring else None,
            diagnostics=sorted(self.config.diagnostics) if role == "trial" else [],
            metrics=metrics,
            metric_versions={name: version for name, version in versions.items() if version != "1"},
            preparation=preparation,
        )
        trial = Trial(spec, method, point.method, train, backbone)
        spec.id = trial_id(trial, scenario.data_key, scenario.sources, scenario.targets)
        return spec


def with_method_keys(train: Training, method: type[Method], point: Point) -> Training:
    own_keys = method.train_keys(point.method)
    return Training(**train.model_dump() | own_keys) if own_keys else train


def _for_a_fit(method: type[Method], point: Point, train: Training) -> tuple[Training, Backbone]:
    """Only what a method without steps reads. It shares the other rows' frozen features."""
    head = method.train_keys(point.method).get("head", "random")
    keys = point.backbone.model_dump(exclude=LAYER_KEYS, exclude_unset=True)
    if head == "text" and "rows" in method.needs(point.method).inputs:
        # It trains no backbone, so it can have the model's own pipeline, computed once.
        keys |= {"frozen": True, "lora": None, "depth": 0}
    precision = train.precision if keys.get("frozen") else "float32"
    own = Training(head=head, precision=precision, **train.model_dump(include=VALIDATION_KEYS))
    return own, Backbone(**keys)


def _own_keys(wanted: Preparation) -> dict[str, Any]:
    """The default of no epochs asks for a plain fit, which another method's trial is not."""
    is_method = wanted.name not in PREPARATIONS.names()
    return {} if is_method and wanted.train == {"epochs": 0} else wanted.train


def _inherited(own: dict[str, Any], trial: Training, task: TaskKind) -> Training:
    """A preparation's `train` keys, over those of its trial that go with them."""
    if own.get("epochs") == 0:  # a plain fit, which every training setting can share
        shared = trial.model_dump(include={"precision", "compile", "deterministic"})
        return Training(**{**shared, "validation_metric": DEFAULT_METRICS[task], **own})
    replaced: set[str] = set()
    if own.keys() & {"epochs", "steps"}:
        replaced |= {"epochs", "steps", "eval_every"}
    if own.get("optimizer", trial.optimizer) != trial.optimizer:
        replaced |= {"momentum", "weight_decay"}
    if not rate_carries_over(trial.optimizer, own.get("optimizer", trial.optimizer)):
        replaced.add("lr")
    if own.get("sampling", trial.sampling) != trial.sampling or own.get("domains_per_batch"):
        replaced |= {"sampling", "domains_per_batch"}
    if "validation_metric" in own:
        replaced.add("validation_over")
    return Training(**trial.model_dump(exclude=replaced) | own)
