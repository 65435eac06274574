"""A cell as a report sees it: under its shown titles, with the folders of its records."""

from dataclasses import dataclass, field
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from dgbench.harness.core.errors import InputError
from dgbench.harness.core.index import Cell, StudyIndex
from dgbench.harness.core.records import Role, TrialRecord
from dgbench.harness.metrics.predictions import Predictions
from dgbench.harness.results.sources.domainbed import Sweep
from dgbench.harness.results.store import Store, examples_file
from dgbench.harness.results.store.predictions import decode_predictions

Folder = Store | Sweep


class RowKey(NamedTuple):
    """Titles that a cell shares only with the cells that it may be pooled with."""

    dataset: str
    backbone: str
    label: str


@dataclass(frozen=True, eq=False)
class StoredCell:
    cell: Cell
    row: RowKey
    studies: tuple[StudyIndex, ...]  # of which the first planned `cell`
    folders: tuple[Folder, ...]  # of those studies
    others: tuple[Folder, ...] = ()  # that may hold what those lack
    side: int | None = None  # where folders disagree about its row: a number for its own
    # In an ablation: the label of the row that it is a part of, and its value of each setting.
    split_from: str | None = None
    by_value: dict[str, str] = field(default_factory=dict)
    is_searched_once: bool = False  # and so shown on the search's seed, in place of its reruns

    @property
    def location(self) -> str:
        return self.folders[0].location

    @property
    def stores(self) -> list[Store]:
        return [folder for folder in (*self.folders, *self.others) if isinstance(folder, Store)]

    def record(self, trial: str, role: Role = "trial") -> TrialRecord | None:
        """A trial's record, from a folder where it finished if there is one."""
        found = max((folder.record(trial, role) for folder in self.folders), key=completeness)
        if found and found.state == "done":
            return found
        return max([found, *(other.record(trial, role) for other in self.others)], key=completeness)

    def is_damaged(self, trial: str) -> bool:
        return any(f"trials/{trial}.json" in folder.damaged for folder in self.folders)

    def predictions(self, record: TrialRecord) -> Predictions | None:
        """None if the trial has none, or if the file is damaged or gone."""
        digest = record.digests.get("predictions")
        for store in self.stores if digest else ():
            # Another run of the trial has another file, which must not pass for a damaged one.
            twin = record if len(self.stores) == 1 else store.record(record.spec.id)
            is_same = twin and twin.digests.get("predictions") == digest
            if is_same and (content := store.read_artifact(record, "predictions")):
                return decode_predictions(content)
        return None

    def example_names(self, record: TrialRecord) -> pa.ChunkedArray | None:
        """None for generated data, whose examples are known by their places."""
        name = examples_file(record.spec.fingerprint)
        for store in self.stores:
            if content := store.read(name):
                try:
                    return pq.ParquetFile(pa.BufferReader(content)).read()["example"]
                except (pa.ArrowException, OSError) as error:
                    raise InputError(
                        f"{store.describe(name)} is damaged. Delete it and run the study again, "
                        "which writes it without training."
                    ) from error
        return None


def completeness(record: TrialRecord | None) -> tuple[bool, ...]:
    return (record.state == "done", "predictions" in record.digests) if record else ()
