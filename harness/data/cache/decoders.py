"""Batches of images decoded from their files, by as many processes as there are CPUs for it.

Threads would not do: a part of each decode holds the interpreter's lock, which a GPU's trial needs
to launch its kernels. These processes import no torch and no user's script, serve one trial after
another, and end when their socket closes, as it does however their parent ends.
"""

import contextlib
import functools
import os
import pickle
import socket
import subprocess
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dgbench.harness.core.dataset import ImageFiles, PixelRange
from dgbench.harness.readers.images.decoding import Frame, TruncatedImage, read_image

PART = 8  # images that a process is given at a time

_idle: SimpleQueue["_Decoder"] = SimpleQueue()
_threads = functools.cache(ThreadPoolExecutor)  # each waits for one process


def decode_files(
    files: ImageFiles,
    contents: Sequence[str],
    rows: Sequence[int],
    cpus: int,
    frame: Frame | None = None,
) -> NDArray[np.uint8]:
    """Some of a loaded dataset's images, from their files."""
    images = [(files.paths[row], contents[row]) for row in rows]
    reading = files.size, files.pixel_range, frame
    if cpus == 1 or len(images) <= PART:
        return _decode(images, *reading)
    parts = [(images[start : start + PART], *reading) for start in range(0, len(images), PART)]
    return np.concatenate(list(_threads(cpus).map(_decode_elsewhere, parts)))


def _decode(
    images: Sequence[tuple[Path, str]], size: int, ends: PixelRange | None, frame: Frame | None
) -> NDArray[np.uint8]:
    batch = np.empty((len(images), 3, size, size), np.uint8)
    for place, (path, content) in enumerate(images):
        try:
            batch[place] = read_image(path, size, ends, content, frame)
        except TruncatedImage as cut:  # loading has let it pass, and the bytes are the same
            batch[place] = cut.pixels
    return batch


def _decode_elsewhere(arguments: tuple[Any, ...]) -> NDArray[np.uint8]:
    try:
        decoder = _idle.get_nowait()
    except Empty:
        decoder = _Decoder()
    answer = decoder.ask(arguments)
    _idle.put(decoder)
    if isinstance(answer, Exception):
        raise answer
    return answer


class _Decoder:
    def __init__(self) -> None:
        self.connection, theirs = socket.socketpair()
        for end in (self.connection, theirs):
            end.setblocking(True)  # whatever default timeout a user's downloads have set
        path = os.pathsep.join(map(str, sys.path))
        with theirs:
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__],
                stdin=theirs.fileno(),
                env=os.environ | {"PYTHONPATH": path, "OMP_NUM_THREADS": "1"},
                start_new_session=True,  # Ctrl-C is the parent's to handle
            )
        self.answers = self.connection.makefile("rb")

    def ask(self, arguments: tuple[Any, ...]) -> NDArray[np.uint8] | Exception:
        try:
            self.connection.sendall(pickle.dumps(arguments))
            answer: NDArray[np.uint8] | Exception = pickle.load(self.answers)
        except (EOFError, ConnectionError, pickle.UnpicklingError):
            raise RuntimeError(
                f"A process that decodes images ended with status {self.process.wait()}. If memory "
                "ran out, lower resources.cpus, which is how many such processes a trial has."
            ) from None
        return answer


def _serve(connection: socket.socket) -> None:
    requests = connection.makefile("rb")
    while True:
        arguments = pickle.load(requests)
        try:
            answer: object = _decode(*arguments)
        except Exception as error:
            answer = error
        connection.sendall(pickle.dumps(answer, pickle.HIGHEST_PROTOCOL))


if __name__ == "__main__":
    with contextlib.suppress(EOFError, ConnectionError):
        _serve(socket.socket(fileno=0))
