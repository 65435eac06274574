"""A table of a report, as a list of columns."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

from dgbench.harness.results.leaderboard import Leaderboard


class Field(NamedTuple):
    text: str
    value: float | None = None  # what it sorts by, if it is a number
    aside: str = ""  # follows the text more quietly: a spread, an interval, marks
    bold: bool = False
    muted: bool = False
    tied: bool = False  # whether it can't be told from its column's best
    verdict: str = ""
    picture: bytes | None = None  # a PNG, which only the page shows

    def __str__(self) -> str:
        return f"{self.text} {self.aside}".rstrip()


class Column(NamedTuple):
    heading: str
    fields: Sequence[Field]
    is_main: bool = False  # whether it ranks the rows, and so must be in the first block

    @property
    def is_numeric(self) -> bool:
        return any(one.value is not None for one in self.fields)


@dataclass(frozen=True)
class Table:
    kind: str  # by which the page places and styles it
    name: str
    board: Leaderboard | None
    columns: Sequence[Column]
    caption: str
    notes: Sequence[str] = ()
    bold_means: str = ""
    labels: int = 1  # how many columns name the row
    metric: str = ""  # if the page's menu of metrics swaps it for another
    about: str = ""  # the method that all of it is about, unless each row names one
    label: str = ""  # for LaTeX, if not its title

    @property
    def title(self) -> str:
        return f"{self.name}: {self.board.title}" if self.board else self.name

    @cached_property
    def rows(self) -> list[tuple[Field, ...]]:
        return list(zip(*(column.fields for column in self.columns), strict=True))

    def abridged(self, most: int | None) -> Self:
        """Only the chosen settings grow with the seeds, and so are cut."""
        if self.kind != "chosen" or most is None or len(self.rows) <= most:
            return self
        note = f"{len(self.rows) - most:,} more rows: `dgbench report --table chosen` has all."
        return replace(self.only(range(most)), notes=[*self.notes, note])

    def only(self, rows: Sequence[int]) -> Self:
        columns = [one._replace(fields=[one.fields[i] for i in rows]) for one in self.columns]
        return replace(self, columns=columns)

    def legend(self, bold: str = "Bold", tie: str = "Underlined") -> str:
        """The caption, and what the format's two marks mean where they are shown."""
        every, legend = [one for row in self.rows for one in row], self.caption
        if any(one.bold for one in every):
            legend += f" {bold}: {self.bold_means}"
        if any(one.tied for one in every):
            heading = next(c.heading for c in self.columns if any(one.tied for one in c.fields))
            where = f" in {heading}" * (sum(column.is_numeric for column in self.columns) > 1)
            legend += f" {tie}: can't be told from it{where}."
        return legend

    def blocks(self, widths: Sequence[int], limit: int) -> list[list[int]]:
        """The columns in groups that each fit the limit. Every group repeats the labels."""
        labels, others = list(range(self.labels)), list(range(self.labels, len(self.columns)))
        main = next((i for i in others if self.columns[i].is_main), 0)
        if sum(widths[: main + 1]) > limit:
            others.sort(key=lambda i: i != main)
        blocks = [labels.copy()]
        for i in others:
            if blocks[-1] != labels and sum(widths[j] for j in (*blocks[-1], i)) > limit:
                blocks.append(labels.copy())
            blocks[-1].append(i)
        is_named = self.columns[-1].heading == "Worst domain"
        if is_named and blocks[1:] and len(blocks[-1]) == 2 < len(blocks[-2]):
            blocks[-1].insert(1, blocks[-2].pop())  # it stays beside its figure
        return blocks
