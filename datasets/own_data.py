"""A user's own table: of image files, of features or of text."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import pandas as pd
from pydantic import BeforeValidator, ValidationInfo, field_validator

from dgbench.datasets.labelled_table import LabelledTable
from dgbench.harness.core import Examples, Rows, Texts, register_dataset, setting
from dgbench.harness.core.dataset import ImageDataset
from dgbench.harness.core.errors import suggest
from dgbench.harness.core.names import natural_order
from dgbench.harness.readers.images.folders import image_order, path_text
from dgbench.harness.readers.images.manifests import (
    filled_template,
    find_root,
    list_format,
    template_columns,
)
from dgbench.harness.readers.tables import columns
from dgbench.harness.readers.tables.columns import ColumnErrors
from dgbench.harness.readers.tables.dates import holds_dates
from dgbench.harness.readers.tables.features import counts_rows, read_feature
from dgbench.harness.readers.tables.files import TableFile, read_table
from dgbench.harness.readers.tables.format import column_key, some

FOLDER = "Folder"  # the column of where each path starts; no file's key has a capital
Names = Annotated[list[str], BeforeValidator(lambda v: [v] if isinstance(v, str) else v)]


@register_dataset("manifest")
class Manifest(LabelledTable, ImageDataset):
    """Image files listed in a table, with their labels and domains."""

    path_column: str = "path"
    path_template: str | None = None  # in its place: a path from columns, as "{site}/{id}.png"
    root: Path | None = None  # where relative paths start; None: beside the table

    def column_of_paths(self) -> str:
        return column_key(self.path_column)

    def nested_columns(self) -> list[str]:
        return [self.roles()["domain"], self.roles()["label"], self.column_of_paths()]

    def advice_on(self, key: str) -> str:
        if self.path_template and key not in self.roles().values():
            return "Correct `path_template`."
        built = " `path_template` builds a path from columns." * (key == self.column_of_paths())
        return super().advice_on(key) + built

    def load(self, seed: int) -> Examples:
        template, problems = self.path_template, ColumnErrors()
        named = template_columns(template) if template else [self.path_column]
        label = self.roles()["label"] if template else None  # it may name a folder as well
        table = self.read([name for name in named if column_key(name) != label])
        with problems.gather():
            written = filled_template(table, template) if template else columns.paths(table, *named)
        described = self.describe(table, problems)
        folders, names = table.frame[FOLDER].tolist(), written.tolist()
        paths = [folder / name for folder, name in zip(folders, names, strict=True)]
        if not any(map(os.path.lexists, paths)) and (root := find_root(folders[0], names[0])):
            table = table.with_warnings(
                f"With `root: {path_text(root)}`, the first image is found."
            )
        # As `image_folder` orders them, so that the order of the rows changes nothing.
        keys = [
            (d, image_order(p.as_posix())) for d, p in zip(described["domain"], paths, strict=True)
        ]
        order = sorted(range(len(paths)), key=keys.__getitem__)
        files = self.image_files([paths[row] for row in order])
        return Examples(described.iloc[order].reset_index(drop=True), files, table.warnings)

    def read_file(self, path: Path, required: list[str], keep: Callable[[str], bool]) -> TableFile:
        found = list_format(path, [self.path_column, self.label_column], self.encoding)
        unset = {name: value for name, value in found.items() if getattr(self, name) is None}
        table = read_table(path, self.model_copy(update=unset), required, keep=keep)
        return table.with_column(FOLDER, self.root or path.parent)

    @field_validator("path_template")
    @classmethod
    def _names_columns(cls, template: str | None, info: ValidationInfo) -> str | None:
        is_named = info.data.get("path_column") != "path"
        if template is not None and template_columns(template) and is_named:
            raise ValueError("give `path_column` or `path_template`, not both")
        return template


@register_dataset("table")
class FeatureTable(LabelledTable):
    """Rows of numbers, dates, categories and texts, with missing values."""

    feature_columns: list[str] | None = None  # None: every column without another use
    categorical_columns: list[str] = setting([])  # beside those that hold words
    text_columns: Names = setting([])  # of free text
    drop_columns: list[str] = setting([])
    standardize: bool = True

    def spoken_for(self) -> list[str]:
        features = [*(self.feature_columns or []), *self.categorical_columns, *self.text_columns]
        return [*features, *self.drop_columns]

    def load(self, seed: int) -> Examples:
        listed = [column_key(name) for name in self.feature_columns or []]
        categorical = [column_key(name) for name in self.categorical_columns]
        texts = [column_key(name) for name in self.text_columns]
        dropped = [column_key(name) for name in self.drop_columns]
        unwanted = {*dropped, *self.ignored()}
        table = self.read(
            [*listed, *categorical, *texts],
            keep=lambda key: self.feature_columns is None and key not in unwanted,
        )
        others = [str(key) for key in table.frame if key not in self.roles().values()]
        # Sorted, so that the order of the columns changes nothing.
        keys = natural_order({*(listed or others), *texts} - {*dropped})
        problems, warnings, features = ColumnErrors(), list(table.warnings), {}
        problems += [
            f"`drop_columns` names '{key}', which is not a column. {suggest(key, table.header)}"
            for key in dropped
            if key not in table.header
        ]

        def read(key: str) -> "pd.Series[Any]":
            return table.text(key) if key in texts else read_feature(table, key, key in categorical)

        for key, values in problems.of_each(read, keys, table).items():
            if not listed and counts_rows(table, key, values):
                warnings.append(
                    f"Column '{key}' only counts the rows, so it was left out. To use it, "
                    "give `feature_columns`."
                )
            else:
                features[key] = values.reset_index(drop=True)
                if not values.count():
                    warnings.append(f"Column '{key}' is empty.")
        if not keys or not (features or problems):
            lack = "The table has no feature column beside its label and domain."
            problems.append(" ".join([lack, *warnings[len(table.warnings) :]]))
        described = self.describe(table, problems)
        frame = pd.DataFrame(features, copy=False)
        options = self.read_options() | _notations(table, list(frame.select_dtypes(float).columns))
        rows = Rows(frame, self.standardize, options, [key for key in keys if key in texts])
        return Examples(described, rows, warnings)


def _notations(table: TableFile, keys: list[str]) -> dict[str, Any]:
    """What reading found out, so that a few rows to predict need not show it again."""
    dates = {key: table.notation(key) for key in keys if holds_dates(table, key)}
    marks = {key: table.notation(key) for key in keys if key not in dates}
    if len(shown := {mark for mark in marks.values() if mark}) == 1 and not table.files:
        marks = dict.fromkeys(marks, min(shown))  # for the columns of whole numbers too
    found = {
        "date_columns": dates,
        "decimal_marks": {key: mark for key, mark in marks.items() if mark},
        "delimiter": "," * (table.format.delimiter == "," and "," in shown and not table.files),
    }
    return {name: value for name, value in found.items() if value}


@register_dataset("text")
class TextTable(LabelledTable):
    """Texts, or pairs of texts, in a table."""

    text_columns: Names = setting(["text"], min_length=1, max_length=2)
    max_tokens: int = setting(128, ge=4, le=65536)

    def load(self, seed: int) -> Examples:
        table = self.read(self.text_columns)
        described = self.describe(table, ColumnErrors())
        frame = pd.DataFrame({column_key(name): table.text(name) for name in self.text_columns})
        warnings = list(table.warnings)
        if (empty := (frame == "").any(axis=1)).any():
            warnings.append(f"A text is empty at {some(frame.index[empty])}.")
        texts = Texts(frame.reset_index(drop=True), self.max_tokens, self.read_options())
        return Examples(described, texts, warnings)
