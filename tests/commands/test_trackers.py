"""A real MLflow store, offline W&B runs, and trackers on ports of this test's own."""

import json
import os
import socket
import struct
import sys

import pytest

from dgbench.harness import InputError, run
from dgbench.harness.commands import trackers
from dgbench.harness.reporting.api import write_outputs
from dgbench.harness.results.store import Store

BROKEN = """
from dgbench.harness.core import register_method
from dgbench.methods.erm import ERM
import os

@register_method("broken")
class Broken(ERM):
    def setup(self):
        if "BREAK" in os.environ:
            raise ZeroDivisionError("a bug")
"""


@pytest.fixture(autouse=True)
def local_trackers(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith(("MLFLOW_", "WANDB_"))]:
        monkeypatch.delenv(name)
    variables = {
        "MLFLOW_TRACKING_URI": f"sqlite:///{tmp_path}/mlflow.db",
        "MLFLOW_DISABLE_TELEMETRY": "true",
        "WANDB_MODE": "offline",
        "WANDB_ERROR_REPORTING": "false",
        **{f"WANDB_{kind}DIR": str(tmp_path) for kind in ("", "CACHE_", "CONFIG_", "DATA_")},
    }
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def port():
    """Bound, so that nobody else has it. It refuses connections until it listens."""
    with socket.socket() as port:
        port.bind(("127.0.0.1", 0))
        yield port


def point_mlflow_at(port, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{port.getsockname()[1]}")
    monkeypatch.setenv("no_proxy", "127.0.0.1")


def mlflow_runs():
    from mlflow import MlflowClient

    client = MlflowClient(os.environ["MLFLOW_TRACKING_URI"])
    return client, client.search_runs([client.get_experiment_by_name("dgbench").experiment_id])


def wandb_records(file):
    """Its log is LevelDB's: blocks of 32 kB, in which a record may come in parts."""
    from wandb.proto.wandb_internal_pb2 import Record

    content, at, parts = file.read_bytes(), 7, b""
    while at < len(content):
        if (room := -at % 2**15) < 7:
            at += room
        _, size, kind = struct.unpack_from("<IHB", content, at)
        parts += content[at + 7 : (at := at + 7 + size)]
        if kind in (1, 4):  # whole, or last
            yield Record.FromString(parts)
            parts = b""


def plain(items):
    return {item.key or ".".join(item.nested_key): json.loads(item.value_json) for item in items}


def warnings(caplog):
    return [message for message in caplog.messages if "sent" in message]


def test_mlflow_gets_each_trial_once_over_retries_and_resumed_runs(
    slab, train, records, tmp_path, monkeypatch, caplog
):
    rows = [f"{i * 37 % 61}.5,{i % 2},{['<50', '>50', '../x/'][i % 3]}" for i in range(60)]
    (tmp_path / "t.csv").write_text("\n".join(["x,label,domain", *rows]))
    (tmp_path / "broken.py").write_text(BROKEN)
    table = {"name": "table", "path": "t.csv", "targets": ["../x/"]}
    study = slab(datasets=[table], methods=["erm", "broken"], plugins=["broken.py"])
    monkeypatch.setenv("BREAK", "1")
    store = train(study)
    ids, erm = store.ids(), next(one for one in records(store) if one.state == "done")

    assert train(study | {"loggers": ["mlflow"]}).ids() == ids
    client, runs = mlflow_runs()
    assert sorted(one.info.status for one in runs) == ["FAILED", "FINISHED"]
    (sent,) = (one for one in runs if one.data.tags["trial"] == erm.spec.id)
    assert (sent.data.params["train.lr"], sent.data.params["method.name"]) == ("0.1", "erm")
    losses = client.get_metric_history(sent.info.run_id, "train/loss")
    assert [(one.step, one.value) for one in losses] == list(
        zip(erm.history.step, erm.history.loss, strict=True)
    )
    for part, domain, key in [
        ("validation", "<50", "_3c_50"),
        ("validation", ">50", "_3e_50"),
        ("target", "../x/", "_2e_./x_2f_"),
    ]:
        score = erm.history.metrics["accuracy"][part][domain][erm.kept]
        assert sent.data.metrics[f"final/{part}_accuracy/{key}"] == score

    monkeypatch.delenv("BREAK")
    (note,) = (tmp_path / "out/loggers").glob("*/*-done")
    note.unlink()  # as if the run was killed between the sending and the note
    train(study | {"loggers": ["mlflow"]})
    states = sorted((one.data.tags["label"], one.data.tags["state"]) for one in mlflow_runs()[1])
    assert states == [("broken", "done"), ("broken", "failed"), ("erm", "done")]
    assert warnings(caplog) == []


def test_wandb_gets_trials_and_preparations_once(slab, train, records, tmp_path, caplog):
    method = {"name": "matchdg", "phase1": {"epochs": 1}}
    for _ in range(2):
        store = train(slab(methods=[method], loggers="wandb"))
    stored = {one.spec.id: one for one in records(store) + records(store, "preparation")}
    files = list(tmp_path.glob("wandb/offline-run-*/*.wandb"))
    assert len(files) == len(stored) == 2 and warnings(caplog) == []
    for file in files:
        logged = list(wandb_records(file))
        (config,) = (plain(one.run.config.update) for one in logged if one.HasField("run"))
        record = stored.pop(config["trial"])
        assert config["train"] == record.spec.train
        rows = [plain(one.history.item) for one in logged if one.HasField("history")]
        assert [row["_step"] for row in rows] == record.history.step
        assert [row.get("train/loss") for row in rows] == record.history.loss
        summary = plain(item for one in logged for item in one.summary.update)
        assert summary["final/train/loss"] == record.history.loss[record.kept]


@pytest.mark.parametrize(("hangs", "cause"), [(False, "API request"), (True, "within 15 s")])
def test_a_tracker_that_is_down_loses_nothing(
    slab, train, records, port, monkeypatch, caplog, hangs, cause
):
    point_mlflow_at(port, monkeypatch)
    if hangs:
        port.listen()
        monkeypatch.setattr(trackers, "PATIENCE", 15)
    store = train(slab(seeds=4, loggers=["mlflow"]))
    assert [record.state for record in records(store)] == ["done"] * 4
    (warning,) = warnings(caplog)
    assert warning.startswith("4 trials are stored, but not sent to mlflow.") and cause in warning
    assert store.names("loggers") == []  # so the next run sends them


def test_a_results_folder_sends_nothing_unasked(slab, train, tmp_path, monkeypatch, caplog):
    asked = []
    monkeypatch.setattr(trackers.Sender, "_send", lambda self, _: asked.append(self.tracker))
    grid = {"name": "erm", "train": {"lr": {"grid": [0.1, 0.2]}}}
    out = tmp_path / "out"
    with monkeypatch.context() as unpatched:
        unpatched.setattr("dgbench.harness.commands.run.write_outputs", write_outputs)
        train(slab(methods=[grid], loggers=["mlflow", "wandb"]))
    assert set(asked) == {"mlflow", "wandb"}
    for note in out.glob("loggers/*/*"):
        note.unlink()
    asked.clear()

    (winners,) = out.glob("winners/*.yaml")
    train(winners, out="again")
    train(out, out="copy", overrides=["loggers.0=mlflow"])
    train(out)
    assert asked == [] and len(warnings(caplog)) == 3
    train(out, overrides=["loggers=wandb"])
    assert asked == ["wandb"] * 2


def test_a_missing_package_is_refused_before_training(slab, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "wandb", None)
    with pytest.raises(InputError, match=r"pip install 'dgbench\[wandb\]'"):
        run(slab(loggers=["wandb"]), out=tmp_path / "out")
    assert not Store(tmp_path / "out").ids()
