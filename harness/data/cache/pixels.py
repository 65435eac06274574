"""This machine's decoded image sets: each a file of pixels, with a checksum for every image."""

import contextlib
import os
import shutil
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dgbench.harness.core.dataset import ImageFiles, cache_folder
from dgbench.harness.core.errors import InputError
from dgbench.harness.core.hashing import digest
from dgbench.harness.readers.images.decoding import DECODER


class MappedSet:
    """An image is checked when it is first asked for, so a trial pays only for what it reads."""

    def __init__(self, pixels: NDArray[np.uint8], sums: NDArray[np.uint32]) -> None:
        self.pixels, self._sums = pixels, sums
        self._checked = np.zeros(len(pixels), dtype=bool)

    def is_sound(self, indices: NDArray[np.integer[Any]]) -> bool:
        unchecked = np.asarray(indices)[~self._checked[indices]]
        if any(zlib.crc32(self.pixels[row].data) != self._sums[row] for row in unchecked.tolist()):
            return False
        self._checked[unchecked] = True
        return True


class CachedSet:
    """The place of the images with these contents, decoded as `files` says."""

    def __init__(self, files: ImageFiles, contents: Sequence[str]) -> None:
        key = digest([DECODER, files.size, files.pixel_range, list(contents)])
        self.file = _folder() / f"{key}.pixels"
        self.shape = (len(contents), 3, files.size, files.size)
        self.bytes = len(contents) * 3 * files.size**2

    def exists(self) -> bool:
        try:
            sizes = self.file.stat().st_size, _sums_file(self.file).stat().st_size
        except OSError:
            return False
        return sizes == (self.bytes, 4 * self.shape[0])

    def open(self) -> MappedSet | None:
        if not self.exists():
            return None
        try:
            sums = np.fromfile(_sums_file(self.file), np.uint32)
            pixels = np.asarray(np.memmap(self.file, np.uint8, "r", shape=self.shape))
        except FileNotFoundError:  # it has just made room for another
            return None
        with contextlib.suppress(OSError):
            os.utime(self.file)  # the least recently used set is the first to go
        return MappedSet(pixels, sums)

    def discard(self) -> None:
        with writing():
            _remove(self.file)


@contextlib.contextmanager
def writing() -> Iterator[None]:
    try:
        _folder().mkdir(parents=True, exist_ok=True)
        yield
    except OSError as error:
        raise OSError(
            f"Cannot write the image cache in {cache_folder()}: {error}. Set DGBENCH_CACHE to "
            "another folder, or DGBENCH_CACHE_GB=0 to keep no pixels."
        ) from error


def store(images: Iterable[NDArray[np.uint8]], place: Callable[[], CachedSet]) -> None:
    """For the holder of the decoding lock. The set appears only when it is whole."""
    draft, sums = _folder() / "draft", []
    try:
        # Plain writes, because a full disk kills a process that writes through a memory map.
        with draft.open("wb") as file:
            for image in images:
                file.write(image.data)
                sums.append(zlib.crc32(image.data))
            file.flush()
            os.fsync(file.fileno())
        if sums:
            target = place().file
            _sums_file(target).write_bytes(np.array(sums, np.uint32).tobytes())
            draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def budget() -> float:
    """How many bytes all cached sets together may take."""
    room = shutil.disk_usage(cache_folder()).free + sum(_cached_sets().values())
    limit = os.environ.get("DGBENCH_CACHE_GB")
    try:
        return min(float(limit) * 1e9, 0.9 * room) if limit else room / 2
    except ValueError:
        raise InputError(f"DGBENCH_CACHE_GB must be a number, such as 20, not '{limit}'.") from None


def make_room(needed: int) -> bool:
    spare = budget() - needed
    if spare < 0:
        return False
    cached = _cached_sets()
    for file in list(cached):
        if sum(cached.values()) > spare:
            _remove(file)
            del cached[file]
    return True


def _folder() -> Path:
    return cache_folder() / "images"


def _sums_file(pixels: Path) -> Path:
    return pixels.with_suffix(".sums")


def _remove(pixels: Path) -> None:
    pixels.unlink(missing_ok=True)  # a trial that has it mapped keeps its pixels
    _sums_file(pixels).unlink(missing_ok=True)


def _cached_sets() -> dict[Path, int]:
    """The bytes of each cached set, the least recently used first."""
    found = {file: file.stat() for file in _folder().glob("*.pixels")}
    return {file: found[file].st_size for file in sorted(found, key=lambda f: found[f].st_mtime)}
