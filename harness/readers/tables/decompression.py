"""The bytes and the text of a table's file, which may be compressed."""

import contextlib
import io
import lzma
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import IO

import pyarrow as pa
import pyarrow.parquet

from dgbench.harness.core.errors import InputError
from dgbench.harness.readers.images.folders import path_text
from dgbench.harness.readers.tables.file_sets import pattern_for

COMPRESSED = (".gz", ".bz2", ".zst", ".xz", ".zip")
BLOCK = 2**18  # characters
BOM = "\ufeff"
DAMAGE = (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile)


@dataclass(frozen=True)
class TableSource:
    name: str  # for messages
    suffix: str  # of the table itself, not of its compression
    stream: IO[bytes]

    def text(self, encoding: str) -> Iterator[str]:
        """Blocks of whole lines, each line ending in a plain newline."""
        advice = "Save it as UTF-8, or give its `encoding`, such as cp1252 or utf-16."
        try:
            with io.TextIOWrapper(self.stream, encoding) as file:
                while block := file.read(BLOCK) + file.readline():
                    if "\0" in block:
                        raise InputError(f"{self.name} has NUL bytes. {advice}")
                    yield block.removeprefix(BOM).replace("\n" + BOM, "\n")  # of joined files too
        except UnicodeError as error:
            raise InputError(f"{self.name} is not {encoding} text. {advice}") from error
        except LookupError as error:
            raise InputError(f"Unknown encoding '{encoding}'. {advice}") from error


def table_suffix(path: PurePath) -> str:
    """.csv for wages.csv.gz."""
    packed = path.suffix.lower() in COMPRESSED
    return (PurePath(path.stem) if packed else path).suffix.lower()


@contextlib.contextmanager
def open_table(path: Path) -> Iterator[TableSource]:
    """Failures to read it, here or in the `with` block, are raised as `InputError`."""
    name = path_text(path)
    try:
        if path.is_dir():
            pattern = path_text(pattern_for(path) or path / "{domain}.csv")
            raise InputError(f'{name} is a folder. Give a file, or `path: "{pattern}"` for many.')
        with path.open("rb") as file:
            inner, stream = _unpacked(path, file)
            yield TableSource(name, table_suffix(inner), stream)
    except FileNotFoundError as error:
        raise InputError(f"There is no file {name}.") from error
    except DAMAGE as error:
        reason = getattr(error, "strerror", None) or error
        raise InputError(f"Cannot read {name}: {reason}.") from error


@contextlib.contextmanager
def open_parquet(source: TableSource) -> Iterator[pyarrow.parquet.ParquetFile]:
    stream = source.stream if source.stream.seekable() else pa.py_buffer(source.stream.read())
    try:
        with pyarrow.parquet.ParquetFile(stream) as file:
            yield file
    except pa.ArrowInvalid as error:
        raise InputError(f"{source.name} is not a whole Parquet file: {error}") from error


def _unpacked(path: Path, file: IO[bytes]) -> tuple[PurePath, IO[bytes]]:
    suffix = path.suffix.lower()
    if codec := {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}.get(suffix):
        return path, pa.input_stream(file, codec)
    if suffix == ".xz":
        return path, lzma.LZMAFile(file)
    if suffix != ".zip":
        return path, file
    archive = zipfile.ZipFile(file)
    members = [
        member.filename
        for member in archive.infolist()
        if not member.is_dir() and not PurePath(member.filename).name.startswith(".")
    ]
    if len(members) != 1:
        raise InputError(f"{path} holds {len(members)} files. Unpack it, and give the table's.")
    try:
        return PurePath(members[0]), archive.open(members[0])
    except RuntimeError as error:  # a password, or a rare way to compress
        raise InputError(f"Cannot open {path}. Unpack it, and give the table's file.") from error
