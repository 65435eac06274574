"""The cells that a user means by a method, a dataset, a target or a seed."""

from collections.abc import Callable, Sequence

from dgbench.harness.core.errors import InputError, suggest
from dgbench.harness.core.names import natural_order
from dgbench.harness.results.sources.cells import StoredCell

MOST_LISTED = 12
# What a cell answers to under each option. The first name is its own, and goes before the rest.
NAMES: dict[str, Callable[[StoredCell], Sequence[str]]] = {
    "study": lambda one: [study.name for study in one.studies],
    "dataset": lambda one: [one.row.dataset, one.cell.dataset],
    "backbone": lambda one: [one.row.backbone, one.cell.backbone],
    "method": lambda one: [one.row.label, one.cell.label, one.cell.method],
    "target": lambda one: [",".join(one.cell.targets) or "none", *one.cell.targets],
    "seed": lambda one: [str(one.cell.seed)],
}


def find_row(cells: Sequence[StoredCell], spelling: str, **wanted: str | None) -> list[StoredCell]:
    """All the cells of the one row that fits. `spelling` makes an option of a noun: `--{}`."""
    fitting = narrowed(cells, **wanted)
    for noun in ("dataset", "backbone", "method"):
        require_one(fitting, noun, spelling)
    return [one for one in cells if one.row == fitting[0].row]


def narrowed(cells: Sequence[StoredCell], **wanted: str | int | None) -> Sequence[StoredCell]:
    for noun, names in NAMES.items():
        if wanted.get(noun) is None:
            continue
        name = str(wanted[noun])
        found = [one for one in cells if name in names(one)]
        if not found:
            known = natural_order(names(one)[0] for one in cells)
            raise InputError(f"Found no {noun} '{name}'. {suggest(name, known)}")
        if noun != "study":
            found = [one for one in found if name == names(one)[0]] or found
        cells = found
    return cells


def require_one(cells: Sequence[StoredCell], noun: str, spelling: str) -> None:
    names = natural_order(NAMES[noun](one)[0] for one in cells)
    if len(names) > 1:
        shown = [f"'{name.partition(',')[0] if noun == 'target' else name}'" for name in names]
        listed = ", ".join(shown[:MOST_LISTED]) + ", ..." * (len(shown) > MOST_LISTED)
        raise InputError(f"Several models fit. Choose one with {spelling.format(noun)}: {listed}.")
