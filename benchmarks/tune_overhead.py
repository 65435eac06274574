"""What Ray Tune and the harness add to a study, once its workers are up.

    python benchmarks/tune_overhead.py

ERM on Slab through Ray, beside a pool of as many processes that take the same steps and evaluations
on ready tensors. A few extra trials come first and are not timed: they stand for start-up. Stable
features are off, since the bare loop has none. Only the study draws its data, maps its decision
regions, and stores its records and weights.

The share of time in which the slots are within a trial tells Tune's part from the trial's own.
"""

import math
import multiprocessing
import os
from functools import partial
from typing import Any

import torch
from measuring import (
    announce,
    interleaved,
    options,
    ratios,
    run_study,
    seconds,
    seconds_for_last,
    show,
    show_seconds,
)
from torch import nn
from torch.nn.functional import cross_entropy

from dgbench.datasets.slab import Slab
from dgbench.harness.core import Rows
from dgbench.harness.core.records import TrialRecord

SLOTS = os.cpu_count() or 1
BATCH_SIZE = 128
Parts = dict[str, list[tuple[Any, Any]]]  # by split, each domain's inputs and labels


def slab_study(trials: int, epochs: int) -> dict[str, Any]:
    return {
        "datasets": ["slab"],
        "backbones": ["mlp"],
        "methods": ["erm"],
        "train": {"epochs": epochs, "batch_size": BATCH_SIZE, "lr": 0.1},
        "seeds": trials,
        "stable_features": False,
        "resources": {"gpus": 0},
    }


def slab_parts() -> Parts:
    examples = Slab().load(0)
    assert isinstance(examples.inputs, Rows)
    inputs = examples.inputs.frame.to_numpy("float32")
    parts: Parts = {"train": [], "evaluation": []}
    for (_, split), rows in examples.table.groupby(["domain", "split"]):
        part = inputs[rows.index], rows["label"].to_numpy("int64")
        parts["train" if split == "train" else "evaluation"].append(part)
    return parts


def bare_trial(parts: Parts, epochs: int, seed: int) -> list[list[float]]:
    torch.set_num_threads(1)
    torch.manual_seed(seed)
    train, evaluation = (
        [(torch.tensor(x), torch.tensor(y)) for x, y in parts[name]]
        for name in ("train", "evaluation")
    )
    network = nn.Sequential(
        nn.Linear(2, 100), nn.ReLU(inplace=True), nn.Linear(100, 100), nn.Linear(100, 2)
    )
    optimizer = torch.optim.SGD(
        network.parameters(), lr=0.1, momentum=0.9, weight_decay=5e-4, nesterov=True, fused=True
    )
    inputs, labels = (torch.cat(tensors) for tensors in zip(*train, strict=True))
    steps = math.ceil(len(train[0][1]) / BATCH_SIZE)
    curve = []
    for _ in range(epochs):
        for batch in torch.randint(len(labels), (steps, len(train) * BATCH_SIZE)):
            loss = cross_entropy(network(inputs[batch]), labels[batch])
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        with torch.no_grad():
            curve.append([(network(x).argmax(1) == y).float().mean().item() for x, y in evaluation])
    return curve


def busy_share(count: int, records: list[TrialRecord]) -> float:
    """In percent, while the last `count` trials finished and until the last of them began."""
    spans = [(r.started_at.timestamp(), r.finished_at.timestamp()) for r in records]
    began, ended = sorted(end for _, end in spans)[-1 - count], max(spans)[0]
    within = sum(max(0, min(end, ended) - max(start, began)) for start, end in spans)
    return 100 * within / (SLOTS * (ended - began))


def main() -> None:
    parser = options(__doc__, repeats=2)
    parser.add_argument("--trials", type=int, default=30, help="that are timed")
    parser.add_argument("--epochs", type=int, default=100, help="of a trial")
    args = parser.parse_args()
    announce(f"{args.trials} ERM trials of {args.epochs} epochs on Slab, in {SLOTS} slots")
    busy: list[float] = []

    def through_ray() -> float:
        records = run_study(slab_study(args.trials + 3 * SLOTS, args.epochs))
        busy.append(busy_share(args.trials, records))
        return seconds_for_last(args.trials, records)

    with multiprocessing.get_context("spawn").Pool(SLOTS) as pool:
        bare = partial(pool.map, partial(bare_trial, slab_parts(), args.epochs), chunksize=1)
        bare(range(3 * SLOTS))
        sides = {
            "through Ray": through_ray,
            "bare loops": partial(seconds, bare, range(args.trials)),
        }
        times = interleaved(sides, args.repeats)
    show_seconds(times)
    show("slots within a trial", busy, "%", at_least=85)
    show("through Ray / bare loops", ratios(*times.values()), at_most=1.1)


if __name__ == "__main__":
    main()
