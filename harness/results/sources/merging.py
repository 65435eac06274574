"""Which cells of several studies share a row, and under what titles."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from dataclasses import replace
from operator import attrgetter

from dgbench.harness.core.hashing import digest
from dgbench.harness.core.index import Candidate
from dgbench.harness.results.grouping import group_by
from dgbench.harness.results.sources.cells import StoredCell, completeness
from dgbench.harness.results.sources.disagreements import (
    distinct_titles,
    folder_name,
    records_disagree,
    sides,
)

Cells = list[StoredCell]
BY_LOCATION = attrgetter("location")  # so that the order of the folders decides nothing


def merge_cells(cells: Cells) -> Cells:
    """One cell per row, target and seed."""
    layouts = _layouts(cells)
    cells = _told_apart(cells, "dataset", lambda c: ((), (c.cell.data_key, layouts[_origin(c)])))
    # A row that has no backbone joins the table of its title.
    keys = {c.row[:2]: key for c in sorted(cells, key=BY_LOCATION) if (key := c.cell.backbone_key)}
    cells = _told_apart(
        cells, "backbone", lambda c: (c.row.dataset, c.cell.backbone_key or keys.get(c.row[:2]))
    )
    side = dict(_sides(cells))
    cells = [replace(one, side=side[one]) if one in side else one for one in cells]
    cells = _told_apart(cells, "label", lambda c: (c.row[:2], (c.cell.settings_key, c.side)))
    twins = group_by(cells, lambda one: (one.row, _place(one))).values()
    return [own[0] if len(own) == 1 else _as_one(own) for own in twins]


def _origin(stored: StoredCell) -> tuple[str, ...]:
    return stored.cell.dataset, stored.cell.data_key, stored.location, stored.studies[0].name


def _layouts(cells: Cells) -> dict[tuple[str, ...], int]:
    """A number for each study's dataset. Studies share one if their splits fit in one table."""
    splits: dict[tuple[str, ...], dict[str | None, int]] = defaultdict(dict)
    numbered: dict[Hashable, int] = {}  # so that thousands of domains are not compared for each
    for stored in cells:
        cell, own = stored.cell, splits[_origin(stored)]
        domains = tuple(map(frozenset, (cell.sources, cell.validation_domains, cell.targets)))
        split = numbered.setdefault(domains, len(numbered))
        # None stands for the given test split, which shares a table with no held-out domain.
        own[None] = -1 if cell.targets else split
        own |= dict.fromkeys(cell.targets, split)
    tables: dict[Hashable, list[dict[str | None, int]]] = defaultdict(list)
    numbers = {}
    for origin, own in sorted(splits.items()):
        known = tables[origin[:2]]
        fits = (i for i, table in enumerate(known) if (table | own) == (own | table))
        numbers[origin] = next(fits, len(known))
        if numbers[origin] == len(known):
            known.append({})
        known[numbers[origin]] |= own
    return numbers


def _sides(cells: Cells) -> Iterator[tuple[StoredCell, int]]:
    """The side of each cell in a row whose folders hold different runs of one trial."""

    def disagree(first: Cells, second: Cells) -> bool:
        ours, theirs = _trials_by_point(first), _trials_by_point(second)
        return any(
            records_disagree(first[0].record(ours[point]), second[0].record(theirs[point]))
            for point in ours.keys() & theirs.keys()
        )

    rows = group_by(sorted(cells, key=BY_LOCATION), lambda one: (one.row, one.cell.settings_key))
    for row in rows.values():
        by_folder = list(group_by(row, lambda one: one.folders[0]).values())
        if len(found := sides(by_folder, disagree)) > 1:
            yield from ((one, n) for n, side in enumerate(found) for own in side for one in own)


def _trials_by_point(cells: Cells) -> dict[Hashable, str]:
    return {
        (place, _point(candidate), left_out): trial
        for stored in cells
        for place in [_place(stored)]
        for candidate in stored.cell.candidates
        for left_out, trial in [(None, candidate.trial), *candidate.left_out.items()]
    }


def _place(stored: StoredCell) -> Hashable:
    """Within its row."""
    return frozenset(stored.cell.targets), stored.cell.place[4:]


def _point(candidate: Candidate) -> str:
    """What makes two candidates of a cell one. Their ids may be of different formats."""
    return digest([candidate.rule, candidate.values])


def _told_apart(
    cells: Cells, title: str, place: Callable[[StoredCell], tuple[Hashable, Hashable]]
) -> Cells:
    """Extend a title that stands for two things. `place` gives where it is shown, and its thing."""
    renamed: dict[StoredCell, StoredCell] = {}
    for scope in group_by(sorted(cells, key=BY_LOCATION), lambda one: place(one)[0]).values():
        by_name = group_by(scope, lambda one: getattr(one.row, title))
        for name, named in by_name.items():
            if len(things := group_by(named, lambda one: place(one)[1]).values()) == 1:
                continue
            firsts = [own[0] for own in things]
            suffixes = [[one.studies[0].name for one in firsts]]
            suffixes += [[folder_name(one.location, levels) for one in firsts] for levels in (1, 2)]
            for new, own in zip(distinct_titles(name, suffixes, by_name), things, strict=True):
                renamed |= {one: replace(one, row=one.row._replace(**{title: new})) for one in own}
    return [renamed.get(one, one) for one in cells]


def _as_one(twins: Cells) -> StoredCell:
    """With each of their candidates once."""
    ordered = sorted(twins, key=BY_LOCATION)
    first = replace(
        ordered[0],
        studies=tuple(study for one in ordered for study in one.studies),
        folders=tuple(dict.fromkeys(folder for one in ordered for folder in one.folders)),
    )
    candidates = list(first.cell.candidates)
    for twin in ordered[1:]:
        known = {_point(old): i for i, old in enumerate(candidates)}
        for new in twin.cell.candidates:
            if (i := known.get(_point(new))) is None:
                candidates.append(new)
            else:
                candidates[i] = _fuller(first, candidates[i], new)
    changes = {
        "candidates": candidates,
        "size": max(len(candidates), *(one.cell.size for one in twins)),
        "metrics": list(dict.fromkeys(name for one in twins for name in one.cell.metrics)),
        "metric_versions": {
            name: version
            for one in (*ordered[1:], first)
            for name, version in one.cell.metric_versions.items()
        },
        "findings": list(dict.fromkeys(found for one in ordered for found in one.cell.findings)),
    }
    return replace(first, cell=first.cell.model_copy(update=changes))


def _fuller(stored: StoredCell, kept: Candidate, other: Candidate) -> Candidate:
    """Of one point under two ids: the trial that got further, with any leave-one-out trials."""
    if other.trial != kept.trial:
        ours, theirs = (completeness(stored.record(one.trial)) for one in (kept, other))
        kept, other = (other, kept) if theirs > ours else (kept, other)
    if other.left_out and not kept.left_out:
        return other.model_copy(update={"trial": kept.trial})
    return kept
