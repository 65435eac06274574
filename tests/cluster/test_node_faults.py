"""Workers, match actors and nodes that die, and trials that fail."""

import json
import sys

import pytest

from dgbench.harness import status

pytestmark = pytest.mark.ray

# A cloud's notice that it takes a node back, with a deadline that has passed.
PREEMPT = """
import sys
from ray._raylet import GcsClient
from ray.core.generated.autoscaler_pb2 import DRAIN_NODE_REASON_PREEMPTION
gcs = GcsClient(address=sys.argv[1])
for node in gcs.get_all_node_info().values():
    if node.node_name == sys.argv[2] and node.state == node.ALIVE:
        assert gcs.drain_node(node.node_id.hex(), DRAIN_NODE_REASON_PREEMPTION, "spot", 1)[0]
"""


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


def test_a_search_outlives_a_node_and_then_its_driver_and_uses_a_new_node(
    lab, cluster, assert_undisturbed
):
    first, second = (f"phase2-seed0-penalty{penalty}" for penalty in (0.2, 1))
    lab.gates.close(first, second)
    driver = cluster.run(lab)
    lost, _ = cluster.find(lab.gates.reached(first, driver)[0])
    cluster.remove(lost)
    lab.gates.open(first)
    lab.gates.reached(second, driver)
    driver.kill()
    finished = lab.records()

    driver = cluster.run(lab)
    lab.gates.reached(second, driver, times=2)  # which holds the one GPU that is left
    cluster.add("new")
    driver.until(lambda: len(lab.records()) == 17, "the new node has run all other trials")
    lab.gates.open(second)
    driver.ends()
    assert_undisturbed(lab.out)
    assert finished and all(record in lab.records() for record in finished)


def test_a_node_that_is_preempted_costs_no_retry(lab, cluster):
    lab.gates.close("witness")
    study = {"methods": ["witness"], "seeds": 1, "stable_features": False, "retries": 0}
    driver = cluster.run(lab, study=study)
    lost, _ = cluster.find(lab.gates.reached("witness", driver)[0])
    lab.start(sys.executable, "-c", PREEMPT, cluster.address, lost, **cluster.shared).ends()
    cluster.remove(lost)
    lab.gates.open("witness")
    driver.ends()
    assert [record.state for record in lab.records()] == ["done"]


def test_trials_give_way_when_the_node_of_their_banks_is_lost(lab, cluster, assert_undisturbed):
    """What is left has room for one trial and its bank, and two trials hold a half each."""
    for name in ("left", "right"):
        cluster.remove(name)
    cluster.add("one", cpus=1, gpus=1)
    cluster.add("two", cpus=1, gpus=1)
    cluster.add("banks", cpus=3, gpus=0)
    cluster.ready()
    gates = [f"phase1-seed{seed}-epoch2" for seed in range(3)]
    lab.gates.close(*gates)
    driver = cluster.run(lab, study={"resources": {"bank": {"cpus": 1}}})
    driver.until(lambda: sum(map(bool, map(lab.gates.arrivals, gates))) == 2, "two wait")
    assert len(cluster.nodes["banks"].titled("ray::MatchActor")) == 2
    cluster.remove("banks")
    lab.gates.open(*gates)
    driver.ends()
    assert_undisturbed(lab.out)


def test_failing_trials_are_retried_reported_and_taken_up_by_the_next_run(lab, cluster):
    faults = ["raises", "dies", "hoards", "exits"]
    study = {"methods": [*faults, "erm"], "seeds": 1, "retries": 1, "stable_features": False}
    lab.gates.close(*faults)
    driver = cluster.run(lab, study=study).ends(1)
    assert "4 failed" in driver.stderr and "Traceback" not in driver.stderr
    assert "failed" in driver.stdout
    assert [len(lab.gates.arrivals(fault)) for fault in faults] == [2] * 4

    listed = json.loads(lab.dgbench("status", lab.out, "--json").ends().stdout)["trials"]
    trials = {trial["method"]: trial for trial in listed}
    assert [trial["state"] for trial in trials.values()] == ["failed"] * 4 + ["done"]
    assert trials["raises"]["error"] == "ZeroDivisionError: a bug in the method"
    assert "--in-process" in trials["raises"]["advice"]
    assert "died" in trials["dies"]["error"] and "memory" in trials["dies"]["advice"]
    assert trials["hoards"]["advice"].startswith("Out of memory. Lower train.batch_size")
    assert "sys.exit(0)" in trials["exits"]["error"]
    failures = {record.spec.method.name: record.failure for record in lab.records()}
    assert "probes.py" in failures["raises"].traceback
    assert [failures[fault].attempts for fault in faults] == [2] * 4

    lab.gates.open(*faults)
    lab.run("--in-process", study=study).ends()
    after = status(lab.out).trials.set_index("method")
    assert set(after["state"]) == {"done"}
    assert after.loc["erm", "finished_at"] == trials["erm"]["finished_at"]
