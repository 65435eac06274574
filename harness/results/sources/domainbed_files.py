"""The runs in a folder of `results.jsonl` files, as DomainBed or SWAD's fork of it writes them."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, Field, TypeAdapter, ValidationError, model_validator

from dgbench.harness.core.hashing import digest
from dgbench.harness.results.store import Store

RESULTS = "results.jsonl"
DATA_ARGUMENTS = ("dataset", "holdout_fraction", "uda_holdout_fraction")
# These vary within one sweep, or say only where and how much it logs. Any other tells runs apart.
INCIDENTAL = {
    *("test_envs", "real_test_envs", "trial_seed", "hparams_seed", "seed", "name", "unique_name"),
    *("data_dir", "output_dir", "out_dir", "out_root", "work_dir", "device", "gpu", "gpu_id"),
    *("skip_model_save", "save_model_every_checkpoint", "model_save"),
    *("tb_freq", "show", "evalmode", "prebuild_loader"),
}
ACCURACY = re.compile(r"env(\d{1,4})_(in|out)(?:_acc)?")
SHARES = TypeAdapter(dict[tuple[int, str], float], config={"allow_inf_nan": False})


class RunArguments(BaseModel, extra="allow"):
    algorithm: str = Field(min_length=1)
    dataset: str = Field(min_length=1)
    test_envs: list[int]
    trial_seed: int
    hparams_seed: int

    @model_validator(mode="before")
    @classmethod
    def _from_swad(cls, given: Any) -> Any:
        """SWAD holds out each of `test_envs` in turn, and draws no hyperparameters."""
        if isinstance(given, dict) and "real_test_envs" in given:
            return {"hparams_seed": 0, **given, "test_envs": given["real_test_envs"]}
        return given


class ResultLine(BaseModel, extra="allow"):
    args: RunArguments
    hparams: dict[str, Any] = {}
    step: int = Field(ge=0)
    step_time: float = Field(0.0, allow_inf_nan=False)


Evaluation = tuple[ResultLine, NDArray[np.float64]]  # with its accuracies


@dataclass(frozen=True)
class SweepRun:
    location: str  # of its sweep
    file: str
    dataset: str
    algorithm: str
    data_key: str
    arguments: dict[str, Any]  # that tell it from the runs of another row
    seed: int
    draw: int
    held_out: tuple[int, ...]
    hparams: dict[str, Any]
    steps: list[int]
    accuracy: NDArray[np.float64]  # in percent, by environment, then `in` or `out`, then step
    seconds: float
    done: bool

    @property
    def slot(self) -> tuple[int, int, tuple[int, ...]]:
        """A row has one run in each."""
        return self.seed, self.draw, self.held_out

    @property
    def drawn_by(self) -> tuple[int, int]:
        """What decides its hyperparameters. Draw 0 is the defaults, whatever the seed."""
        return self.draw, self.seed if self.draw else 0

    def is_copy_of(self, other: "SweepRun") -> bool:
        """Whether they agree as far as both got."""
        n = min(len(self.steps), len(other.steps))
        return self.steps[:n] == other.steps[:n] and np.array_equal(
            self.accuracy[..., :n], other.accuracy[..., :n], equal_nan=True
        )


class SweepFolder:
    def __init__(self, store: Store) -> None:
        self.store = store
        self.damaged: dict[str, str] = {}
        self.abandoned = 0  # attempts that a restart in the same file outran, with other figures
        folders = ["", *(f"{name}/" for name in store.names(""))]
        self.runs = [run for folder in folders for run in self._runs_in(folder)]

    def _runs_in(self, folder: str) -> Iterator[SweepRun]:
        # DomainBed appends: a restarted run repeats its steps, and runs may share a file.
        attempts: dict[str, list[list[Evaluation]]] = defaultdict(list)
        for line, shares in self._evaluations(folder + RESULTS):
            own = attempts[f"{len(shares)} {line.model_dump_json(include={'args', 'hparams'})}"]
            if not own or line.step <= own[-1][-1][0].step:
                own.append([])
            own[-1].append((line, shares))
        for own in attempts.values():
            runs = [self._run(folder, attempt) for attempt in own]
            for run in runs:
                if run.steps[-1] >= runs[-1].steps[-1]:
                    yield run
                else:
                    self.abandoned += not run.is_copy_of(runs[-1])

    def _evaluations(self, name: str) -> Iterator[Evaluation]:
        for number, text in enumerate((self.store.read(name) or b"").splitlines(), 1):
            if not text.strip():
                continue
            try:
                line = ResultLine.model_validate(json.loads(text))
                yield line, _shares(line)
            except ValidationError as error:
                problem = error.errors()[0]
                where = ".".join(map(str, problem["loc"]))
                self.damaged.setdefault(name, f"line {number}, {where}: {problem['msg']}")
            except ValueError as error:
                why = "half-written, or not JSON" if hasattr(error, "lineno") else error
                self.damaged.setdefault(name, f"line {number}: {why}")

    def _run(self, folder: str, evaluations: list[Evaluation]) -> SweepRun:
        lines, shares = zip(*evaluations, strict=True)
        args, steps = lines[0].args, [line.step for line in lines]
        given = args.model_dump()
        ignored = {*INCIDENTAL, *DATA_ARGUMENTS}
        return SweepRun(
            location=self.store.location,
            file=folder + RESULTS,
            dataset=args.dataset,
            algorithm=args.algorithm,
            data_key=digest([len(shares[0]), *map(given.get, DATA_ARGUMENTS)]),
            arguments={k: v for k, v in given.items() if k not in ignored and v is not None},
            seed=args.trial_seed,
            draw=args.hparams_seed,
            held_out=tuple(sorted(set(args.test_envs))),
            hparams={k: v for k, v in lines[0].hparams.items() if k not in INCIDENTAL},
            steps=steps,
            accuracy=100 * np.stack(shares, axis=-1),
            seconds=np.diff(steps, prepend=-1) @ [line.step_time for line in lines],
            # SWAD never marks a run as done.
            done="real_test_envs" in given or self.store.read(folder + "done") is not None,
        )


def _shares(line: ResultLine) -> NDArray[np.float64]:
    """A line's accuracies, by environment, then `in` or `out`. SWAD omits the sources' `in`."""
    matches = ((ACCURACY.fullmatch(key), value) for key, value in (line.model_extra or {}).items())
    found = SHARES.validate_python({key.groups(): value for key, value in matches if key})
    environments = range(max((environment + 1 for environment, _ in found), default=0))
    if environments and not set(line.args.test_envs) <= set(environments):
        raise ValueError("test_envs names an environment that has no accuracy")
    needed = {(i, "out") for i in environments} | {(i, "in") for i in line.args.test_envs}
    if len(environments) < 2 or not needed <= found.keys():
        raise ValueError("an env*_in_acc or env*_out_acc is missing")
    return np.array([[found.get((i, "in"), np.nan), found[i, "out"]] for i in environments])
