"""Digests of a backbone's local files: taken when a study is planned, and checked on reading."""

import functools
import hashlib
from pathlib import Path
from typing import Any

from dgbench.harness.core.backbone import BackboneFamily
from dgbench.harness.core.errors import ChangedInput, InputError
from dgbench.harness.core.settings import Backbone, Pinned


def pin_pipeline(backbone: Backbone, **steps: Any) -> Backbone:
    """With these steps of its model's own pipeline. Those that are None or False are left out.

    Ids follow them, and a stored trial or model is built with those that it was trained with.
    """
    pipeline = backbone.pinned.pipeline | {name: step for name, step in steps.items() if step}
    pinned = backbone.pinned.model_copy(update={"pipeline": pipeline})
    return backbone.model_copy(update={"pinned": pinned})


def pin_files(family: BackboneFamily) -> Pinned:
    backbone, folder = family.backbone, family.local_folder()
    # The second pattern finds the weights of sentence-transformers' further layers.
    found = [*folder.iterdir(), *folder.glob("[0-9]*_*/*model.*")] if folder else []
    files = sorted(file for file in found if file.is_file())
    digests = {
        "files": {file.relative_to(folder or "").as_posix(): _file_digest(file) for file in files},
        "weights": backbone.weights and _file_digest(Path(backbone.weights)),
    }
    return backbone.pinned.model_copy(update=digests)


def verify_files(family: BackboneFamily) -> None:
    backbone, folder = family.backbone, family.local_folder()
    expected = {folder / name: sha for name, sha in backbone.pinned.files.items()} if folder else {}
    if backbone.weights and backbone.pinned.weights:
        expected[Path(backbone.weights)] = backbone.pinned.weights
    for file, sha in expected.items():
        if _file_digest(file) != sha:
            raise ChangedInput(
                f"{file} is not the file that the study was planned with. Restore it, or run the "
                "study again to train from what is there now."
            )


def _file_digest(file: Path) -> str:
    try:
        status = file.stat()
        return _hash(file, (status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino))
    except OSError as error:
        raise InputError(
            f"Cannot read the backbone's file {file}: {error.strerror}. Put it there, or correct "
            "its path, which starts from the study's folder."
        ) from error


@functools.cache
def _hash(file: Path, stamp: tuple[int, ...]) -> str:
    with file.open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()
