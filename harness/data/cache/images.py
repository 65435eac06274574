"""Image files as arrays: decoded once per machine into a shared cache, or streamed."""

import logging
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dgbench.harness.core.activities import under_way
from dgbench.harness.core.dataset import ImageFiles, cache_folder
from dgbench.harness.core.errors import InputError
from dgbench.harness.data.cache import pixels as pixel_cache
from dgbench.harness.data.cache.decoders import decode_files
from dgbench.harness.data.cache.file_digests import FileDigests, FileState
from dgbench.harness.data.cache.pixels import CachedSet, MappedSet
from dgbench.harness.data.messages import listed, shortened
from dgbench.harness.readers.images.decoding import (
    TRUNCATED,
    TruncatedImage,
    UnreadableImage,
    UnscaledImage,
    changed_image,
    read_image,
)
from dgbench.harness.readers.images.pixel_ranges import range_problem
from dgbench.harness.readers.locks import file_lease

CHUNK = 256  # how many decoded images wait in memory at most
PART = 8  # that a thread is given at a time

Viewer = Callable[[str, NDArray[np.uint8]], None]  # is shown each decoded image, with its digest

log = logging.getLogger("dgbench")
_repairing = threading.Lock()  # several threads load a trial's batches


class ImageSource:
    """`source[indices]` is a new uint8 array shaped (len(indices), 3, size, size).

    It gives the pixels of the bytes that `contents` names, or raises `InputError`.
    """

    def __init__(self, files: ImageFiles, contents: Sequence[str], threads: int) -> None:
        self.files, self.contents = files, contents
        self.threads = max(1, threads)
        self._cached = CachedSet(files, contents).open()

    def __len__(self) -> int:
        return len(self.files.paths)

    @property
    def is_cached(self) -> bool:
        """Otherwise each batch is decoded from its files."""
        return self._cached is not None

    def __getitem__(self, indices: NDArray[np.integer[Any]] | slice) -> NDArray[np.uint8]:
        if isinstance(indices, slice):
            indices = np.arange(len(self))[indices]
        if (pixels := self._sound_pixels(indices)) is not None:
            return pixels.take(indices, axis=0)
        return decode_files(self.files, self.contents, list(indices), self.threads)

    def _sound_pixels(self, indices: NDArray[np.integer[Any]]) -> NDArray[np.uint8] | None:
        while (cached := self._cached) is not None:
            if cached.is_sound(indices):
                return cached.pixels
            with _repairing:
                if self._cached is cached:  # or another thread has repaired it meanwhile
                    self._cached = self._repaired(indices)
        return None

    def _repaired(self, indices: NDArray[np.integer[Any]]) -> MappedSet | None:
        damaged = CachedSet(self.files, self.contents)
        log.warning("%s is damaged, so its images are decoded again.", damaged.file)
        damaged.discard()
        _decode_unchanged(self.files, self.contents, self.threads)
        fresh = damaged.open()
        return fresh if fresh is not None and fresh.is_sound(indices) else None


def open_images(files: ImageFiles, threads: int) -> ImageSource:
    """The pixels of files that are all readable, as `load_examples` leaves them."""
    contents = files.contents
    if contents is None or not CachedSet(files, contents).exists():
        contents = _decode_unchanged(files, contents, threads)
    return ImageSource(files, contents, threads)


def survey_images(files: ImageFiles, threads: int, viewer: Viewer | None = None) -> list[FileState]:
    """Each file's digest and problem. The decoding that finds the problems also fills the cache.

    Raises `InputError` if the set as a whole needs another `pixel_range`.
    """
    digests = FileDigests(files.paths)
    spans = [entry.span for entry in digests.entries if entry.span]
    # A few deep images among 8-bit ones may be dark by nature, and the data check warns of them.
    if 10 * len(spans) > len(files.paths) and (problem := range_problem(spans, files.pixel_range)):
        with pixel_cache.writing():
            digests.save()
        raise InputError(problem)
    return _decoded(files, digests, threads, viewer).entries


def is_refused(files: ImageFiles, entry: FileState) -> bool:
    return bool(entry.problem) and not (files.read_truncated and entry.problem == TRUNCATED)


def _decode_unchanged(files: ImageFiles, contents: Sequence[str] | None, threads: int) -> list[str]:
    digests = FileDigests(files.paths)
    if contents is not None:
        for entry, content in zip(digests.entries, contents, strict=True):
            if entry.content != content:
                raise changed_image(entry.path)
    entries = _decoded(files, digests, threads).entries
    if problems := [f"{e.path}: {e.problem}" for e in entries if is_refused(files, e)]:
        raise InputError(shortened(listed("Some images cannot be read", problems)))
    return [entry.content for entry in entries] if contents is None else list(contents)


def _decoded(
    files: ImageFiles, digests: FileDigests, threads: int, viewer: Viewer | None = None
) -> FileDigests:
    with pixel_cache.writing():
        digests.save()
        if _needs_decoding(files, digests):
            with file_lease(cache_folder() / "images" / "decoding.lease"):
                digests = FileDigests(files.paths)  # whoever held the lock may have done the work
                if _needs_decoding(files, digests):
                    _decode(files, digests, max(1, threads), viewer)
                    digests.save()
    return digests


def _needs_decoding(files: ImageFiles, digests: FileDigests) -> bool:
    entries, cached = _usable(files, digests), _set_of(files, digests)
    if not entries or cached.exists():
        return False
    return cached.bytes <= pixel_cache.budget() or any(entry.problem is None for entry in entries)


def _decode(files: ImageFiles, digests: FileDigests, threads: int, viewer: Viewer | None) -> None:
    entries = _usable(files, digests)
    if pixel_cache.make_room(_set_of(files, digests).bytes):
        images = _readable_images(files, digests, entries, threads, viewer)
        # Which set it is shows only at the end, as unreadable images drop out.
        pixel_cache.store(images, lambda: _set_of(files, digests))
        return
    unseen = [entry for entry in entries if entry.problem is None]
    for _ in _readable_images(files, digests, unseen, threads, viewer):
        pass


def _readable_images(
    files: ImageFiles,
    digests: FileDigests,
    entries: Sequence[FileState],
    threads: int,
    viewer: Viewer | None,
) -> Iterator[NDArray[np.uint8]]:
    def read(entry: FileState) -> NDArray[np.uint8] | UnreadableImage:
        try:
            image = read_image(entry.path, files.size, files.pixel_range, entry.content)
        except UnscaledImage:
            raise  # no fault of the file's, so nothing to remember or to skip
        except UnreadableImage as error:
            return error
        if viewer:
            viewer(entry.content, image)
        return image

    with ThreadPoolExecutor(threads) as pool, under_way("images decoded", 0, len(entries)) as count:
        for start in range(0, len(entries), CHUNK):
            chunk = entries[start : start + CHUNK]
            parts = (chunk[first : first + PART] for first in range(0, len(chunk), PART))
            images = [*chain.from_iterable(pool.map(lambda part: [*map(read, part)], parts))]
            for count.done, (entry, image) in enumerate(zip(chunk, images, strict=True), start):
                digests.settle(entry, image.reason if isinstance(image, UnreadableImage) else "")
                if not isinstance(image, UnreadableImage):
                    yield image
                elif isinstance(image, TruncatedImage) and files.read_truncated:
                    yield image.pixels


def _usable(files: ImageFiles, digests: FileDigests) -> list[FileState]:
    return [entry for entry in digests.entries if not is_refused(files, entry)]


def _set_of(files: ImageFiles, digests: FileDigests) -> CachedSet:
    return CachedSet(files, [entry.content for entry in _usable(files, digests)])
