"""One trial, from its spec to its stored record."""

import platform
from collections.abc import Iterator
from datetime import UTC, datetime

from dgbench.harness.core.activities import under_way
from dgbench.harness.core.hashing import random_stream
from dgbench.harness.core.jobs import Job
from dgbench.harness.core.match_tables import has_true_matches
from dgbench.harness.core.matches import Bank
from dgbench.harness.core.records import Cost, StableFeatures, TrialRecord
from dgbench.harness.core.settings import Scoring
from dgbench.harness.identity.libraries import installed_versions
from dgbench.harness.matching.stable_features import match_quality, stable_features
from dgbench.harness.results.store import Store, checkpoint_file
from dgbench.harness.training import devices
from dgbench.harness.training.assembly import build_loop, clock
from dgbench.harness.training.callbacks.checkpoints import Checkpoints, restore_checkpoint
from dgbench.harness.training.evaluation import Diverged
from dgbench.harness.training.loop import Loop


def run_trial(job: Job, store: Store, bank: Bank) -> Iterator[TrialRecord]:
    """Yields the running record at each of the job's rungs, and last the final, stored one."""
    record, train = new_record(job), job.spec.train
    title = f"{job.spec.method.name}, seed {job.spec.seed}"
    with (
        devices.torch_switches(job.threads, train.get("deterministic", False), train["precision"]),
        under_way(title) as steps,
    ):
        # Loading is not timed: a worker's imports and decoding would fall on the first method.
        loop = build_loop(job, record, store, bank)
        restore_checkpoint(store, loop)
        if loop.task.steps:
            steps.what, steps.total = f"steps of {title}", loop.task.steps
            steps.done = loop.task.step
        began = clock(bank) - record.cost.seconds

        def elapsed() -> float:
            return clock(bank) - began

        loop.callbacks.append(Checkpoints(store, job.checkpoint_seconds, elapsed))
        try:
            for evaluated in loop.run():
                steps.done = loop.task.step
                if evaluated and job.pauses_at(record):
                    record.cost.seconds = elapsed()
                    yield record
        except Diverged:
            record.state = "diverged"
        else:
            _finish(job, loop, store)
            record.state = "done"
    record.cost.seconds = elapsed()
    record.finished_at = datetime.now(UTC)
    store.save_record(record)
    store.delete(checkpoint_file(job.spec.id))
    yield record


def new_record(job: Job) -> TrialRecord:
    return TrialRecord(
        spec=job.spec,
        state="running",
        started_at=datetime.now(UTC),
        cost=Cost(cpus=job.cpus, gpus=job.gpus),
        node=platform.node(),
        versions=installed_versions(),
    )


def _finish(job: Job, loop: Loop, store: Store) -> None:
    """Measure the kept network, and store what outlives the trial."""
    method, task, record = loop.method, loop.task, loop.record
    loop.scorer.save(store, loop.kept_weights if job.keep_weights else None)
    record.stable_features = _stable_features(loop, store)
    if method.matches is not None:
        rng = random_stream(task.seed, "match quality")
        record.match_quality = match_quality(method.matches, task.train, rng)
    record.notes = method.notes
    if record.model:
        record.model.exportable = method.exportable


def _stable_features(loop: Loop, store: Store) -> StableFeatures | None:
    spec, task, network = loop.record.spec, loop.task, loop.method.network
    if spec.preparation and loop.method.scored_on_preparation:
        prepared = store.record(spec.preparation.id, "preparation")
        return prepared.stable_features if prepared else None
    if spec.stable_features is None:
        return None
    scoring = Scoring.model_validate(spec.stable_features)
    tags = task.train if scoring.split == "train" else task.validation
    if not has_true_matches(tags):
        return None
    layer = network.features if scoring.layer == "features" else network
    task.bank.fill(tags, task.embed(layer, scoring.split))
    return stable_features(task.bank.ranks(), scoring)
