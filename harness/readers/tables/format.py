"""How a table was saved, and which of its columns are wanted."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, Literal

from pydantic import field_validator

from dgbench.harness.core.errors import InputError, suggest
from dgbench.harness.core.settings import Settings, setting

DateOrder = Literal["dmy", "mdy", "ymd"]

SHOWN = 5  # places named in one message


class TableFormat(Settings):
    """How a table was saved, where the file cannot tell."""

    encoding: str = "utf-8"
    delimiter: str | None = setting(None, min_length=1, max_length=1)  # None: the header's
    decimal: Literal[".", ","] | None = None  # None: either, where the file leaves no doubt
    date_order: DateOrder | None = None  # None: any, where a column leaves no doubt
    sheet: str | None = None  # of a workbook; None: the one that has the columns
    quoted: bool | None = None  # False: quotation marks are ordinary characters
    skip_rows: int = setting(0, ge=0)
    columns: list[str] | None = None  # the names, for a file without a header
    missing: list[str] = setting([])  # more spellings of a missing feature, such as -9

    def advice_on(self, key: str) -> str:
        """For a column that the file lacks: the setting that asks for it."""
        return ""

    def column_of_paths(self) -> str:
        """Its cells may hold spaces even where spaces part the cells."""
        return "path"

    def nested_columns(self) -> list[str]:
        """What the keys and values of nested JSON are, unless `columns` says."""
        return []

    @field_validator("delimiter", mode="before")
    @classmethod
    def _accept_spelt_tab(cls, value: Any) -> Any:
        return "\t" if value in ("\\t", "tab") else value


@dataclass(frozen=True)
class WantedColumns:
    """What a reader asks of a table's header, by `column_key`."""

    required: Sequence[str]
    keep: Callable[[str], bool]
    aliases: Mapping[str, str]
    optional: Sequence[Collection[str]] = ()  # sets of columns that a headerless file may lack
    advice_on: Callable[[str], str] = lambda key: ""

    def keys(self, names: Iterable[str]) -> list[str]:
        return [self.aliases.get(key, key) for key in map(column_key, names)]

    def count_in(self, names: Iterable[str]) -> int:
        """How many of the required columns are among these."""
        return len(set(self.required) & set(self.keys(names)))

    def layout(self, names: list[str], width: int) -> list[str]:
        """The columns of a file without a header, whose rows have this many cells."""
        keys = self.keys(names)
        shorter = ([key for key in keys if key not in lacking] for lacking in self.optional)
        return next((layout for layout in shorter if len(layout) == width), names)

    def places(self, header: Sequence[str], table: str, advice: str = "") -> dict[int, str]:
        """The wanted columns' keys by their places, once the header is known to be sound."""
        keys = self.keys(header)
        kept = {place: key for place, key in enumerate(keys) if self.keep(key)}
        others = [key for key in keys if key and key not in self.required] or keys
        absent = [key for key in dict.fromkeys(self.required) if key not in keys]
        problems = [
            f"{table} has no column '{key}'. {suggest(key, others)} {self.advice_on(key)}".rstrip()
            for key in absent[:SHOWN]
        ]
        if len(absent) > SHOWN:
            problems.append(f"It lacks {len(absent) - SHOWN:,} more columns.")
        if advice and absent and not self.count_in(header):
            problems.append(advice)
        problems += [
            f"{table} has {keys.count(key)} columns named '{key}'. Rename all but one, or give "
            "a text file's names anew with `columns` and `skip_rows: 1`."
            for key in dict.fromkeys(kept.values())
            if key and keys.count(key) > 1
        ]
        if problems:
            raise InputError("\n".join(problems))
        return kept


def column_key(name: str) -> str:
    """A column's name, whatever its case and padding."""
    return " ".join(name.split()).casefold()


def some(places: Iterable[str], count: int | None = None) -> str:
    """The first few places, and how many more there are. With `count`, only those are looked at."""
    listed = list(islice(places, None if count is None else SHOWN))
    more = (count or len(listed)) - SHOWN
    return "; ".join(listed[:SHOWN]) + (f" and {more:,} more" if more > 0 else "")
