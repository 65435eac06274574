"""ERM with ResNet-18 on PACS, whole process against whole process, beside DomainBed's train.py.

    python benchmarks/pacs_erm.py 'PEER_COMMAND' [--gpu]

These are filled into the command: {data} (it holds PACS/domain/class/image), {out}, {image_size},
{batch_size} (per domain), {steps} and {checkpoint_freq}. It should hold out art_painting, and
train ResNet-18 from random weights with DomainBed's defaults: Adam at 5e-5, live batch norm, and
crops, flips, colour jitter and greyscale.

The same: images, size, batches, steps, optimiser, cores and threads; the number of evaluations,
counting the peer's after its first step; and a forward pass over every image at each, for which
dgbench records its `training_error` diagnostic. Both save one model.

Different: the peer decodes and augments in loader workers each time it uses an image, source
images under evaluation included. dgbench decodes once, here into an empty cache, and evaluates
without augmentation. It runs with --in-process, and also checks the data and writes a report.

On a CPU the defaults take a share of the images and as small a share of DomainBed's 300 steps an
evaluation, so start-up weighs more on both sides than in a real run.
"""

import argparse
import json
import math
import os
import sys
from functools import partial
from pathlib import Path

import torch
from measuring import (
    DGBENCH,
    announce,
    execute,
    filled,
    interleaved,
    link_pacs,
    options,
    ratios,
    scratch,
    seconds,
    show,
    show_seconds,
    stored_records,
)

from dgbench.harness.planning.hardware import cpu_has_bfloat16

CPU_SIZES = {"share": 0.05, "steps": 30, "image_size": 112}
GPU_SIZES = {"share": 1.0, "steps": 600, "image_size": 224}
EVALUATIONS = 2


def targets_by_precision(args: argparse.Namespace) -> dict[str, float]:
    if args.gpu:
        return {"auto": 3.0}
    if not cpu_has_bfloat16():
        print("This CPU has no bf16 instructions: bfloat16 is emulated, and only with --emulate.")
        if not args.emulate:
            return {"float32": 1.25}
    return {"float32": 1.25, "bfloat16": 2.3}


def run_dgbench(args: argparse.Namespace, data: Path, precision: str) -> None:
    dataset = {
        "name": "image_folder",
        "root": str(data / "PACS"),
        "image_size": args.image_size,
        "targets": ["art_painting"],
        "augment": {"crop": 0.7, "flip": True, "jitter": 0.3, "greyscale": 0.1},
    }
    train = {
        "steps": args.steps,
        "eval_every": math.ceil(args.steps / EVALUATIONS),
        "batch_size": args.batch_size,
        "optimizer": "adam",
        "lr": 5e-5,
        "weight_decay": 0,
        "precision": precision,
    }
    study = {
        "datasets": [dataset],
        "backbones": [{"name": "resnet18", "pretrained": False}],
        "methods": ["erm"],
        "train": train,
        "diagnostics": ["training_error"],
        "resources": {"cpus": args.threads, "gpus": int(args.gpu)},
    }
    with scratch() as folder:
        config, out = folder / "study.yaml", folder / "out"
        config.write_text(json.dumps(study))
        command = [DGBENCH, "run", config, "--out", out, "--in-process"]
        execute(command, DGBENCH_CACHE=folder / "cache")
        (record,) = stored_records(out)
    if record.state != "done" or len(record.history.step) != EVALUATIONS:
        sys.exit(f"The trial ended as {record.state}, evaluated at {record.history.step}.")


def run_peer(args: argparse.Namespace, data: Path) -> None:
    with scratch() as out:
        # With this interval it evaluates twice: after its first step and after its last.
        execute(filled(args.peer, **vars(args), data=data, out=out, checkpoint_freq=args.steps))


def main() -> None:
    cores = sorted(os.sched_getaffinity(0))
    parser = options(__doc__, repeats=2)
    parser.add_argument("peer", nargs="?", help="the peer's shell command; without it, only ours")
    parser.add_argument("--gpu", action="store_true", help="run both sides on a GPU")
    parser.add_argument("--emulate", action="store_true", help="time bf16 on any CPU; very slow")
    parser.add_argument("--threads", type=int, default=len(cores), help="and cores, for each side")
    parser.add_argument("--batch-size", type=int, default=32, help="per domain")
    sizes = GPU_SIZES if "--gpu" in sys.argv else CPU_SIZES
    parser.add_argument("--share", type=float, default=sizes["share"], help="of PACS's images")
    parser.add_argument("--steps", type=int, default=sizes["steps"], help="at least 2")
    parser.add_argument("--image-size", type=int, default=sizes["image_size"], help="in pixels")
    args = parser.parse_args()
    if args.gpu and not torch.cuda.is_available():
        print("Skipped: there is no CUDA device.")
        return

    os.sched_setaffinity(0, cores[: args.threads])  # loader workers get no cores of their own
    os.environ["OMP_NUM_THREADS"] = str(args.threads)
    if not args.gpu:
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
    targets = targets_by_precision(args)
    with scratch() as data:
        images = link_pacs(data / "PACS", args.share)
        announce(
            f"ResNet-18 on {images:,} images at {args.image_size} px: {args.steps} steps of "
            f"3 x {args.batch_size}, {EVALUATIONS} evaluations, {args.threads} threads, "
            f"{torch.cuda.get_device_name() if args.gpu else 'CPU'}"
        )
        sides = {"peer": partial(seconds, run_peer, args, data)} if args.peer else {}
        sides |= {f"dgbench, {p}": partial(seconds, run_dgbench, args, data, p) for p in targets}
        times = interleaved(sides, args.repeats)
    show_seconds(times)
    for precision, target in targets.items() if args.peer else ():
        name = f"dgbench, {precision}"
        show(f"peer / {name}", ratios(times["peer"], times[name]), at_least=target)


if __name__ == "__main__":
    main()
