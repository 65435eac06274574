"""Everything that only a GPU can show, a few minutes at a time, without a network.

Each call carries on where the last one stopped, and rewrites OUT/summary.md: the hardware, the
versions, and each piece's output or why it has none. The GPU tests come first, then the PACS
benchmark, then the paper's tables. A piece whose data or weights are not on this machine is passed
over, and is tried again by the next call.

The exit status is 0 when nothing is left that could run here, 1 if a piece failed, and 3 if the
time ran out.
"""

import argparse
import os
import platform
import signal
import subprocess
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

from measuring import DGBENCH

ROOT = Path(__file__).parents[1]
SEEDS = (0, 1, 2)
# The three-source rotations show the largest gaps for the least work.
TABLES = {
    "rotated_mnist_3": ("rotated_mnist", 1),
    "pacs_resnet18": ("pacs_resnet18", 0),
    "rotated_mnist_5": ("rotated_mnist", 0),
    "rotated_fashion_3": ("rotated_fashion", 1),
    "rotated_fashion_5": ("rotated_fashion", 0),
    "pacs_resnet50": ("pacs_resnet50", 0),
}
DONE, FAILED, UNFINISHED, LACKING, WAITING = "done", "failed", "unfinished", "lacking", "waiting"
BAD_INPUT = 2  # dgbench's exit status
GRACE_SECONDS = 15

Command = Sequence[str | Path]


@dataclass(frozen=True)
class Piece:
    name: str
    commands: list[Command]  # run side by side
    needs: Command = ()  # fails where the piece cannot run
    result: Command = ()  # prints its figures so far; by default they are the commands' output


def all_pieces(out: Path, peer: str | None) -> Iterator[Piece]:
    from dgbench.harness.config.reading import read_study
    from dgbench.harness.readers.cpus import usable_cpus

    yield Piece(
        "tests", [[sys.executable, "-m", "pytest", "-q", "-m", "gpu", ROOT / "tests/training"]]
    )
    benchmark = [sys.executable, ROOT / "benchmarks/pacs_erm.py", "--gpu", "--repeats", "1"]
    yield Piece(
        "pacs_erm", [[*benchmark, *filter(None, [peer])]], [DGBENCH, "data", "check", "pacs_cpu"]
    )
    for name, (study, place) in TABLES.items():
        dataset = read_study(study).config.datasets[place].model_dump_json(exclude_unset=True)
        chosen = [study, "--set", f"datasets=[{dataset}]"]
        run = [DGBENCH, "run", *chosen, "--in-process", "--set", "checkpoint_seconds=20"]
        run += ["--set", f"resources.cpus={max(usable_cpus() // len(SEEDS), 1)}"]
        folders = [out / name / f"seed{seed}" for seed in SEEDS]
        # One small network leaves most of a GPU idle, so the seeds share it.
        yield Piece(
            name,
            [
                [*run, "--set", f"seeds=[{s}]", "--out", f]
                for s, f in zip(SEEDS, folders, strict=True)
            ],
            [DGBENCH, "data", "check", *chosen],
            [DGBENCH, "report", *folders, "--format", "markdown"],
        )


def advance(pieces: Iterable[Piece], out: Path, seconds: float) -> dict[str, str]:
    """Run the pieces that are not done until the time is up. Gives each one's state."""
    deadline, states = time.monotonic() + seconds, {}
    out.mkdir(parents=True, exist_ok=True)
    for piece in pieces:
        log, done = out / f"{piece.name}.log", out / f"{piece.name}.done"
        if done.exists():
            state = DONE
        elif UNFINISHED in states.values():
            state = WAITING
        else:
            state = execute([piece.needs], log, deadline) if piece.needs else DONE
            state = execute(piece.commands, log, deadline) if state == DONE else state
            if piece.result and state in (DONE, UNFINISHED):
                printed = subprocess.run(piece.result, capture_output=True, text=True).stdout
                (out / f"{piece.name}.md").write_text(printed)
        if state == DONE:
            done.touch()
        states[piece.name] = state
        print(f"{piece.name}: {state}", flush=True)
    return states


def execute(commands: list[Command], log: Path, deadline: float) -> str:
    with log.open("w") as file, ExitStack() as stack:
        running = []
        for command in commands:
            running.append(subprocess.Popen(command, stdout=file, stderr=file, process_group=0))
            stack.callback(stop, running[-1])
        try:
            codes = {process.wait(max(deadline - time.monotonic(), 0)) for process in running}
        except subprocess.TimeoutExpired:
            return UNFINISHED
    if codes == {BAD_INPUT} and commands[0][0] == DGBENCH:
        return LACKING
    return DONE if codes == {0} else FAILED


def stop(process: subprocess.Popen[bytes]) -> None:
    """On SIGTERM dgbench leaves its folder ready to resume."""
    for ending in (signal.SIGTERM, signal.SIGKILL):
        if process.poll() is None:
            os.killpg(process.pid, ending)
            with suppress(subprocess.TimeoutExpired):
                process.wait(GRACE_SECONDS)


def summary(states: dict[str, str], out: Path, device: str) -> str:
    versions = ", ".join(
        f"{name} {metadata.version(name)}" for name in ("dgbench", "torch", "timm")
    )
    parts = [
        "# GPU check",
        f"{device}, {os.cpu_count()} cores; Python {platform.python_version()}, {versions}.",
    ]
    for name, state in states.items():
        tables, log = out / f"{name}.md", out / f"{name}.log"
        parts.append(f"# {name}: {state}")
        if tables.exists() and state in (DONE, UNFINISHED):
            parts.append(tables.read_text())
        elif log.exists():
            parts.append("\n".join(f"    {line}" for line in log.read_text().splitlines()[-30:]))
    return "\n\n".join(parts) + "\n"


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--out", type=Path, default=Path("results/gpu-check"))
    parser.add_argument("--minutes", type=float, default=8, help="of work, before it sums up")
    parser.add_argument("--peer", help="DomainBed's command, as pacs_erm.py takes it")
    args = parser.parse_args()
    os.environ["HF_HUB_OFFLINE"] = "1"
    import torch

    if not torch.cuda.is_available():
        sys.exit("There is no CUDA device to check.")
    states = advance(all_pieces(args.out, args.peer), args.out, 60 * args.minutes)
    (args.out / "summary.md").write_text(summary(states, args.out, torch.cuda.get_device_name()))
    print(f"Wrote {args.out / 'summary.md'}.")
    sys.exit(1 if FAILED in states.values() else 3 if UNFINISHED in states.values() else 0)


if __name__ == "__main__":
    main()
