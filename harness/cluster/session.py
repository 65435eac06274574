"""Starting a Ray that stays on this machine, or joining a cluster."""

import logging
import os
import secrets
import signal
import site
import socket
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from urllib.parse import urlsplit

from dgbench.harness.core.activities import under_way
from dgbench.harness.core.errors import InputError
from dgbench.harness.readers.cpus import usable_cpus

LONGEST_TEMP_FOLDER = 24  # Ray adds some 75 characters, and a socket's name has room for 103
# Ray keeps the first token that a process reads, so each process has one.
_TOKEN = secrets.token_hex(32)
_NO_NOISE = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "0"}


@contextmanager
def environment(values: Mapping[str, str]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in values}
    os.environ.update(values)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


def quiet_variables() -> dict[str, str]:
    """With these and `quiet_home`, Ray stays on loopback, needs a token and contacts nobody."""
    return {
        **_NO_NOISE,
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": _TOKEN,
        # At Ray's default of 15, any other busy process all but halts the trials.
        "RAY_worker_niceness": "0",
    }


def quiet_home(folder: Path) -> dict[str, str]:
    """Unless its home has this file, Ray asks cloud metadata addresses who hosts it."""
    (folder / "ray_bootstrap_config.yaml").write_text("{}")
    return {"HOME": str(folder), "PYTHONUSERBASE": site.getuserbase()}


class Head(ExitStack):
    """A quiet Ray that starts in the background. Closing it ends all of its processes."""

    def __init__(self) -> None:
        super().__init__()
        parent = None if len(tempfile.gettempdir()) <= LONGEST_TEMP_FOLDER else "/tmp"
        scratch = tempfile.TemporaryDirectory(prefix="dg", dir=parent, ignore_cleanup_errors=True)
        folder = Path(self.enter_context(scratch))
        self._log = folder / "head.log"
        self._line, theirs = socket.socketpair()
        self.enter_context(self._line)
        script = Path(__file__).with_name("head.py")
        with theirs, self._log.open("wb") as log:
            process = subprocess.Popen(
                [sys.executable, "-P", script, folder, str(usable_cpus())],
                env=os.environ | quiet_variables() | quiet_home(folder),
                stdin=theirs.fileno(),
                stdout=log,
                stderr=log,
                process_group=0,
            )
        self.callback(_end_group, process)

    def address(self) -> str:
        """Waits until it has started."""
        with self._line.makefile() as answer:
            if address := answer.readline().strip():
                return address
        said = self._log.read_text(errors="replace").strip()
        raise RuntimeError(said.rpartition("\n")[2] or "its process was killed.")


@contextmanager
def local_ray(head: Head | None = None) -> Iterator[None]:
    """Connect to that Ray, or to a new one, and end it afterwards."""
    with head or Head() as head, environment(quiet_variables()), ExitStack() as stack:
        with under_way("Starting Ray"):
            import ray.tune  # before the wait, which its second of importing shortens
            from ray._private import ray_constants

            # Ray reads its variable on import, which the caller may have done already.
            stack.callback(
                setattr, ray_constants, "ENABLE_RAY_CLUSTER", ray_constants.ENABLE_RAY_CLUSTER
            )
            ray_constants.ENABLE_RAY_CLUSTER = False
            stack.callback(ray.shutdown)
            with _own_sigterm(), _start_explained():
                ray.init(
                    address=head.address(),
                    logging_level=logging.CRITICAL,
                    log_to_driver=False,
                    runtime_env={"env_vars": {"HOME": str(Path.home())}},
                )
        yield


def _end_group(process: "subprocess.Popen[bytes]") -> None:
    """Ray holds nothing worth saving, and its own ending takes over a second."""
    with suppress(ProcessLookupError, PermissionError):  # macOS, if they have all ended
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()


@contextmanager
def joined_ray(address: str | None) -> Iterator[None]:
    """With no address, the Ray that the caller has started."""
    import ray

    if ray.is_initialized():
        yield
        return
    assert address is not None
    _check_listening(address)
    with environment(_NO_NOISE):
        try:
            with _own_sigterm():
                ray.init(address=address, logging_level=logging.CRITICAL, log_to_driver=False)
        except (ConnectionError, RuntimeError, ValueError, ray.exceptions.RayError) as error:
            raise InputError(f"Cannot join the Ray cluster at {address}: {error}") from error
        try:
            yield
        finally:
            ray.shutdown()


@contextmanager
def _start_explained() -> Iterator[None]:
    try:
        yield
    except Exception as error:  # a timeout is a bare Exception
        raise OSError(
            f"Ray did not start: {error}\nMost often the machine is too busy or short of memory. "
            "--in-process needs no Ray."
        ) from error


@contextmanager
def _own_sigterm() -> Iterator[None]:
    """`ray.init` replaces the caller's handler with one that dumps a stack and aborts."""
    handler = signal.getsignal(signal.SIGTERM)
    yield
    if handler is not None and threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGTERM, handler)


def _check_listening(address: str) -> None:
    """Ray itself would keep trying a wrong address for minutes."""
    if address == "auto":
        return
    if "://" in address:
        raise InputError(
            f"dgbench joins a cluster as a driver, not through {address}. Run it on a node of the "
            "cluster, or with `ray job submit`, and give --address auto or HOST:PORT."
        )
    try:
        parts = urlsplit(f"//{address}")
        if parts.port is None:
            raise ValueError("it has no port")
        socket.create_connection((parts.hostname, parts.port), timeout=10).close()
    except (OSError, ValueError) as error:
        raise InputError(
            f"No Ray cluster answers at {address}: {error}. Give the HOST:PORT that `ray start "
            "--head` printed, or leave out --address and RAY_ADDRESS to run on this machine."
        ) from error
