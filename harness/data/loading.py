"""A dataset's examples in the one form that the harness works with, and their fingerprint."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path, PurePath
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray
from pydantic_core import to_jsonable_python

from dgbench.harness.core.dataset import Dataset, Examples, ImageArray, ImageFiles
from dgbench.harness.core.errors import ChangedInput, InputError
from dgbench.harness.core.hashing import digest
from dgbench.harness.data.cache.images import is_refused, survey_images
from dgbench.harness.data.digests import examples_digest
from dgbench.harness.data.duplicates.search import Thumbnails, find_copies
from dgbench.harness.data.duplicates.sketches import thumbnail
from dgbench.harness.data.messages import listed
from dgbench.harness.data.spelling import merge_spellings
from dgbench.harness.data.validation import check_structure, locate, normalise, origins
from dgbench.harness.readers.cpus import usable_cpus
from dgbench.harness.readers.images.embedded import is_cached_image
from dgbench.harness.readers.images.folders import printable
from dgbench.harness.readers.images.pixel_ranges import range_doubt

ROLES = {"sources", "targets", "validation_domains"}  # the settings that divide the domains
REMEMBERED = 4  # how many loaded datasets a process keeps
MOST_LISTED = 10_000  # bad rows; a large table may have millions
CHANGED = (
    "The data has changed since this trial was planned, so it was not trained. Restore the files "
    "and run again to resume, or run again on them as they are for new results."
)


@dataclass
class _Loaded:
    examples: Examples
    problems: list[str]
    digest: str | None = None  # of the examples, once asked for
    verified_as: str | None = None  # the fingerprint that this copy was found to have


_recent: dict[tuple[type, str, int | None], _Loaded] = {}


def load_examples(dataset: Dataset, seed: int) -> Examples:
    """Valid examples, shared between calls and so not to be changed.

    The table has the columns `domain` (text), `label` (text, or float64 in a regression), and
    `object`, `split`, `split_group`, `origin` and `content` (text or missing). `content` is an
    image file's digest. Where there are copies, `copy_of` numbers the first of each example's.
    """
    return _valid(dataset, seed).examples


def load_verified(
    dataset: Dataset, seed: int, expected: str, written_roles: Mapping[str, Any] | None = None
) -> Examples:
    """The examples, provided that they are those whose fingerprint a trial's id was made from.

    A generated dataset's fingerprint may depend on its `ROLES` as the study wrote them.
    """
    known = _recent.get(_key(dataset, seed))
    if known and known.verified_as == expected:
        return known.examples
    written = dataset
    if dataset.generated and written_roles:
        written = type(dataset).model_validate({**dataset.model_dump(), **written_roles})
    _recent.pop(_key(dataset, seed), None)
    try:
        if not (source := written.content_digest()):
            _recent.pop(_key(written, 0), None)
        loaded = _valid(dataset, seed)
        # The source is looked at on both sides of the load, as it may have changed in between.
        found = {fingerprint(written), _fingerprint(written, source) if source else expected}
    except (InputError, FileNotFoundError, PermissionError) as error:
        raise ChangedInput(f"{CHANGED}\n{error}") from error
    if found != {expected}:
        raise ChangedInput(CHANGED)
    loaded.verified_as = expected
    return loaded.examples


def load_leniently(dataset: Dataset, seed: int) -> tuple[Examples, list[str]]:
    """The usable examples, and the problems that make `load_examples` refuse them."""
    loaded = _remembered(dataset, seed)
    return loaded.examples, loaded.problems


def forget_examples() -> None:
    """Make the next load look at the files again."""
    _recent.clear()


def fingerprint(dataset: Dataset) -> str:
    """A digest of content and settings, but not of locations, roles or what is reported."""
    if source := dataset.content_digest():
        return _fingerprint(dataset, source)
    loaded = _valid(dataset, 0)
    loaded.digest = loaded.digest or examples_digest(loaded.examples)
    loaded.verified_as = _fingerprint(dataset, loaded.digest)
    return loaded.verified_as


def example_names(examples: Examples) -> "pd.Series[str]":
    """Each example's file or row, without the folders that all of them share."""
    if isinstance(examples.inputs, ImageFiles) and not is_cached_image(examples.inputs.paths[0]):
        names = pd.Series([printable(path) for path in examples.inputs.paths])
    else:
        names = origins(examples.table)
    shared = os.path.commonprefix([names.min(), names.max()])  # noqa: RUF071
    start = shared.rfind(os.sep) + 1 if Path(shared).is_absolute() else 0
    return names.str.slice(start).rename("example")


def select_examples(examples: Examples, rows: NDArray[np.int64]) -> Examples:
    inputs = examples.inputs
    if isinstance(inputs, ImageFiles):
        contents = inputs.contents and [inputs.contents[row] for row in rows]
        inputs = replace(inputs, paths=[inputs.paths[row] for row in rows], contents=contents)
    elif isinstance(inputs, ImageArray):
        inputs = replace(inputs, pixels=inputs.pixels[rows])
    else:
        inputs = replace(inputs, frame=inputs.frame.iloc[rows].reset_index(drop=True))
    return Examples(examples.table.iloc[rows].reset_index(drop=True), inputs, examples.warnings)


def _key(dataset: Dataset, seed: int) -> tuple[type, str, int | None]:
    settings = dataset.model_dump(exclude=None if dataset.generated else ROLES)
    return type(dataset), repr(settings), seed if dataset.generated else None


def _remembered(dataset: Dataset, seed: int) -> _Loaded:
    key = _key(dataset, seed)
    _recent[key] = _recent.pop(key) if key in _recent else _load(dataset, seed)
    if len(_recent) > REMEMBERED:
        del _recent[next(iter(_recent))]
    return _recent[key]


def _valid(dataset: Dataset, seed: int) -> _Loaded:
    loaded = _remembered(dataset, seed)
    if loaded.problems:
        raise InputError("\n".join(loaded.problems))
    return loaded


def _load(dataset: Dataset, seed: int) -> _Loaded:
    examples = dataset.load(seed)
    pa.default_memory_pool().release_unused()  # a large table's cells, which are now read
    check_structure(examples, type(dataset).__name__)
    table, bad_rows, faults = normalise(examples, dataset.task)
    inputs, warnings = examples.inputs, list(examples.warnings)
    warnings += merge_spellings(table)
    title = "Examples to correct or remove"
    if hasattr(dataset, "skip_unlabelled") and table["label"].isna().any():
        title += "; `skip_unlabelled: true` leaves out those without a label"
    problems = [listed(title, islice(faults, MOST_LISTED), len(bad_rows))] if len(bad_rows) else []

    unreadable: dict[int, str] = {}
    seen: Thumbnails = {}

    def view(content: str, image: NDArray[np.uint8]) -> None:
        seen[content] = thumbnail(image)

    if isinstance(inputs, ImageFiles):
        inputs = replace(inputs, paths=[_absolute(path) for path in inputs.paths])
        # All cores: whoever else needs these images is waiting for them.
        entries = survey_images(inputs, min(usable_cpus(), 16), view)
        inputs = replace(inputs, contents=[entry.content for entry in entries])
        table["content"] = pd.Series(inputs.contents, dtype=object)
        for row, entry in enumerate(entries):
            if is_refused(inputs, entry):
                file, origin = printable(entry.path), locate(table, row)
                is_enough = origin == file or is_cached_image(entry.path)
                place = origin if is_enough else f"{file} ({origin})"
                unreadable[row] = f"{place}: {entry.problem}"
        if cut := [printable(e.path) for e in entries if e.problem and not is_refused(inputs, e)]:
            warnings.append(listed("Truncated JPEGs, read as far as they go", cut))
        if doubt := range_doubt([e.span for e in entries if e.span], inputs.pixel_range):
            warnings.append(doubt)
        if unreadable and inputs.skip_unreadable and len(unreadable) < len(table):
            warnings.append(listed("Unreadable images skipped", unreadable.values()))
        elif unreadable:
            advice = "" if inputs.skip_unreadable else ", or leave out with `skip_unreadable: true`"
            title = f"Unreadable images to repair{advice}"
            if len(unreadable) == len(table) and hasattr(dataset, "root"):
                title = "No image can be read. Check `root`, where their paths start"
            problems.append(listed(title, unreadable.values()))

    examples = Examples(table, inputs, warnings)
    if dropped := [*bad_rows, *unreadable]:
        examples = select_examples(examples, np.setdiff1d(np.arange(len(table)), dropped))
    if not problems:
        # Near copies in a generated set are what it was drawn to show.
        copies = find_copies(examples, near=not dataset.generated, seen=seen)
        if (copies != np.arange(len(copies))).any():
            examples.table["copy_of"] = copies
    return _Loaded(examples, problems)


def _absolute(path: str | Path) -> Path:
    return (path if isinstance(path, Path) else Path(path)).absolute()


def _fingerprint(dataset: Dataset, content: str) -> str:
    settings = dataset.model_dump(exclude_defaults=True, exclude={*ROLES, "scored_on"})
    return digest([content, to_jsonable_python(_without_paths(settings))])


def _without_paths(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_paths(item) for key, item in value.items() if not _is_place(item)}
    if isinstance(value, set | frozenset):
        value = sorted(value, key=repr)
    if isinstance(value, list | tuple):
        return [_without_paths(item) for item in value if not _is_place(item)]
    return value


def _is_place(value: Any) -> bool:
    if value and isinstance(value, dict | list | tuple):
        return all(map(_is_place, value.values() if isinstance(value, dict) else value))
    return isinstance(value, PurePath)
