"""One earlier run into a results folder, and the cells that are still its own."""

from dataclasses import dataclass
from functools import cached_property

from dgbench.harness.core.index import Cell, StoredRun, StudyIndex
from dgbench.harness.data.messages import some_names


@dataclass(frozen=True)
class EarlierRun:
    index: StudyIndex
    run: StoredRun
    cells: list[Cell]

    @property
    def is_latest(self) -> bool:
        return self.run.config == self.index.config

    @cached_property
    def places(self) -> set[tuple[object, ...]]:
        """Those of its cells, each with and without its seed."""
        return {place for cell in self.cells for place in (cell.place, cell.place[:-1])}

    def warnings(self, planned: list[Cell], seeds: list[int]) -> list[str]:
        """About stored cells of these seeds that the stored settings do not give again."""
        keys = {cell.place: cell.key for cell in planned}
        found = []
        if changed := [c.label for c in self.cells if keys.get(c.place, c.key) != c.key]:
            found.append(
                f"{some_names(changed)}: the data, code or settings are not those that the folder "
                "was run with, so new trials take the place of the stored ones."
            )
        asked = (cell for cell in self.cells if cell.seed in seeds and cell.role != "search")
        if absent := [cell for cell in asked if cell.place not in keys]:
            found.append(self.left_alone(absent))
        return found

    def left_alone(self, cells: list[Cell]) -> str:
        return (
            f"{some_names(cell.label for cell in cells)}: the folder's settings and plugins do not "
            f"give {len(cells):,} of their cells, which stay as they are. To run those, use the "
            "study or the script that made them."
        )
