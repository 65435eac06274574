"""Time `dgbench report --format json` on as many trials as DomainBed's published study.

    python benchmarks/report_scale.py

The records are made up, in the shape of real ones. Writing them is not timed.
"""

import argparse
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

from dgbench.harness.core.hashing import digest
from dgbench.harness.core.index import Candidate, Cell, StudyIndex
from dgbench.harness.core.records import Component, Cost, History, ModelCard, TrialRecord, TrialSpec
from dgbench.harness.core.settings import Augmentation, Backbone, Training
from dgbench.harness.results.store import Store

DOMAINS = ["art", "cartoon", "photo", "sketch"]
METHODS = ["erm", *(f"method_{i}" for i in range(13))]
SEEDS, SAMPLES, EVALUATIONS = 3, 20, 18


def record(
    cell: Cell, trial: str, values: dict[str, float], rng: np.random.Generator
) -> TrialRecord:
    def curves(domains: list[str]) -> dict[str, list[float]]:
        return {domain: rng.uniform(50, 95, EVALUATIONS).tolist() for domain in domains}

    parts = {part: curves(cell.targets) for part in ("target", "target_20", "target_80")}
    parts["validation"] = curves(cell.sources)
    data = {"sources": cell.sources, "targets": cell.targets, "augment": dict(Augmentation())}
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
            score=np.mean(list(parts["validation"].values()), axis=0).tolist(),
            metrics={"accuracy": parts},
        ),
        kept=0,
        cost=Cost(seconds=3000, examples_seen=480_000, device="cuda", gpus=1),
        model=ModelCard(
            classes=[f"class {i}" for i in range(65)], kind="images", shape=[3, 224, 224]
        ),
        versions=dict.fromkeys(["python", "dgbench", "torch", "numpy", "timm"], "1.0.0"),
    )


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
        for draw in range(SAMPLES):
            values = {
                key: rng.random() for key in ("train.lr", "train.weight_decay", "method.penalty")
            }
            cell.candidates.append(Candidate(trial=digest([cell.key, draw]), values=values))
            store.save_record(record(cell, cell.candidates[-1].trial, values, rng))
        cells.append(cell)
    store.save_study(StudyIndex(name="scale", config={}, selection=["source-val"], cells=cells))
    return len(cells) * SAMPLES


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=58_000)
    with tempfile.TemporaryDirectory() as folder:
        trials = write_study(Store(folder), parser.parse_args().trials)
        size = sum(path.stat().st_size for path in Path(folder).rglob("*.json"))
        command = [Path(sys.executable).with_name("dgbench"), "report", folder, "--format", "json"]
        start = time.perf_counter()
        output = subprocess.check_output(command)
        seconds = time.perf_counter() - start
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    rows = json.loads(output)
    counted = sum({(row["dataset"], row["label"]): row["trials"] for row in rows}.values())
    assert counted == trials, f"the report counted {counted} of {trials} trials"
    print(f"{trials:,} trials ({size / 1e6:.0f} MB) as {len(rows):,} rows of JSON")
    print(f"{seconds:.1f} s (target: 60), {usage.ru_utime + usage.ru_stime:.1f} s of CPU")
    print(f"{peak / 1e9:.2f} GB at the peak (target: 2)")


if __name__ == "__main__":
    main()
