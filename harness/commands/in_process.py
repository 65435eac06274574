"""Jobs run one by one in this process, without Ray."""

from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial

from dgbench.harness.console.progress import progress_display
from dgbench.harness.core.jobs import Job, JobOutcome
from dgbench.harness.core.records import TrialRecord, TrialSpec
from dgbench.harness.matching.bank import RepresentationBank
from dgbench.harness.results.store import Store
from dgbench.harness.results.store.lock import sole_driver
from dgbench.harness.scheduling.job_queue import JobQueue
from dgbench.harness.training.devices import device_for
from dgbench.harness.training.worker import work


def run_in_process(
    next_job: Callable[[], Job | None],
    report: Callable[[Job, JobOutcome], bool | None],
    store: Store,
    on_change: Callable[[], None],
) -> None:
    """`report` takes each outcome, and says whether that job goes on."""
    while job := next_job():
        bank = RepresentationBank(device_for(job.bank_gpus))
        with closing(work(job, store, bank)) as outcomes:
            for outcome in outcomes:
                goes_on = report(job, outcome.advised("The record has the traceback."))
                on_change()
                if not goes_on:
                    break


def run_specs(jobs: Sequence[Job], store: Store, progress: bool = False) -> list[TrialRecord]:
    """Each job's final record, with its weights stored. What the store has is not trained again.

    Preparations run first, with their trial's resources. List a merge after its members.
    """
    with sole_driver(store):
        queue = JobQueue(store)
        for job in jobs:
            queue.want(job.spec, partial(_like, job), retries=0)
            queue.want_weights(job.spec.id)
        shown = progress and bool(queue.pending)
        with progress_display(
            queue.counts, lambda: len(queue.pending), shown, seconds_left=queue.seconds_left
        ) as on_change:
            run_in_process(queue.take, queue.finish, store, on_change)
        records = [store.record(job.spec.id, job.spec.role) for job in jobs]
        store.check_claim()
    return list(filter(None, records))


def _like(job: Job, spec: TrialSpec) -> Job:
    return replace(job, spec=spec, rungs=(), keep_weights=True)
