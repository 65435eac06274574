"""The Ray that dgbench starts for itself."""

import contextlib
import ipaddress
import os
import re
import shutil
import subprocess
import sys
import time
from types import SimpleNamespace

import psutil
import pytest

from dgbench.harness import InputError, run, status
from dgbench.harness.cluster.session import Head, local_ray
from dgbench.harness.results.leaderboard import Leaderboard

pytestmark = pytest.mark.ray

NETWORK_CALLS = "trace=bind,connect,sendto,sendmsg,sendmmsg"
STRACE = ["strace", "-f", "--seccomp-bpf", "-qq", "-s0", "-e", NETWORK_CALLS, "-o"]
CLIENT = """
import sys
from ray._raylet import GcsClient
print(len(GcsClient(address=sys.argv[1]).get_all_node_info()), "node")
"""
TWO_SEARCHES = """
import os, sys
import ray  # before dgbench, as in a notebook
from dgbench.harness import run

before = dict(os.environ)
for algorithm in ("random", "optuna"):
    result = run(sys.argv[1], out=algorithm, overrides=[f"search.algorithm={algorithm}"])
    assert not result.failed and not ray.is_initialized()
assert not [name for name in os.environ.keys() - before.keys() if "RAY_AUTH" in name]
assert os.environ["HOME"] == before["HOME"]
"""
READS_INPUT = """
import sys
from dgbench.harness.cluster.session import local_ray
with local_ray():
    import ray
    print(repr(ray.get(ray.remote(lambda: sys.stdin.read()).remote())))
"""
ON_ONE_CORE = """
import os
os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
from dgbench.harness.cluster.session import local_ray
with local_ray():
    import ray
    print(ray.cluster_resources()["CPU"])
"""


def traced(log):
    """The command to run a program under, or none where strace cannot run."""
    works = shutil.which("strace") and not subprocess.run([*STRACE, log, "true"]).returncode
    return [*STRACE, log] if works else []


def is_loopback(text):
    address = ipaddress.ip_address(text)
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback


def addresses_in(log):
    found = set(re.findall(r'(?:inet_addr\(|inet_pton\(AF_INET6, )"([^"]+)"', log.read_text()))
    assert found
    return found


@pytest.fixture(scope="module")
def watched(module_lab, undisturbed):
    """One run, looked at while its phase 1 waits."""
    lab, gate = module_lab, "phase1-seed0-epoch2"
    lab.gates.close(gate)
    under = traced(lab.folder / "trace")
    driver = lab.run(under=under)
    lab.gates.reached(gate, driver)

    listeners = {}
    for process in driver.family():
        try:
            sockets = process.net_connections("inet")
            bound = [s.laddr for s in sockets if s.status in (psutil.CONN_LISTEN, psutil.CONN_NONE)]
            listeners |= dict.fromkeys(bound, process)
        except psutil.NoSuchProcess:
            continue
    port, server = next((at.port, p) for at, p in listeners.items() if p.name() == "gcs_server")
    token = {key: value for key, value in server.environ().items() if key.startswith("RAY_AUTH")}
    clients = [
        lab.start(
            *(sys.executable, "-c", CLIENT, f"127.0.0.1:{port}"),
            RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",
            **credentials,
        )
        for credentials in (token, {})
    ]
    for client in clients:
        client.process.wait(timeout=300)

    lab.gates.open(gate)
    driver.ends()
    phase1_passes = [len(lab.gates.arrivals(f"phase1-seed{seed}-epoch1")) for seed in range(3)]
    return SimpleNamespace(**locals())


def test_it_listens_on_loopback_only(watched):
    assert len(watched.listeners) >= 4  # the GCS, the raylet, the driver and a worker
    assert [at for at in watched.listeners if not is_loopback(at.ip)] == []


def test_it_refuses_a_client_without_the_token(watched):
    with_token, without = watched.clients
    assert with_token.ends(0).stdout == "1 node\n"
    assert "token" in without.ends(1).stderr.lower()


def test_it_contacts_no_other_address(watched):
    if not watched.under:
        pytest.skip("needs strace")
    assert all(map(is_loopback, addresses_in(watched.lab.folder / "trace")))


def test_it_leaves_nothing_in_the_home_folder_and_no_process(watched):
    assert list(watched.lab.home.rglob("*")) == []
    watched.driver.leaves_no_process()


def test_it_prints_progress_and_tables_only(watched):
    progress = r"\d+/21 trials and preparations(, about \S+ left)?"
    assert all(re.fullmatch(progress, line) for line in watched.driver.stderr.splitlines())
    assert watched.driver.stdout.startswith("slab, mlp: ")
    assert "\nHeld-out accuracy" in watched.driver.stdout


def test_its_log_has_a_line_before_torch_is_imported(lab, tmp_path):
    (tmp_path / "torch.py").write_text("import os; os._exit(9)")
    path = os.pathsep.join([str(tmp_path), *filter(None, [os.environ.get("PYTHONPATH")])])
    assert lab.run(PYTHONPATH=path).ends(9)._logs[1].read_text().endswith("] Loading PyTorch\n")


def test_it_gives_the_results_of_in_process(watched, assert_undisturbed):
    assert_undisturbed(watched.lab.out)


def test_five_penalties_cost_one_phase_1(watched):
    found = status(watched.lab.out)
    assert (found.trials["method"] == "gated_matchdg").sum() == 5 * 3
    assert len(found.preparations) == 3
    assert watched.phase1_passes == [1, 1, 1]


def test_a_second_run_needs_no_ray_and_prints_the_same(watched, tmp_path):
    (tmp_path / "ray.py").write_text("raise SystemExit('Ray was imported')")
    before = watched.lab.records()
    path = os.pathsep.join([str(tmp_path), *filter(None, [os.environ.get("PYTHONPATH")])])
    again = watched.lab.run(PYTHONPATH=path).ends()
    assert again.stdout == watched.driver.stdout
    assert watched.lab.records() == before


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs CPU affinity")
def test_it_counts_only_the_cores_that_it_may_use(lab):
    assert lab.start(sys.executable, "-c", ON_ONE_CORE).ends().stdout == "1.0\n"


def test_a_trial_that_asks_a_question_does_not_wait_for_an_answer(lab):
    assert lab.start(sys.executable, "-c", READS_INPUT).ends().stdout == "''\n"


def test_one_process_runs_asha_and_then_optuna(lab):
    study = lab.study(
        methods=["erm"],
        train={"epochs": 9, "batch_size": 32, "lr": {"loguniform": [1e-4, 0.3]}},
        search={"samples": 14, "scheduler": "asha"},
        stable_features=False,
        seeds=1,
    )
    # As long as on macOS or under Slurm: too long for a socket's name.
    scratch = lab.folder / ("scratch" * 8)
    scratch.mkdir()
    under = traced(lab.folder / "trace")
    lab.start(*under, sys.executable, "-c", TWO_SEARCHES, study, TMPDIR=str(scratch)).ends()

    for algorithm in ("random", "optuna"):
        records = lab.records(out=lab.folder / algorithm)
        assert len({record.spec.train["lr"] for record in records}) == 14
        epochs = {(record.state, len(record.history.step)) for record in records}
        assert {("done", 9)} < epochs <= {("done", 9), ("stopped", 1), ("stopped", 3)}
    assert list((lab.folder / "optuna" / "draws").iterdir())
    if under:
        assert all(map(is_loopback, addresses_in(lab.folder / "trace")))


def test_a_start_that_fails_is_explained(monkeypatch, tmp_path):
    (tmp_path / "ray.py").write_text("raise Exception('The node timed out during startup.')")
    with monkeypatch.context() as patch:
        patch.setenv("PYTHONPATH", str(tmp_path))
        head = Head()
    with pytest.raises(OSError, match=r"(?s)timed out.*--in-process"), local_ray(head):
        pass


def test_it_starts_while_the_data_loads_and_ends_if_that_is_refused(slab, tmp_path, monkeypatch):
    home, started = os.environ["HOME"], []

    def refuse(study):
        deadline = time.monotonic() + 120
        while "raylet" not in {one.info["name"] for one in started}:
            assert time.monotonic() < deadline and os.environ["HOME"] == home
            time.sleep(0.2)
            own = set(psutil.Process().children(recursive=True)) - before
            started[:] = (one for one in psutil.process_iter(["name"]) if one in own)
        raise InputError("The data is bad.")

    before = set(psutil.Process().children(recursive=True))
    monkeypatch.setattr("dgbench.harness.commands.run.load_scenarios", refuse)
    with pytest.raises(InputError, match="is bad"):
        run(slab(), out=tmp_path / "out")
    deadline = time.monotonic() + 60
    for process in started:
        with contextlib.suppress(psutil.NoSuchProcess):
            while process.status() != psutil.STATUS_ZOMBIE:
                assert time.monotonic() < deadline
                time.sleep(0.1)


def test_a_dry_run_starts_no_ray(slab, tmp_path, monkeypatch):
    monkeypatch.setattr("dgbench.harness.commands.run.Head", pytest.fail)
    assert "1 to run" in run(slab(), out=tmp_path, dry_run=True).text()


def test_a_worker_is_replaced_after_a_cuda_error(lab):
    cores = len(os.sched_getaffinity(0))  # so that there is one worker at a time
    methods = {"methods": ["spoils", "erm"], "seeds": 1, "stable_features": False}
    lab.run(study=methods | {"retries": 0, "resources": {"cpus": cores}}).ends(1)
    trials = status(lab.out).trials.set_index("method")
    assert trials["state"].to_dict() == {"spoils": "failed", "erm": "done"}
    assert "device-side assert" in trials.loc["spoils", "error"]


def test_a_race_of_seeds_goes_through_ray_as_it_does_in_process(slab, train, tmp_path, monkeypatch):
    monkeypatch.setattr(Leaderboard, "seeds_wanted", lambda _: {"erm": 4})
    study = slab(methods=["erm", "constant"], seeds={"auto": 4})
    trials = status(run(study, out=tmp_path / "ray").out).trials
    assert list(trials["state"]) == ["done"] * 7 and set(trials["id"]) == train(study).ids()
