"""What the cells of a row have in common, with the keys that say which rows may be pooled."""

from dataclasses import asdict
from typing import Any, get_args

from dgbench.harness.config.recipes import Point, Recipe
from dgbench.harness.config.schema import StudyConfig
from dgbench.harness.core.hashing import digest
from dgbench.harness.core.index import Cell, Disclosure, Finding
from dgbench.harness.core.records import TrialSpec
from dgbench.harness.core.registry import method_class
from dgbench.harness.core.settings import Training
from dgbench.harness.planning.scenarios import Scenario
from dgbench.harness.planning.specs import (
    UNSTATED_RATE,
    SpecMaker,
    preparations,
    repairs,
    train_identity,
    where_unusual,
)


def row_cell(
    config: StudyConfig, recipe: Recipe, maker: SpecMaker, points: list[Point], scenario: Scenario
) -> Cell:
    """Without a key or a seed. `scenario` is as the study gave it, before a backbone resized it."""
    specs = [maker.make(point, 0) for point in points]
    reference, spec, train = points[0], specs[0], maker.training(points[0].train)
    spaces = {key: asdict(space) for key, space in recipe.spaces.items()}
    searches = bool(spaces) and (config.winners is None or recipe.merges)
    stages = [spec, *preparations(spec)]
    # Its search's trials are another method's, and so lack its own version.
    merge = recipe.method_class.merges_trials_of and maker.earlier.versions.of(recipe.method_class)
    settings = [
        [recipe.method.name, [stage.method.version for stage in stages]],
        reference.method.model_dump(mode="json", exclude_defaults=True),
        train_identity(train.model_copy(update={"lr": spec.train["lr"]}))
        | {"precision": spec.train["precision"]},
        [
            spaces,
            recipe.defaults,
            maker.scoring and maker.scoring.model_dump(exclude_defaults=True),
        ],
        searches and config.search.model_dump(exclude={"samples"}, exclude_defaults=True),
        *where_unusual(
            metric=spec.metric_versions.get(train.validation_metric),
            merge=merge != "1" and merge,
            inherits=_preparation_inherits(recipe, reference, spec),
            rates=[one.train["lr"] for one in stages[1:] if one.train["lr"] != UNSTATED_RATE],
            repairs=sorted({name for one in specs for name in _repairs(one)}),
        ),
    ]
    backbone = maker.backbones.resolve(reference.backbone, scenario).identity
    if maker.scenario.image_size != scenario.image_size:  # so the table keeps all its backbones
        backbone = backbone | {"image_size": maker.scenario.image_size}
    search: dict[str, Any] = {"algorithm": recipe.algorithm, "size": recipe.size}
    if recipe.size > 1:
        search["scheduler"] = config.search.scheduler
    part = scenario.dataset.scored_on
    doubts = maker.backbones.warnings(reference.backbone, maker.scenario)
    return Cell(
        key="",
        dataset=scenario.title,
        backbone=recipe.backbone.title,
        method=recipe.method.name,
        label=recipe.method.title,
        sources=scenario.sources,
        targets=scenario.targets,
        validation_domains=scenario.validation_domains,
        scored_on=part,
        task=scenario.task,
        metrics=maker.metrics,
        headline_over=maker.headline_over,
        metric_versions=spec.metric_versions,
        disclosures=_disclosures(recipe, specs, scenario),
        findings=[*scenario.findings, *(Finding(kind="backbone", message=m) for m in doubts)],
        seed=0,
        # Both parts are scored by the same trials, but their figures must not be pooled.
        data_key=scenario.data_key if part == "target" else digest([scenario.data_key, part]),
        backbone_key=digest(backbone),
        settings_key=digest(settings),
        **(search if searches else {}),
    )


def _repairs(spec: TrialSpec) -> list[str]:
    method, train = method_class(spec.role, spec.method.name), Training(**spec.train)
    return repairs(method, method.Settings(**spec.method.settings), train)


def _disclosures(recipe: Recipe, specs: list[TrialSpec], scenario: Scenario) -> list[Disclosure]:
    """Where a study is judged on groups, whatever reads an example's domain knows its group."""
    found = set(recipe.method_class.disclosures)
    for stage in (stage for spec in specs for stage in (spec, *preparations(spec))):
        method, train = method_class(stage.role, stage.method.name), stage.train
        found.update(method.disclosures)
        steps = method.takes_steps and train["epochs"]
        draws_by_domain = steps and train["sampling"] in ("per_domain", "group_balanced")
        if draws_by_domain or method.needs(method.Settings(**stage.method.settings)).sources > 1:
            found.add("group_labels")
    if scenario.targets or scenario.task == "regression" or len(scenario.sources) == 1:
        found.discard("group_labels")  # there are no groups, and every row has the domains
    return [name for name in get_args(Disclosure) if name in found]


def _preparation_inherits(recipe: Recipe, reference: Point, spec: TrialSpec) -> bool:
    """In format 1 it did not, so such a row must not be pooled with one from there."""
    wanted = recipe.method_class.preparation(reference.method)
    if not (wanted and spec.preparation):
        return False
    unusual = train_identity(Training(**spec.preparation.train))
    # Format 1 passed on the first two. The third may differ between a row's scenarios.
    return bool(
        unusual.keys() - wanted.train.keys() - {"precision", "compile", "domains_per_batch"}
    )
