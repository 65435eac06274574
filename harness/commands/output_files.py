"""The files that `-o` names: what their suffixes mean, which may be replaced, and writing them."""

import contextlib
import hashlib
import shutil
import sys
import uuid
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias, TypeVar

import platformdirs

from dgbench.harness.core.errors import InputError
from dgbench.harness.reporting.escaping import to_csv
from dgbench.harness.reporting.formats import BY_SUFFIX, AnyFormat, FigureFormat
from dgbench.harness.reporting.slugs import choices

if TYPE_CHECKING:
    import pandas as pd

Meaning = TypeVar("Meaning")
TableEncoder: TypeAlias = Callable[["pd.DataFrame"], str | bytes]

PLAIN_TEXT = ("", ".txt", ".log", ".out", ".dat")  # these get what the command would print
DOCUMENTS = (".md", ".tex", ".html", ".pdf", ".svg")  # never data, results, a model or a study
TABLE_ENCODERS: dict[str, TableEncoder] = {
    ".csv": to_csv,
    ".tsv": lambda table: to_csv(table, separator="\t"),
    ".json": lambda table: table.to_json(orient="records", double_precision=15),
    ".jsonl": lambda table: table.to_json(orient="records", double_precision=15, lines=True),
    ".parquet": lambda table: table.to_parquet(index=False),
}


def report_format(output: Path | None) -> AnyFormat:
    return _by_suffix(BY_SUFFIX, "terminal", output, ", or give --format")


def table_encoder(output: Path | None) -> TableEncoder:
    return _by_suffix(TABLE_ENCODERS, to_csv, output)


def refuse_overwriting(*outputs: Path | None) -> None:
    """Only a document or an unchanged earlier output is replaced. All else may be someone's work.

    No list of a command's inputs would do: a model does not know where its data lies today.
    """
    for file in (output.resolve() for output in outputs if output):
        is_at_stake = file.is_file() and file.stat().st_size and file.suffix not in DOCUMENTS
        if is_at_stake and not _receipt(file).exists():
            raise InputError(
                f"{file} is there already, and is not an earlier output as this machine wrote it. "
                "Nothing was written. Give another -o, or remove the file."
            )


def write_output(content: str | bytes, output: Path | None, replaceable: bool = True) -> None:
    """With no file, to standard output."""
    if isinstance(content, str) and not content.endswith("\n"):
        content += "\n"
    if output is None:
        assert isinstance(content, str)
        if sys.stdout.isatty() or not hasattr(sys.stdout, "buffer"):
            sys.stdout.write(content)
        else:  # what is piped is data, and the same bytes as -o writes
            sys.stdout.flush()
            sys.stdout.buffer.write(content.encode())
        return
    try:
        refuse_overwriting(output)
        _write_whole(output, content.encode() if isinstance(content, str) else content)
    except OSError as error:
        raise InputError(f"Cannot write {output}: {error.strerror}. Give another -o.") from error
    if replaceable and output.is_file():
        with contextlib.suppress(OSError):  # without a receipt, the file is merely kept next time
            (receipt := _receipt(output)).parent.mkdir(parents=True, exist_ok=True)
            receipt.touch()


def figure_paths(names: list[str], format: FigureFormat, output: Path) -> list[Path]:
    """One figure into a file with the format's suffix, or any number into a folder."""
    if output.suffix.lower() != f".{format}":
        return [output / f"{name}.{format}" for name in names]
    if len(names) > 1:
        raise InputError(
            f"{output} can hold one figure. For the whole report end the name with .html, and for "
            f"every figure give --format {format} -o FOLDER. Or choose with --figure. "
            f"{choices(names)}"
        )
    return [output]


def _by_suffix(
    meanings: Mapping[str, Meaning], plain: Meaning, output: Path | None, other: str = ""
) -> Meaning:
    suffix = output.suffix.lower() if output else ""
    if suffix not in (*meanings, *PLAIN_TEXT):
        raise InputError(
            f"Cannot write {output}: this command makes no {suffix} files. End the name with one "
            f"of {', '.join(meanings)}, .txt{other}."
        )
    return meanings.get(suffix, plain)


def _receipt(file: Path) -> Path:
    """The empty file that says that this content was written as an output."""
    with file.open("rb") as content:
        name = hashlib.file_digest(content, "sha256").hexdigest()
    return platformdirs.user_state_path("dgbench") / "outputs" / name


def _write_whole(path: Path, content: bytes) -> None:
    """If the write fails, an earlier file stays as it was."""
    if path.exists() and not path.is_file():  # a pipe or a device, such as /dev/stdout
        path.write_bytes(content)
        return
    path = path.resolve()  # a link stays one
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        draft.write_bytes(content)
        if path.exists():
            shutil.copymode(path, draft)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
