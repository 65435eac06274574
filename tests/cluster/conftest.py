"""Real drivers and real Ray nodes, all on 127.0.0.1. Only descendants of these tests are killed."""

import contextlib
import json
import os
import re
import shlex
import shutil
import signal
import site
import socket
import subprocess
import sys
import tempfile
import time
import uuid
from pathlib import Path

import psutil
import pytest
from pandas.testing import assert_frame_equal

from dgbench.harness import report
from dgbench.harness.cluster.session import quiet_home, quiet_variables
from dgbench.harness.results.store import Store

PATIENCE = 300  # seconds; only a hang takes this long
BIN = Path(sys.executable).parent
PROBES = Path(__file__).with_name("probes.py")
UNSHARE = ["unshare", "--mount", *(["--map-root-user"] if os.geteuid() else [])]
STUDY = {
    "plugins": [str(PROBES)],
    "datasets": [{"name": "slab", "examples": 64}],
    "backbones": [{"name": "mlp", "width": 16}],
    "methods": [
        "erm",
        {
            "name": "gated_matchdg",
            "penalty": {"grid": [0.1, 0.2, 0.5, 1, 2]},
            "phase1": {"epochs": 8, "batch_size": 32, "rematch_every": 1, "lr": 0.1},
        },
    ],
    "train": {"epochs": 2, "batch_size": 32, "lr": 0.1},
    "seeds": 3,
    "checkpoint_seconds": 0,
}


def wait_until(condition, what, seconds=PATIENCE):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, f"Gave up waiting for {what}"
        time.sleep(0.1)
    return found


def python_path(*folders):
    return os.pathsep.join(filter(None, [*map(str, folders), os.environ.get("PYTHONPATH")]))


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def is_alive(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


class Program:
    """A command in a process group of its own, as a terminal starts it."""

    def __init__(self, command, variables, folder):
        self._logs = [folder / f"{uuid.uuid4().hex[:8]}.{name}" for name in ("out", "err")]
        with self._logs[0].open("w") as out, self._logs[1].open("w") as err:
            self.process = subprocess.Popen(
                [str(part) for part in command],
                env=variables,
                cwd=folder,
                stdin=subprocess.DEVNULL,
                stdout=out,
                stderr=err,
                start_new_session=True,
                # A shell's background job passes on an ignored Ctrl-C.
                preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
            )
        self._seen = {psutil.Process(self.process.pid)}

    @property
    def stdout(self):
        return self._logs[0].read_text()

    @property
    def stderr(self):
        """Without the lines that the clock alone brings."""
        return re.sub(r"(?m)^\[[\d:]+\] .*\n", "", self._logs[1].read_text())

    def family(self):
        """It and its living descendants, with those that have since lost their parent."""
        if self.process.poll() is None:
            self._seen |= set(psutil.Process(self.process.pid).children(recursive=True))
        return [process for process in self._seen if is_alive(process)]

    def titled(self, title):
        found = []
        for process in self.family():
            with contextlib.suppress(psutil.NoSuchProcess):
                found += [process] if " ".join(process.cmdline()).startswith(title) else []
        return found

    def until(self, condition, what):
        """Wait for something that should happen while it runs."""

        def happened():
            ended = self.process.poll() is not None
            found = condition()
            assert found or not ended, f"It ended before {what}:\n{self.stdout}{self.stderr}"
            return found

        return wait_until(happened, what)

    def ends(self, status=0):
        wait_until(lambda: not self.family() or self.process.poll() is not None, "its end")
        assert self.process.wait() == status, self.stdout + self.stderr
        return self

    def loses(self, *titles):
        wait_until(lambda: not any(map(self.titled, titles)), f"{titles} to end", seconds=60)

    def leaves_no_process(self):
        with contextlib.suppress(AssertionError):
            wait_until(lambda: not self.family(), "its descendants to end", seconds=90)
        assert [" ".join(process.cmdline())[:200] for process in self.family()] == []

    def kill(self):
        for process in self.family():
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
        self.process.wait()


class Gates:
    """The test's side of the gates in probes.py."""

    def __init__(self, folder):
        self.folder = folder

    def close(self, *gates):
        for gate in gates:
            (self.folder / gate).touch()

    def open(self, *gates):
        for gate in gates:
            (self.folder / gate).unlink()

    def arrivals(self, gate):
        """The id of the process behind each arrival."""
        log = self.folder / f"{gate}.log"
        return [int(pid) for pid in log.read_text().split()] if log.exists() else []

    def reached(self, gate, driver, times=1):
        driver.until(lambda: len(self.arrivals(gate)) >= times, f"{times} at the gate {gate}")
        return self.arrivals(gate)

    def reset(self):
        for file in self.folder.iterdir():
            file.unlink()


class Lab:
    """Starts programs as a user with an empty home would, and ends whatever is left of them."""

    def __init__(self, folder, variables):
        self.folder, self.home, self.programs = folder, folder / "home", []
        self.home.mkdir()
        self.variables = variables | {"HOME": str(self.home)}
        self.gates = Gates(Path(variables["TEST_GATES"]))
        self.gates.reset()
        self.out = folder / "out"

    def start(self, *command, **variables):
        self.programs.append(Program(command, self.variables | variables, self.folder))
        return self.programs[-1]

    def dgbench(self, *arguments, under=(), **variables):
        return self.start(*under, BIN / "dgbench", *arguments, **variables)

    def study(self, **changes):
        path = self.folder / "study.yaml"
        path.write_text(json.dumps(STUDY | changes))
        return path

    def run(self, *arguments, out=None, study=None, **variables):
        config = self.study(**study or {})
        return self.dgbench("run", config, "--out", out or self.out, *arguments, **variables)

    def records(self, role="trial", out=None):
        store = Store(out or self.out)
        return [store.record(trial, role) for trial in sorted(store.ids(role))]

    def close(self):
        for program in self.programs:
            program.kill()
        self.gates.reset()


class Cluster:
    """A head with no CPUs and no GPUs, and the nodes that are added to it.

    Where mounts are allowed, no node sees `driver_only`, and each misses its `hidden_from`.
    """

    def __init__(self, folder, variables, can_mount):
        self.folder, self.can_mount, self.nodes = folder, can_mount, {}
        port = free_port()
        self.address = f"127.0.0.1:{port}"
        self.driver_only = folder / "driver"
        self.driver_only.mkdir()
        self.shared = quiet_variables() | quiet_home(folder) | {"RAY_TMPDIR": str(folder)}
        # A lost node is noticed after a second, and a slow one is given a minute.
        health = {"period_ms": "200", "timeout_ms": "60000"}
        self._variables = variables | self.shared
        self._variables |= {f"RAY_health_check_{key}": value for key, value in health.items()}
        head = [
            *(BIN / "ray", "start", "--block", "--head", f"--port={port}", "--num-cpus=0"),
            *("--num-gpus=0", "--include-dashboard=false", "--object-store-memory=100000000"),
            *("--min-worker-port=0", "--max-worker-port=0", "--dashboard-agent-listen-port=0"),
            f"--ray-client-server-port={free_port()}",
        ]
        self.nodes["head"] = Program(head, self._variables, folder)

    def hidden_from(self, name):
        return self.folder / f"not-on-{name}"

    def add(self, name, cpus=2, gpus=1, packages=(), **variables):
        """Start a node, without waiting for it."""
        command = [sys.executable, PROBES.with_name("node.py"), self.address, name, cpus, gpus]
        self.hidden_from(name).mkdir(exist_ok=True)
        if self.can_mount:
            command = with_tmpfs([self.driver_only, self.hidden_from(name)], command)
        own = {"TEST_NODE": name, "DGBENCH_CACHE": str(self.folder / f"cache-{name}")}
        own["PYTHONPATH"] = python_path(PROBES.with_name("stand_in"), *packages)
        self.nodes[name] = Program(command, self._variables | own | variables, self.folder)

    def ready(self):
        for node in self.nodes.values():
            node.until(lambda node=node: "Ray runtime started" in node.stdout, "the node is up")

    def remove(self, name):
        self.nodes.pop(name).kill()

    def titled(self, title):
        return [process for node in self.nodes.values() for process in node.titled(title)]

    def find(self, pid):
        """The name of the node that runs this process, and the process."""
        return next(
            (name, process)
            for name, node in self.nodes.items()
            for process in node.family()
            if process.pid == pid
        )

    def run(self, lab, *arguments, **options):
        """A driver whose temporary files are its own, as on a real cluster."""
        joins = [] if "RAY_ADDRESS" in options else ["--address", self.address]
        return lab.run(*joins, *arguments, TMPDIR=str(self.driver_only), **self.shared, **options)


def with_tmpfs(folders, command, size="16m"):
    mounts = [f"mount -t tmpfs -o size={size} none {shlex.quote(str(f))}" for f in folders]
    return [*UNSHARE, "sh", "-c", " && ".join([*mounts, 'exec "$@"']), "sh", *command]


@pytest.fixture(scope="session")
def can_mount(tmp_path_factory):
    command = with_tmpfs([tmp_path_factory.mktemp("mount")], ["true"])
    return bool(shutil.which("unshare")) and not subprocess.run(command, check=False).returncode


@pytest.fixture
def needs_mounts(can_mount):
    if not can_mount:
        pytest.skip("needs the right to mount a tmpfs in a private namespace")


@pytest.fixture
def small_disk(lab, needs_mounts):
    """A folder on a disk of 2 MB, which goes with the process that holds it."""
    folder = lab.folder / "disk"
    folder.mkdir()
    holder = lab.start(*with_tmpfs([folder], ["sh", "-c", "echo mounted; exec sleep 1d"], "2m"))
    holder.until(lambda: holder.stdout, "the disk is mounted")
    return Path(f"/proc/{holder.process.pid}/root{folder}")


@pytest.fixture(scope="session")
def aws_variables():
    """With all of these the AWS SDK asks no address but the endpoint."""
    return {
        "AWS_ACCESS_KEY_ID": "testing",
        "AWS_SECRET_ACCESS_KEY": "testing",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_REGION": "us-east-1",
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{free_port()}",
        "AWS_EC2_METADATA_DISABLED": "true",
    }


@pytest.fixture(scope="session")
def variables(tmp_path_factory, private_cache, aws_variables):
    """The environment of every program here. None of Ray's settings is inherited."""
    foreign = ("RAY_", "AWS_", "XDG_", "CUDA_VISIBLE")
    inherited = {key: value for key, value in os.environ.items() if not key.startswith(foreign)}
    return inherited | {
        **aws_variables,
        "TEST_GATES": str(tmp_path_factory.mktemp("gates")),
        "PYTHONUSERBASE": site.getuserbase(),
        "PYTHONUNBUFFERED": "1",
        "XDG_STATE_HOME": os.environ["XDG_STATE_HOME"],  # where a run notes the plugins it trusts
    }


@pytest.fixture
def lab(tmp_path, variables):
    with contextlib.closing(Lab(tmp_path, variables)) as lab:
        yield lab


@pytest.fixture(scope="module")
def module_lab(tmp_path_factory, variables):
    with contextlib.closing(Lab(tmp_path_factory.mktemp("lab"), variables)) as lab:
        yield lab


@pytest.fixture(scope="session")
def undisturbed(tmp_path_factory, variables):
    """The results folder of the study, run without Ray."""
    with contextlib.closing(Lab(tmp_path_factory.mktemp("undisturbed"), variables)) as lab:
        lab.run("--in-process").ends()
    return lab.out


@pytest.fixture(scope="session")
def assert_undisturbed(undisturbed):
    """The same rows, and behind them the same curves, weights and match tables to the bit."""

    def results(folder):
        store, found = Store(folder), {}
        for role in ("trial", "preparation"):
            for trial in store.ids(role):
                record = store.record(trial, role)
                weights = store.read(f"{role}s/{trial}.safetensors")
                found[trial] = (record.state, record.history, record.stable_features, weights)
        return found

    def rows(folder):
        table = report(folder).query("metric in ['accuracy', 'overlap', 'mean_rank']")
        assert table["metric"].nunique() == 3 and table["mean"].notna().all()
        return table[["label", "domain", "metric", "mean", "std", "n"]]

    def check(folder):
        assert_frame_equal(rows(folder), rows(undisturbed), check_exact=True)
        assert results(folder) == results(undisturbed)

    return check


@pytest.fixture(scope="package")
def running_cluster(variables, can_mount):
    # Not under tmp_path, which is too long for the names of Ray's sockets.
    with tempfile.TemporaryDirectory(prefix="dg", dir="/tmp", ignore_cleanup_errors=True) as folder:
        cluster = Cluster(Path(folder), variables, can_mount)
        try:
            cluster.ready()
            yield cluster
        finally:
            for name in list(cluster.nodes):
                cluster.remove(name)


@pytest.fixture
def cluster(running_cluster):
    """The head, and the nodes `left` and `right` with two CPUs and one logical GPU each."""
    for name in {"left", "right"} - running_cluster.nodes.keys():
        running_cluster.add(name)
    running_cluster.ready()
    yield running_cluster
    for name in running_cluster.nodes.keys() - {"head", "left", "right"}:
        running_cluster.remove(name)
