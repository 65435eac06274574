"""What this machine remembers about image files, so that it reads each only once."""

import json
import os
import stat
import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dgbench.harness.core.activities import counted
from dgbench.harness.core.dataset import cache_folder
from dgbench.harness.core.hashing import digest
from dgbench.harness.readers.images.decoding import (
    DECODER,
    image_digest,
    value_span,
    why_unreadable,
)
from dgbench.harness.readers.images.pixel_ranges import Span


@dataclass(slots=True)
class FileState:
    path: Path
    content: str = ""  # a digest of the bytes
    problem: str | None = None  # None: never decoded; "": readable
    span: Span | None = None  # of an image with more than 8 bits


class FileDigests:
    """An entry for each path. Only files that are new or were touched since `save` are hashed.

    It is stored as a page for each folder, so any list of the same files finds it.
    """

    def __init__(self, paths: Sequence[Path]) -> None:
        self._pages: dict[str, dict[str, Any]] = {}  # name -> [stamp, content, problem, span]
        self._changed: set[str] = set()
        self.entries = [self._look_up(path) for path in counted(paths, "images hashed")]

    def settle(self, entry: FileState, problem: str) -> None:
        """Note how decoding went."""
        if entry.problem != problem:
            folder, name = _parted(entry.path)
            entry.problem = self._pages[folder][name][2] = problem
            self._changed.add(folder)

    def save(self) -> None:
        while self._changed:
            folder = self._changed.pop()
            file = _page_file(folder)
            file.parent.mkdir(parents=True, exist_ok=True)
            draft = file.with_suffix(f".{uuid.uuid4().hex}.tmp")
            draft.write_text(json.dumps(self._pages[folder]))
            draft.replace(file)

    def _look_up(self, path: Path) -> FileState:
        folder, name = _parted(path)
        try:
            status = path.stat()
            if not stat.S_ISREG(status.st_mode):
                return FileState(path, problem="it is not a file")
            if folder not in self._pages:
                self._pages[folder] = _read_page(folder)
            page = self._pages[folder]
            stamp = [status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino]
            if name not in page or page[name][0] != stamp:
                content, span = _hash_file(path)
                page[name] = [stamp, content, None, span]
                self._changed.add(folder)
        except (OSError, ValueError) as error:
            return FileState(path, problem=why_unreadable(path, error))
        _, content, problem, span = page[name]
        return FileState(path, content, problem, span and Span(*span))


def _parted(path: Path) -> tuple[str, str]:
    """As text, since `parent` would cost more than the look at the file."""
    folder, slash, name = str(path).rpartition(os.sep)
    return folder + slash, name


def _hash_file(path: Path) -> tuple[str, Span | None]:
    stored = path.read_bytes()
    return image_digest(stored), value_span(stored)


def _page_file(folder: str) -> Path:
    return cache_folder() / "ledger" / f"{digest([DECODER, os.path.realpath(folder)])}.json"


def _read_page(folder: str) -> dict[str, Any]:
    try:
        return dict(json.loads(_page_file(folder).read_bytes()))
    except (OSError, ValueError):
        return {}
