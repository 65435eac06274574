"""Parquet files that hold the images themselves, as the Hugging Face hub has them."""

from collections.abc import Callable
from pathlib import Path

import pandas as pd

from dgbench.datasets.labelled_table import LabelledTable
from dgbench.harness.core import Examples, InputError, register_dataset, setting
from dgbench.harness.core.dataset import ImageDataset
from dgbench.harness.core.errors import suggest
from dgbench.harness.readers.images.embedded import cached_images, class_names, image_columns
from dgbench.harness.readers.tables import columns
from dgbench.harness.readers.tables.files import TableFile, read_table
from dgbench.harness.readers.tables.format import column_key

NO_CLASS = "-1"  # how Hugging Face hides the labels of a test split


@register_dataset("parquet_images")
class ParquetImages(LabelledTable, ImageDataset):
    """Images embedded in Parquet files, with their labels and domains."""

    image_column: str = setting("image", min_length=1)

    def load(self, seed: int) -> Examples:
        table = self.read([self.image_column])
        described = self.describe(table, columns.ColumnErrors())
        paths = table.frame[column_key(self.image_column)].tolist()
        return Examples(described, self.image_files(paths), table.warnings)

    def read_file(self, path: Path, required: list[str], keep: Callable[[str], bool]) -> TableFile:
        key, found = column_key(self.image_column), image_columns(path)
        stored = next((name for name in found if column_key(name) == key), None)
        if stored is None:
            fix = f"{suggest(key, found)} Name it in `image_column`." if found else ""
            raise InputError(
                f"{path} has no images in a column '{key}'. "
                + (fix or "For a table of paths, use the dataset `manifest`.")
            )
        others = [name for name in required if name != self.image_column]
        table = read_table(path, self, others, keep=lambda name: name != key and keep(name))
        for column, names in class_names(path).items():
            if column in table:
                meanings = {NO_CLASS: ""} | {str(number): name for number, name in enumerate(names)}
                advice = f"The file's metadata names only {len(names):,} classes."
                table = table.with_column(
                    column, columns.translate(table.text(column), meanings, advice)
                )
        paths = pd.Series(cached_images(path, stored), table.frame.index, object)
        return table.with_column(key, paths)
