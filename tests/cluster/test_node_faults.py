"""Workers, match actors and nodes that die, and trials that fail."""

import json

import pytest

from dgbench.harness import status

pytestmark = pytest.mark.ray


def test_phase_1_outlives_its_worker_its_match_actor_and_its_node(lab, cluster, assert_undisturbed):
    cluster.add("spare")
    cluster.ready()
    gates = [f"phase1-seed0-epoch{epoch}" for epoch in (2, 4, 6)]
    lab.gates.close(*gates)
    driver = cluster.run(lab, study={"retries": 3})

    _, worker = cluster.find(lab.gates.reached(gates[0], driver)[0])
    worker.kill()
    lab.gates.open(gates[0])

    node, _ = cluster.find(lab.gates.reached(gates[1], driver)[0])
    (match_actor,) = cluster.nodes[node].titled("ray::MatchActor")
    match_actor.kill()
    lab.gates.open(gates[1])

    node, _ = cluster.find(lab.gates.reached(gates[2], driver)[0])
    cluster.remove(node)
    lab.gates.open(gates[2])

    driver.ends()
    assert_undisturbed(lab.out)
    phase1 = next(record for record in lab.records("preparation") if record.spec.seed == 0)
    assert phase1.resumed_at == [phase1.planned_steps * epoch // 8 for epoch in (2, 4, 6)]
    assert all("trials and preparations" in line for line in driver.stderr.splitlines())


def test_a_trial_gives_way_when_the_node_of_its_bank_is_lost(lab, cluster, assert_undisturbed):
    """Phase 1 trains on one node and has its bank on another. What is left has room for both only
    the other way round, so Ray alone would wait for ever to replace the bank."""
    for name in ("left", "right"):
        cluster.remove(name)
    cluster.add("cpu", cpus=2, gpus=0)
    cluster.add("gpu", cpus=0, gpus=1)
    cluster.ready()
    gate = "phase1-seed0-epoch2"
    lab.gates.close(gate)
    resources = {"cpus": 2, "gpus": 0, "bank": {"gpus": 1}}
    driver = cluster.run(lab, study={"resources": resources})
    lab.gates.reached(gate, driver)
    cluster.remove("gpu")
    lab.gates.open(gate)
    cluster.add("left")
    driver.ends()
    assert_undisturbed(lab.out)


def test_failing_trials_are_retried_reported_and_taken_up_by_the_next_run(lab, cluster):
    faults = ["raises", "dies", "hoards"]
    study = {"methods": [*faults, "erm"], "seeds": 1, "retries": 1, "stable_features": False}
    lab.gates.close(*faults)
    driver = cluster.run(lab, study=study).ends(1)
    assert "3 failed" in driver.stderr and "Traceback" not in driver.stderr
    assert "failed" in driver.stdout
    assert [len(lab.gates.arrivals(fault)) for fault in faults] == [2, 2, 2]

    listed = json.loads(lab.dgbench("status", lab.out, "--json").ends().stdout)["trials"]
    trials = {trial["method"]: trial for trial in listed}
    assert [trial["state"] for trial in trials.values()] == ["failed", "failed", "failed", "done"]
    assert trials["raises"]["error"] == "ZeroDivisionError: a bug in the method"
    assert "--in-process" in trials["raises"]["advice"]
    assert "died" in trials["dies"]["error"] and "memory" in trials["dies"]["advice"]
    assert trials["hoards"]["advice"].startswith("Out of memory. Lower train.batch_size")
    failures = {record.spec.method.name: record.failure for record in lab.records()}
    assert "probes.py" in failures["raises"].traceback
    assert [failures[fault].attempts for fault in faults] == [2, 2, 2]

    lab.gates.open(*faults)
    lab.run("--in-process", study=study).ends()
    after = status(lab.out).trials.set_index("method")
    assert set(after["state"]) == {"done"}
    assert after.loc["erm", "finished_at"] == trials["erm"]["finished_at"]
