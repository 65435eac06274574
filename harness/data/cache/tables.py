"""Large tables as they were loaded, so that one worker of a node reads them and the others map.

A file is an Arrow table and then its checksum. The name covers the dataset's settings, the state
of its files and its fingerprint. Whoever maps one must still check that fingerprint.
"""

import contextlib
import json
import os
import tempfile
import time
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, fields
from importlib import metadata
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
from filelock import Timeout

from dgbench.harness.core.dataset import Dataset, Examples, Rows, Texts, cache_folder
from dgbench.harness.core.errors import InputError
from dgbench.harness.core.hashing import digest
from dgbench.harness.data.cache.pixels import budget
from dgbench.harness.data.duplicates import search
from dgbench.harness.identity.code import code_version
from dgbench.harness.readers.locks import file_lease

FEWEST_BYTES = 2**20  # of a dataset's files; fewer are as quickly read
SHARE = 0.1  # of the cache's budget
KEPT_SECONDS = 7 * 86_400  # since it was last used
# A plugin's columns and options may be more than Arrow and JSON can hold, or give back.
UNFIT = pa.ArrowException, TypeError, ValueError, OverflowError


@dataclass(frozen=True)
class CachedTable:
    """It only saves time, so a cache that cannot be used is as an empty one."""

    file: Path

    @classmethod
    def of(cls, dataset: Dataset, settings: str, fingerprint: str) -> Self | None:
        try:
            found = {str(file): file.stat() for file in dataset.table_files()}
        except (InputError, OSError):  # loading says why
            return None
        if sum(status.st_size for status in found.values()) < FEWEST_BYTES:
            return None
        stamps = {n: [s.st_size, s.st_mtime_ns, s.st_ctime_ns, s.st_ino] for n, s in found.items()}
        code = metadata.version("dgbench"), code_version(type(dataset)), search.VERSION
        key = digest([type(dataset).__qualname__, code, settings, stamps, fingerprint])
        return cls(cache_folder() / "tables" / f"{key}.table")

    def open(self) -> Examples | None:
        """Numbers and texts stay in the file, whose pages all workers share."""
        try:
            with pa.memory_map(str(self.file)) as source:
                content = source.read_buffer()
            os.utime(self.file)
        except OSError:
            return None
        body = content[: max(len(content) - 4, 0)]
        if self._checksum(body) != content[len(body) :].to_pybytes():
            return None
        with contextlib.suppress(*UNFIT):
            return _from_arrow(pa.ipc.open_file(body).read_all())
        return None

    @contextlib.contextmanager
    def turn(self) -> Iterator[bool]:
        """True for the one that is to `store` it. The others wait for that, and get False."""
        lease, is_first = file_lease(self.file.with_suffix(".lease")), False
        with contextlib.ExitStack() as held:
            with contextlib.suppress(OSError):
                self.file.parent.mkdir(0o700, parents=True, exist_ok=True)
                try:
                    held.enter_context(lease.acquire(blocking=False))
                    is_first = True
                except Timeout:
                    with lease:
                        pass
            yield is_first

    def store(self, examples: Examples) -> None:
        with contextlib.suppress(OSError, *UNFIT):
            stored = _as_arrow(examples)
            if not _make_room(self.file.parent, stored.nbytes):
                return
            handle, name = tempfile.mkstemp(".table", "draft", self.file.parent)  # the user's alone
            try:
                with os.fdopen(handle, "wb") as file:
                    with pa.ipc.new_file(file, stored.schema) as writer:
                        writer.write_table(stored)
                    file.flush()
                    with pa.memory_map(name) as written:
                        file.write(self._checksum(written.read_buffer()))
                Path(name).replace(self.file)
            finally:
                Path(name).unlink(missing_ok=True)

    def _checksum(self, body: pa.Buffer) -> bytes:
        """With the name, as the fingerprint covers neither the copies nor the rows' origins."""
        return zlib.crc32(body, zlib.crc32(self.file.name.encode())).to_bytes(4)


def _as_arrow(examples: Examples) -> pa.Table:
    inputs = examples.inputs
    if not isinstance(inputs, Rows | Texts):
        raise TypeError("Only rows and texts are a table")
    table = examples.table.dropna(axis=1, how="all")
    about = {
        "kind": inputs.kind,
        "table": table.columns.tolist(),
        "frame": inputs.frame.columns.tolist(),
        "options": {f.name: getattr(inputs, f.name) for f in fields(inputs) if f.name != "frame"},
        "warnings": examples.warnings,
    }
    columns = [_column(column) for part in (table, inputs.frame) for _, column in part.items()]
    stored = pa.table(
        columns, [*map(str, range(len(columns)))], metadata={"about": json.dumps(about)}
    )
    return stored.combine_chunks()


def _from_arrow(stored: pa.Table) -> Examples:
    about = json.loads(stored.schema.metadata[b"about"])
    both, width = stored.to_pandas(split_blocks=True), len(about["table"])
    table = both.iloc[:, :width].set_axis(about["table"], axis=1)
    frame = both.iloc[:, width:].set_axis(about["frame"], axis=1)
    kind: Any = Rows if about["kind"] == Rows.kind else Texts
    return Examples(table, kind(frame, **about["options"]), about["warnings"])


def _column(values: "pd.Series[Any]") -> pa.Array:
    """NaN stays a number, or each worker would copy the column to put it back."""
    is_float = isinstance(values.dtype, np.dtype) and values.dtype.kind == "f"
    return pa.array(values.to_numpy() if is_float else values.array, from_pandas=not is_float)


def _make_room(folder: Path, needed: int) -> bool:
    """The least recently used go first. A worker that has one mapped keeps its rows."""
    spare = SHARE * budget()
    if fits := needed <= spare:
        spare -= needed
    found = [(file.stat(), file) for file in folder.glob("*.table")]
    for status, file in sorted(found, key=lambda one: -one[0].st_mtime):
        spare -= status.st_size
        if spare < 0 or time.time() - status.st_mtime > KEPT_SECONDS:
            file.unlink(missing_ok=True)
    return fits
