"""Features on disk: one growing file for each way of computing them, memory-mapped by trials.

A file is a row of equal records: an example's key, its features, and a checksum of both. A record
that is cut short or fails its checksum counts as absent, so a kill or damage costs only its own.
"""

import functools
import logging
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from filelock import Timeout
from numpy.typing import NDArray

from dgbench.harness.core.dataset import cache_folder
from dgbench.harness.readers.locks import file_lease

KEY = np.dtype("S16")
BLOCK = 1024  # records in memory at once
PATIENCE = 5  # seconds, before a wait is announced
Keys = NDArray[np.bytes_]
Vectors = NDArray[np.float32]

log = logging.getLogger("dgbench")


@dataclass(frozen=True)
class FeatureCache:
    recipe: str  # a digest of all that decides an example's features, beside the example
    folder: Path = field(default_factory=lambda: cache_folder().absolute() / "features")

    def find(self, keys: Keys) -> NDArray[np.int64]:
        """Each key's row in `vectors`, or -1."""
        file = self._file()
        if file is None:
            return np.full(len(keys), -1)
        status = file.stat()
        known, rows = _index(file, (status.st_size, status.st_ctime_ns, status.st_ino))
        if not len(known):
            return np.full(len(keys), -1)
        places = known.searchsorted(keys).clip(max=len(known) - 1)
        return np.where(known[places] == keys, rows[places], -1)

    def has(self, keys: Keys) -> bool:
        return bool((self.find(keys) >= 0).all())

    def lacks(self, keys: Keys) -> NDArray[np.int64]:
        """The places of the absent keys; of equal ones, the first."""
        absent = np.flatnonzero(self.find(keys) < 0)
        return np.sort(absent[np.unique(keys[absent], return_index=True)[1]])

    def vectors(self) -> Vectors:
        """Memory-mapped and read-only. Only the rows that `find` gives are sound."""
        file = self._file()
        assert file is not None
        record = _record(file)
        count = file.stat().st_size // record.itemsize
        return np.asarray(np.memmap(file, record, "r", shape=(count,)))["features"]

    def read(self, keys: Keys) -> tuple[Keys, Vectors]:
        """Those of the keys that are here, and their features."""
        rows = self.find(keys)
        return keys[rows >= 0], self.vectors()[rows[rows >= 0]]

    @contextmanager
    def filling(self) -> Iterator[None]:
        """One process adds at a time. The others wait, and then find less to do."""
        lease = self.folder / f"{self.recipe}.lease"
        with self._explained():
            self.folder.mkdir(parents=True, exist_ok=True)
            try:
                held = file_lease(lease).acquire(PATIENCE)
            except Timeout:
                log.warning("Waiting for another process that computes the same features.")
                held = file_lease(lease).acquire()
        with held:
            yield

    def add(self, keys: Keys, features: Vectors) -> None:
        """Call it while `filling`."""
        file = self.folder / f"{self.recipe}-{features.shape[1]}.features"
        records = np.zeros(len(keys), _record(file))
        records["key"], records["features"] = keys, features
        records["checksum"] = _checksums(records)
        # Plain writes, because a full disk kills a process that writes through a memory map.
        with self._explained(), file.open("ab") as stream:
            stream.truncate(stream.tell() - stream.tell() % records.itemsize)
            stream.write(records.tobytes())

    def _file(self) -> Path | None:
        return next(self.folder.glob(f"{self.recipe}-*.features"), None)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise OSError(
                f"Cannot write the feature cache in {self.folder}: {error}. Make room there, or "
                "set DGBENCH_CACHE to another folder."
            ) from error


def _record(file: Path) -> np.dtype[np.void]:
    width = int(file.stem.rpartition("-")[2])
    return np.dtype([("key", KEY), ("features", "<f4", (width,)), ("checksum", "<u4")])


def _checksums(records: NDArray[Any]) -> list[int]:
    content = records.view(np.uint8).reshape(len(records), records.itemsize)[:, :-4]
    return [zlib.crc32(row.data) for row in content]


@functools.lru_cache(maxsize=4)
def _index(file: Path, stamp: tuple[int, ...]) -> tuple[Keys, NDArray[np.int64]]:
    """The sound records' keys in order, and their rows. A process reads a file once per stamp."""
    record = _record(file)
    keys, sound = [np.empty(0, KEY)], [np.empty(0, bool)]
    with file.open("rb") as stream:
        while block := stream.read(BLOCK * record.itemsize):
            records = np.frombuffer(block, record, len(block) // record.itemsize)
            keys.append(records["key"].copy())
            sound.append(records["checksum"] == _checksums(records))
            if len(records) < BLOCK:  # what follows is being written now
                break
    rows = np.flatnonzero(np.concatenate(sound))
    known, first = np.unique(np.concatenate(keys)[rows], return_index=True)
    return known, rows[first]
