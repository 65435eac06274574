"""A training step of each of DomainBed's 34 methods on ResNet-18, beside DomainBed's own.

    python benchmarks/method_steps.py 'PEER_COMMAND' [--methods NAME ...]

{image_size}, {batch_size} (per domain), {domains} and {classes} are filled into the command. It is
started once, and answers each line of its standard input with one line of its standard output:

    build NAME   make the algorithm of that name, in lower case without underscores; any answer
    step COUNT   call its `update` that many times; the answer is the process's CPU seconds for it

Both sides train ResNet-18 from random weights in float32 on one thread, with Adam, frozen batch
norm and each method's default settings, past any warm-up, on one ready batch of random images.
They take turns. A method's first turn is not counted, as it makes the optimiser's state. Where
DomainBed alternates between players, a turn is a whole round of its steps, and as many of ours.
Our side keeps freed memory, as dgbench's workers do. All 34 take about 5 minutes of one core.
"""

import os
import subprocess
import sys
import time
from functools import partial
from statistics import median

import numpy as np
import pandas as pd
import torch
from measuring import announce, filled, interleaved, options, ratios, show
from steps import ENDLESS, trial_loop

from dgbench.harness.core import Batch, Dataset, Examples, ImageArray, register_dataset
from dgbench.harness.core.registry import METHODS
from dgbench.harness.training.allocator import keep_freed_memory
from dgbench.harness.training.loop import Loop

TARGET = 1.1
DOMAINS, CLASSES = 3, 10
NAMES = [
    *("erm", "erm_plus_plus", "groupdro", "mixup", "rsc", "sd", "sagnet", "selfreg"),
    *("irm", "vrex", "eqrm", "rdm", "transfer", "ib_erm", "ib_irm", "urm", "cad", "condcad"),
    *("coral", "mmd", "causirl_coral", "causirl_mmd", "dann", "cdann", "adrmx", "arm", "mtl"),
    *("fish", "mldg", "trm", "fishr", "iga", "andmask", "sandmask"),
]
STEPS_A_ROUND = {"dann": 2, "cdann": 2, "adrmx": 3}
WAITS = ("warmup", "head_first", "averaging_start")  # how the names of such settings end


@register_dataset("random_images")
class RandomImages(Dataset):
    """It gives the task its shapes and counts. The last domain is the target."""

    size: int

    def load(self, seed: int) -> Examples:
        places = np.arange((DOMAINS + 1) * 100)
        table = pd.DataFrame({"domain": (places // 100).astype(str), "label": places % CLASSES})
        shape = len(table), 3, self.size, self.size
        return Examples(
            table, ImageArray(np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8))
        )


class Peer:
    def __init__(self, command: str) -> None:
        pipe = subprocess.PIPE
        self.process = subprocess.Popen(command, shell=True, stdin=pipe, stdout=pipe, text=True)

    def ask(self, request: str) -> str:
        assert self.process.stdin and self.process.stdout
        print(request, file=self.process.stdin, flush=True)
        return self.process.stdout.readline() or sys.exit(f"The peer ended at '{request}'.")

    def seconds(self, count: int) -> float:
        return float(self.ask(f"step {count}"))


def our_loop(name: str, image_size: int, batch_size: int) -> Loop:
    waits = [key for key in METHODS[name].Settings.model_fields if key.endswith(WAITS)]
    train = {"steps": ENDLESS, "batch_size": batch_size, "optimizer": "adam", "lr": 5e-5}
    return trial_loop(
        {
            "datasets": [{"name": "random_images", "size": image_size, "targets": [str(DOMAINS)]}],
            "backbones": [{"name": "resnet18", "pretrained": False}],
            "methods": [{"name": name, **dict.fromkeys(waits, 0)}],
            "train": train | {"weight_decay": 0, "freeze_batch_norm": True, "precision": "float32"},
            "resources": {"cpus": 1, "gpus": 0},
        }
    )


def our_seconds(loop: Loop, batch: Batch, count: int) -> float:
    began = time.process_time()
    for _ in range(count):
        loop.step(batch)
    if not loop.loss_sum.isfinite():
        sys.exit(f"{loop.record.spec.method.name} diverged, so its time says nothing.")
    return time.process_time() - began


def main() -> None:
    parser = options(__doc__, repeats=6)
    parser.add_argument("peer", help="the peer's shell command")
    parser.add_argument("--methods", nargs="+", choices=NAMES, default=NAMES, metavar="NAME")
    parser.add_argument("--batch-size", type=int, default=8, help="per domain")
    parser.add_argument("--image-size", type=int, default=64, help="in pixels")
    args = parser.parse_args()
    os.environ |= {"OMP_NUM_THREADS": "1", "CUDA_VISIBLE_DEVICES": ""}
    torch.set_num_threads(1)
    keep_freed_memory()  # as in every worker
    peer = Peer(filled(args.peer, **vars(args), domains=DOMAINS, classes=CLASSES))

    torch.manual_seed(0)
    domain = torch.arange(DOMAINS).repeat_interleave(args.batch_size)
    x = torch.rand(len(domain), 3, args.image_size, args.image_size)
    batch = Batch(x, torch.randint(CLASSES, domain.shape), domain, DOMAINS)
    announce(
        f"CPU time of a step, dgbench / peer: ResNet-18 on {DOMAINS} x {args.batch_size} images at "
        f"{args.image_size} px"
    )
    for name in args.methods:
        loop, count = our_loop(name, args.image_size, args.batch_size), STEPS_A_ROUND.get(name, 1)
        peer.ask(f"build {name.replace('_', '')}")
        sides = {
            "dgbench": partial(our_seconds, loop, batch, count),
            "peer": partial(peer.seconds, count),
        }
        ours, theirs = (times[1:] for times in interleaved(sides, args.repeats + 1).values())
        title = f"{name}: {median(ours) / count:.2f} s / {median(theirs) / count:.2f} s"
        show(title, ratios(ours, theirs), at_most=TARGET)
    peer.process.communicate()


if __name__ == "__main__":
    main()
