"""How soon a large CSV is training, beside pandas.read_csv on the same file.

    python benchmarks/large_table.py

A side is a fresh process. The study is timed from `run` to its method's first step, less the same
for a table of 1,000 rows, which is start-up. Memory is the peak of the whole process, torch
included, at the end of the study.
"""

import resource
import time
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from measuring import announce, in_fresh_process, interleaved, options, ratios, scratch, show

SMALL = 1000


class Taken(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_gb: float
    start_up_gb: float = 0.0


def write_table(file: Path, rows: int, digits: int = 6) -> None:
    """Ten columns: six of fractions, one of whole numbers, one of words, a label and a domain."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(rows, 6)).round(digits)).add_prefix("x")
    table["count"] = rng.integers(100, size=rows)
    table["colour"] = rng.choice(["red", "green", "blue"], rows)
    table["label"] = np.where(table["x0"] + rng.normal(size=rows) > 0, "yes", "no")
    table["domain"] = rng.choice(["north", "east", "south", "west"], rows)
    table.to_csv(file, index=False)


def clocks() -> np.ndarray:
    return np.array([time.perf_counter(), time.process_time()])


def peak_gb() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9


def read_with_pandas(file: Path) -> Taken:
    began = clocks()
    pd.read_csv(file)
    return Taken(*(clocks() - began), peak_gb())


def until_first_step(file: Path) -> np.ndarray:
    from torch.nn.modules.module import register_module_forward_pre_hook

    from dgbench.harness import run

    study = {
        "datasets": [{"name": "table", "path": str(file), "targets": "west"}],
        "backbones": ["mlp"],
        "methods": ["erm"],
        "train": {"steps": 20, "eval_every": 20},
        "seeds": 1,
    }
    batch_rows, steps = 3 * 16, []  # the check of the backbone passes it other batches

    def note_step(module: object, inputs: tuple) -> None:
        if not steps and len(inputs[0]) == batch_rows:
            steps.append(clocks())

    with scratch() as out, register_module_forward_pre_hook(note_step):
        began = clocks()
        run(study, out=out, in_process=True)
    return steps[0] - began


def train(small: Path, large: Path) -> Taken:
    until_first_step(small)  # for the imports
    start_up, start_up_gb = until_first_step(small), peak_gb()
    return Taken(*(until_first_step(large) - start_up), peak_gb(), start_up_gb)


def main() -> None:
    parser = options(__doc__, repeats=5)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--digits", type=int, default=6, help="after the decimal point")
    given = parser.parse_args()
    with scratch() as folder:
        small, large = folder / "small.csv", folder / "large.csv"
        write_table(small, SMALL)
        # Elsewhere, as the sides would inherit this process's peak memory.
        in_fresh_process(write_table, large, given.rows, given.digits)
        announce(f"{given.rows:,} rows of 10 columns, {large.stat().st_size / 1e6:.0f} MB")
        sides = {
            "pandas.read_csv": partial(in_fresh_process, read_with_pandas, large),
            "dgbench": partial(in_fresh_process, train, small, large),
        }
        taken = interleaved(sides, given.repeats)
    pandas, ours = (Taken(*zip(*runs, strict=True)) for runs in taken.values())
    show("pandas.read_csv", pandas.seconds, "s")
    show("dgbench, to the first step", ours.seconds, "s")
    show("dgbench / pandas", ratios(ours.seconds, pandas.seconds), "x", at_most=4)
    show("the same in CPU time", ratios(ours.cpu_seconds, pandas.cpu_seconds), "x")
    show("dgbench's peak memory", ours.peak_gb, "GB", at_most=1)
    show(f"the same with {SMALL:,} rows", ours.start_up_gb, "GB")


if __name__ == "__main__":
    main()
