"""Waterbirds (Sagawa, Koh, Hashimoto and Liang, 2020)."""

from pathlib import Path

import pandas as pd
from pydantic import Field

from dgbench.harness.core import Examples, InputError, register_dataset
from dgbench.harness.core.dataset import ImageDataset, Targets, data_folder
from dgbench.harness.readers.downloads import download
from dgbench.harness.readers.tables import columns
from dgbench.harness.readers.tables.files import read_table
from dgbench.harness.readers.tables.format import TableFormat

ARCHIVE = "waterbird_complete95_forest2water2"
URL = f"https://nlp.stanford.edu/data/dro/{ARCHIVE}.tar.gz"
METADATA = ("metadata.csv", "metadata_waterbirds.csv")  # the official name, and SubpopBench's
SUBPOPBENCH = {"filename": "img_filename", "a": "place"}
MEANINGS = {
    "label": ("y", {"0": "landbird", "1": "waterbird"}),
    "domain": ("place", {"0": "land", "1": "water"}),
    "split": ("split", columns.NUMBERED_SPLITS),
}


@register_dataset("waterbirds")
class Waterbirds(ImageDataset):
    """Landbirds and waterbirds, mostly on their own kind of background, which is the domain."""

    root: Path = Field(default_factory=lambda: data_folder("waterbirds"))
    metadata: str | None = None  # a file in `root`; None: the first usual name that is there
    targets: Targets = "none"

    def prepare(self) -> None:
        if self.metadata is None and self._metadata() is None:
            download([URL], None, self.root, unpack=True, by_hand=self._by_hand())

    def load(self, seed: int) -> Examples:
        file = self._metadata()
        if file is None:
            raise InputError(f"Found no {self.metadata or METADATA[0]}. {self._by_hand()}")
        required = ["img_filename", *(column for column, _ in MEANINGS.values())]
        table = read_table(file, TableFormat(), required, aliases=SUBPOPBENCH)
        described, problems = pd.DataFrame({"origin": table.frame.index}), columns.ColumnErrors()
        for part, (column, meanings) in MEANINGS.items():
            with problems.gather():
                described[part] = columns.translate(columns.names(table, column), meanings).array
        problems.check()
        folder = self.root / ARCHIVE if (self.root / ARCHIVE).is_dir() else self.root
        paths = [folder / name for name in columns.paths(table, "img_filename")]
        if not any(path.exists() for path in paths):
            raise InputError(f"Found none of the images, such as {paths[0]}. {self._by_hand()}")
        return Examples(described, self.image_files(paths))

    def _metadata(self) -> Path | None:
        names = [self.metadata] if self.metadata else METADATA
        files = (folder / name for name in names for folder in (self.root, self.root / ARCHIVE))
        return next((file for file in files if file.is_file()), None)

    def _by_hand(self) -> str:
        return f"Unpack {URL} in {self.root}, or set `root` to a copy."
