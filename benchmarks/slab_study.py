"""The whole `dgbench run slab` process, Ray's start and the report included, beside a peer.

    python benchmarks/slab_study.py PEER_COMMANDS

PEER_COMMANDS is a file with a shell command on each line, which together train the same nine
methods. {seeds} and {epochs} in it are filled in. The commands run in turn, then two at a time in
the file's order, so put the longest first.
"""

from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from measuring import (
    DGBENCH,
    announce,
    execute,
    filled,
    interleaved,
    options,
    ratios,
    scratch,
    seconds,
    show,
    show_seconds,
)

TARGETS = {1: 6.0, 2: 3.0}  # by how many of the peer's commands run at once


def run_dgbench(seeds: int, epochs: int) -> None:
    with scratch() as out:
        sizes = ["--set", f"seeds={seeds}", "--set", f"train.epochs={epochs}"]
        execute([DGBENCH, "run", "slab", "--out", out, *sizes], RAY_ADDRESS="local")


def run_peer(commands: list[str], at_once: int) -> None:
    with ThreadPoolExecutor(at_once) as pool:
        list(pool.map(execute, commands))


def main() -> None:
    parser = options(__doc__, repeats=1)
    parser.add_argument("peer_commands", type=Path)
    parser.add_argument("--seeds", type=int, default=10, help="of each method")
    parser.add_argument("--epochs", type=int, default=100, help="of each trial")
    parser.add_argument(
        "--at-once",
        type=int,
        nargs="+",
        choices=TARGETS,
        default=list(TARGETS),
        help="how many of the peer's commands run together",
    )
    args = parser.parse_args()
    lines = filter(str.strip, args.peer_commands.read_text().splitlines())
    commands = [filled(line, seeds=args.seeds, epochs=args.epochs) for line in lines]
    peers = {f"peer, {count} at a time": count for count in args.at_once}

    announce(f"Slab: {args.seeds} seeds of {args.epochs} epochs, beside {len(commands)} commands")
    sides = {"dgbench": partial(seconds, run_dgbench, args.seeds, args.epochs)}
    sides |= {name: partial(seconds, run_peer, commands, count) for name, count in peers.items()}
    times = interleaved(sides, args.repeats)
    show_seconds(times)
    for name, count in peers.items():
        show(f"{name} / dgbench", ratios(times[name], times["dgbench"]), at_least=TARGETS[count])


if __name__ == "__main__":
    main()
