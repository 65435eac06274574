"""What a row's chosen trials said of each held-out example, at the checkpoints that they kept."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from dgbench.harness.core.errors import InputError
from dgbench.harness.core.names import natural_order
from dgbench.harness.core.records import TrialRecord
from dgbench.harness.reporting.frames import example_names
from dgbench.harness.results.board import Board, Row
from dgbench.harness.results.store import thumbnail_file
from dgbench.harness.results.titled_cell import TitledCell

MOST_MISTAKES = 12
MOST_TARGETS = 12  # that get a panel each
TOGETHER = "all domains"


@dataclass(frozen=True)
class Miss:
    """An example that was answered badly."""

    name: str  # its file or row, or else its place in the dataset
    answers: pd.DataFrame  # a row for each seed
    place: int
    titled: TitledCell  # the first cell that held it out
    trial: str  # which that cell chose

    @property
    def thumbnail_file(self) -> str:
        return thumbnail_file(self.trial, self.place)

    def thumbnail(self) -> bytes | None:
        """What the run left, if it is an image."""
        stored = (store.read(self.thumbnail_file) for store in self.titled.stores())
        return next(filter(None, stored), None)


class Answers:
    """`frame` has a row for each example and seed. Its `error` says how badly wrong that is: the
    confidence in a wrong class, or the size of a regression's error."""

    def __init__(self, board: Board, row: Row) -> None:
        self.board, self.row = board, row
        self._chosen: list[tuple[TitledCell, TrialRecord]] = []
        parts = list(self._parts())
        self.frame = pd.concat(parts, ignore_index=True) if parts else pd.DataFrame()

    @classmethod
    def of_leader(cls, board: Board) -> "Answers":
        ranked = board.ranked(board.headline)
        return cls(board, ranked[0][0] if ranked else board.rows[0])

    def by_target(self) -> Iterator[tuple[str, pd.DataFrame]]:
        """Where the targets are many, they are taken together."""
        if self.frame.empty:
            return
        groups = self.frame.groupby("domain")
        if max(len(self.board.targets), groups.ngroups) > MOST_TARGETS:
            yield TOGETHER, self.frame
        else:
            names = natural_order(map(str, groups.groups))
            yield from ((name, groups.get_group(name)) for name in names)

    def worst(self) -> list[Miss]:
        """By the mean over the seeds, so that one seed's accident does not lead."""
        if (frame := self.frame).empty:
            return []
        try:
            names = example_names(*self._chosen[0])
        except InputError:  # a damaged file of names need not cost the reader the report
            names = None
        if names is None:  # generated data, whose examples differ from seed to seed
            frame = frame[frame["seed"] == frame["seed"].min()]
        by_example = frame.groupby(["example", "domain"])
        errors, misses = by_example["error"].mean().nlargest(MOST_MISTAKES), []
        for place, domain in errors.index[errors > 0]:
            own = frame[frame["example"] == place]
            own = own[own["domain"] == domain]
            titled, record = self._chosen[own["chosen"].iloc[0]]
            name = str(place if names is None else names[place].as_py())
            misses.append(Miss(name, own, int(place), titled, record.spec.id))
        return misses

    def _parts(self) -> Iterator[pd.DataFrame]:
        for result in self.row.reported:
            record = result.titled.record(result.chosen.trial) if result.chosen else None
            if record is None or not result.has_predictions:
                continue
            if (stored := result.titled.predictions(record)) is None:
                continue
            own = stored.of(result.cell.scored_on)
            names = np.array(own.classes + own.unseen_classes, object)
            labels, said, sure = own.labels, own.outputs.prediction, own.outputs.confidence
            columns = {
                "chosen": len(self._chosen),
                "seed": result.cell.seed,
                "example": own.example,
                "domain": np.array(own.domains, object)[own.domain],
                "label": names[labels] if own.classes else labels,
                "prediction": names[said] if own.classes else said,
                "right": labels == said,
                "error": abs(labels - said) if sure is None else sure * (labels != said),
            }
            self._chosen.append((result.titled, record))
            yield pd.DataFrame(columns)
