"""Which cells of several studies share a row, and under what titles."""

from collections import defaultdict
from collections.abc import Callable, Hashable
from operator import attrgetter

from dgbench.harness.core.hashing import digest
from dgbench.harness.core.index import Candidate
from dgbench.harness.results.disagreements import (
    distinct_titles,
    folder_name,
    records_disagree,
    sides,
)
from dgbench.harness.results.titled_cell import Folder, TitledCell, fullness


def pool_cells(cells: list[TitledCell]) -> tuple[list[TitledCell], list[list[str]]]:
    """One cell per row, target and seed; and the labels of each row that had to be split."""
    layouts = _layouts(cells)
    _tell_apart(cells, "dataset", lambda t: ((), (t.cell.data_key, layouts[_origin(t)])))
    _tell_apart(cells, "backbone", lambda t: (t.dataset, t.cell.backbone_key))
    disputed = _take_sides(cells)
    _tell_apart(cells, "label", lambda t: ((t.dataset, t.backbone), (t.cell.settings_key, t.side)))
    return _merge(cells), [sorted({titled.label for titled in row}) for row in disputed]


def _origin(titled: TitledCell) -> tuple[str, ...]:
    return titled.cell.dataset, titled.cell.data_key, titled.location, titled.studies[0].name


def _layouts(cells: list[TitledCell]) -> dict[tuple[str, ...], int]:
    """A number for each study's dataset. Studies share one if their splits fit in one table."""
    splits: dict[tuple[str, ...], dict[str | None, int]] = defaultdict(dict)
    numbered: dict[Hashable, int] = {}  # so that thousands of domains are not compared for each
    for titled in cells:
        cell, own = titled.cell, splits[_origin(titled)]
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


def _take_sides(cells: list[TitledCell]) -> list[list[TitledCell]]:
    """Set `side` in each row whose folders hold different runs of one trial. Give those rows."""
    rows: dict[Hashable, dict[Folder, list[TitledCell]]] = defaultdict(dict)
    for titled in sorted(cells, key=attrgetter("location")):
        place = titled.dataset, titled.backbone, titled.label, titled.cell.settings_key
        rows[place].setdefault(titled.folders[0], []).append(titled)

    def disagree(first: list[TitledCell], second: list[TitledCell]) -> bool:
        ours, theirs = _trials_by_point(first), _trials_by_point(second)
        return any(
            records_disagree(first[0].record(ours[point]), second[0].record(theirs[point]))
            for point in ours.keys() & theirs.keys()
        )

    disputed = []
    for by_folder in rows.values():
        if len(found := sides(list(by_folder.values()), disagree)) > 1:
            for number, side in enumerate(found):
                for titled in (titled for own in side for titled in own):
                    titled.side = number
            disputed.append([titled for own in by_folder.values() for titled in own])
    return disputed


def _trials_by_point(cells: list[TitledCell]) -> dict[Hashable, str]:
    return {
        (place, _point(candidate), left_out): trial
        for titled in cells
        for place in [_place(titled)]
        for candidate in titled.cell.candidates
        for left_out, trial in [(None, candidate.trial), *candidate.left_out.items()]
    }


def _place(titled: TitledCell) -> Hashable:
    """Within its row."""
    return frozenset(titled.cell.targets), titled.cell.seed, titled.cell.role == "search"


def _point(candidate: Candidate) -> str:
    """What makes two candidates of a cell one. Their ids may be of different formats."""
    return digest([candidate.rule, candidate.values])


def _tell_apart(
    cells: list[TitledCell], title: str, place: Callable[[TitledCell], tuple[Hashable, Hashable]]
) -> None:
    """Extend a title that stands for two things. `place` gives where it is shown, and its thing."""
    scopes: dict[Hashable, dict[str, dict[Hashable, list[TitledCell]]]] = defaultdict(dict)
    for titled in sorted(cells, key=attrgetter("location")):
        scope, variant = place(titled)
        scopes[scope].setdefault(getattr(titled, title), {}).setdefault(variant, []).append(titled)
    for names in scopes.values():
        for name, variants in names.items():
            if len(variants) == 1:
                continue
            firsts = [members[0] for members in variants.values()]
            suffixes = [[titled.studies[0].name for titled in firsts]]
            suffixes += [[folder_name(t.location, levels) for t in firsts] for levels in (1, 2)]
            titles = distinct_titles(name, suffixes, names)
            for new, members in zip(titles, variants.values(), strict=True):
                for titled in members:
                    setattr(titled, title, new)


def _merge(cells: list[TitledCell]) -> list[TitledCell]:
    """One cell per row, target and seed, with each candidate of its twins once."""
    twins = defaultdict(list)
    for titled in cells:
        twins[titled.dataset, titled.backbone, titled.label, _place(titled)].append(titled)
    return [own[0] if len(own) == 1 else _as_one(own) for own in twins.values()]


def _as_one(twins: list[TitledCell]) -> TitledCell:
    metrics = list(dict.fromkeys(name for titled in twins for name in titled.cell.metrics))
    # The first candidate wins a tie, so their order must not follow that of the arguments.
    first, *rest = sorted(twins, key=attrgetter("location"))
    candidates = list(first.cell.candidates)
    for titled in rest:
        known = {_point(old): i for i, old in enumerate(candidates)}
        for new in titled.cell.candidates:
            if (i := known.get(_point(new))) is None:
                candidates.append(new)
                continue
            kept, other = candidates[i], new
            if new.trial != kept.trial and (
                fullness(titled.record(new.trial)) > fullness(first.record(kept.trial))
            ):
                kept, other = other, kept
            if other.left_out and not kept.left_out:
                kept = other.model_copy(update={"trial": kept.trial})
            candidates[i] = kept
        first.studies += titled.studies
        first.folders = list(dict.fromkeys(first.folders + titled.folders))
    size = max(len(candidates), *(titled.cell.size for titled in twins))
    versions = dict(item for one in (*rest, first) for item in one.cell.metric_versions.items())
    changes = {
        "candidates": candidates,
        "size": size,
        "metrics": metrics,
        "findings": list(dict.fromkeys(f for one in (first, *rest) for f in one.cell.findings)),
        "metric_versions": versions,
    }
    first.cell = first.cell.model_copy(update=changes)
    return first
