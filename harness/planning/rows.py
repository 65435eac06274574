"""What the cells of a row have in common."""

from dataclasses import asdict
from typing import Any, get_args

from dgbench.harness.config.recipes import Point, Recipe
from dgbench.harness.core.hashing import digest
from dgbench.harness.core.index import Cell, Disclosure, Finding
from dgbench.harness.core.trial import Trial
from dgbench.harness.identity.rows import scored_data_key, settings_key
from dgbench.harness.planning.scenarios import Scenario
from dgbench.harness.planning.specs import SpecMaker


def row_cell(recipe: Recipe, maker: SpecMaker, points: list[Point], scenario: Scenario) -> Cell:
    """Without a key or a seed. `scenario` is as the study gave it, before a backbone resized it."""
    config = maker.config
    trials = [Trial.of(maker.make(point, 0)) for point in points]
    reference, searches = points[0], bool(recipe.spaces) and (not config.winners or recipe.merges)
    spaces = {key: asdict(space) for key, space in recipe.spaces.items()}
    scoring = maker.scoring and maker.scoring.model_dump(exclude_defaults=True)
    how = searches and config.search.model_dump(exclude={"samples"}, exclude_defaults=True)
    method = recipe.method_class
    settings = settings_key(
        recipe.method.name,
        reference.method,
        maker.training(reference.train),
        trials,
        search=[[spaces, recipe.defaults, scoring], how],
        merge_version=method.merges_trials_of and maker.backbones.version_of(method),
    )
    backbone = maker.backbones.resolve(reference.backbone, scenario).identity
    if maker.scenario.image_size != scenario.image_size:  # so the table keeps all its backbones
        backbone = backbone | {"image_size": maker.scenario.image_size}
    search: dict[str, Any] = {"algorithm": recipe.algorithm, "size": recipe.size}
    if recipe.size > 1:
        search["scheduler"] = config.search.scheduler
    part, timeline = scenario.dataset.scored_on, scenario.dataset.timeline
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
        time=timeline.index(scenario.targets[0]) if timeline else None,
        scored_on=part,
        task=scenario.task,
        metrics=maker.metrics,
        headline_over=config.headline_over,
        metric_versions=trials[0].spec.metric_versions,
        disclosures=_disclosures(recipe, trials, scenario),
        findings=[*scenario.findings, *(Finding(kind="backbone", message=m) for m in doubts)],
        seed=0,
        data_key=scored_data_key(scenario.data_key, part),
        backbone_key="" if recipe.counts_terms else digest(backbone),
        settings_key=settings,
        **(search if searches else {}),
    )


def _disclosures(recipe: Recipe, trials: list[Trial], scenario: Scenario) -> list[Disclosure]:
    """Where a study is judged on groups, whatever reads an example's domain knows its group."""
    found = set(recipe.method_class.disclosures)
    for trial in (Trial.of(spec) for one in trials for spec in one.spec.chain()):
        found.update(trial.method.disclosures)
        draws_by_domain = trial.train.sampling in ("per_domain", "group_balanced")
        if (trial.takes_steps and draws_by_domain) or trial.needs.sources > 1:
            found.add("group_labels")
    if scenario.targets or scenario.task == "regression" or len(scenario.sources) == 1:
        found.discard("group_labels")  # there are no groups, and every row has the domains
    return [name for name in get_args(Disclosure) if name in found]
