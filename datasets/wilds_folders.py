"""What the WILDS sets share: a folder as it unpacks, and domains named by their official split."""

from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
from numpy.typing import NDArray

from dgbench.harness.core import Dataset, InputError, setting
from dgbench.harness.core.dataset import Targets

TEXT, WHOLE, REAL = pa.large_string(), pa.int64(), pa.float64()
BLOCK = 2**24  # bytes of a table that are parsed at a time


class Wilds(Dataset):
    """A domain is SPLIT/NAME, so that the roles choose official splits by pattern."""

    release: ClassVar[str]  # the folder's name

    root: Path  # that folder, or the one that holds it
    sources: list[str] | None = setting(["train/*"])
    validation_domains: list[str] | None = setting(["val/*"])
    targets: Targets = setting(["test/*"])

    @property
    def folder(self) -> Path:
        return self.root / self.release if (self.root / self.release).is_dir() else self.root

    def find(self, name: str) -> Path:
        if not (self.folder / name).exists():
            raise InputError(
                f"There is no {self.folder / name}. Unpack {self.release} from "
                "https://wilds.stanford.edu/downloads there, or point `root` or DGBENCH_DATA at "
                "your copy."
            )
        return self.folder / name

    def read(
        self, name: str, columns: dict[str, Any], kept: NDArray[np.bool_] | None = None
    ) -> pd.DataFrame:
        """These columns of a table, with their Arrow types. Text stays text, even "NA".

        `kept` has an entry for each row. The others never pile up in memory.
        """
        file, batches, rows = self.find(name), [], 0
        try:
            reader = pyarrow.csv.open_csv(
                file,
                pyarrow.csv.ReadOptions(block_size=BLOCK),
                pyarrow.csv.ParseOptions(newlines_in_values=True),
                pyarrow.csv.ConvertOptions(column_types=columns, include_columns=list(columns)),
            )
            for batch in reader:
                start, rows = rows, rows + len(batch)
                if kept is None:
                    batches.append(batch)
                elif rows <= len(kept):
                    batches.append(batch.filter(kept[start:rows]))
        except (pa.ArrowException, OSError) as error:
            raise InputError(f"Cannot read {file}: {error}. {self._again()}") from error
        if kept is not None and rows != len(kept):
            raise InputError(
                f"{file} has {rows:,} rows, and its list of splits {len(kept):,}. {self._again()}"
            )
        frame: pd.DataFrame = pa.Table.from_batches(batches, reader.schema).to_pandas()
        return frame

    def _again(self) -> str:
        return f"Unpack {self.release} again; other releases are not read."


def domain_names(splits: "pd.Series[Any]", names: "pd.Series[Any]") -> "pd.Series[str]":
    """Missing where the split is, so that the data check names those rows."""
    return splits.astype(str).where(splits.notna()) + "/" + names.astype(str)
