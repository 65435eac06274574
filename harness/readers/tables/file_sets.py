"""A table that lies in several files, whose names or keys may give their domain and split."""

import glob
import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

from dgbench.harness.core.errors import InputError
from dgbench.harness.core.names import natural_order
from dgbench.harness.readers.images.folders import path_text

Files: TypeAlias = Path | list[Path]  # each may be a pattern
FileSet: TypeAlias = Files | dict[str, Files | dict[str, Files]]  # by domain, and then by split

WILDCARD = re.compile(r"(\{domain\}|\{split\}|\*)")
# A domain's name takes what it can: art_painting_train is the training split of art_painting.
MATCHES = {"{domain}": "(?P<domain>[^/]+)", "{split}": "(?P<split>[^/]+?)", "*": "[^/]*"}
SHARD = re.compile(r"(.+)-\d{5}-of-\d{5}.*\.parquet")  # as Hugging Face names them


@dataclass(frozen=True)
class ListedFile:
    path: Path
    given: dict[str, str]  # the `domain` and the `split` of all its rows, where they are known


def list_files(files: FileSet, key: str = "path") -> list[ListedFile]:
    """In an order that the order of a mapping's keys does not change."""
    listed = list(_listed(files, {}, key))
    seen: set[Path] = set()
    for file in listed:
        if file.path in seen:
            raise InputError(
                f"`{key}` has {path_text(file.path)} twice. Give each domain a file of its own."
            )
        seen.add(file.path)
    return listed


def pattern_for(folder: Path) -> Path | None:
    """For the Parquet files in a folder, or in its `data` as the Hugging Face hub has them."""
    for place in (folder, folder / "data"):
        if names := [file.name for file in place.glob("[!.]*.parquet") if file.is_file()]:
            splits = {(shard := SHARD.fullmatch(name)) and shard[1] for name in names}
            return place / ("{split}-*.parquet" if len(splits) > 1 and all(splits) else "*.parquet")
    return None


def _listed(
    files: Files | Mapping[str, Files | Mapping[str, Files]], given: dict[str, str], key: str
) -> Iterator[ListedFile]:
    if isinstance(files, Path):
        for path, named in _matching(files, key):
            yield ListedFile(path, named | given)
    elif not files:
        raise InputError(f"`{key}` has an empty list or mapping. Give it a file.")
    elif isinstance(files, list):
        for file in files:
            yield from _listed(file, given, key)
    else:
        part = "split" if given else "domain"
        for name in natural_order(files):
            yield from _listed(files[name], given | {part: name}, key)


def _matching(pattern: Path, key: str) -> Iterator[tuple[Path, dict[str, str]]]:
    """What is there under its plain name is no pattern."""
    base = next(place for place in (pattern, *pattern.parents) if os.path.lexists(place))
    pieces = WILDCARD.split(pattern.relative_to(base).as_posix())
    if len(pieces) == 1:
        yield pattern, {}
        return
    expression = ""
    for place, piece in enumerate(pieces):
        again = piece in ("{domain}", "{split}") and piece in pieces[:place]
        expression += f"(?P={piece[1:-1]})" if again else MATCHES.get(piece, re.escape(piece))
    wide = re.sub(r"\*+", "*", "".join("*" if p in MATCHES else glob.escape(p) for p in pieces))
    names = natural_order(glob.glob(wide, root_dir=base))  # noqa: PTH207, as it skips hidden files
    found = [m for name in names if (m := re.fullmatch(expression, Path(name).as_posix()))]
    if not found:
        raise InputError(f"No file fits {path_text(pattern)}. Correct `{key}`.")
    for match in found:
        yield base / match[0], {part: path_text(name) for part, name in match.groupdict().items()}
