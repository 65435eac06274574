"""The files that a command was given to read, and the guard that keeps its output off them."""

import contextlib
import mimetypes
import os
import stat
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from dgbench.harness.core.errors import InputError

RESULTS_FOLDERS = (
    *("studies", "draws", "trials", "preparations", "checkpoints", "running"),
    *("examples", "thumbnails", "winners", "tensorboard"),
)
# What a study leads to, but no results folder names: the study it extends, a manifest's images.
SOURCE_SUFFIXES = (".yaml", ".yml", ".py")


def refuse_overwriting(outputs: Iterable[Path | None], inputs: Iterable[Path]) -> None:
    """Raises `InputError` if a file in the outputs is in the inputs, under whatever name.

    Both may be folders. The inputs are looked at only if something would be replaced.
    """
    named = [output for output in outputs if output]
    replaced = dict(_files(Path(os.path.realpath(output)) for output in named))
    if not replaced:
        return
    for identity, path in _files(path.expanduser() for path in inputs):
        if identity in replaced:
            raise InputError(
                f"The output would replace {path}, which is among this command's inputs. Nothing "
                "was written. Give another -o."
            )
    for file in (Path(os.path.realpath(output)) for output in named if output.is_file()):
        kind = mimetypes.guess_type(file)[0] or ""
        if file.suffix in SOURCE_SUFFIXES or (kind.startswith("image/") and "svg" not in kind):
            raise InputError(
                f"The output would replace {file}, which is a study, code or a picture. Nothing "
                "was written. Give another -o."
            )


def model_files(folder: Path) -> Iterator[Path]:
    """What `export` writes. Anything else in the folder is the user's to replace."""
    from dgbench.harness.backbones.standalone import ARCHITECTURE_FOLDERS
    from dgbench.harness.serving.model import DESCRIPTION, PLUGINS, TRUNK_WEIGHTS, WEIGHTS

    for name in (DESCRIPTION, WEIGHTS, TRUNK_WEIGHTS, PLUGINS, *ARCHITECTURE_FOLDERS):
        yield folder / name


def results_files(location: str | Path) -> Iterator[Path]:
    """A results folder's own files, or a sweep's, and those that its studies were run from."""
    from dgbench.harness.results.store import Store

    store = Store(location)
    folder = Path(store.location)
    if store.is_local:
        yield from (folder / name for name in RESULTS_FOLDERS)
        for run in (*folder.glob("results.jsonl"), *folder.glob("*/results.jsonl")):
            yield from (run.with_name(n) for n in (run.name, "done", "out.txt", "err.txt"))
    for study in store.studies():
        named: list[Any] = []
        for stored in study.runs.values():
            yield from Path(stored.folder).glob(f"{study.name}.y*ml")
            yield from (Path(p.path).parent / name for p in stored.plugins for name in p.files)
            named += stored.config.get("datasets"), stored.config.get("plugins")
        # A record also has the paths that the study left to their defaults.
        kinds = {(c.data_key, c.backbone_key): c.candidates for c in study.cells if c.candidates}
        for record in filter(None, (store.record(own[0].trial) for own in kinds.values())):
            named += record.spec.dataset.settings, record.spec.backbone
        # A folder that holds the results too is a project, and not all that is in it is data.
        yield from (path for path in _paths(named) if not folder.is_relative_to(path))


def _paths(value: Any) -> Iterator[Path]:
    """The absolute paths among settings, with their patterns spelt out."""
    from dgbench.harness.readers.tables.file_sets import list_files

    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _paths(item)
    elif isinstance(value, str) and (path := Path(value.removeprefix("local-dir:"))).is_absolute():
        with contextlib.suppress(InputError):  # the data has moved
            yield from (file.path for file in list_files(path))


def _files(places: Iterable[Path]) -> Iterator[tuple[tuple[int, int], Path]]:
    """Each regular file at or below these places, through links, with its device and inode."""
    todo, seen = list(dict.fromkeys(places)), set()
    while todo:
        with contextlib.suppress(OSError, ValueError):
            status = (path := todo.pop()).stat()
            identity = status.st_dev, status.st_ino
            if stat.S_ISREG(status.st_mode):
                yield identity, path
            elif stat.S_ISDIR(status.st_mode) and identity not in seen:
                seen.add(identity)
                todo += path.iterdir()
