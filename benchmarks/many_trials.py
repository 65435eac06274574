"""A search of 10,000 one-step trials on three local Ray nodes, beside one of 1,000.

    python benchmarks/many_trials.py

Each search is a `dgbench run` of its own. Times for a trial leave out the first 200, in which
workers start. Peak memory includes the final report. Planning is the whole of a `--dry-run` on the
finished folder, imports included. The small search also runs under Optuna.

Last, the large search runs again. It loses a node at a fifth of its trials and its driver at two
fifths, and gains a node at three. Its table, and every trial's curves and files, must be the same.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import psutil
from measuring import DGBENCH, announce, execute, options, scratch, seconds, show, stored_records

from dgbench.harness import report
from dgbench.harness.cluster.session import environment, quiet_home, quiet_variables

START_UP = 200  # trials
NODE = {"num_cpus": 1, "num_gpus": 0, "object_store_memory": 10**8}


@dataclass(frozen=True)
class Cost:
    driver_ms: float  # of CPU, for a trial
    wall_ms: float
    peak_mb: float


@contextmanager
def three_nodes() -> Iterator[Any]:
    """And a head that trains nothing, all on 127.0.0.1."""
    with (
        tempfile.TemporaryDirectory(prefix="dg", dir="/tmp", ignore_cleanup_errors=True) as folder,
        environment(quiet_variables() | quiet_home(Path(folder)) | {"RAY_TMPDIR": folder}),
    ):
        from ray.cluster_utils import Cluster

        cluster = Cluster()
        try:
            cluster.add_node(**NODE | {"num_cpus": 0}, include_dashboard=False)
            for _ in range(3):
                cluster.add_node(**NODE)
            yield cluster
        finally:
            cluster.shutdown()


def command(cluster: Any, out: Path, trials: int, algorithm: str = "random") -> list[str | Path]:
    study = {
        "datasets": [{"name": "slab", "examples": 16}],
        "backbones": [{"name": "mlp", "width": 4}],
        "methods": ["erm"],
        "train": {"steps": 1, "lr": {"loguniform": [0.001, 0.1]}},
        "search": {"samples": trials, "algorithm": algorithm},
        "seeds": 1,
        "stable_features": False,
        "resources": {"gpus": 0},
    }
    out.with_suffix(".yaml").write_text(json.dumps(study))
    return [DGBENCH, "run", out.with_suffix(".yaml"), "--out", out, "--address", cluster.address]


def start(arguments: list[str | Path], out: Path) -> psutil.Popen:
    with out.with_suffix(".log").open("a") as log:
        return psutil.Popen(arguments, stdout=log, stderr=subprocess.STDOUT)


def check(status: int | None, out: Path) -> None:
    if status != 0:
        sys.exit(f"{out.with_suffix('.log').read_text()[-3000:]}\nExit status {status}")


def search(cluster: Any, out: Path, trials: int, algorithm: str = "random") -> Cost:
    driver, used = start(command(cluster, out, trials, algorithm), out), []
    while not (end := os.wait4(driver.pid, os.WNOHANG))[0]:
        used.append((time.time(), sum(driver.cpu_times()[:2])))
        time.sleep(0.05)
    check(os.waitstatus_to_exitcode(end[1]), out)
    ends = sorted(r.finished_at.timestamp() for r in stored_records(out) if r.finished_at)
    span = np.array([ends[START_UP - 1], ends[trials - 1]])
    cpu = np.interp(span, *np.transpose(used))
    each = 1000 / (trials - START_UP)
    cost = Cost(each * np.ptp(cpu), each * np.ptp(span), end[2].ru_maxrss * 1024 / 1e6)
    print(
        f"  {trials:,}, {algorithm}: {cost.wall_ms:.2f} ms a trial, and {cost.driver_ms:.2f} ms of "
        f"the driver's CPU; its peak is {cost.peak_mb:.0f} MB",
        flush=True,
    )
    return cost


def disturbed_search(cluster: Any, out: Path, trials: int) -> None:
    def wait_for(share: float) -> None:
        while len(list(out.glob("trials/*.json"))) < share * trials:
            if driver.poll() is not None:
                check(driver.poll() or None, out)
            time.sleep(1)

    driver = start(command(cluster, out, trials), out)
    try:
        wait_for(0.2)
        cluster.remove_node(next(iter(cluster.worker_nodes)), allow_graceful=False)
        wait_for(0.4)
        driver.kill()
        driver.wait()
        driver = start(command(cluster, out, trials), out)
        wait_for(0.6)
        (raylet,) = cluster.add_node(**NODE).all_processes["raylet"]
        wait_for(0.95)
        titles = [" ".join(p.cmdline()) for p in psutil.Process(raylet.process.pid).children()]
        print(f"  workers on the new node: {sum('ray::Worker' in title for title in titles)}")
        check(driver.wait(), out)
    finally:
        with suppress(psutil.NoSuchProcess):
            driver.kill()


def compare(one: Path, other: Path) -> None:
    first, second = (
        {r.spec.id: (r.state, r.history, r.digests) for r in stored_records(out)}
        for out in (one, other)
    )
    same = sum(second.get(trial) == found for trial, found in first.items())
    tables = [report(out).query("metric == 'accuracy'") for out in (one, other)]
    columns = ["label", "domain", "mean", "std", "n"]
    is_equal = len(tables[0]) > 0 and tables[0][columns].equals(tables[1][columns])
    print(f"  equal tables: {is_equal}; equal trials: {same:,} of {len(first | second):,}")
    if not is_equal or first != second:
        sys.exit("The disturbed search gave other results.")


def main() -> None:
    parser = options(__doc__)
    parser.add_argument("--few", type=int, default=1000, help="trials in the small searches")
    parser.add_argument("--many", type=int, default=10_000, help="trials in the large ones")
    args = parser.parse_args()
    if not START_UP < args.few < args.many:
        parser.error(f"--few must be above {START_UP}, and --many above that")

    announce(f"{args.many:,} trials of one step, beside {args.few:,}")
    with scratch() as folder, three_nodes() as cluster:
        few = search(cluster, folder / "few", args.few)
        optuna = search(cluster, folder / "optuna", args.few, "optuna")
        many = search(cluster, folder / "many", args.many)
        show("a trial, Optuna / random", [optuna.wall_ms / few.wall_ms], at_most=1.5)
        show("driver's CPU for a trial, many / few", [many.driver_ms / few.driver_ms], at_most=1.2)
        show("time for a trial, many / few", [many.wall_ms / few.wall_ms], at_most=1.2)
        show("driver's peak, many less few", [many.peak_mb - few.peak_mb], "MB", at_most=1000)
        again = [*command(cluster, folder / "many", args.many), "--dry-run"]
        show("planning the finished search", [seconds(execute, again)], "s", at_most=10)
        disturbed_search(cluster, folder / "disturbed", args.many)
        compare(folder / "many", folder / "disturbed")


if __name__ == "__main__":
    main()
