"""The driver's side of Ray Tune. A Tuner has one searcher and one scheduler, so both are thin
shells around the scheduler, which keeps the state of every cell.

A Tune trial runs one job after another, for as long as they need the same resources: to start and
to keep a trial costs Tune more than a small job does."""

import contextlib
import io
import logging
import tempfile
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from ray import tune
from ray.tune.experiment import Trial
from ray.tune.schedulers import FIFOScheduler, TrialScheduler
from ray.tune.search import Searcher

from dgbench.harness.cluster.nodes import NodeCheck
from dgbench.harness.cluster.relay import heard_from_workers
from dgbench.harness.cluster.session import environment
from dgbench.harness.cluster.trainable import JOBS, OUTCOMES, Worker
from dgbench.harness.core.jobs import Job, JobOutcome
from dgbench.harness.core.records import Failure
from dgbench.harness.plugins.loader import Plugin
from dgbench.harness.scheduling.scheduler import Scheduler

WORKER_LOST = Failure(
    message="The worker's process died, or its node was lost.",
    advice=(
        "Most often a node ran out of memory: lower train.batch_size, or raise resources.cpus so "
        "that fewer trials share a node. On preemptible nodes, raise `retries`."
    ),
)


class Dispatch:
    """Which job each Tune trial has. The record store is the truth, so Tune saves none of it."""

    def __init__(self, scheduler: Scheduler, room: float, on_change: Callable[[], None]) -> None:
        self.scheduler = scheduler
        self.room = room  # for so many trials in memory
        self.on_change = on_change
        self.waiting: dict[str, Job] = {}  # for resources, the oldest job first
        self.running: dict[str, Job] = {}
        self.error: Exception | None = None
        self._upcoming: Job | None = None  # taken from the scheduler, and given to no trial yet

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return object, ()

    def ids_running(self) -> list[str]:
        return [job.spec.id for job in list(self.running.values())]  # another thread asks

    def enqueue(self, trial_id: str) -> Job | None:
        """The job that a new trial waits with, if there is one and room for it."""
        if len(self.waiting) + len(self.running) >= self.room or not (job := self._peek()):
            return None
        self.waiting[trial_id], self._upcoming = job, None
        return job

    def start(self, trial: Trial) -> None:
        self._send(trial, self.waiting.pop(trial.trial_id))

    def hand_on(self, trial: Trial, ended: Job) -> bool:
        """Whether a trial got another job: the oldest that needs the same resources.

        The trial that waited with that one takes the newest, and so its demand stands.
        """
        alike = (other for other, job in self.waiting.items() if job.bundles == ended.bundles)
        oldest = next(alike, None)
        if self.waiting and not oldest:  # they may be waiting for what this one holds
            return False
        if not (job := self._peek()) or job.bundles != ended.bundles:
            return False
        self._upcoming = None
        if oldest:
            job, self.waiting[oldest] = self.waiting.pop(oldest), job
        self._send(trial, job)
        return True

    def report(self, job: Job, outcome: JobOutcome) -> bool:
        goes_on = False
        with self.guard():
            if self.error is None:  # after it, a failure is not the trial's own
                goes_on = self.scheduler.report(job, outcome)
                self.on_change()
        return goes_on

    def _peek(self) -> Job | None:
        with self.guard():
            if self._upcoming is None and self.error is None:
                self._upcoming = self.scheduler.next_job()
        return None if self.error else self._upcoming

    def _send(self, trial: Trial, job: Job) -> None:
        """An actor takes its calls in order, so this comes before the step that Tune asks for."""
        self.running[trial.trial_id] = job
        actor: Any = trial.temporary_state.ray_actor
        actor.take.remote(JOBS.dump_json(job))

    @contextlib.contextmanager
    def guard(self) -> Iterator[None]:
        """Keep an error, such as a full disk, to raise once Tune has stopped its workers."""
        try:
            yield
        except Exception as error:
            self.error = self.error or error


class TuneSearcher(Searcher):
    def __init__(self, dispatch: Dispatch) -> None:
        super().__init__()
        self.dispatch = dispatch

    def suggest(self, trial_id: str) -> Any:
        if job := self.dispatch.enqueue(trial_id):
            return {"bundles": job.bundles}
        return self.FINISHED if self.dispatch.scheduler.finished or self.dispatch.error else None

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        # A worker that dies as it starts counts against a job too, or there would be no end.
        if error and (job := self.dispatch.waiting.pop(trial_id, None)):
            self.dispatch.report(job, JobOutcome("failed", failure=WORKER_LOST))

    def save_to_dir(self, checkpoint_dir: str, session_str: str = "default") -> None:
        pass


class TuneScheduler(FIFOScheduler):
    def __init__(self, dispatch: Dispatch) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.dispatch = dispatch

    def on_trial_result(self, tune_controller: Any, trial: Trial, result: dict[str, Any]) -> str:
        dispatch = self.dispatch
        if trial.trial_id in dispatch.waiting:  # its worker is up
            dispatch.start(trial)
            return TrialScheduler.CONTINUE
        if not (job := dispatch.running.get(trial.trial_id)):  # preempted as it was being replaced
            return TrialScheduler.STOP
        if dispatch.report(job, OUTCOMES.validate_json(result["outcome"])):
            return TrialScheduler.CONTINUE
        del dispatch.running[trial.trial_id]
        # A spoilt worker ends itself at its next step. One that is stopped would be used again.
        goes_on = result["is_spoilt"] or dispatch.hand_on(trial, job)
        return TrialScheduler.CONTINUE if goes_on else TrialScheduler.STOP

    def on_trial_error(self, tune_controller: Any, trial: Trial) -> None:
        """After a preemption Tune gives the trial a new worker. Any other error ends it next."""
        if job := self.dispatch.running.pop(trial.trial_id, None):
            self.dispatch.waiting[trial.trial_id] = job

    def choose_trial_to_run(self, tune_controller: Any) -> Trial | None:
        # Tune's own choice scans every finished trial at every turn of its loop.
        live = {trial.trial_id: trial for trial in tune_controller.get_live_trials()}
        in_order = (live[trial_id] for trial_id in self.dispatch.waiting if trial_id in live)
        return next((trial for trial in in_order if trial.status == Trial.PENDING), None)


class StopOnError(tune.Stopper):
    def __init__(self, dispatch: Dispatch) -> None:
        self.dispatch = dispatch

    def __call__(self, trial_id: str, result: dict[str, Any]) -> bool:
        return False

    def stop_all(self) -> bool:
        return self.dispatch.error is not None


def run_on_tune(
    scheduler: Scheduler,
    plugins: Sequence[Plugin],
    check: NodeCheck | None,
    queue_length: int,
    room: float,
    on_change: Callable[[], None],
) -> None:
    """`queue_length` trials wait for a worker at a time: the demand that an autoscaler sees."""
    dispatch = Dispatch(scheduler, room, on_change)
    settings = {
        "TUNE_MAX_PENDING_TRIALS_PG": str(queue_length),
        "TUNE_GLOBAL_CHECKPOINT_S": str(10**9),
        "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
        "TUNE_DISABLE_SIGINT_HANDLER": "1",
    }
    with (
        tempfile.TemporaryDirectory() as scratch,
        environment(settings),
        _silenced(),
        heard_from_workers(dispatch.ids_running),
    ):
        tune.Tuner(
            Worker.for_run(scheduler.store, plugins, check),
            tune_config=tune.TuneConfig(
                search_alg=TuneSearcher(dispatch),
                scheduler=TuneScheduler(dispatch),
                num_samples=-1,
                reuse_actors=True,
                trial_dirname_creator=lambda trial: trial.trial_id,
            ),
            run_config=tune.RunConfig(
                name="dgbench",
                storage_path=scratch,
                verbose=0,
                stop=StopOnError(dispatch),
                checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
            ),
        ).fit()
    if dispatch.error is not None:
        raise dispatch.error


@contextlib.contextmanager
def _silenced() -> Iterator[None]:
    loggers = {log: log.level for log in map(logging.getLogger, ("ray", "ray.tune", "ray.train"))}
    for log in loggers:
        log.setLevel(logging.CRITICAL)
    try:
        with contextlib.redirect_stdout(io.StringIO()), warnings.catch_warnings(action="ignore"):
            yield
    finally:
        for log, level in loggers.items():
            log.setLevel(level)
