"""Finding images in folders as people keep them."""

import os
from collections.abc import Iterator
from pathlib import Path

from dgbench.harness.core.errors import InputError

# HEIC cannot be read, but a phone's photos should be reported and not passed over.
IMAGE_SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".tif", ".tiff", ".bmp", ".gif"),
    *(".ppm", ".pgm", ".pbm", ".jp2", ".avif", ".heic", ".heif"),
)
SYSTEM_FOLDERS = {"__MACOSX", "__pycache__", "@eaDir", "$RECYCLE.BIN", "lost+found"}


def find_images(folder: Path) -> list[Path]:
    """Every image at any depth, sorted by its path as text. Links are followed, but not round."""
    return [folder / name for name in sorted(_walk(str(folder), "", frozenset()))]


def subfolders(folder: Path) -> list[Path]:
    """The folders directly in `folder` that a person put there, sorted by name."""
    return [folder / name for name in sorted(e.name for e in _entries(folder) if _is_folder(e))]


def printable(path: str | Path) -> str:
    """A path as text that can be stored, even where its bytes are not UTF-8."""
    return os.fsencode(path).decode(errors="backslashreplace")


def _walk(folder: str, prefix: str, above: frozenset[str]) -> Iterator[str]:
    here = os.path.realpath(folder)
    if any(Path(ancestor).is_relative_to(here) for ancestor in above):
        return
    for entry in _entries(folder):
        if _is_folder(entry):
            yield from _walk(entry.path, f"{prefix}{entry.name}/", above | {here})
        elif entry.name.lower().endswith(IMAGE_SUFFIXES):
            yield prefix + entry.name


def _entries(folder: str | Path) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as entries:
            return [e for e in entries if e.name[0] != "." and e.name not in SYSTEM_FOLDERS]
    except OSError as error:
        raise InputError(f"Cannot list the folder {folder}: {error.strerror}.") from error


def _is_folder(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.is_dir()
    except OSError:  # a link to itself
        return False
