"""One driver in a folder, on file systems with and without flock."""

import errno
import fcntl
import os
import subprocess
import sys

import pytest

from dgbench.harness import InputError, status
from dgbench.harness.results.store import Store, StoreError, lock

# A driver that is killed on another machine, where it had no flock either.
KILLED_ELSEWHERE = """
import errno, fcntl, os, socket, sys
def flock(*_): raise OSError(errno.ENOSYS, "no flock")
fcntl.flock, socket.gethostname = flock, lambda: "another-node"
from dgbench.harness.results import store
from dgbench.harness.results.store import lock
lock.LEASE_SECONDS = 1
with lock.sole_driver(store.Store(sys.argv[1])):
    os._exit(0)
"""


@pytest.fixture(params=[errno.ENOSYS, errno.ENOLCK], ids=errno.errorcode.get)
def no_flock(request, monkeypatch):
    def flock(*_):
        raise OSError(request.param, os.strerror(request.param))

    monkeypatch.setattr(fcntl, "flock", flock)


def test_a_job_that_is_requeued_on_another_node_carries_on(
    no_flock, train, slab, tmp_path, monkeypatch
):
    monkeypatch.setattr(lock, "LEASE_SECONDS", 1, raising=False)
    subprocess.run([sys.executable, "-c", KILLED_ELSEWHERE, tmp_path / "out"], check=True)
    assert any(b"another-node" in file.read_bytes() for file in (tmp_path / "out").glob(".l*"))
    assert list(status(train(slab()).location).trials["state"]) == ["done"]


def test_a_second_driver_is_refused_while_the_first_lives(no_flock, tmp_path):
    with lock.sole_driver(first := Store(tmp_path)):
        assert lock.may_have_driver(Store(tmp_path))
        with pytest.raises(InputError, match="Another run"), lock.sole_driver(Store(tmp_path)):
            pass
        first.write("still-mine", b"")
    assert not lock.may_have_driver(first)


def test_on_an_object_store_a_driver_is_dead_once_its_heartbeat_is_old(tmp_path, monkeypatch):
    store = Store(f"file://{tmp_path}")
    with lock.sole_driver(store):
        assert lock.last_driver(store).is_alive
        monkeypatch.setattr(lock, "CLOCK_SKEW_SECONDS", -lock.LEASE_SECONDS)
        assert not lock.last_driver(store).is_alive
    assert lock.last_driver(store) is None


def test_a_new_driver_shuts_out_the_workers_of_a_killed_one(tmp_path):
    claim = f"running/{'0' * 32}.claim"
    for name in (claim, f"trials/half.safetensors.{'0' * 32}.tmp", "trials/users.tmp"):
        Store(tmp_path).write(name, b"")
    worker = Store(tmp_path, claim)
    worker.write("trials/one.json", b"")
    with lock.sole_driver(Store(tmp_path)), pytest.raises(StoreError, match="taken over"):
        worker.write("trials/two.json", b"")
    assert worker.names("trials") == ["one.json", "users.tmp"]
