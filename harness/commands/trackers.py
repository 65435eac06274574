"""`loggers`: stored trials go to MLflow or Weights & Biases, beside the run and never in its way.

The folder notes what each tracker has taken, so a later run sends the rest and nothing twice.
"""

import json
import logging
import os
import re
import subprocess
import sys
import threading
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from importlib.util import find_spec
from typing import NamedTuple

from dgbench.harness.cluster import tracker_process
from dgbench.harness.cluster.tracker_process import TrackedTrial
from dgbench.harness.config.reading import Study
from dgbench.harness.core.activities import Activity, under_way
from dgbench.harness.core.errors import InputError
from dgbench.harness.core.hashing import digest
from dgbench.harness.core.records import Role, TrialRecord
from dgbench.harness.planning.plan import CellPlan
from dgbench.harness.reporting.formats.tensorboard import named_curves
from dgbench.harness.scheduling.scheduler import Scheduler

log = logging.getLogger("dgbench")
PATIENCE = 60  # seconds for one trial, and so the longest that a silent tracker delays a run's end
LOOK_SECONDS, RETRY_SECONDS = 5, 120
MOST_ERRORS = 3  # in a row, after which it is the tracker that is at fault, and not a trial


@dataclass(frozen=True)
class Tracker:
    place: tuple[str, ...]  # the variables that say where trials go
    defaults: dict[str, str]


TRACKERS = {
    "mlflow": Tracker(
        ("MLFLOW_TRACKING_URI", "MLFLOW_EXPERIMENT_NAME", "MLFLOW_EXPERIMENT_ID"),
        {
            "MLFLOW_EXPERIMENT_NAME": "dgbench",
            "MLFLOW_DISABLE_TELEMETRY": "true",
            "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1",  # its own seven take minutes
        },
    ),
    "wandb": Tracker(
        ("WANDB_BASE_URL", "WANDB_ENTITY", "WANDB_PROJECT", "WANDB_MODE", "WANDB_DIR"),
        {"WANDB_PROJECT": "dgbench", "WANDB_ERROR_REPORTING": "false"},
    ),
}


def check_trackers(studies: Iterable[Study]) -> None:
    for name in (name for study in studies for name in study.config.loggers):
        # A folder that a tracker left behind is found too, but has no origin.
        if not ((found := find_spec(name)) and found.origin):
            raise InputError(
                f"`loggers` names {name}, which is not installed. Run `pip install "
                f"'dgbench[{name}]'`, or take it out of `loggers`."
            )


@contextmanager
def trackers_fed(scheduler: Scheduler, studies: Iterable[Study]) -> Iterator[None]:
    """Leaving waits for as long as the trackers keep taking trials, unless it is for an error."""
    names = dict.fromkeys(name for study in studies for name in study.config.loggers)
    senders = [Sender(name, scheduler) for name in names]
    with ExitStack() as stack:
        for sender in senders:
            sender.start()
            stack.callback(sender.close)
        yield
        for sender in senders:
            sender.is_last_call.set()
        for sender in senders:
            with under_way(f"trials sent to {sender.tracker}", 0) as sender.activity:
                sender.join()


class Unsent(NamedTuple):
    trial: str
    role: Role
    plan: CellPlan


class Sender(threading.Thread):
    def __init__(self, tracker: str, scheduler: Scheduler) -> None:
        super().__init__(daemon=True)
        self.tracker, self.scheduler, self.store = tracker, scheduler, scheduler.store
        self.variables = TRACKERS[tracker].defaults | os.environ
        self.variables.pop("MLFLOW_RUN_ID", None)  # of a parent, which would take every trial
        place = (self.variables.get(name, "") for name in TRACKERS[tracker].place)
        without_passwords = [re.sub("//.*@", "//", value) for value in place]
        self.folder = f"loggers/{tracker}-{digest(without_passwords)}"
        self.sent = set(self.store.names(self.folder))
        self.errors: Counter[str] = Counter()
        self.cause = ""
        self.activity = Activity("", 0)
        self.is_last_call, self.is_closed = threading.Event(), False
        self.process: subprocess.Popen[str] | None = None

    def run(self) -> None:
        while True:
            is_last = self.is_last_call.is_set()
            is_up = self._send_all()
            if is_last or (self.is_last_call.is_set() and not is_up):
                break
            self.is_last_call.wait(LOOK_SECONDS if is_up else RETRY_SECONDS)
        self._end_process()

    def close(self) -> None:
        cause, self.is_closed = self.cause or "The run ended first.", True
        self.is_last_call.set()
        if process := self.process:
            process.kill()
        self.join(LOOK_SECONDS)
        if left := len(self._unsent()):
            log.warning(
                "%s",
                f"{left:,} trial{'s are' if left > 1 else ' is'} stored, but not sent to "
                f"{self.tracker}. Run the study again to send what is left. {cause}",
            )

    def _unsent(self) -> dict[str, Unsent]:
        """By the name of its note. One that had failed or was stopped is new once it is done."""
        settled, found = self.scheduler.queue.settled, dict[str, Unsent]()
        # Copies, since the driver's thread adds to them.
        for plan, search in list(self.scheduler.searches.items()):
            for draw in list(search.draws) if self.tracker in plan.study.config.loggers else ():
                prepared = draw.candidate.preparations
                for trial in (*prepared, *draw.candidate.trials()):
                    outcome = settled.get(trial)
                    if outcome and (note := f"{trial}-{outcome.state}") not in self.sent:
                        role: Role = "preparation" if trial in prepared else "trial"
                        found.setdefault(note, Unsent(trial, role, plan))
        return found

    def _send_all(self) -> bool:
        """Whether the tracker seems to be up."""
        unsent, errors = self._unsent(), 0
        for done, note in enumerate(sorted(unsent, key=self.errors.__getitem__)):
            self.activity.done, self.activity.total = done, len(unsent)
            if self.is_closed or errors == MOST_ERRORS:
                break
            try:
                self._send(unsent[note])
                self.store.write(f"{self.folder}/{note}", b"")
            except (OSError, InputError) as error:
                self.cause, errors = str(error), errors + 1
                self.errors[note] += 1
                if isinstance(error, TimeoutError):
                    break
            else:
                self.sent.add(note)
                errors = 0
        return not errors

    def _send(self, unsent: Unsent) -> None:
        if (record := self.store.record(unsent.trial, unsent.role)) is None:
            raise OSError(f"The record of {unsent.trial} is damaged or missing.")
        process = self.process = self.process or subprocess.Popen(
            [sys.executable, "-P", "-m", tracker_process.__name__, self.tracker, str(PATIENCE)],
            env=self.variables,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            text=True,
            start_new_session=True,  # away from Ctrl-C, and from a terminal to ask for a login on
        )
        assert process.stdin and process.stdout
        with suppress(BrokenPipeError):
            print(json.dumps(vars(_tracked(record, unsent.plan))), file=process.stdin, flush=True)
        if not (answer := process.stdout.readline()):
            self._end_process()
            raise TimeoutError(f"It did not take a trial within {PATIENCE} s.")
        if error := json.loads(answer):
            raise OSError(error.partition("\n")[0][:300])

    def _end_process(self) -> None:
        if self.process:
            self.process.communicate()
        self.process = None


def _tracked(record: TrialRecord, plan: CellPlan) -> TrackedTrial:
    spec, cell, history = record.spec, plan.cell, record.history
    targets = cell.target_title
    label = cell.row_title if spec.role == "trial" else spec.method.name
    tags = {"study": plan.study.name, "label": label, "targets": targets, "trial": spec.id}
    tags |= {"role": spec.role, "state": record.state}
    tags |= {"failure": record.failure.message[:1000]} if record.failure else {}
    settings = spec.model_dump(
        mode="json", include={"backbone", "train", "seed", "left_out", "cross_fit"}
    )
    for key, part in (("dataset", spec.dataset), ("method", spec.method)):
        settings[key] = part.settings | {"name": part.name}
    curves = {name: list(curve) for name, curve in named_curves(history)}
    kept = {} if record.kept is None else {k: v[record.kept :][:1] for k, v in curves.items()}
    final = {f"final/{name}": at[0] for name, at in kept.items() if at and at[0] is not None}
    return TrackedTrial(
        key=digest([spec.id, str(record.finished_at)]),
        name=f"{label[:60]}, {targets[:40]}, seed {spec.seed}, {spec.id[:8]}",
        tags=tags,
        settings=settings,
        steps=history.step,
        curves=curves,
        final=final | {"final/seconds": record.cost.seconds},
        failed=record.state == "failed",
    )
