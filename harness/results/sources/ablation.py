"""An ablation: each row that searched some settings becomes a row for each set of their values."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from operator import attrgetter
from typing import Any

import numpy as np

from dgbench.harness.core.errors import InputError, suggest
from dgbench.harness.results.grouping import group_by
from dgbench.harness.results.sources.cells import StoredCell

MOST_VALUES = 12  # of a number that was drawn; more are put in ranges
MOST_RANGES = 4


def searched_setting(cells: list[StoredCell], name: str) -> str:
    """The whole name of a setting, which may be given by its end: `lr` for `train.lr`."""
    known = {key for stored in cells for one in stored.cell.candidates for key in one.values}
    if not known:
        raise InputError(
            "--by: these results searched no setting. Give one several values, such as "
            "`train: {lr: {grid: [0.001, 0.01]}}`, and run the study again."
        )
    fitting = [name] if name in known else sorted(k for k in known if k.endswith(f".{name}"))
    if len(fitting) > 1:
        raise InputError(f"--by: '{name}' fits {' and '.join(fitting)}. Name one in full.")
    if not fitting:
        raise InputError(f"--by: no row searched '{name}'. {suggest(name, known)}")
    return fitting[0]


def split_rows(cells: list[StoredCell], settings: Sequence[str]) -> list[StoredCell]:
    """Selection then chooses among the trials that share their values."""
    rows = group_by(cells, attrgetter("row")).values()
    return [part for row in rows for part in _split(row, short_names(settings))]


def short_names(settings: Sequence[str]) -> dict[str, str]:
    """`lr` for `train.lr`, unless two would then have one name."""
    ends = [setting.rpartition(".")[2] for setting in settings]
    return dict(zip(settings, ends if len(set(ends)) == len(ends) else settings, strict=True))


def value_text(value: Any, digits: int = 3) -> str:
    return f"{value:.{digits}g}" if isinstance(value, float) else str(value)


def is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def _split(row: list[StoredCell], names: dict[str, str]) -> Iterator[StoredCell]:
    # A rerun has only the winner's values, so the search that found them is shown in its place.
    searches = [stored for stored in row if stored.cell.role != "rerun"]
    searched = {key for stored in searches for c in stored.cell.candidates for key in c.values}
    settings = [setting for setting in names if setting in searched]
    if not settings or any(stored.cell.merges for stored in row):
        yield from row
        return
    # A DomainBed run that never started has no values.
    having = [[c for c in s.cell.candidates if c.values.keys() >= {*settings}] for s in searches]
    is_grid = all(stored.cell.algorithm == "grid" for stored in searches)
    groups = {k: _groups([[c.values[k] for c in own] for own in having], is_grid) for k in settings}
    parts = [
        group_by(own, lambda c: tuple(groups[k][repr(c.values[k])] for k in settings))
        for own in having
    ]
    for texts in itertools.product(*(dict.fromkeys(own.values()) for own in groups.values())):
        if not any(texts in own for own in parts):
            continue
        values = {names[setting]: text for setting, text in zip(settings, texts, strict=True)}
        label = f"{row[0].row.label} ({', '.join(map('='.join, values.items()))})"
        for stored, part in zip(searches, parts, strict=True):
            cell, own = stored.cell, part.get(texts, [])
            undrawn = cell.size - len(cell.candidates)
            changes = {"candidates": own, "size": len(own) + undrawn, "role": "own"}
            yield replace(
                stored,
                cell=cell.model_copy(update=changes),
                row=stored.row._replace(label=label),
                split_from=stored.row.label,
                by_value=values,
                is_searched_once=cell.role == "search",
            )


def _groups(drawn: list[list[Any]], is_grid: bool) -> dict[str, str]:
    """The name of each value's group, in order, by the value's `repr`, since it may be a list."""
    values = list({repr(value): value for cell in drawn for value in cell}.values())
    if not all(map(is_number, values)):
        return {repr(value): str(value) for value in values}
    values.sort()
    digits = next(n for n in range(3, 18) if _tells_apart(values, n))
    is_everywhere = all(len(set(cell)) == len(values) for cell in drawn if cell)
    is_listed = is_everywhere or any(len(set(cell)) < len(cell) for cell in drawn)  # or repeated
    if is_grid or len(values) <= 2 or (is_listed and len(values) <= MOST_VALUES):
        return {repr(value): value_text(value, digits) for value in values}
    return {
        repr(value): " to ".join(dict.fromkeys(value_text(end, digits) for end in ends))
        for group in _ranges(values, drawn)
        for ends in [(group[0], group[-1])]
        for value in group
    }


def _ranges(values: list[float], drawn: list[list[float]]) -> list[list[float]]:
    """With as many values in each. There are as many as leave every cell a trial in each."""
    for count in range(min(MOST_RANGES, len(values)), 1, -1):
        places = np.array_split(range(len(values)), count)
        ranges = [values[own[0] : own[-1] + 1] for own in places]
        if all(set(cell) & set(one) for cell in drawn if cell for one in ranges):
            break
    return ranges


def _tells_apart(values: list[float], digits: int) -> bool:
    return len({value_text(value, digits) for value in values}) == len(set(values))
