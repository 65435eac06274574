"""`dgbench data shift`, and what a run stores for its report."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from dgbench.harness.commands.frozen_features import extract_features
from dgbench.harness.config.document import Config
from dgbench.harness.config.reading import read_study
from dgbench.harness.console.heartbeat import heartbeat
from dgbench.harness.core.errors import InputError
from dgbench.harness.core.jobs import Job
from dgbench.harness.core.names import natural_order
from dgbench.harness.data.loading import forget_examples, load_examples
from dgbench.harness.planning.hardware import this_machine
from dgbench.harness.planning.plan import CellPlan, Plan, make_plan
from dgbench.harness.planning.scenarios import Scenario, load_scenarios
from dgbench.harness.reporting.formats import terminal
from dgbench.harness.reporting.sections import Document
from dgbench.harness.reporting.shift import domains_table, examples_table
from dgbench.harness.results.store import Store
from dgbench.harness.shift.comparison import Features, compare_domains
from dgbench.harness.shift.records import Shift, shift_file
from dgbench.harness.training.feature_sets import FeatureSet

MOST_DOMAINS = 30  # on a terminal


def data_shift(
    config: Config, *, overrides: Iterable[str] = (), progress: bool = False
) -> dict[str, Shift]:
    """How the domains of each of a study's datasets differ, by title. It trains no trial.

    A frozen backbone's features are computed, unless they are in the cache.
    """
    study = read_study(config, overrides)
    forget_examples()
    with heartbeat(progress):
        scenarios, shifts = load_scenarios(study)[0], {}
        freezes = any(entry.settings.get("frozen") for entry in study.config.backbones)
        cells = make_plan(study, scenarios, this_machine()).cells if freezes else []
        for title in dict.fromkeys(scenario.title for scenario in scenarios):
            own = [scenario for scenario in scenarios if scenario.title == title]
            if len(_domains(own)) > 1:
                job = _frozen_job(cell for cell in cells if cell.cell.dataset == title)
                extract_features(filter(None, [job]), progress)
                shifts[title] = _compare(own, study.config.seeds[0], _cached(job))
    if not shifts:
        raise InputError("The study has only one domain, so there is none to compare it with.")
    return shifts


def shifts_as(format: str, shifts: dict[str, Shift], **screen: Any) -> str:
    """Where a study has several datasets, each row of JSON names its own."""
    if format == "json":
        rows = [
            one.model_dump() | ({"dataset": title} if len(shifts) > 1 else {})
            for title, shift in shifts.items()
            for one in shift.differences
        ]
        return json.dumps(rows, indent=1)
    tables = [
        replace(table, name=f"{table.name}: {title}")
        for title, shift in shifts.items()
        for table in (domains_table(shift, MOST_DOMAINS), *examples_table(shift))
    ]
    text = terminal.render(Document(tables), screen.get("width"), screen.get("colour", False))
    return text.rstrip()


def save_shifts(plan: Plan, store: Store) -> None:
    """Only after training, when features are in the cache. What is stored already stays."""
    for title in dict.fromkeys(cell.cell.dataset for cell in plan.cells):
        cells = [cell for cell in plan.cells if cell.cell.dataset == title]
        scenarios = [cell.maker.scenario for cell in cells]
        files, names = {shift_file(cell.cell) for cell in cells}, _domains(scenarios)
        stored = [store.parse(file, Shift) for file in files]
        if len(names) > 1 and not all(one and one.is_of(names) for one in stored):
            try:
                shift = _compare(scenarios, cells[0].cell.seed, _cached(_frozen_job(cells)))
            except InputError:  # data that is gone by now costs the report only this section
                continue
            for file in files:
                store.save(file, shift)


def _domains(scenarios: Sequence[Scenario]) -> list[str]:
    roles = (names for s in scenarios for names in (s.sources, s.validation_domains, s.targets))
    return scenarios[0].dataset.timeline or natural_order(set().union(*roles))


def _frozen_job(cells: Iterable[CellPlan]) -> Job | None:
    jobs = (cell.job(draw.trial) for cell in cells for draw in cell.draws[:1])
    return next((job for job in jobs if job.spec.backbone.get("frozen")), None)


def _cached(job: Job | None) -> Features | None:
    if job is None or not (features := FeatureSet(job.spec)).cache.has(features.keys):
        return None
    places, vectors = features.cache.find(features.keys), features.cache.vectors()
    name = f"the features of {features.backbone.name.rpartition('/')[2]}"
    return Features(name, features.examples, lambda rows: vectors[places[rows]])


def _compare(scenarios: Sequence[Scenario], seed: int, cached: Features | None) -> Shift:
    examples = cached.examples if cached else load_examples(scenarios[0].dataset, seed)
    return compare_domains(examples, _domains(scenarios), cached)
