"""What all of a user's tables share: the files, and the columns that describe each row."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, ClassVar

import pandas as pd
from pydantic import SerializationInfo, ValidationInfo, field_validator, model_serializer

from dgbench.harness.core import Dataset, InputError, setting
from dgbench.harness.core.activities import counted
from dgbench.harness.core.dataset import ImageDataset
from dgbench.harness.readers.images.folders import path_text
from dgbench.harness.readers.tables import columns
from dgbench.harness.readers.tables.columns import Cells, ColumnErrors, SplitMap
from dgbench.harness.readers.tables.dates import Period, periods
from dgbench.harness.readers.tables.file_sets import FileSet, ListedFile, list_files
from dgbench.harness.readers.tables.files import TableFile, join_tables, read_table
from dgbench.harness.readers.tables.format import TableFormat, column_key, some

LEFT_OUT = "left out"  # the split of a row whose value `split_map` maps to null
FILES_NAMED = 2  # with their faults; the others most often have the same
IGNORED = ""  # in place of a column's name: its part is played by none


class LabelledTable(TableFormat, Dataset):
    """Rows with a label and a domain, in one file or in several."""

    optional: ClassVar[tuple[str, ...]] = ("object", "split", "split_group")

    path: FileSet
    label_column: str = setting("label", min_length=1)
    domain_column: str = setting("domain", min_length=1)
    period: Period | None = None  # that makes a domain of the dates in that column
    object_column: str | None = None  # None, here and below: the plain name, if the file has it
    split_column: str | None = None
    split_group_column: str | None = None
    groups_per_domain: bool = False  # each domain numbers its split groups anew
    label_map: dict[str, str] | None = None  # every label in the file -> its class
    split_map: SplitMap | None = None
    missing_labels: list[str] = setting([])  # more spellings of a missing label, such as NA
    skip_unlabelled: bool = False

    def spoken_for(self) -> list[str]:
        """Columns that play no part by their name alone, as the study gives them another use."""
        return []

    def roles(self) -> dict[str, str]:
        """The key of the column that would play each part."""
        parts = ("label", "domain", *self.optional)
        named = {part: getattr(self, f"{part}_column") for part in parts}
        taken = {column_key(name) for name in [*named.values(), *self.spoken_for()] if name}
        return {
            part: column_key(name or part)
            for part, name in named.items()
            if name or (name is None and part not in taken)
        }

    def ignored(self) -> set[str]:
        """The columns that would play a part by their name, had the study not said null."""
        return {part for part in self.optional if getattr(self, f"{part}_column") == IGNORED}

    def advice_on(self, key: str) -> str:
        for name, value in self:
            named = value if isinstance(value, list) else [value or ""]
            if name.endswith(("_column", "_columns")) and key in map(column_key, named):
                by_file = ", or give `path` a file for each domain" * (name == "domain_column")
                return f"Name it in `{name}`{by_file}."
        return ""

    def read(self, inputs: Sequence[str], keep: Callable[[str], bool] | None = None) -> TableFile:
        """The rows to use, with the columns with a role, `inputs`, and any that pass `keep`."""
        roles = self.roles()
        if roles["label"] in {roles["domain"], *map(column_key, inputs)}:
            raise InputError(
                f"Column '{roles['label']}' is the label, so it cannot have another use. "
                "Name it under `label_column` only."
            )
        required = [key for part, key in roles.items() if getattr(self, f"{part}_column")]
        wanted = {*roles.values(), *map(column_key, inputs)}

        def kept(key: str) -> bool:
            return key in wanted or bool(keep and keep(key))

        return self._leave_out(self._read_files([*required, *inputs], kept))

    def table_files(self) -> list[Path]:
        return (
            [] if isinstance(self, ImageDataset) else [file.path for file in list_files(self.path)]
        )

    def read_file(self, path: Path, required: list[str], keep: Callable[[str], bool]) -> TableFile:
        return read_table(path, self, required, keep=keep)

    def describe(self, table: TableFile, problems: ColumnErrors) -> pd.DataFrame:
        """The examples' table. Raises these problems together with its own."""
        readers = {"label": self._labels, "domain": self._domains, "split": self._splits}
        described = pd.DataFrame({"origin": table.frame.index})
        roles = {part: key for part, key in self.roles().items() if key in table}
        read = problems.of_each(
            lambda p: readers.get(p, columns.ids)(table, roles[p]), roles, table
        )
        described = described.assign(**{part: values.array for part, values in read.items()})
        if self.groups_per_domain and {"domain", "split_group"} <= {*described}:
            described["split_group"] = described["domain"] + "/" + described["split_group"]
        # Otherwise the data check lists the missing ones, together with any unreadable images.
        if problems and "label" in described and (unlabelled := described["label"].isna()).any():
            problems.append(
                f"The label is missing at {some(described['origin'][unlabelled])}. Fill it in, or "
                "leave those rows out with `skip_unlabelled: true`."
            )
        first_row = f"({table.frame.index[0]})"
        if self.columns and not self.skip_rows and any(first_row in text for text in problems):
            problems.append("If the first line is a header, give `skip_rows: 1` with `columns`.")
        problems.check()
        return described

    def read_options(self) -> dict[str, Any]:
        """For reading new files. Not `skip_rows`, which could drop their first rows unseen."""
        shared = set(TableFormat.model_fields) - {"skip_rows"}
        options = self.model_dump(include=shared, exclude_defaults=True)
        return options | ({"label_column": self.roles()["label"]} if self.columns else {})

    def _read_files(self, required: list[str], keep: Callable[[str], bool]) -> TableFile:
        files, roles = list_files(self.path), self.roles()
        by_split = any("split" in file.given for file in files)
        if by_split and "split" not in roles:
            raise InputError(
                "`path` gives splits, and the study sets the column of splits aside. Remove "
                "`split_column: null`, or 'split' from the lists of columns."
            )

        def read(file: ListedFile) -> TableFile:
            given = {roles[part]: name for part, name in file.given.items()}
            own = [name for name in required if column_key(name) not in given]
            table = self.read_file(file.path, own, keep)
            if by_split and roles["split"] not in table:
                given.setdefault(roles["split"], "")
            for key, name in given.items():
                table = table.with_column(key, name)
            return table

        tables, refusals = {}, []
        for file in counted(files, "tables read"):
            try:
                tables[path_text(file.path)] = read(file)
            except InputError as error:
                refusals.append(str(error))
        if refusals:
            more = len(refusals) - FILES_NAMED
            others = [f"{more:,} more files cannot be read either."] * (more > 0)
            raise InputError("\n".join([*refusals[:FILES_NAMED], *others]))
        return join_tables(tables)

    def _leave_out(self, table: TableFile) -> TableFile:
        roles = self.roles()
        if self.split_map is not None:
            if "split" not in roles or roles["split"] not in table:
                raise InputError("`split_map` needs a column of splits. Name it in `split_column`.")
            unwanted = self._splits(table, roles["split"]) == LEFT_OUT
            table = _without(table, unwanted, "`split_map` leaves out")
        if self.skip_unlabelled:
            unwanted = self._labels(table, roles["label"]).isna()
            table = _without(table, unwanted, "For want of a label, `skip_unlabelled` leaves out")
        return table

    def _labels(self, table: TableFile, column: str) -> "pd.Series[Any]":
        if self.task == "regression" and self.label_map is None:
            self._refuse_codes_as_amounts(table, column)
            advice = "If it holds classes, remove `task: regression`."
            return columns.numbers(table, column, advice, self.missing_labels)
        return columns.labels(table, column, self.missing_labels, self.label_map)

    def _domains(self, table: TableFile, column: str) -> Cells:
        return (
            periods(table, column, self.period) if self.period else columns.domains(table, column)
        )

    def _splits(self, table: TableFile, column: str) -> Cells:
        meanings = {value: split or LEFT_OUT for value, split in (self.split_map or {}).items()}
        return columns.splits(table, column, meanings)

    def _refuse_codes_as_amounts(self, table: TableFile, column: str) -> None:
        if not self.missing or self.missing_labels:
            return
        written = table.spellings(column)
        cells = written.cells
        doubted = columns.is_one_of(cells, self.missing) & cells.str.match(columns.STARTS_AS_NUMBER)
        if doubted.any():
            raise InputError(
                f"Column '{column}' has {cells[doubted].iloc[0]} at {written.where(doubted)}, and "
                "`missing` speaks only of features. If it is a missing label, list it in "
                "`missing_labels` and give `skip_unlabelled: true`. If it is a true amount, give "
                "`missing_labels: [NA]`."
            )

    @field_validator("split_column")
    @classmethod
    def _null_ignores(cls, name: str | None, info: ValidationInfo) -> str | None:
        """In a study alone, which has a context: a stored spec writes every default as null."""
        return IGNORED if name is None and info.context else name

    @model_serializer(mode="wrap")
    def _ignoring_is_no_setting(self, dump: Callable[..., Any], info: SerializationInfo) -> Any:
        """For a fingerprint, which the examples alone change if there was a column to ignore."""
        idle = {f"{part}_column" for part in self.ignored() if info.exclude_defaults}
        return {key: value for key, value in dump(self).items() if key not in idle}


def _without(table: TableFile, unwanted: "pd.Series[bool]", cause: str) -> TableFile:
    if unwanted.all():
        raise InputError(f"{cause} every row. Check that the right column is named.")
    if not unwanted.any():
        return table
    note = f"{cause} {unwanted.sum():,} of {len(unwanted):,} rows."
    return table.without_rows(unwanted.to_numpy(bool)).with_warnings(note)
