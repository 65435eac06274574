"""For `dgbench init`: from a user's files to the dataset entry that reads them."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from dgbench.harness.core.errors import InputError
from dgbench.harness.readers.images.embedded import class_names, image_columns
from dgbench.harness.readers.images.folders import find_images
from dgbench.harness.readers.images.layouts import fitting_layout
from dgbench.harness.readers.images.manifests import list_format
from dgbench.harness.readers.tables import columns
from dgbench.harness.readers.tables.file_sets import SHARD, Files, list_files, pattern_for
from dgbench.harness.readers.tables.files import PARQUET, TableFile, join_tables, read_table
from dgbench.harness.readers.tables.format import TableFormat, column_key
from dgbench.harness.starter.columns import (
    DraftEntry,
    settle_groups,
    settle_inputs,
    settle_labels,
    settle_splits,
)
from dgbench.harness.starter.targets import settle_period

ROLES = ("object", "split", "split_group")
SPLIT_WORD = re.compile(rf"(?<![a-z])({'|'.join(columns.SPLITS)})(?![a-z])", re.IGNORECASE)
NOTES = ("readme", "license", "licence", "citation")
BY_HAND = "`init` takes no setting, so write this entry by hand: see docs/guides/own-data.md."


def survey(paths: Sequence[Path], label: str, domain: str) -> DraftEntry:
    for path in paths:
        if not path.exists():
            raise InputError(f"{path} does not exist. Give a folder of images, or a table.")
        if path.is_dir() and len(paths) > 1:
            raise InputError(f"{path} is a folder. Give one folder, or only tables.")
    if not (folder := paths[0]).is_dir():
        return _of_tables(paths, label, domain)
    if layout := fitting_layout(folder):
        entry = DraftEntry({"name": "image_folder", "root": folder})
        entry.set("layout", layout, "check which level is which")
        return entry
    if images := find_images(folder):
        raise InputError(
            f"The folders above {images[0]} cannot name both a domain and a class. Give the folder "
            "that holds the domains, or a table that lists the images with their labels."
        )
    if pattern := pattern_for(folder):
        return _of_tables([file.path for file in list_files(pattern)], label, domain, pattern)
    return _of_tables(_tables_in(folder), label, domain)


def _tables_in(folder: Path) -> list[Path]:
    """The files with the commonest suffix, so that notes beside them are passed over."""
    files = [file for file in sorted(folder.iterdir()) if file.is_file()]
    if not (files := [file for file in files if not file.name.lower().startswith((".", *NOTES))]):
        raise InputError(f"{folder} holds no images and no tables.")
    suffix = Counter(file.suffix for file in files).most_common(1)[0][0]
    return [file for file in files if file.suffix == suffix]


def _of_tables(
    paths: Sequence[Path], label: str, domain: str, pattern: Path | None = None
) -> DraftEntry:
    """`pattern` is a short way to write the `paths`."""
    entry, first = DraftEntry({"name": "table", "path": paths[0]}), paths[0]
    header = _header(first, label)
    if format := list_format(first, ["path", label]):
        header = format["columns"]
    elif names := _names_if_headerless(header, label):
        entry.set("columns", names, "the file has no header")
        format = {"columns": names}
    named = {"label": label, "domain": domain}
    are_shards = pattern and SHARD.fullmatch(first.name)
    if paths[1:] and domain == "domain" and domain not in header and not are_shards:
        entry.set("path", _by_domain(paths), "the files' names give the domains")
        del named["domain"]
    elif paths[1:]:
        entry.set("path", _by_split(paths, pattern))
    for part, name in named.items():
        if column_key(name) != part:
            entry.set(f"{part}_column", name)

    images = image_columns(first) if first.suffix.lower() in PARQUET else []
    table = _read(paths, TableFormat(**format), named, set(map(column_key, images)))
    if "domain" not in named:
        given = {file.path: file.given["domain"] for file in list_files(entry.settings["path"])}
        sizes = [len(file.frame) for file in table.files]
        table = table.with_column("domain", np.repeat([given[path] for path in paths], sizes))
    table = settle_period(entry, table, domain) if "domain" in named else table
    taken = {column_key(label), column_key(domain), *ROLES}
    others = [str(key) for key in table.frame if key not in taken]
    settle_splits(entry, table)
    if images:
        entry.settings["name"] = "parquet_images"
        entry.set("image_column", images[0], f"not {', '.join(images[1:])}" if images[1:] else "")
        is_named = column_key(label) in class_names(first)
        labels = table.text(label) if is_named else settle_labels(entry, table, label, False)
        settle_groups(entry, table, labels, others, images)
    else:
        settle_inputs(entry, table, label, others, first.parent)
    return entry


def _by_domain(paths: Sequence[Path]) -> dict[str, Path] | dict[str, dict[str, Path]]:
    """By split too, where every name has one, as art_train.csv does."""
    files = dict(zip(_distinct_parts(paths), paths, strict=True))
    domains: defaultdict[str, dict[str, Path]] = defaultdict(dict)
    for name, path in files.items():
        if split := SPLIT_WORD.search(name):
            domains[SPLIT_WORD.sub("", name, 1).strip("._- ")][split[0]] = path
    if sum(map(len, domains.values())) < len(files):
        return files
    if len(domains) == 1:
        raise InputError("The files' names are of splits. Name the domains' column with --domain.")
    return dict(domains)


def _by_split(paths: Sequence[Path], pattern: Path | None) -> Files:
    """Patterns that take the splits from the files' names, if those have any."""
    if not all(SPLIT_WORD.search(name) for name in _distinct_parts(paths)):
        return pattern or list(paths)
    if pattern and "{split}" in pattern.name:
        return pattern
    above = next(up for up in paths[0].parents if all(p.is_relative_to(up) for p in paths))
    below = (SPLIT_WORD.sub("{split}", str(path.relative_to(above))) for path in paths)
    patterns = [above / name for name in dict.fromkeys(below)]
    if {file.path for file in list_files(patterns)} != set(paths):  # they fit other files too
        return list(paths)
    return patterns if patterns[1:] else patterns[0]


def _distinct_parts(paths: Sequence[Path]) -> list[str]:
    """processed.va.data beside processed.hungarian.data is va."""
    parts = [(*path.parent.parts, *path.name.split(".")) for path in paths]
    shared = set(parts[0]).intersection(*parts)
    names = [".".join(word for word in part if word not in shared) for part in parts]
    return names if all(names) and len(set(names)) == len(names) else list(map(str, paths))


def _header(path: Path, label: str) -> list[str]:
    """The keys of the line that names the label, or else of the first, if it can be read."""
    for required in [label] * (not label.isdigit()), []:  # a number may be a cell of any row
        try:
            return read_table(path, TableFormat(), required, keep=lambda key: False).header
        except InputError:
            continue
    return []


def _names_if_headerless(header: list[str], label: str) -> list[str] | None:
    """Columns are numbered from 1 where the first line is all numbers, or the label is a place."""
    cells, places = pd.Series(header, dtype=str), [str(place) for place in range(len(header) + 1)]
    if len(header) < 2 or header == places[:-1]:  # as pandas numbers its columns
        return None
    are_values = cells.str.fullmatch(columns.NUMBER) | cells.isin(columns.NOT_AVAILABLE)
    return places[1:] if are_values.all() or (label in places and label not in header) else None


def _read(
    paths: Sequence[Path], format: TableFormat, named: dict[str, str], unwanted: set[str]
) -> TableFile:
    try:
        read = partial(read_table, required=[*named.values()], keep=lambda k: k not in unwanted)
        return join_tables({str(path): read(path, format) for path in paths})
    except InputError as error:
        lacking = [line for line in str(error).splitlines() if " has no column " in line]
        flags = " and ".join(f"--{part}" for part in named)
        fix = f"Give {flags}: a column's name, or its number from 1 if there is no header."
        if lacking:
            raise InputError("\n".join([*lacking, fix])) from error
        raise InputError(f"{error}\n{BY_HAND}" if "`" in str(error) else str(error)) from error
