"""`dgbench status`, as someone who logs in halfway reads it."""

import json
import re
import subprocess
import sys
import time

import pytest

from dgbench.harness import report, run, status
from dgbench.harness.console.status import as_data, print_status

PLUGIN = """
import os, time
from dgbench.harness.core import register_method
from dgbench.methods.erm import ERM

@register_method("greedy")
class Greedy(ERM):
    def setup(self):
        if self.task.seed == 1:
            raise KeyError("\\x1b[31mweights")
        raise MemoryError(f"Tried to allocate {self.task.seed + 9.5} GiB" + " and more" * 90)

@register_method("stuck")
class Stuck(ERM):
    def setup(self):
        time.sleep(0.3)
        while self.task.seed == 2:
            time.sleep(1)
"""
DRIVER = """
import json, sys
from dgbench.harness import run
from dgbench.harness.results.store import lock
lock.HEARTBEAT_SECONDS = 0.1
sys.modules["dgbench.harness.scheduling.eta"].Eta.seconds_left = lambda *_: 3600
run(json.loads(sys.argv[1]), out=sys.argv[2], in_process=True)
"""


@pytest.fixture
def shown(capsys, monkeypatch):
    def show(folder):
        monkeypatch.setenv("COLUMNS", "80")
        capsys.readouterr()
        print_status(status(folder), "out")
        text = capsys.readouterr().out
        assert max(map(len, text.splitlines())) <= 80 and "\x1b" not in text
        return text

    return show


def test_a_run_that_is_under_way_and_then_killed(slab, tmp_path, shown):
    (tmp_path / "faulty.py").write_text(PLUGIN)
    keys = {"methods": ["erm", "greedy", "stuck"], "plugins": [str(tmp_path / "faulty.py")]}
    study, out = slab(seeds=3, retries=0, **keys), tmp_path / "out"
    driver = subprocess.Popen([sys.executable, "-c", DRIVER, json.dumps(study), out])
    try:
        states = []
        while sorted(states) != ["done"] * 5 + ["failed"] * 3 + ["running"]:
            assert driver.poll() is None
            time.sleep(0.3)
            states = status(out).trials["state"] if any(out.glob("studies/*.json")) else []
        text, found = shown(out), as_data(status(out))
    finally:
        driver.kill()
        driver.wait()

    assert re.match(r"Running on \S+ for 0:\d\d:\d\d; about [01]:\d\d:\d\d left\.", text)
    assert "Trials: 5 done, 3 failed, 1 running (88% of 9)" in text
    assert re.search(r"(?s)2 failed, of greedy.*MemoryError.*1 failed, of greedy.*KeyError", text)
    assert found["running"] and 3000 < found["seconds_left"] <= 3600
    assert {row["label"]: row["seeds"] for row in found["leaders"]} == {"erm": 3, "stuck": 2}

    text, found = shown(out), as_data(status(out))
    assert re.match(r"The run on \S+ died", text) and "To carry on: dgbench run out" in text
    assert "1 pending" in text and not found["running"] and found["seconds_left"] is None


@pytest.mark.parametrize("metric", ["accuracy", "log_loss"])
def test_the_leaders_are_the_reports(slab, tmp_path, shown, metric):
    train = {"steps": 4, "batch_size": 32, "lr": {"loguniform": [0.001, 0.5]}}
    study = slab(
        datasets=[{"name": "rotated_digits", "objects": 50, "targets": "each"}],
        methods=["constant", "erm", "coral"],
        train=train,
        search={"samples": 2, "mode": "once"},
        metrics=[metric],
        stable_features=False,
        seeds=2,
    )
    run(study, out=tmp_path, in_process=True)
    rows = report(tmp_path).query("domain == 'average' and metric == @metric")
    expected = rows.set_index("label")["mean"].sort_values(ascending=metric == "log_loss")
    found = status(tmp_path).leaders.set_index("label")["held_out"]
    assert found.to_dict() == pytest.approx(expected.to_dict(), rel=1e-5)
    assert list(found) == pytest.approx(list(expected), rel=1e-5)
    assert shown(tmp_path).startswith("Every trial has ended.")

    for trial in status(tmp_path).trials.query("label == 'erm'").itertuples():
        if trial.targets != ["30"] or trial.seed in (0, 1):  # only one target's search is left
            (tmp_path / "trials" / f"{trial.id}.json").unlink()
    found = status(tmp_path).leaders.set_index("label")
    assert list(found["targets"]) == [["30"]] * 3
    assert found["seeds"].to_dict() == {"constant": 2, "coral": 2, "erm": 1}


def test_studies_in_one_folder_lead_as_the_report_pools_them(slab, tmp_path):
    first = slab(methods=["erm", "coral"], seeds=2, stable_features=False)
    slower = {"name": "coral", "train": {"lr": 1e-6}}
    second = first | {"methods": ["erm", slower]}
    run(first, second, out=tmp_path, in_process=True)
    rows = report(tmp_path).query("metric == 'accuracy'").drop_duplicates("label", keep="last")
    found = status(tmp_path).leaders.set_index("label")
    assert list(found["seeds"]) == [2] * 3
    assert found["held_out"].to_dict() == pytest.approx(rows.set_index("label")["mean"].to_dict())
