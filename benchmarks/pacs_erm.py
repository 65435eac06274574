"""ERM with ResNet-18 on PACS, whole process against whole process, beside DomainBed's train.py.

    python benchmarks/pacs_erm.py 'PEER_COMMAND' [--gpu]

These are filled into the command: {data} (it holds PACS/domain/class/image), {out}, {image_size},
{batch_size} (per domain), {steps} and {checkpoint_freq}. It should hold out art_painting, leave
results.jsonl in {out}, and train torchvision's pretrained ResNet-18 with DomainBed's defaults: Adam
at 5e-5, live batch norm, and crops, flips, colour jitter and greyscale. That takes the hparams
`resnet18: true` and `resnet50_augmix: false`.

The same: images, size, batches, steps, optimiser, cores and threads; the number of evaluations,
counting the peer's after its first step; and a forward pass over every image at each, for which
dgbench records its `training_error` diagnostic. Both save one model.

Different: the peer decodes and augments in loader workers each time it uses an image, source
images under evaluation included. dgbench decodes once, here into an empty cache, and evaluates
without augmentation. It runs with --in-process, and also checks the data and writes a report.

On a CPU the defaults take a share of the images and as small a share of DomainBed's 300 steps an
evaluation, so start-up weighs more on both sides than in a real run. Accuracy is the last
step's, on the same target images. So few of them show only a gross difference.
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
    stored_records,
)

from dgbench.harness.planning.hardware import cpu_has_bfloat16, gpus_have_bfloat16

CPU_SIZES = {"share": 0.05, "steps": 30, "image_size": 112}
GPU_SIZES = {"share": 1.0, "steps": 600, "image_size": 224}
EVALUATIONS = 2
PEERS_OUT_SHARE = 0.2  # of each domain


def run_dgbench(args: argparse.Namespace, data: Path, precision: str) -> tuple[float, float]:
    """Seconds, and accuracy on the target."""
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
        "backbones": ["resnet18.tv_in1k"],
        "methods": ["erm"],
        "train": train,
        "diagnostics": ["training_error"],
        "resources": {"cpus": args.threads, "gpus": int(args.gpu)},
    }
    with scratch() as folder:
        config, out = folder / "study.yaml", folder / "out"
        config.write_text(json.dumps(study))
        command = [DGBENCH, "run", config, "--out", out, "--in-process"]
        took = seconds(partial(execute, command, DGBENCH_CACHE=folder / "cache"))
        (record,) = stored_records(out)
    if record.state != "done" or len(record.history.step) != EVALUATIONS:
        sys.exit(f"The trial ended as {record.state}, evaluated at {record.history.step}.")
    return took, record.history.pooled["accuracy"]["target"][-1] or 0.0


def run_peer(args: argparse.Namespace, data: Path) -> tuple[float, float]:
    with scratch() as out:
        # With this interval it evaluates twice: after its first step and after its last.
        command = filled(args.peer, **vars(args), data=data, out=out, checkpoint_freq=args.steps)
        took = seconds(execute, command)
        last = json.loads((out / "results.jsonl").read_text().splitlines()[-1])
    share = PEERS_OUT_SHARE
    return took, 100 * (share * last["env0_out_acc"] + (1 - share) * last["env0_in_acc"])


def main() -> None:
    cores = sorted(os.sched_getaffinity(0))
    parser = options(__doc__, repeats=1)
    parser.add_argument("peer", nargs="?", help="the peer's shell command; without it, only ours")
    parser.add_argument("--gpu", action="store_true", help="run both sides on a GPU")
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
    precisions = ["float32", *["tf32"] * args.gpu]
    precisions += ["bfloat16"] * (gpus_have_bfloat16() if args.gpu else cpu_has_bfloat16())
    with scratch() as data:
        images = link_pacs(data / "PACS", args.share)
        announce(
            f"ResNet-18 on {images:,} images at {args.image_size} px: {args.steps} steps of "
            f"3 x {args.batch_size}, {EVALUATIONS} evaluations, {args.threads} threads, "
            f"{torch.cuda.get_device_name() if args.gpu else 'CPU'}"
        )
        sides = {"peer": partial(run_peer, args, data)} if args.peer else {}
        sides |= {f"dgbench, {p}": partial(run_dgbench, args, data, p) for p in precisions}
        runs = interleaved(sides, args.repeats)
    times = {name: [took for took, _ in found] for name, found in runs.items()}
    for name, found in runs.items():
        show(name, times[name], "s")
        show(f"{name}: accuracy on the target", [accuracy for _, accuracy in found], "%")
        if args.peer and name != "peer":
            target = (3.0 if args.gpu else 2.3) if name.endswith("bfloat16") else 2.0
            show(f"peer / {name}", ratios(times["peer"], times[name]), at_least=target)


if __name__ == "__main__":
    main()
