"""One driver at a time in a results folder."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from dgbench.harness.core.errors import InputError
from dgbench.harness.results.store import Store, StoreError


@contextmanager
def sole_driver(store: Store) -> Iterator[None]:
    """The system frees the lock when its process ends, however it ends.

    An object store has no locks. There a second driver repeats work, but spoils nothing.
    """
    if not store.is_local:
        try:
            store.write(".lock", b"")
        except StoreError as error:
            raise InputError(f"{error}\nCheck the bucket's name and your credentials.") from error
        yield
        return
    lock = _lock(store)
    try:
        Path(store.location).mkdir(parents=True, exist_ok=True)
        lock.acquire(timeout=0.5)  # long enough for a `status` to let go
    except Timeout:
        raise InputError(
            f"Another run is writing to {store.location}. Wait for it, or give another --out."
        ) from None
    except OSError as error:
        raise InputError(
            f"Cannot write to {store.location}: {error}. Give another --out."
        ) from error
    try:
        yield
    finally:
        lock.release()


def may_have_driver(store: Store) -> bool:
    if not store.is_local:
        return True
    try:
        with _lock(store).acquire(timeout=0):
            return False
    except OSError:  # held, or not ours to try
        return True


def _lock(store: Store) -> FileLock:
    return FileLock(Path(store.location, ".lock"))
