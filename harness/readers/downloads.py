"""Fetching a public dataset's file."""

import shutil
import tarfile
import tempfile
import zipfile
import zlib
from pathlib import Path
from typing import Any

from dgbench.harness.core.activities import under_way
from dgbench.harness.core.errors import InputError
from dgbench.harness.readers.locks import file_lease

FAILURES = (OSError, ValueError, EOFError, zipfile.BadZipFile, tarfile.TarError, zlib.error)


def download(
    urls: list[str], checksum: str | None, folder: Path, *, unpack: bool = False, by_hand: str
) -> Path:
    """The file in `folder`, fetched from the first address that has it unless it is there.

    `by_hand` says how to get the data without a download.
    """
    import pooch

    pooch.get_logger().setLevel("WARNING")

    file, failures = folder / urls[0].rpartition("/")[2], []
    try:
        folder.mkdir(parents=True, exist_ok=True)
        # Held for all addresses, or a caller that waits would try the dead ones again.
        with under_way(f"Getting {file.name}"), file_lease(folder / f".{file.name}.lease"):
            for url in urls:
                try:
                    # A user's own copy may be compressed anew, so has no checksum.
                    if not file.exists():
                        pooch.retrieve(url, checksum, file.name, folder)
                        file.chmod(0o644)  # pooch leaves it to its owner alone
                    if unpack:
                        _unpack(file)
                    return file
                except FAILURES as error:
                    failures.append(f"  {url}: {error}")
    except FAILURES as error:
        failures.append(f"  {error}")
    remedy = f"Delete {file} if it is damaged. {by_hand}" if file.exists() else by_hand
    raise InputError("\n".join([f"Cannot get {file.name} into {folder}:", *failures, remedy]))


def _unpack(archive: Path) -> None:
    """Not by pooch, which replaces files, and leaves half a set where it is interrupted."""
    with tempfile.TemporaryDirectory(dir=archive.parent, prefix=".unpacking-") as scratch:
        safely: dict[str, Any] = {} if archive.suffix == ".zip" else {"filter": "data"}
        shutil.unpack_archive(archive, scratch, **safely)
        for entry in Path(scratch).iterdir():
            if not (archive.parent / entry.name).exists():
                entry.rename(archive.parent / entry.name)
