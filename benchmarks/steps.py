"""A trial's training steps beside a bare PyTorch loop on ready tensors.

    python benchmarks/steps.py

The trial draws, gathers and converts its batches of rotated digits, and for ResNet-18 also resizes,
crops, flips and normalises them. The bare loop gets them ready. It has a copy of the same layers,
the same memory format and the same fused optimiser, and must give the same first loss.
"""

import copy
import math
import sys
from collections import deque
from collections.abc import Iterator
from functools import partial
from itertools import cycle, islice
from typing import Any

import torch
from measuring import announce, interleaved, options, ratios, scratch, seconds, show
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from dgbench.harness.backbones.networks import Normalize
from dgbench.harness.config.reading import read_study
from dgbench.harness.matching.bank import RepresentationBank
from dgbench.harness.planning.hardware import this_machine
from dgbench.harness.planning.plan import make_plan
from dgbench.harness.planning.scenarios import load_scenarios
from dgbench.harness.results.store import Store
from dgbench.harness.training.allocator import keep_freed_memory
from dgbench.harness.training.assembly import build_loop
from dgbench.harness.training.batches import Batches
from dgbench.harness.training.loop import Loop
from dgbench.harness.training.trial import new_record

TARGET = 1.15
ENDLESS = 10**6  # steps, so that no evaluation falls among the timed ones


def trial_loop(config: dict[str, Any]) -> Loop:
    study = read_study(config)
    (cell,) = make_plan(study, load_scenarios(study)[0], this_machine()).cells
    job = cell.job(cell.draws[0].trial)
    with scratch() as out:
        return build_loop(job, new_record(job), Store(out), RepresentationBank())


def bare_steps(loop: Loop, n_batches: int) -> Iterator[Tensor]:
    """The loss of each step. Its first must be taken before the trial's, to copy its weights."""
    method, task, train = loop.method, loop.task, loop.task.training
    layers = list(copy.deepcopy(method.network.get_submodule("features.body")).children())
    normalize = layers.pop(0) if isinstance(layers[0], Normalize) else nn.Identity()
    network = nn.Sequential(*layers, copy.deepcopy(method.network.head))
    optimizer = torch.optim.SGD(
        network.parameters(),
        lr=train.lr,
        momentum=train.momentum,
        weight_decay=train.weight_decay,
        nesterov=True,
        fused=True,
    )
    batches = Batches(task).of_epoch(0, method.batches, method.matches)
    ready = [
        (normalize(batch.x).contiguous(memory_format=torch.channels_last), batch.y)
        for batch in islice(batches, n_batches)
    ]
    weight = method.settings.penalty * task.ramp if method.matches else 0
    n_domains = task.n_domains
    first, second = torch.triu_indices(n_domains, n_domains, 1)

    for x, y in cycle(ready):
        logits = network(x)
        loss = cross_entropy(logits, y)
        if weight:
            cells = logits.unflatten(0, (n_domains, -1))
            loss = loss + weight * (cells[first] - cells[second]).square().sum(-1).mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        yield loss


def advance(steps: Iterator[object], count: int) -> None:
    deque(islice(steps, count), maxlen=0)


def compare(title: str, config: dict[str, Any], count: int, repeats: int) -> None:
    loop = trial_loop(config)
    bare, trial = bare_steps(loop, count), loop.run()
    expected = next(bare).item()
    next(trial)
    if not math.isclose(loop.loss_sum.item(), expected, rel_tol=1e-5):
        sys.exit(f"{title}: the first losses differ, {loop.loss_sum.item()} and {expected}.")

    sides = {
        "trial": partial(seconds, advance, trial, count),
        "bare": partial(seconds, advance, bare, count),
    }
    times = interleaved(sides, repeats)
    for name, values in times.items():
        show(f"{title}: {name} step", [1000 * value / count for value in values], "ms")
    show(f"{title}: trial / bare", ratios(times["trial"], times["bare"]), at_most=TARGET)


def main() -> None:
    parser = options(__doc__, repeats=5)
    parser.add_argument("--threads", type=int, default=1, help="for each side")
    parser.add_argument("--cnn-steps", type=int, default=32, help="in a repeat; 32 are an epoch")
    parser.add_argument("--resnet-steps", type=int, default=1, help="in a repeat")
    parser.add_argument("--image-size", type=int, default=112, help="for ResNet-18")
    args = parser.parse_args()
    keep_freed_memory()  # for both sides
    enlarged = {"image_size": args.image_size, "augment": {"crop": 0.7, "flip": True}}
    cases = [("small_cnn", {}, 32, args.cnn_steps), ("resnet18", enlarged, 16, args.resnet_steps)]

    announce(
        f"Steps on {args.threads} threads: small_cnn on 3 x 32 images at 16 px, "
        f"resnet18 on 3 x 16 at {args.image_size} px"
    )
    for backbone, data, batch_size, count in cases:
        for method in ("erm", "perfmatch"):
            config = {
                "datasets": [{"name": "rotated_digits", **data}],
                "backbones": [{"name": backbone, "pretrained": False}],
                "methods": [method],
                "train": {"steps": ENDLESS, "batch_size": batch_size},
                "resources": {"cpus": args.threads, "gpus": 0},
            }
            compare(f"{backbone}, {method}", config, count, args.repeats)


if __name__ == "__main__":
    main()
