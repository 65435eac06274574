"""Frozen features: computing them, and a trial on them, each beside a bare loop.

    python benchmarks/frozen_features.py

1. DINOv2-S on PACS at 224 px, by one Ray extractor for each core, beside a bare forward loop over
   ready tensors with as many threads. Ray's side is timed from when every extractor has stored its
   first portion, and its start-up is given apart.
2. A whole trial on cached features beside a bare loop with the same layers, steps and evaluations.
   The features are a one-block ViT's, of DINOv2-S's width, because a trial never runs the backbone.
"""

import os
import shutil
import sys
import time
from collections.abc import Generator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from measuring import (
    announce,
    interleaved,
    link_pacs,
    options,
    ratios,
    scratch,
    seconds,
    show,
    show_seconds,
)
from torch import nn

from dgbench.harness.cluster.session import local_ray
from dgbench.harness.config.reading import read_study
from dgbench.harness.core.jobs import Job
from dgbench.harness.data.cache.features import Vectors
from dgbench.harness.matching.bank import RepresentationBank
from dgbench.harness.planning.hardware import this_machine
from dgbench.harness.planning.plan import make_plan
from dgbench.harness.planning.scenarios import load_scenarios
from dgbench.harness.readers.cpus import usable_cpus
from dgbench.harness.results.store import Store
from dgbench.harness.training.allocator import keep_freed_memory
from dgbench.harness.training.feature_sets import BATCHES_PER_PORTION, FeatureSet, Portion
from dgbench.harness.training.trial import run_trial

DINOV2 = "facebook/dinov2-small"
STEPS, EVAL_EVERY, BATCH, WIDTH = 500, 50, 32, 256


def study(dataset: dict[str, Any], backbone: dict[str, Any]) -> dict[str, Any]:
    train = {"steps": STEPS, "eval_every": EVAL_EVERY, "batch_size": BATCH, "optimizer": "adam"}
    return {
        "datasets": [dataset],
        "backbones": [{"frozen": True, "width": WIDTH, **backbone}],
        "methods": ["erm"],
        "train": train,
        "stable_features": False,
        "resources": {"gpus": 0},
    }


def pacs(root: Path) -> dict[str, Any]:
    return {"name": "image_folder", "root": str(root), "image_size": 224, "targets": ["photo"]}


def first_job(config: dict[str, Any]) -> Job:
    read = read_study(config)
    cell = make_plan(read, load_scenarios(read)[0], this_machine()).cells[0]
    return cell.job(cell.draws[0].trial)


def in_even_rounds(portions: list[Portion], cores: int) -> list[Portion]:
    """Equal work for every core: in a set this small, an uneven end would be much of the time."""
    full = [batch for portion in portions for batch in portion if len(batch) == 16]
    rounds = len(full) // (BATCHES_PER_PORTION * cores)
    if rounds < 2:
        sys.exit(f"There are too few images for {cores} cores. Raise --share.")
    return [full[n :: rounds * cores][:BATCHES_PER_PORTION] for n in range(rounds * cores)]


def extraction(root: Path, repeats: int) -> None:
    from transformers import AutoModel

    job, cores = first_job(study(pacs(root), {"name": DINOV2})), usable_cpus()
    features, model = FeatureSet(job.spec), AutoModel.from_pretrained(DINOV2).eval()
    batches, start_ups = torch.rand(4, 16, 3, 224, 224), []

    def bare() -> float:
        torch.set_num_threads(cores)
        with torch.inference_mode():
            model(batches[0])
            return seconds(lambda: [model(batch).pooler_output for batch in batches]) / 64

    def on_ray() -> float:
        from dgbench.harness.cluster.extractors import compute_on_ray

        shutil.rmtree(features.cache.folder, ignore_errors=True)
        marks = [(time.perf_counter(), 0)]

        def timed(portions: list[Portion]) -> Generator[tuple[Portion, Vectors], None, None]:
            for portion, vectors in compute_on_ray(job, [], in_even_rounds(portions, cores)):
                yield portion, vectors
                marks.append((time.perf_counter(), marks[-1][1] + len(vectors)))

        features.fill(timed, on_gpu=False)
        (began, _), (first, warm), (last, count) = marks[0], marks[cores], marks[-1]
        each = (last - first) / (count - warm)
        start_ups.append(last - began - each * count)
        return each

    announce(f"Extraction on {cores} cores")
    with local_ray():
        times = interleaved({"extraction": on_ray, "bare loop": bare}, repeats)
    for name, values in times.items():
        show(f"{name}, an image", [1000 * value for value in values], "ms")
    show("start-up of the extractors", start_ups, "s")
    show("extraction / bare", ratios(times["extraction"], times["bare loop"]), at_most=1.15)


def bare_trial(x: torch.Tensor, y: torch.Tensor, train: int) -> None:
    layers = nn.Linear(x.shape[1], WIDTH), nn.ReLU(inplace=True), nn.Linear(WIDTH, int(y.max()) + 1)
    network = nn.Sequential(*layers)
    optimizer = torch.optim.Adam(network.parameters(), 0.01, weight_decay=5e-4, fused=True)
    for step, batch in enumerate(torch.randint(train, (STEPS, 3 * BATCH)), start=1):
        loss = nn.functional.cross_entropy(network(x[batch]), y[batch])
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if step % EVAL_EVERY == 0:
            with torch.no_grad():
                (network(x[train:]).argmax(1) == y[train:]).sum().item()


def trial(repeats: int) -> None:
    digits = {"name": "rotated_digits", "objects": 1400, "image_size": 16}
    digits |= {"sources": ["15", "30", "45"], "targets": ["90"]}
    stand_in = {"name": "vit_small_patch16_224", "pretrained": False, "options": {"depth": 1}}
    job = first_job(study(digits, stand_in))

    def whole_trial() -> None:
        with scratch() as out:
            list(run_trial(job, Store(out), RepresentationBank()))

    whole_trial()
    torch.set_num_threads(1)
    features = FeatureSet(job.spec)
    x, table = torch.tensor(features.cache.read(features.keys)[1]), features.examples.table
    y = torch.tensor(np.unique(table["label"], return_inverse=True)[1])
    train = round(0.8 * table["domain"].isin(digits["sources"]).sum())
    bare = partial(bare_trial, (x - x.mean(0)) / x.var(0).mean().sqrt(), y, train)

    announce(f"A trial of {STEPS} steps on {len(x)} x {x.shape[1]} features, on one thread")
    sides = {"trial": partial(seconds, whole_trial), "bare loop": partial(seconds, bare)}
    times = interleaved(sides, repeats)
    show_seconds(times)
    show("trial / bare", ratios(times["trial"], times["bare loop"]), at_most=1.1)


def main() -> None:
    parser = options(__doc__, repeats=1)
    parser.add_argument("--share", type=float, default=0.03, help="of PACS")
    parser.add_argument("--only", choices=["extraction", "trial"])
    args = parser.parse_args()
    keep_freed_memory()  # for both sides
    with scratch() as folder:
        os.environ["DGBENCH_CACHE"] = str(folder / "cache")
        link_pacs(folder / "pacs", args.share)
        measures = {
            "extraction": partial(extraction, folder / "pacs", args.repeats),
            "trial": partial(trial, 9 * args.repeats),
        }
        for name, measure in measures.items():
            if args.only in (None, name):
                measure()


if __name__ == "__main__":
    main()
