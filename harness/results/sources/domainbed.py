"""DomainBed's output folders, read as if they were studies."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from dgbench.harness.core.hashing import digest
from dgbench.harness.core.index import Candidate, Cell, StudyIndex
from dgbench.harness.core.records import Component, Cost, History, Role, TrialRecord, TrialSpec
from dgbench.harness.results.sources.disagreements import distinct_titles, folder_name, sides
from dgbench.harness.results.sources.domainbed_files import SweepFolder, SweepRun


@dataclass
class SweepRow:
    """Runs with the same arguments, of which no two contradict each other."""

    first: SweepRun
    runs: dict[tuple[int, int, tuple[int, ...]], SweepRun] = field(default_factory=dict)  # by slot
    hparams: dict[tuple[int, int], dict[str, Any]] = field(default_factory=dict)  # by `drawn_by`
    label: str = ""

    def admits(self, run: SweepRun) -> bool:
        same_draw = self.hparams.get(run.drawn_by, run.hparams) == run.hparams
        return same_draw and run.is_copy_of(self.runs.get(run.slot, run))

    def likeness(self, run: SweepRun) -> tuple[bool, int]:
        shared = sum(self.first.hparams.get(key) == value for key, value in run.hparams.items())
        return self.first.file == run.file, shared

    def add(self, run: SweepRun) -> None:
        copies = self.runs.get(run.slot, run), run
        self.runs[run.slot] = max(copies, key=lambda copy: (len(copy.steps), copy.done))
        self.hparams[run.drawn_by] = run.hparams

    def run_id(self, seed: int, draw: int, *held_out: int) -> str:
        return digest([self.first.data_key, self.label, seed, draw, sorted(held_out)])


class Sweep:
    """Answers as a `Store` does, for the runs of all the folders that it is given."""

    location = "DomainBed"

    def __init__(self) -> None:
        self.damaged: dict[str, str] = {}  # by whole path
        self._folders: list[SweepFolder] = []
        self._runs: dict[str, SweepRun] = {}

    def add(self, folder: SweepFolder) -> None:
        self._folders.append(folder)
        self.damaged |= {folder.store.describe(name): why for name, why in folder.damaged.items()}

    def describe(self, name: str) -> str:
        return name

    def ids(self) -> set[str]:
        return set()  # `studies` notes the runs that no cell names

    def studies(self) -> list[StudyIndex]:
        """One for each row, named after its folder. The order of the folders does not matter."""
        by_algorithm = defaultdict(list)
        for folder in sorted(self._folders, key=lambda folder: folder.store.location):
            for run in folder.runs:
                by_algorithm[run.dataset, run.algorithm, run.data_key].append(run)
        studies: list[StudyIndex] = []
        notes: list[str] = []
        for _, runs in sorted(by_algorithm.items()):
            rows = _rows(runs)
            notes += _label(rows)
            for row in rows:
                self._runs |= {row.run_id(*s[:2], *s[2]): run for s, run in row.runs.items()}
                name, cells = folder_name(row.first.location), list(_cells(row))
                studies.append(StudyIndex(name=name, config={}, selection=[], cells=cells))
        if studies := [study for study in studies if study.cells]:
            studies[0].notes = [*notes, *self._notes(studies)]
        return studies

    def _notes(self, studies: list[StudyIndex]) -> Iterator[str]:
        runs = self._runs.values()
        if unfinished := sum(not run.done for run in runs):
            yield (
                f"DomainBed runs with no `done` file: {unfinished}. As in DomainBed's own tables, "
                "they count as far as they got."
            )
        candidates = [c for study in studies for cell in study.cells for c in cell.candidates]
        used = {trial.partition("/")[0] for c in candidates for trial in c.trials()}
        if unused := len(self._runs.keys() - used):
            yield f"DomainBed runs left out: {unused}. No rule reads their test environments."
        if abandoned := sum(folder.abandoned for folder in self._folders):
            yield f"DomainBed runs left out, as they were cut short and restarted: {abandoned}."
        if any(run.hparams.get("swad") for run in runs):
            yield (
                "SWAD writes its averaged model's accuracy only to its log. These figures are of "
                "single checkpoints, as its `iid` is."
            )

    def record(self, trial: str, role: Role = "trial") -> TrialRecord | None:
        """`trial` is a run's id, or `run/served run` for a run in its leave-one-out role."""
        own, _, served = trial.partition("/")
        run, main = self._runs.get(own), self._runs.get(served or own)
        if run is None or main is None:
            return None
        history, environments = History(step=main.steps), len(run.accuracy)
        # The run with two test environments validates on the one that is not the target.
        (target,) = set(run.held_out) - set(main.held_out) if served else run.held_out
        inside, outside = run.accuracy[target].tolist()
        name = f"env{target}"
        if served:
            by_step = dict(zip(run.steps, inside, strict=True))
            aligned = [by_step.get(step, -np.inf) for step in main.steps]
            history.metrics["accuracy"] = {"left_out": {name: aligned}}
        else:
            sources = [i for i in range(environments) if i != target]
            history.score = run.accuracy[sources, 1].mean(axis=0).tolist()
            history.metrics["accuracy"] = {
                "validation": {f"env{i}": run.accuracy[i, 1].tolist() for i in sources},
                "target": {name: inside},
                "target_80": {name: inside},
                "target_20": {name: outside},
            }
        spec = TrialSpec(
            id=own,
            dataset=Component(name=run.dataset, version="", settings={}),
            fingerprint=run.data_key,
            backbone={},
            method=Component(name=run.algorithm, version="", settings=run.hparams),
            train={},
            seed=run.seed,
        )
        batch = int(run.hparams.get("batch_size") or 0) * (environments - len(run.held_out))
        cost = Cost(seconds=run.seconds, examples_seen=(run.steps[-1] + 1) * batch, device="")
        return TrialRecord(spec=spec, state="done", history=history, cost=cost)


def _rows(runs: list[SweepRun]) -> list[SweepRow]:
    """Sort one algorithm's runs into rows: within each folder, and then across the folders."""
    by_arguments: dict[str, list[SweepRow]] = defaultdict(list)
    for run in runs:
        rows = by_arguments[digest(run.arguments)]
        fitting = [row for row in rows if row.first.location == run.location and row.admits(run)]
        if not fitting:
            rows.append(SweepRow(run))
        max(fitting or rows[-1:], key=lambda row: row.likeness(run)).add(run)

    def disagree(one: SweepRow, other: SweepRow) -> bool:
        return not all(map(one.admits, other.runs.values()))

    merged = []
    for rows in by_arguments.values():
        for first, *rest in sides(rows, disagree):
            for run in (run for row in rest for run in row.runs.values()):
                first.add(run)
            merged.append(first)
    return merged


def _label(rows: list[SweepRow]) -> Iterator[str]:
    """Give each row of one algorithm its own label. If there are several, yield why."""
    algorithm = rows[0].label = rows[0].first.algorithm
    if len(rows) == 1:
        return
    settings = [dict(row.first.arguments) for row in rows]
    for draw in sorted(set.intersection(*(set(row.hparams) for row in rows))):
        if any(row.hparams[draw] != rows[0].hparams[draw] for row in rows):
            for own, row in zip(settings, rows, strict=True):
                own.pop("hparams", None)  # the argument, whose effect is in those that follow
                own |= row.hparams[draw]
            break
    keys = sorted(set().union(*settings))
    differing = [k for k in keys if any(own.get(k) != settings[0].get(k) for own in settings)]
    suffixes = [
        [folder_name(row.first.location) for row in rows],
        [", ".join(f"{key}={own.get(key)}" for key in differing)[:60] for own in settings],
        [folder_name(row.first.location, 2) for row in rows],
    ]
    for row, label in zip(rows, distinct_titles(algorithm, suffixes), strict=True):
        row.label = label
    why = f"differ in {', '.join(differing[:8])}"
    if not differing:
        why = "have the same arguments and seeds, and yet different figures or hyperparameters"
    yield f"{algorithm} on {rows[0].first.dataset} has {len(rows)} rows, since its runs {why}."


def _cells(row: SweepRow) -> Iterator[Cell]:
    first, runs = row.first, row.runs.values()
    mains = {(run.held_out[0], run.seed, run.draw): run for run in runs if len(run.held_out) == 1}
    draws = sorted({draw for _, _, draw in mains})
    has_extras = any(len(run.held_out) == 2 for run in runs)
    settings = [run.hparams for run in mains.values()]
    varied = {key for one in settings for key in one if one[key] != settings[0].get(key)}
    for target, seed in sorted({key[:2] for key in mains}):
        sources = [i for i in range(len(first.accuracy)) if i != target]
        candidates = []
        for draw in draws:
            trial, run = row.run_id(seed, draw, target), mains.get((target, seed, draw))
            extras = {f"env{i}": f"{row.run_id(seed, draw, target, i)}/{trial}" for i in sources}
            values = {k: v for k, v in run.hparams.items() if k in varied} if run else {}
            candidates.append(
                Candidate(trial=trial, values=values, left_out=extras if has_extras else {})
            )
        yield Cell(
            key=digest([first.data_key, row.label, target, seed]),
            dataset=first.dataset,
            backbone="DomainBed",
            method=first.algorithm.lower(),
            label=row.label,
            sources=[f"env{i}" for i in sources],
            targets=[f"env{target}"],
            seed=seed,
            data_key=first.data_key,
            backbone_key="",
            settings_key=row.label,
            algorithm="random" if len(draws) > 1 else "none",
            size=len(draws),
            candidates=candidates,
        )
