"""CelebA (Liu, Luo, Wang and Tang, 2015), grouped as by Sagawa et al. (2020)."""

from pathlib import Path

import pandas as pd
from pydantic import Field

from dgbench.harness.core import Examples, InputError, register_dataset
from dgbench.harness.core.dataset import ImageDataset, Targets, data_folder
from dgbench.harness.readers.tables import columns
from dgbench.harness.readers.tables.files import TableFile, read_table
from dgbench.harness.readers.tables.format import TableFormat, column_key, some

IMAGES = "img_align_celeba"


@register_dataset("celeba")
class CelebA(ImageDataset):
    """Faces, blond or not. The domain is another of the 40 attributes, by default Male."""

    root: Path = Field(default_factory=lambda: data_folder("celeba"))
    label_column: str = "Blond_Hair"
    attribute: str = "Male"
    targets: Targets = "none"

    def load(self, seed: int) -> Examples:
        if column_key(self.label_column) == column_key(self.attribute):
            raise InputError("`label_column` and `attribute` must be two different attributes.")
        table = self._attributes()
        names = columns.names(table, "image_id")
        described = pd.DataFrame(
            {
                "label": _yes_or_no(table, self.label_column),
                "domain": _yes_or_no(table, self.attribute),
                "split": names.map(self._partition()),
                "origin": table.frame.index,
            }
        )
        if len(unplaced := names[described["split"].isna()]):
            raise InputError(
                f"{self._find('list_eval_partition')} lacks {some(unplaced)}. Fetch it again."
            )
        nested = self.root / IMAGES / IMAGES  # as Kaggle's archive unpacks
        folder = nested if nested.is_dir() else self.root / IMAGES
        if not folder.is_dir():
            raise self._absent(f"folder {IMAGES}")
        files = self.image_files([folder / name for name in names])
        return Examples(described.reset_index(drop=True), files)

    def _attributes(self) -> TableFile:
        file, format = self._find("list_attr_celeba"), TableFormat()
        if file.suffix == ".txt":
            # A count comes first, then a header with no name for the first column.
            header = read_table(file, TableFormat(delimiter="\t", skip_rows=1), []).header[0]
            format = TableFormat(delimiter=" ", skip_rows=2, columns=["image_id", *header.split()])
        return read_table(file, format, ["image_id", self.label_column, self.attribute])

    def _partition(self) -> dict[str, str]:
        file, names = self._find("list_eval_partition"), ["image_id", "partition"]
        format = TableFormat(delimiter=" " if file.suffix == ".txt" else None, columns=names)
        table = read_table(file, format, names)
        splits = columns.translate(columns.names(table, "partition"), columns.NUMBERED_SPLITS)
        return dict(zip(table.text("image_id"), splits, strict=True))

    def _find(self, stem: str) -> Path:
        for file in (self.root / f"{stem}.txt", self.root / f"{stem}.csv"):
            if file.is_file():
                return file
        raise self._absent(f"{stem}.txt")

    def _absent(self, what: str) -> InputError:
        return InputError(
            f"{self.root} has no {what}. CelebA must be fetched by hand, from "
            f"https://mmlab.ie.cuhk.edu.hk/projects/CelebA.html or from Kaggle. Put {IMAGES}/, "
            "list_attr_celeba and list_eval_partition (.txt or .csv) there, or set `root`."
        )


def _yes_or_no(table: TableFile, attribute: str) -> columns.Cells:
    name = column_key(attribute)
    meanings = {"1": name, "-1": f"not_{name}", "0": f"not_{name}"}
    return columns.translate(columns.names(table, attribute), meanings)
