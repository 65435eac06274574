"""Finding images in folders as people keep them."""

import functools
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from dgbench.harness.core.activities import Activity, under_way
from dgbench.harness.core.errors import InputError
from dgbench.harness.core.names import natural_key, natural_order

# HEIC cannot be read, but a phone's photos should be reported and not passed over.
IMAGE_SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".tif", ".tiff", ".bmp", ".gif"),
    *(".ppm", ".pgm", ".pbm", ".jp2", ".avif", ".heic", ".heif"),
)
SYSTEM_FOLDERS = {"__MACOSX", "__pycache__", "@eaDir", "$RECYCLE.BIN", "lost+found"}

_folder_order = functools.lru_cache(maxsize=2**16)(natural_key)


def find_images(folder: Path) -> list[Path]:
    """Every image at any depth, in `image_order`. Links are followed, but not round."""
    places = ((folder / below, names) for below, names in images_by_folder(folder).items())
    return [place / name for place, names in places for name in names]


def images_by_folder(folder: Path) -> dict[str, list[str]]:
    """As `find_images`: the names in each folder that has any, by its path from `folder`."""
    with under_way(f"images found in {path_text(folder.name)}", 0) as found:
        names = dict(_walk(str(folder), "", frozenset(), found))
    return {below: sorted(names[below]) for below in natural_order(names) if names[below]}


def image_order(path: str) -> tuple[Any, str]:
    """Numbered folders sort by number, so classes 1 to 10 get the splits of classes 0 to 9."""
    folder, _, name = path.rpartition("/")
    return _folder_order(folder), name


def broken_links(folder: Path) -> list[Path]:
    """The links directly in `folder` that lead nowhere."""
    links = (folder / entry.name for entry in _entries(folder) if entry.is_symlink())
    return sorted(link for link in links if not link.exists())


def subfolders(folder: Path) -> list[Path]:
    """The folders directly in `folder` that a person put there, sorted by name."""
    return [folder / name for name in sorted(e.name for e in _entries(folder) if _is_folder(e))]


def path_text(path: str | Path) -> str:
    """A path as text that can be stored, even where its bytes are not UTF-8."""
    return os.fsencode(path).decode(errors="backslashreplace")


def _walk(
    folder: str, below: str, above: frozenset[str], found: Activity
) -> Iterator[tuple[str, list[str]]]:
    here = os.path.realpath(folder)
    if any(Path(ancestor).is_relative_to(here) for ancestor in above):
        return
    names, inner = [], []
    for entry in _entries(folder):
        if _is_folder(entry):
            inner.append(entry)
        elif entry.name.lower().endswith(IMAGE_SUFFIXES):
            names.append(entry.name)
            found.done = (found.done or 0) + 1
    yield below, names
    for entry in inner:
        yield from _walk(entry.path, f"{below}/{entry.name}".lstrip("/"), above | {here}, found)


def _entries(folder: str | Path) -> Iterator[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as entries:
            yield from (e for e in entries if e.name[0] != "." and e.name not in SYSTEM_FOLDERS)
    except OSError as error:
        raise InputError(f"Cannot list the folder {folder}: {error.strerror}.") from error


def _is_folder(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.is_dir()
    except OSError:  # a link to itself
        return False
