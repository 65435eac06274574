"""A process that gives finished trials to a tracker, through Ray's integration with it.

It reads one trial a line, and answers each with null or an error. It starts no Ray. Ray's Tune
callbacks would talk to the tracker from the driver's own loop, where one that hangs stops a study.
"""

import json
import os
import re
import signal
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from dgbench.harness.core.hashing import digest

LONGEST_KEY = 230  # MLflow takes 250
EXIT_SECONDS = 10


@dataclass(frozen=True)
class TrackedTrial:
    key: str  # the same when a record is sent again, after a first try was cut short
    name: str
    tags: dict[str, str]
    settings: dict[str, Any]
    steps: list[int]
    curves: dict[str, list[float | None]]
    final: dict[str, float]
    failed: bool

    def evaluations(self) -> Iterator[tuple[int, dict[str, float]]]:
        for i, step in enumerate(self.steps):
            reached = ((name, curve[i]) for name, curve in self.curves.items() if i < len(curve))
            yield step, {name: value for name, value in reached if value is not None}


def to_mlflow(trial: TrackedTrial) -> None:
    import mlflow
    from ray.air.integrations.mlflow import setup_mlflow
    from ray.tune.utils import flatten_dict

    setup_mlflow(
        tracking_uri=mlflow.get_tracking_uri(),
        experiment_name=os.environ["MLFLOW_EXPERIMENT_NAME"],
        create_experiment_if_not_exists=True,
        run_name=trial.name,
        tags=trial.tags | {"record": trial.key},
    )
    run = mlflow.active_run()
    assert run is not None
    with run:
        # In batches: Ray would make a request for each value.
        mlflow.log_params(_mlflow_keys(flatten_dict(trial.settings, delimiter=".")))
        for step, values in trial.evaluations():
            mlflow.log_metrics(_mlflow_keys(values), step)
        mlflow.log_metrics(_mlflow_keys(trial.final))
        mlflow.end_run("FAILED" if trial.failed else "FINISHED")
    client = mlflow.MlflowClient()
    for other in client.search_runs([run.info.experiment_id], f"tags.record = '{trial.key}'"):
        if other.info.run_id != run.info.run_id:
            client.delete_run(other.info.run_id)


def _mlflow_keys(values: dict[str, Any]) -> dict[str, Any]:
    """MLflow refuses most punctuation, and odd paths. Domains `<50` and `>50` must stay apart."""

    def allowed(key: str) -> str:
        key = re.sub(r"[^\w./ -]|(?<=/)[./]|/$", lambda match: f"_{ord(match[0]):x}_", key)
        return key if len(key) <= LONGEST_KEY else key[:LONGEST_KEY] + digest(key)

    return {allowed(key): value for key, value in values.items()}


def to_wandb(trial: TrackedTrial) -> None:
    import wandb
    from ray.air.integrations.wandb import setup_wandb

    # Its machine, code and console are this process's, and say nothing of the trial.
    settings = wandb.Settings(
        x_disable_stats=True,
        x_disable_meta=True,
        x_save_requirements=False,
        disable_git=True,
        save_code=False,
        console="off",
    )
    run = setup_wandb(
        trial.settings | trial.tags,
        trial_id=trial.key,
        trial_name=trial.name,
        resume="allow",
        settings=settings,
    )
    for step, values in trial.evaluations():
        run.log(values, step=step, commit=True)
    run.summary.update(trial.final)
    run.finish(exit_code=int(trial.failed))


def main(tracker: str, patience: int) -> None:
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # the libraries print
    send = {"mlflow": to_mlflow, "wandb": to_wandb}[tracker]
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    for line in sys.stdin:
        signal.alarm(patience)  # ends this process wherever it hangs, even with its driver gone
        try:
            send(TrackedTrial(**json.loads(line)))
            answer = None
        except Exception as error:
            answer = f"{type(error).__name__}: {error}"
        signal.alarm(0)
        print(json.dumps(answer), file=answers, flush=True)
    signal.alarm(EXIT_SECONDS)


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
