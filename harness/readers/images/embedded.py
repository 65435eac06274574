"""Images inside a Parquet file, as Hugging Face stores them, and the names of its classes."""

import contextlib
import json
import os
import re
import shutil
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet

from dgbench.harness.core.activities import under_way
from dgbench.harness.core.dataset import cache_folder
from dgbench.harness.core.errors import InputError
from dgbench.harness.core.hashing import digest
from dgbench.harness.readers.images.folders import path_text
from dgbench.harness.readers.locks import file_lease
from dgbench.harness.readers.tables.decompression import open_parquet, open_table
from dgbench.harness.readers.tables.format import column_key

ROWS_AT_ONCE = 64
FILES_A_FOLDER = 10_000


def holds_images(kind: pa.DataType) -> bool:
    """Bytes, alone or beside a `path`."""
    if pa.types.is_struct(kind):
        return bool(kind.get_field_index("bytes") >= 0)
    return bool(pa.types.is_binary(kind) or pa.types.is_large_binary(kind))


def image_columns(file: Path) -> list[str]:
    with _opened(file) as parquet:
        return [field.name for field in parquet.schema_arrow if holds_images(field.type)]


def class_names(file: Path) -> dict[str, list[str]]:
    """For each column that Hugging Face stores as a ClassLabel, the names of 0, 1 and so on."""
    with _opened(file) as parquet:
        stored = (parquet.schema_arrow.metadata or {}).get(b"huggingface")
    try:
        features = json.loads(stored)["info"]["features"] if stored else {}
        return {
            column_key(column): list(map(str, feature["names"]))
            for column, feature in features.items()
            if isinstance(feature, dict) and feature.get("_type") == "ClassLabel"
        }
    except (ValueError, LookupError, TypeError, AttributeError):
        return {}  # the numbers are then the classes


def cached_images(file: Path, column: str) -> list[Path]:
    """A file for each row's image. They are unpacked once, and again when the table changes."""
    status = file.stat()
    stamp = digest([status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino])
    home = _cache() / digest([os.path.realpath(file), column])
    listing = home / f"{stamp}.json"
    try:
        if not listing.exists():
            home.parent.mkdir(parents=True, exist_ok=True)
            with file_lease(home.with_suffix(".lease")):
                if not listing.exists():
                    shutil.rmtree(home, ignore_errors=True)
                    names = unpack_images(file, column, home / stamp)
                    (draft := home / "draft").write_text(json.dumps(names))
                    draft.replace(listing)
        folder = home / stamp
        return [folder / name for name in json.loads(listing.read_text())]
    except (OSError, ValueError) as error:
        raise InputError(
            f"Cannot unpack the images of {path_text(file)} in {home}: {error}. Delete that "
            "folder, or set DGBENCH_CACHE to one with room for them."
        ) from error


def is_cached_image(path: Path) -> bool:
    return path.is_relative_to(_cache())


def unpack_images(file: Path, column: str, folder: Path) -> list[str]:
    """Each row's file: relative to `folder`, or whole where the row only has an image's path."""
    names = []
    folder.mkdir(parents=True, exist_ok=True)
    for row, (content, path) in enumerate(_images(file, column), 1):
        if content is None and path:
            names.append(str(file.parent.absolute() / path))
            continue
        suffix = re.search(r"\.\w{1,5}$|$", path or "", re.ASCII)
        names.append(f"{row // FILES_A_FOLDER}/{row}{suffix[0] if suffix else ''}")
        (folder / names[-1]).parent.mkdir(exist_ok=True)
        (folder / names[-1]).write_bytes(content or b"")  # the data check lists an empty one
    return names


def _images(file: Path, column: str) -> Iterator[tuple[bytes | None, str | None]]:
    with (
        _opened(file) as parquet,
        under_way(f"images unpacked from {file.name}", 0, parquet.metadata.num_rows) as unpacked,
    ):
        batches = parquet.iter_batches(ROWS_AT_ONCE, columns=[column], use_threads=False)
        for unpacked.done, cell in enumerate(c for b in batches for c in b.column(0).to_pylist()):
            yield (cell["bytes"], cell.get("path")) if isinstance(cell, dict) else (cell, None)


@contextlib.contextmanager
def _opened(file: Path) -> Iterator[pyarrow.parquet.ParquetFile]:
    with open_table(file) as source, open_parquet(source) as parquet:
        yield parquet


def _cache() -> Path:
    return cache_folder().absolute() / "unpacked"
