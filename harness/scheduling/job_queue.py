"""Which jobs are wanted, waiting, running and settled. It knows nothing of searches."""

import logging
from collections import Counter, defaultdict, deque
from collections.abc import Callable
from dataclasses import replace
from datetime import UTC, datetime
from typing import TypeAlias

from dgbench.harness.core.jobs import Job, JobOutcome
from dgbench.harness.core.records import Artifact, Failure, State, TrialRecord, TrialSpec
from dgbench.harness.planning.packing import Packing
from dgbench.harness.results.store import (
    Store,
    artifact_file,
    checkpoint_file,
    running_file,
    weights_file,
)
from dgbench.harness.scheduling.eta import Eta

log = logging.getLogger("dgbench")
JobMaker: TypeAlias = Callable[[TrialSpec], Job]
MOST_WARNINGS = 4


class RunStopped(OSError):
    """A job failed for a cause that every other job would meet too. It gets no record."""


class JobQueue:
    """A done job whose files are lost is trained again. It stays settled meanwhile, since its
    figures stand, so searches go as they would have gone."""

    def __init__(self, store: Store, on_settled: Callable[[str], None] = lambda _: None) -> None:
        self.store = store
        self.jobs: dict[str, Job] = {}  # all that were wanted, by id
        self.pending: set[str] = set()  # waiting or running
        self.settled: dict[str, JobOutcome] = {}
        self.reused: set[str] = set()  # settled by a record of an earlier run
        self.weights: dict[str, bool] = {}  # whether they are intact, where a record has them
        self.counts: Counter[State] = Counter()  # of what this run settled
        self.eta = Eta()
        self.packing = Packing()
        self._on_settled = on_settled
        self._stored = store.ids() | store.ids("preparation")
        self._ready: deque[str] = deque()
        self._suspects: deque[str] = deque()  # ready too, but they go last
        self._failed_before: dict[str, Failure] = {}  # in an earlier run
        self._blocked: defaultdict[str, list[str]] = defaultdict(list)  # by what they wait for
        self._makers: dict[str, JobMaker] = {}
        self._retries: dict[str, int] = {}
        self._attempts: Counter[str] = Counter()
        self._unmended: dict[str, JobOutcome] = {}  # done jobs that failed when trained again
        self._warnings: set[str] = set()

    def want(self, spec: TrialSpec, make_job: JobMaker, retries: int) -> None:
        """Queue a trial after its preparation, unless it is already stored or queued."""
        trial = spec.id
        job, known = make_job(spec), self.jobs.get(trial)
        # A cell without a scheduler needs the whole trial, even one that another cell stopped.
        needs_the_rest = known is not None and bool(known.rungs) and not job.rungs
        if known and not needs_the_rest:
            return
        self.jobs[trial], self._makers[trial], self._retries[trial] = job, make_job, retries
        if known and (trial not in self.settled or self.settled[trial].state != "stopped"):
            return
        self.settled.pop(trial, None)
        record = self._usable_record(job)
        if record is None:
            self._enqueue(trial)
            return
        self.settled[trial] = job.outcome(record)
        self.reused.add(trial)
        if spec.preparation is not None and spec.preparation.id in self._stored:
            self.want(spec.preparation, make_job, retries)  # in case it is damaged
        damaged = self.store.damaged_artifacts(record)
        if record.state == "done" and record.weights_kept:
            self.weights[trial] = "weights" not in damaged
        if "predictions" in damaged:
            self._train_again(trial, "predictions")
        elif spec.role == "preparation":
            self.want_weights(trial)

    def want_weights(self, trial: str) -> None:
        """Train a done job again if its weights were dropped, or are damaged."""
        if trial in self.pending or trial in self._unmended or self.weights.get(trial):
            return
        if trial in self.settled and self.settled[trial].state == "done":
            self._train_again(trial, "weights" if trial in self.weights else None)

    def drop_weights(self, trial: str) -> None:
        del self.weights[trial]
        if record := self.store.record(trial):
            self.store.drop_weights(record)

    def seconds_left(self, undrawn: int = 0) -> float | None:
        return self.eta.seconds_left((self.jobs[trial] for trial in self.pending), undrawn)

    def is_blocked(self, spec: TrialSpec) -> bool:
        return spec.id not in self.settled and not self.pending.isdisjoint(_prerequisites(spec))

    def count_blocked(self) -> int:
        return sum(map(len, self._blocked.values()))

    def take(self) -> Job | None:
        while line := self._ready or self._suspects:
            job = self.jobs[line.popleft()]
            ends = (self._unmended.get(t) or self.settled[t] for t in _prerequisites(job.spec))
            unmet = next((end for end in ends if end.state != "done"), None)
            if unmet is None:
                self._attempts[job.spec.id] += 1
                return self.packing.place(job)
            cause = unmet.failure or Failure(message="Its loss was not finite.")
            subject = "A trial that it merges" if job.spec.members else "Its preparation"
            message = f"{subject} {unmet.state}. {cause.message}"
            self._close(job, unmet.state, cause.model_copy(update={"message": message}))
        return None

    def finish(self, job: Job, outcome: JobOutcome) -> None:
        """Take a job's last outcome. A failure is tried again while retries are left, unless an
        earlier run has already spent them on it."""
        trial, failure = job.spec.id, outcome.failure
        before = self._failed_before.get(trial)
        is_known = before and failure and before.message == failure.message
        is_last = bool(is_known) or self._attempts[trial] > self._retries[trial]
        if failure is None:
            self.eta.note(job, outcome.seconds)
            self.packing.note_success(job)
            self._note_weights(trial, outcome.state == "done" and job.keep_weights)
            self._settle(trial, outcome)
        elif failure.fatal:
            self.store.check_claim()
            raise RunStopped(f"{failure.message}\n{failure.advice}".rstrip())
        elif self.packing.gives_more_room(job, failure, is_last):
            self._attempts[trial] -= 1
            self._ready.appendleft(trial)
        elif not is_last:
            self._ready.appendleft(trial)
        else:
            attempts = self._attempts[trial] + (before.attempts if before else 0)
            self._close(job, "failed", failure.model_copy(update={"attempts": attempts}))

    def stop(self, job: Job) -> None:
        self._close(job, "stopped", None)

    def _train_again(self, trial: str, damaged: Artifact | None) -> None:
        if damaged:
            self._warn_of_damage(artifact_file(self.jobs[trial].spec, damaged))
        self.jobs[trial] = replace(self.jobs[trial], rungs=())
        self._enqueue(trial)

    def _enqueue(self, trial: str) -> None:
        spec = self.jobs[trial].spec
        self.reused.discard(trial)
        self.pending.add(trial)
        del self._attempts[trial]
        if spec.preparation is not None:
            self.want(spec.preparation, self._makers[trial], self._retries[trial])
        for member in spec.members:
            self.want_weights(member)
        self._release(trial)

    def _release(self, trial: str) -> None:
        spec = self.jobs[trial].spec
        if awaited := next((t for t in _prerequisites(spec) if t in self.pending), None):
            self._blocked[awaited].append(trial)
        elif spec.role == "preparation":
            self._ready.appendleft(trial)  # others wait for it
        else:
            (self._suspects if trial in self._failed_before else self._ready).append(trial)

    def _close(self, job: Job, state: State, failure: Failure | None) -> None:
        """Write the final record of a job whose worker did not."""
        spec, store = job.spec, self.store
        if spec.id in self.settled:
            self._warn(f"Training {spec.id} again failed. {failure and failure.message}")
            self._unmended[spec.id] = JobOutcome("failed", failure=failure)
            outcome = self.settled[spec.id]
        elif (record := store.record(spec.id, spec.role)) and record.state == "done":
            self._note_weights(spec.id, record.weights_kept)  # a second driver finished it
            outcome = job.outcome(record)
        else:
            record = store.parse(running_file(spec.id), TrialRecord) or TrialRecord(
                spec=spec, state=state
            )
            record.state, record.failure, record.finished_at = state, failure, datetime.now(UTC)
            store.save_record(record)
            outcome = job.outcome(record)
        store.delete(running_file(spec.id))
        if state == "stopped":
            store.delete(checkpoint_file(spec.id))
        self._settle(spec.id, outcome)

    def _note_weights(self, trial: str, stored: bool) -> None:
        if stored:
            self.weights[trial] = True
        elif self.weights.pop(trial, None) is not None:  # those of its earlier training
            self.store.delete(weights_file(trial))

    def _settle(self, trial: str, outcome: JobOutcome) -> None:
        self.pending.discard(trial)
        self.settled[trial] = outcome
        self.counts[self._unmended.get(trial, outcome).state] += 1
        for blocked in self._blocked.pop(trial, ()):
            self._release(blocked)
        self._on_settled(trial)

    def _usable_record(self, job: Job) -> TrialRecord | None:
        spec = job.spec
        if spec.id not in self._stored:
            return None
        record = self.store.record(spec.id, spec.role)
        if record is None:
            self._warn_of_damage(f"{spec.role}s/{spec.id}.json")
        elif record.state == "failed":
            self._failed_before[spec.id] = record.failure or Failure(message="")
            return None
        elif record.state == "stopped" and not job.rungs:
            return None
        return record

    def _warn_of_damage(self, name: str) -> None:
        self._warn(f"{self.store.describe(name)} is damaged or missing, so it will be made again.")

    def _warn(self, message: str) -> None:
        if message in self._warnings:
            return
        self._warnings.add(message)
        if len(self._warnings) <= MOST_WARNINGS:
            log.warning("%s", message)
        elif len(self._warnings) == MOST_WARNINGS + 1:
            log.warning("The same goes for more files. `dgbench status` lists what is damaged.")


def _prerequisites(spec: TrialSpec) -> list[str]:
    return [spec.preparation.id, *spec.members] if spec.preparation else spec.members
