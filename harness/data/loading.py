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
import pyarrow.compute as pc
from pydantic_core import to_jsonable_python

from dgbench.harness.core.dataset import Dataset, Examples
from dgbench.harness.core.errors import ChangedInput, InputError
from dgbench.harness.core.hashing import digest
from dgbench.harness.data.cache.tables import CachedTable
from dgbench.harness.data.contract import check_structure, normalise
from dgbench.harness.data.digests import frame_digest
from dgbench.harness.data.duplicates.search import find_copies
from dgbench.harness.data.inputs.kinds import modality_of
from dgbench.harness.data.messages import listed
from dgbench.harness.data.spelling import merge_spellings

ROLES = {"sources", "targets", "validation_domains", "timeline"}  # that divide the domains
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
    cached = None if dataset.generated else CachedTable.of(dataset, _key(dataset, 0)[1], expected)
    if cached is None:
        return _read_verified(dataset, seed, expected, written_roles)
    if examples := _mapped(cached, dataset, expected):
        return examples
    with cached.turn() as is_first:
        if examples := _mapped(cached, dataset, expected):  # another has just stored it
            return examples
        examples = _read_verified(dataset, seed, expected, written_roles)
        if is_first:
            cached.store(examples)
    return examples


def _mapped(cached: CachedTable, dataset: Dataset, expected: str) -> Examples | None:
    if (stored := cached.open()) is None:
        return None
    table = normalise(stored, dataset.task)[0].assign(**stored.table.filter(["copy_of"]))
    examples = replace(stored, table=table)
    if _fingerprint(dataset, content := examples_digest(examples)) != expected:
        return None
    _remember(_key(dataset, 0), _Loaded(examples, [], content, expected))
    return examples


def _read_verified(
    dataset: Dataset, seed: int, expected: str, written_roles: Mapping[str, Any] | None
) -> Examples:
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


def examples_digest(examples: Examples) -> str:
    table = frame_digest(examples.table.drop(columns=["origin", "copy_of"], errors="ignore"))
    return digest([table, *modality_of(examples.inputs).identity()])


def example_names(examples: Examples) -> "pd.Series[str]":
    """Each example's file or row, without the folders that all of them share."""
    names = modality_of(examples.inputs).names(examples.table)
    texts = pa.array(names.array, pa.large_string())
    shared = os.path.commonprefix([*pc.min_max(texts).as_py().values()])  # noqa: RUF071
    folders = shared[: shared.rfind(os.sep) + 1] if Path(shared).is_absolute() else ""
    texts = pc.binary_replace_slice(texts, 0, len(folders.encode()), "")
    names = pd.Series(texts.to_pandas().array, names.index, name="example")
    if not _count_up(texts) and (again := names.duplicated()).any():  # a list may name a file twice
        names[again] += " #" + (names.groupby(names).cumcount()[again] + 1).astype(str)
    return names


def _count_up(texts: pa.Array) -> bool:
    """As the lines of a file do, which shows at little cost that no two are the same."""
    growth = np.diff(pc.binary_length(texts))
    return bool(np.where(growth, growth > 0, pc.less(texts[:-1], texts[1:])).all())


def _key(dataset: Dataset, seed: int) -> tuple[type, str, int | None]:
    settings = dataset.model_dump(exclude=None if dataset.generated else ROLES)
    return type(dataset), repr(settings), seed if dataset.generated else None


def _remembered(dataset: Dataset, seed: int) -> _Loaded:
    key = _key(dataset, seed)
    return _remember(key, _recent.pop(key) if key in _recent else _load(dataset, seed))


def _remember(key: tuple[type, str, int | None], loaded: _Loaded) -> _Loaded:
    _recent[key] = loaded
    if len(_recent) > REMEMBERED:
        del _recent[next(iter(_recent))]
    return loaded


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
    warnings = [*examples.warnings, *merge_spellings(table)]
    title = "Examples to correct or remove"
    if hasattr(dataset, "skip_unlabelled") and table["label"].isna().any():
        title += "; `skip_unlabelled: true` leaves out those without a label"
    problems = [listed(title, islice(faults, MOST_LISTED), len(bad_rows))] if len(bad_rows) else []

    inputs = modality_of(examples.inputs)
    defects = inputs.decode(table, dataset)
    problems += defects.errors
    if dropped := [*bad_rows, *defects.unusable]:
        kept = np.setdiff1d(np.arange(len(table)), dropped)
        table, inputs = table.iloc[kept].reset_index(drop=True), inputs.select(kept)
    if not problems:
        # Near copies in a generated set are what it was drawn to show.
        copies = find_copies(table, inputs, near=not dataset.generated)
        if (copies != np.arange(len(copies))).any():
            table = table.assign(copy_of=copies)  # a new one, as its codes are remembered
    return _Loaded(Examples(table, inputs.inputs, warnings + defects.warnings), problems)


def _fingerprint(dataset: Dataset, content: str) -> str:
    settings = dataset.model_dump(
        exclude_defaults=True, exclude={*ROLES, "scored_on", "class_names"}
    )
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
