"""How soon the commands answer, beside `python -c "import pandas"`, and what a run costs at least.

    python benchmarks/startup.py

`status` and `report` read the results of a study of 18 trials. The run has one trial of one step,
so all of its time is fixed cost. Each figure is of a whole process.
"""

import json
import os
import subprocess
import sys
import time
from functools import partial
from itertools import count
from pathlib import Path

from measuring import (
    DGBENCH,
    announce,
    execute,
    interleaved,
    options,
    ratios,
    scratch,
    seconds,
    show,
)

from dgbench.harness.commands.listing import KINDS

ONE_TRIAL = {"datasets": ["slab"], "backbones": ["mlp"], "methods": ["erm"], "train": {"steps": 1}}
STUDY = ONE_TRIAL | {"methods": ["erm", "coral", "irm", "mixup", "randmatch", "linear"], "seeds": 3}


def first_line(command: list[str | Path], on_terminal: bool) -> float:
    """The seconds until it writes to stderr. It is then killed, long before it starts Ray."""
    ours, its = os.openpty() if on_terminal else os.pipe()
    began = time.perf_counter()
    with subprocess.Popen(command, stderr=its, env=os.environ | {"TERM": "xterm"}) as process:
        os.close(its)
        said = b""
        while b"0:00:0" not in said:
            said += os.read(ours, 4096) or sys.exit(f"It ended with: {said.decode()}")
        waited = time.perf_counter() - began
        process.kill()
    os.close(ours)
    return waited


def main() -> None:
    repeats = options(__doc__, repeats=3).parse_args().repeats
    with scratch() as folder:
        for name, study in (("one", ONE_TRIAL), ("study", STUDY)):
            (folder / f"{name}.yaml").write_text(json.dumps(study))
        execute([DGBENCH, "run", folder / "study.yaml", "--in-process", "--out", folder / "out"])

        announce("Each command over importing pandas")
        commands = {"--help": ["--help"], **{f"list {kind}": ["list", kind] for kind in KINDS}}
        commands |= {name: [name, str(folder / "out")] for name in ("status", "report")}
        lines = {name: [DGBENCH, *words] for name, words in commands.items()}
        lines["pandas"] = [sys.executable, "-c", "import pandas"]
        times = interleaved({k: partial(seconds, execute, v) for k, v in lines.items()}, repeats)
        show("import pandas", times["pandas"], "s")
        for name in commands:
            show(name, ratios(times[name], times["pandas"]), at_most=3)

        announce("A run of one step")
        runs = ([DGBENCH, "run", folder / "one.yaml", "--out", folder / str(i)] for i in count())
        for place, on_terminal in (("in a log", False), ("on a terminal", True)):
            waits = [first_line(next(runs), on_terminal) for _ in range(repeats)]
            show(f"its first line {place}", waits, "s", at_most=2)
        show("the whole of it, through Ray", [seconds(execute, next(runs))], "s")


if __name__ == "__main__":
    main()
