"""Time `status` and `report`, as JSON and as the page, on as many trials as DomainBed published.

    python benchmarks/report_scale.py

The records are made up, in the shape of real ones. So are the predictions of each cell's winner,
which are the only ones that a report reads. Writing them is not timed.
"""

import argparse
import functools
import itertools
import json
import resource
import subprocess
import sys
import tempfile
import time
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
from measuring import DGBENCH

from dgbench.harness.core.hashing import digest
from dgbench.harness.core.index import Candidate, Cell, StudyIndex
from dgbench.harness.core.metric import ModelOutputs
from dgbench.harness.core.records import (
    Component,
    Cost,
    History,
    ModelCard,
    Part,
    TrialRecord,
    TrialSpec,
)
from dgbench.harness.core.settings import Augmentation, Backbone, Training
from dgbench.harness.metrics.predictions import Predictions
from dgbench.harness.results.store import Store
from dgbench.harness.results.store.predictions import encode_predictions

DOMAINS = ["art", "cartoon", "photo", "sketch"]
METHODS = ["erm", *(f"method_{i}" for i in range(13))]
SEEDS, SAMPLES, EVALUATIONS = 3, 20, 18
CLASSES, HELD_OUT, VALIDATION = 7, 2500, 1500  # as in PACS


def record(
    cell: Cell, trial: str, values: dict[str, float], rng: np.random.Generator
) -> TrialRecord:
    def curves(domains: list[str]) -> dict[str, list[float]]:
        return {domain: rng.uniform(50, 95, EVALUATIONS).tolist() for domain in domains}

    parts: dict[Part, dict[str, list[float]]]
    parts = {part: curves(cell.targets) for part in ("target", "target_20", "target_80")}
    parts["validation"] = curves(cell.sources)
    data = {"sources": cell.sources, "targets": cell.targets, "augment": dict(Augmentation())}
    scores = np.mean(list(parts["validation"].values()), axis=0)
    return TrialRecord(
        spec=TrialSpec(
            id=trial,
            dataset=Component(name=cell.dataset, version="1", settings=data),
            fingerprint=cell.data_key,
            backbone=dict(Backbone(name=cell.backbone)),
            method=Component(name=cell.method, version="1", settings=values),
            train=dict(Training(steps=5000)),
            seed=cell.seed,
        ),
        state="done",
        started_at=datetime.now(UTC),
        finished_at=datetime.now(UTC),
        history=History(
            step=[300 * i for i in range(EVALUATIONS)],
            epoch=rng.random(EVALUATIONS).cumsum().tolist(),
            loss=rng.random(EVALUATIONS).tolist(),
            score=scores.tolist(),
            metrics={"accuracy": parts},
            pooled={"accuracy": {part: scores.tolist() for part in parts}},
        ),
        kept=int(scores.argmax()),
        weights_kept=False,
        cost=Cost(seconds=3000, examples_seen=480_000, device="cuda", gpus=1),
        model=ModelCard(
            classes=[f"class {i}" for i in range(CLASSES)], kind="images", shape=[3, 224, 224]
        ),
        versions=dict.fromkeys(["python", "dgbench", "torch", "numpy", "timm"], "1.0.0"),
    )


@functools.cache
def predictions_file(target: str) -> bytes:
    rng, size = np.random.default_rng(0), HELD_OUT + VALIDATION
    is_held_out, labels = np.arange(size) < HELD_OUT, rng.integers(CLASSES, size=size)
    chances = rng.dirichlet(np.ones(CLASSES), size).astype(np.float32)
    sources = [i for i, domain in enumerate(DOMAINS) if domain != target]
    predictions = Predictions(
        classes=[f"class {i}" for i in range(CLASSES)],
        unseen_classes=[],
        domains=DOMAINS,
        example=np.arange(size),
        part=is_held_out * rng.choice([1, 2], size, p=[0.2, 0.8]),
        domain=np.where(is_held_out, DOMAINS.index(target), rng.choice(sources, size)),
        group=np.arange(size),
        labels=labels,
        outputs=ModelOutputs(
            chances.argmax(1), chances.max(1), chances[np.arange(size), labels], chances
        ),
    )
    return encode_predictions(predictions)


def write_study(store: Store, trials: int) -> int:
    """Add datasets until there are enough trials, and return how many there are."""
    rng, cells = np.random.default_rng(0), []
    places = (
        (f"dataset_{i}", *rest)
        for i in itertools.count()
        for rest in itertools.product(METHODS, DOMAINS, range(SEEDS))
    )
    for dataset, method, target, seed in itertools.islice(places, -(-trials // SAMPLES)):
        cell = Cell(
            key=digest([dataset, method, target, seed]),
            dataset=dataset,
            backbone="resnet50",
            method=method,
            label=method,
            sources=[domain for domain in DOMAINS if domain != target],
            targets=[target],
            seed=seed,
            data_key=dataset,
            backbone_key="resnet50",
            settings_key=method,
            algorithm="random",
            size=SAMPLES,
        )
        records = []
        for draw in range(SAMPLES):
            values = {
                key: rng.random() for key in ("train.lr", "train.weight_decay", "method.penalty")
            }
            cell.candidates.append(Candidate(trial=digest([cell.key, draw]), values=values))
            records.append(record(cell, cell.candidates[-1].trial, values, rng))
        winner = max(records, key=lambda one: max(one.history.score))
        store.write_artifact(winner, "predictions", predictions_file(target))
        for one in records:
            store.save_record(one)
        cells.append(cell)
    store.save_study(StudyIndex(name="scale", config={}, selection=["source-val"], cells=cells))
    return len(cells) * SAMPLES


def cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=58_000)
    with tempfile.TemporaryDirectory() as folder:
        trials = write_study(Store(folder), parser.parse_args().trials)
        size = sum(path.stat().st_size for path in Path(folder).rglob("*.json"))
        commands = {format: ["report", folder, "--format", format] for format in ("json", "html")}
        outputs, seconds, cpu = {}, {}, {}
        for format, words in (commands | {"status": ["status", folder]}).items():
            start, spent = time.perf_counter(), cpu_seconds()
            outputs[format] = subprocess.check_output([DGBENCH, *words])
            seconds[format], cpu[format] = time.perf_counter() - start, cpu_seconds() - spent
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    rows = json.loads(outputs["json"])
    assert any(row["n"] == SEEDS for row in rows if row["domain"] == "pooled")
    counted = sum({(row["dataset"], row["label"]): row["trials"] for row in rows}.values())
    assert counted == trials, f"the report counted {counted} of {trials} trials"
    assert f"Trials: {trials:,} done".encode() in outputs["status"]
    print(f"{trials:,} trials ({size / 1e6:.0f} MB) as {len(rows):,} rows of JSON")
    for format, output in outputs.items():
        times = f"{seconds[format]:.1f} s, {cpu[format]:.1f} s of CPU time (target: 60)"
        print(f"{format}: {times}, {len(output) / 1e6:.1f} MB")
    print(f"{peak / 1e9:.2f} GB at the peak (target: 2)")


if __name__ == "__main__":
    main()
