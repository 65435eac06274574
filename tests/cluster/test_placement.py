"""Trials and match actors on a cluster with logical GPUs, and the check from every node."""

import re
import shutil
from collections import Counter
from pathlib import Path

import pytest

from dgbench.harness import status

pytestmark = pytest.mark.ray

WITNESSES = {"methods": ["witness"], "stable_features": False}


def places(lab):
    """How many trials ran at each node:GPU."""
    return Counter(record.notes[0] for record in lab.records())


def test_a_plugin_that_no_node_can_see_gets_a_whole_gpu_on_each(lab, cluster):
    plugin = Path(shutil.copy(Path(__file__).with_name("probes.py"), cluster.driver_only))
    lab.gates.close("witness")
    driver = cluster.run(lab, study=WITNESSES | {"plugins": [str(plugin)]})
    lab.gates.reached("witness", driver, times=2)
    states = Counter(status(lab.out).trials["state"])
    assert states == {"running": 2, "pending": 1}  # though two CPUs are free
    lab.gates.open("witness")
    driver.ends()

    assert places(lab).keys() == {"left:0", "right:0"}
    assert [record.cost.gpus for record in lab.records()] == [1, 1, 1]
    if cluster.can_mount:
        assert all(Path(record.notes[1]) != plugin for record in lab.records())


def test_half_gpus_by_ray_address(lab, cluster):
    lab.gates.close("witness")
    study = WITNESSES | {"seeds": 4, "resources": {"gpus": 0.5}}
    driver = cluster.run(lab, study=study, RAY_ADDRESS=cluster.address)
    lab.gates.reached("witness", driver, times=4)
    lab.gates.open("witness")
    driver.ends()
    assert places(lab) == {"left:0": 2, "right:0": 2}


def test_small_trials_share_gpus_and_one_that_outgrows_its_share_runs_alone(lab, cluster):
    lab.gates.close("sized-gpus", "outgrows-0.5")
    study = WITNESSES | {"methods": ["outgrows"], "seeds": 4, "retries": 0}
    driver = cluster.run(lab, study=study)
    lab.gates.reached("outgrows-0.5", driver, times=4)  # one for each CPU
    lab.gates.open("outgrows-0.5")
    driver.ends()
    ends = {record.spec.seed: (record.state, record.cost.gpus) for record in lab.records()}
    assert ends == {0: ("done", 1), 1: ("done", 0.5), 2: ("done", 0.5), 3: ("done", 0.5)}


def test_bank_shards_on_gpus_cannot_deadlock_a_full_cluster(lab, cluster, assert_undisturbed):
    """Three phase 1s want 3 GPUs of the 2. Their trainers alone would fit, and starve the banks."""
    resources = {"cpus": 2, "gpus": 0.5, "bank": {"shards": 2, "gpus": 0.25}}
    gate = "phase1-seed0-epoch2"
    lab.gates.close(gate)
    driver = cluster.run(lab, study={"resources": resources})
    lab.gates.reached(gate, driver)
    assert len(cluster.titled("ray::MatchActor")) >= 2
    lab.gates.open(gate)
    driver.ends()
    assert_undisturbed(lab.out)


def test_a_request_too_large_is_refused_or_waits_for_a_node(lab, cluster):
    study = WITNESSES | {"seeds": 1, "resources": {"gpus": 2}}
    refusal = cluster.run(lab, study=study).ends(2).stderr
    assert "asks for 1 CPUs and 2 GPUs, and no node can meet that" in refusal
    assert "resources.autoscale" in refusal

    driver = cluster.run(lab, "--set", "resources.autoscale=true", study=study)
    driver.until(lambda: "0/1 trials" in driver.stderr, "it waits")
    cluster.add("large", cpus=1, gpus=2)
    driver.ends()
    assert places(lab) == {"large:0,1": 1}


def test_nodes_without_the_data_or_the_output_folder_are_named(lab, cluster, needs_mounts):
    table = cluster.hidden_from("left") / "table.csv"
    rows = [f"{row * 37 % 60}.5,{row % 2},{'abc'[row % 3]}" for row in range(60)]
    table.write_text("\n".join(["x,label,domain", *rows]))
    out = cluster.hidden_from("right") / "out"
    study = WITNESSES | {"datasets": [{"name": "table", "path": str(table)}]}
    error = cluster.run(lab, study=study, out=out).ends(2).stderr

    problems = dict(re.findall(r"Node \S+ \((\w+), id \w+\) cannot run this study\. (.*)", error))
    assert problems.keys() == {"left", "right"}
    assert str(table) in problems["left"]
    assert f"does not see the driver's {out}" in problems["right"]
    assert lab.gates.arrivals("witness") == []


def test_no_trial_falls_to_the_cpu_without_a_word(lab, cluster):
    study = WITNESSES | {"seeds": 1}
    lab.gates.close("no-gpu-on-left")
    refusal = cluster.run(lab, study=study).ends(2).stderr  # the other node's GPU is usable
    assert re.search(r"no usable GPU on \S+ \(left, id \w+\)\. Check", refusal)

    lab.gates.close("no-gpu-on-right")
    for resources in ({"gpus": 1}, {"gpus": 0, "bank": {"gpus": 0.5}}):
        refusal = cluster.run(lab, study=study | {"resources": resources}).ends(2).stderr
        assert "(left, id" in refusal and "(right, id" in refusal
    assert lab.gates.arrivals("witness") == []

    assert "so trials train on the CPU" in cluster.run(lab, study=study).ends().stderr
    assert [record.cost.gpus for record in lab.records()] == [0]


def test_a_node_with_another_version_is_named(lab, cluster):
    package = lab.folder / "site" / "timm-0.1.dist-info"
    package.mkdir(parents=True)
    (package / "METADATA").write_text("Name: timm\nVersion: 0.1\n")
    cluster.add("dated", cpus=1, gpus=0, packages=[package.parent])
    cluster.ready()
    driver = cluster.run(lab, study=WITNESSES | {"resources": {"gpus": 0}}).ends(2)
    (error,) = driver.stderr.splitlines()
    assert re.fullmatch(r"Error: Node \S+ \(dated, id \w+\) .* It has timm 0\.1, and .*", error)
