"""One driver at a time in a results folder, and its heartbeat."""

import platform
import re
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path

from filelock import Timeout
from pydantic import BaseModel

from dgbench.harness.core.activities import JOBS, Activity, activities, every
from dgbench.harness.core.errors import InputError
from dgbench.harness.readers.locks import file_lease
from dgbench.harness.results.store import Store, StoreError

LEASE_FILE = ".lease"
LEASE_SECONDS = 10  # short, since a driver that loses its lease also loses its claim, and stops
CLOCK_SKEW_SECONDS = 60
HEARTBEAT_FILE = "running/heartbeat"
HEARTBEAT_SECONDS = 5


class Driver(BaseModel):
    """What a run last said of itself. Times are by `time.time`."""

    node: str
    started_at: float
    seen_at: float = 0
    activities: list[Activity] = []
    is_alive: bool = True

    @property
    def seconds_left(self) -> int | None:
        """For its trials, once it can tell."""
        jobs = (one for one in self.activities if self.is_alive and one.what.startswith(JOBS))
        return next((one.seconds_left for one in jobs), None)


@contextmanager
def sole_driver(store: Store) -> Iterator[None]:
    """Make the folder, lock it, and give the store a claim on it.

    An object store has no locks. There a second driver repeats work, but spoils nothing.
    """
    with _locked(store) if store.is_local else nullcontext():
        _clear_markers(store)
        if store.is_local:
            _clear_leftovers(store)
        claim = f"running/{uuid.uuid4().hex}.claim"
        try:
            store.write(claim, b"")
        except StoreError as error:
            fix = (
                "Give another --out" if store.is_local else "Check the bucket and your credentials"
            )
            raise InputError(f"{error}\n{fix}.") from error
        store.claim = claim
        try:
            with _heartbeat(store):
                yield
        finally:
            if store.holds_claim():  # or else whatever is there now belongs to another run
                _clear_markers(store)
                store.delete(HEARTBEAT_FILE)
                store.delete(claim)
            store.claim = None


def last_driver(store: Store) -> Driver | None:
    """None if the last run ended in good order."""
    driver = store.parse(HEARTBEAT_FILE, Driver)
    if driver and store.is_local:
        driver.is_alive = may_have_driver(store)
    elif driver:
        driver.is_alive = time.time() - driver.seen_at < LEASE_SECONDS + CLOCK_SKEW_SECONDS
    if driver and not driver.is_alive and store.read(HEARTBEAT_FILE) is None:
        return None  # it has just ended
    return driver


def may_have_driver(store: Store) -> bool:
    """Of a folder on a file system."""
    path = Path(store.location, LEASE_FILE)
    renewed = _renewed_at(path)
    if renewed is None or time.time() - renewed > LEASE_SECONDS + CLOCK_SKEW_SECONDS:
        return False
    try:
        with file_lease(path, LEASE_SECONDS).acquire(timeout=0):
            return False
    except OSError:  # held, or not ours to try
        return True


@contextmanager
def _heartbeat(store: Store) -> Iterator[None]:
    driver = Driver(node=platform.node(), started_at=time.time())

    def beat() -> None:
        driver.seen_at, driver.activities = time.time(), activities()
        with suppress(OSError):  # the next record meets the same fault, and reports it
            store.save(HEARTBEAT_FILE, driver)

    beat()
    with every(HEARTBEAT_SECONDS, beat):
        yield


@contextmanager
def _locked(store: Store) -> Iterator[None]:
    """A live holder is known by its next renewal. One that died elsewhere is waited out."""
    path = Path(store.location, LEASE_FILE)
    lease = file_lease(path, LEASE_SECONDS)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        before = _renewed_at(path)
        lease.acquire(
            timeout=2 * LEASE_SECONDS, cancel_check=lambda: _renewed_at(path) not in (before, None)
        )
    except Timeout:
        raise InputError(
            f"Another run is writing to {store.location}. Wait for it, or give another --out."
        ) from None
    except OSError as error:
        raise InputError(
            f"Cannot write to {store.location}: {error}. Put that right, or give another --out."
        ) from error
    try:
        yield
    finally:
        lease.release()


def _renewed_at(path: Path) -> float | None:
    try:
        return path.stat().st_mtime
    except FileNotFoundError:
        return None


def _clear_markers(store: Store) -> None:
    for name in store.names("running"):
        if name.endswith(".json"):
            store.delete(f"running/{name}")


def _clear_leftovers(store: Store) -> None:
    """A killed run leaves its claim, which its workers may still hold, and half-written files."""
    for folder in ("running", "checkpoints", "trials", "preparations"):
        for name in store.names(folder):
            if re.search(r"[0-9a-f]{32}\.(claim|tmp)$", name):
                store.delete(f"{folder}/{name}")
