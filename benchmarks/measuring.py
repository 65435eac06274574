"""What the benchmarks share: interleaved repeats, ratios beside targets, and whole processes."""

import argparse
import multiprocessing
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from dgbench.harness.core.records import TrialRecord
from dgbench.harness.readers.images.folders import find_images, subfolders
from dgbench.harness.results.store import Store

Result = TypeVar("Result")
DGBENCH = Path(sys.executable).with_name("dgbench")


def options(description: str | None, repeats: int | None = None) -> argparse.ArgumentParser:
    class Help(argparse.RawDescriptionHelpFormatter, argparse.ArgumentDefaultsHelpFormatter):
        pass

    parser = argparse.ArgumentParser(description=description, formatter_class=Help)
    if repeats:
        parser.add_argument("--repeats", type=int, default=repeats, help="runs of each side")
    return parser


def announce(work: str) -> None:
    """The load shows whether the machine was quiet enough for the figures to count."""
    print(f"{work}\n  {os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}", flush=True)


def interleaved(sides: Mapping[str, Callable[[], Result]], repeats: int) -> dict[str, list[Result]]:
    """Each side's results. Every other round runs backwards, so that drift favours no side."""
    results: dict[str, list[Result]] = {name: [] for name in sides}
    for repeat in range(repeats):
        for name in list(sides)[:: -1 if repeat % 2 else 1]:
            results[name].append(sides[name]())
    return results


def seconds(work: Callable[..., object], *arguments: object) -> float:
    began = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - began


def ratios(above: Sequence[float], below: Sequence[float]) -> list[float]:
    return [a / b for a, b in zip(above, below, strict=True)]


def show(
    title: str,
    values: Sequence[float],
    unit: str = "",
    *,
    at_least: float | None = None,
    at_most: float | None = None,
) -> None:
    """The median and the range, beside the target if there is one."""
    median = statistics.median(values)
    spread = f"{min(values):.4g} to {max(values):.4g}, " if len(values) > 1 else ""
    line = f"  {title:<42}{median:>8.4g} {unit:<3}({spread}n = {len(values)})"
    if at_least is not None:
        line += f"  target at least {at_least:.3g}: {'met' if median >= at_least else 'MISSED'}"
    if at_most is not None:
        line += f"  target at most {at_most:.3g}: {'met' if median <= at_most else 'MISSED'}"
    print(line, flush=True)


def show_seconds(times: Mapping[str, Sequence[float]]) -> None:
    for name, values in times.items():
        show(name, values, "s")


@contextmanager
def scratch() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="dgbench-") as folder:
        yield Path(folder)


def filled(template: str, **values: object) -> str:
    """A peer's command with each {name} replaced. Other braces, such as JSON's, stay."""
    for name, value in values.items():
        template = template.replace(f"{{{name}}}", str(value))
    return template


def execute(command: str | Sequence[str | Path], **variables: object) -> None:
    """Run a shell line or a list of arguments. A side that fails must not pass for a fast one."""
    finished = subprocess.run(
        command,
        shell=isinstance(command, str),
        env=os.environ | {name: str(value) for name, value in variables.items()},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    if finished.returncode:
        sys.exit(f"{finished.stdout[-3000:]}\nExit status {finished.returncode} from: {command}")


def in_fresh_process(work: Callable[..., Result], *arguments: object) -> Result:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(work, *arguments).result()


def stored_records(out: Path) -> list[TrialRecord]:
    store = Store(out)
    return [record for trial in store.ids() if (record := store.record(trial))]


def run_study(study: dict[str, Any]) -> list[TrialRecord]:
    """The records of a study that is run from nothing, on this machine."""
    from dgbench.harness import run

    with scratch() as out:
        run(study, out=out, address="local")
        records = stored_records(out)
    if unfinished := [record for record in records if record.state != "done"]:
        sys.exit(f"A trial ended as {unfinished[0].state}: {unfinished[0].failure}")
    return records


def seconds_for_last(count: int, records: Sequence[TrialRecord]) -> float:
    """The time in which the last `count` trials finished. The ones before them are start-up."""
    ends = sorted(record.finished_at.timestamp() for record in records if record.finished_at)
    return ends[-1] - ends[-1 - count]


def link_pacs(folder: Path, share: float) -> int:
    """Lay out an even share of PACS as links in folder/domain/class. Returns how many."""
    from dgbench.datasets.pacs import OFTEN_BROKEN, Pacs

    pacs, count = Pacs(), 0
    pacs.prepare()
    for domain, source in pacs.domain_folders().items():
        for label in subfolders(source):
            images = [i for i in find_images(label) if not i.as_posix().endswith(OFTEN_BROKEN)]
            wanted = max(2, round(share * len(images)))
            (folder / domain / label.name).mkdir(parents=True)
            for place in range(wanted):
                image = images[place * len(images) // wanted]
                (folder / domain / label.name / image.name).symlink_to(image)
            count += wanted
    return count
