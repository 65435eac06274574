"""A DomainBed output folder, read as if it were a study."""

import itertools
import json
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from dgbench.harness.core.hashing import digest
from dgbench.harness.core.index import Candidate, Cell, StudyIndex
from dgbench.harness.core.records import Component, Cost, History, Role, TrialRecord, TrialSpec
from dgbench.harness.results.store import Store

RESULTS = "results.jsonl"
# The arguments that change a result, beside the algorithm, the test environments and the seeds.
DATA_ARGUMENTS = ("dataset", "holdout_fraction", "uda_holdout_fraction")
SETTING_ARGUMENTS = ("algorithm", "hparams", "steps", "checkpoint_freq", "task")
ACCURACY = re.compile(r"env\d+_(in|out)_acc")
SHARES = TypeAdapter(list[float], config={"allow_inf_nan": False})


class Arguments(BaseModel, extra="allow"):
    algorithm: str = Field(min_length=1)
    dataset: str = Field(min_length=1)
    test_envs: list[int]
    trial_seed: int
    hparams_seed: int


class Line(BaseModel, extra="allow"):
    args: Arguments
    hparams: dict[str, Any] = {}
    step: int = Field(ge=0)
    step_time: float = Field(0.0, allow_inf_nan=False)


@dataclass(frozen=True, order=True)
class Family:
    """The runs of one row of one table."""

    dataset: str
    algorithm: str
    data_key: str
    settings_key: str
    environments: int

    def run_id(self, seed: int, draw: int, *held_out: int) -> str:
        return digest([self.data_key, self.settings_key, seed, draw, sorted(held_out)])


@dataclass(frozen=True)
class Run:
    family: Family
    seed: int
    draw: int
    held_out: list[int]
    hparams: dict[str, Any]
    steps: list[int]
    accuracy: NDArray[np.float64]  # in percent, by environment, then `in` or `out`, then step
    seconds: float


class Sweep:
    """Answers as a `Store` does, from the `results.jsonl` of each run."""

    def __init__(self, store: Store) -> None:
        self.location = store.location
        self.damaged: dict[str, str] = {}
        self.describe = store.describe
        self._runs: dict[str, Run] = {}
        self._found = self._unfinished = 0
        for folder in ["", *(f"{name}/" for name in store.names(""))]:
            for run in self._read(store, folder + RESULTS):
                self._runs.setdefault(run.family.run_id(run.seed, run.draw, *run.held_out), run)
                self._found += 1
                self._unfinished += store.read(folder + "done") is None

    def studies(self) -> Iterator[StudyIndex]:
        families = defaultdict(list)
        for run in self._runs.values():
            families[run.family].append(run)
        cells = [cell for family in sorted(families) for cell in _cells(family, families[family])]
        if not cells:
            return
        notes = []
        if self._unfinished:
            notes.append(
                f"DomainBed runs with no `done` file: {self._unfinished}. As in DomainBed's own "
                "tables, they count as far as they got."
            )
        used = {t.partition("/")[0] for cell in cells for c in cell.candidates for t in c.trials()}
        if unused := self._found - len(used & self._runs.keys()):
            notes.append(
                f"DomainBed runs left out: {unused}. They repeat another run's seeds, or no rule "
                "reads their test environments."
            )
        yield StudyIndex(name="DomainBed sweep", config={}, selection=[], cells=cells, notes=notes)

    def ids(self) -> set[str]:
        return set()  # `studies` notes the runs that no cell names

    def record(self, trial: str, role: Role = "trial") -> TrialRecord | None:
        """`trial` is a run's id, or `run/served run` for a run in its leave-one-out role."""
        own, _, served = trial.partition("/")
        run, main = self._runs.get(own), self._runs.get(served or own)
        if run is None or main is None:
            return None
        family, history = run.family, History(step=main.steps)
        # The run with two test environments validates on the one that is not the target.
        (target,) = set(run.held_out) - set(main.held_out) if served else run.held_out
        inside, outside = run.accuracy[target].tolist()
        name = f"env{target}"
        if served:
            by_step = dict(zip(run.steps, inside, strict=True))
            aligned = [by_step.get(step, -np.inf) for step in main.steps]
            history.metrics["accuracy"] = {"left_out": {name: aligned}}
        else:
            sources = [i for i in range(family.environments) if i != target]
            history.score = run.accuracy[sources, 1].mean(axis=0).tolist()
            history.metrics["accuracy"] = {
                "validation": {f"env{i}": run.accuracy[i, 1].tolist() for i in sources},
                "target": {name: inside},
                "target_80": {name: inside},
                "target_20": {name: outside},
            }
        spec = TrialSpec(
            id=own,
            dataset=Component(name=family.dataset, version="", settings={}),
            fingerprint=family.data_key,
            backbone={},
            method=Component(name=family.algorithm, version="", settings=run.hparams),
            train={},
            seed=run.seed,
        )
        batch = int(run.hparams.get("batch_size") or 0) * (family.environments - len(run.held_out))
        cost = Cost(seconds=run.seconds, examples_seen=(run.steps[-1] + 1) * batch, device="")
        return TrialRecord(spec=spec, state="done", history=history, cost=cost)

    def _read(self, store: Store, name: str) -> Iterator[Run]:
        # DomainBed appends: a restarted run repeats its steps, and runs may share a file.
        runs: dict[str, dict[int, tuple[Line, list[float]]]] = defaultdict(dict)
        for number, text in enumerate((store.read(name) or b"").splitlines(), 1):
            if not text.strip():
                continue
            try:
                line = Line.model_validate(json.loads(text))
                shares = _shares(line)
                runs[f"{len(shares)} {line.args.model_dump_json()}"][line.step] = line, shares
            except ValidationError as error:
                problem = error.errors()[0]
                where = ".".join(map(str, problem["loc"]))
                self.damaged.setdefault(name, f"line {number}, {where}: {problem['msg']}")
            except ValueError as error:
                why = "half-written, or not JSON" if hasattr(error, "lineno") else error
                self.damaged.setdefault(name, f"line {number}: {why}")
        return (_run([lines[step] for step in sorted(lines)]) for lines in runs.values())


def _shares(line: Line) -> list[float]:
    """A line's accuracies: env0's `in` and `out`, then env1's, and so on."""
    fields = line.model_extra or {}
    keys = (f"env{i}_{part}_acc" for i in itertools.count() for part in ("in", "out"))
    shares = [fields[key] for key in itertools.takewhile(fields.__contains__, keys)]
    if len(shares) % 2 or len(shares) < max(4, len(list(filter(ACCURACY.fullmatch, fields)))):
        raise ValueError("an env*_in_acc or env*_out_acc is missing")
    if not set(line.args.test_envs) <= set(range(len(shares) // 2)):
        raise ValueError("test_envs names an environment that has no accuracy")
    return SHARES.validate_python(shares)


def _run(evaluations: list[tuple[Line, list[float]]]) -> Run:
    lines, shares = zip(*evaluations, strict=True)
    args, steps = lines[0].args, [line.step for line in lines]
    accuracy = 100 * np.array(shares).T.reshape(-1, 2, len(steps))
    given = args.model_dump()
    data_key = digest([len(accuracy), *map(given.get, DATA_ARGUMENTS)])
    settings_key = digest([*map(given.get, SETTING_ARGUMENTS)])
    family = Family(args.dataset, args.algorithm, data_key, settings_key, len(accuracy))
    seconds = np.diff(steps, prepend=-1) @ [line.step_time for line in lines]
    seeds = args.trial_seed, args.hparams_seed
    return Run(family, *seeds, args.test_envs, lines[0].hparams, steps, accuracy, seconds)


def _cells(family: Family, runs: list[Run]) -> Iterator[Cell]:
    mains = {(run.held_out[0], run.seed, run.draw): run for run in runs if len(run.held_out) == 1}
    draws = sorted({draw for _, _, draw in mains})
    has_extras = any(len(run.held_out) == 2 for run in runs)
    settings = [run.hparams for run in mains.values()]
    varied = {key for one in settings for key in one if one[key] != settings[0].get(key)}
    for target, seed in sorted({key[:2] for key in mains}):
        sources = [i for i in range(family.environments) if i != target]
        candidates = []
        for draw in draws:
            trial, run = family.run_id(seed, draw, target), mains.get((target, seed, draw))
            extras = {f"env{i}": f"{family.run_id(seed, draw, target, i)}/{trial}" for i in sources}
            values = {k: v for k, v in run.hparams.items() if k in varied} if run else {}
            candidates.append(
                Candidate(trial=trial, values=values, left_out=extras if has_extras else {})
            )
        yield Cell(
            key=digest([family.data_key, family.settings_key, target, seed]),
            dataset=family.dataset,
            backbone="DomainBed",
            method=family.algorithm.lower(),
            label=family.algorithm,
            sources=[f"env{i}" for i in sources],
            targets=[f"env{target}"],
            seed=seed,
            data_key=family.data_key,
            backbone_key="",
            settings_key=family.settings_key,
            algorithm="random" if len(draws) > 1 else "none",
            size=len(draws),
            candidates=candidates,
        )
