"""What a row's selected trials said of each held-out example, at the checkpoints that they kept."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from dgbench.harness.core.errors import InputError
from dgbench.harness.core.names import natural_order
from dgbench.harness.metrics.predictions import Predictions
from dgbench.harness.results.leaderboard import Leaderboard
from dgbench.harness.results.leaderboard.rows import Row
from dgbench.harness.results.selection.models import Model
from dgbench.harness.results.store import thumbnail_file

MOST_MISTAKES = 12
MOST_TARGETS = 12  # that get a panel each


@dataclass(frozen=True)
class Mistake:
    """An example that was answered badly."""

    name: str  # its file or row, or else its place in the dataset
    answers: pd.DataFrame  # a row for each seed
    place: int
    model: Model  # the first that held it out

    @property
    def thumbnail_file(self) -> str:
        return thumbnail_file(self.model.record.spec.id, self.place)

    def thumbnail(self) -> bytes | None:
        """What the run left, if it is an image."""
        stored = (store.read(self.thumbnail_file) for store in self.model.stored.stores)
        return next(filter(None, stored), None)


@dataclass(frozen=True)
class RowPredictions:
    board: Leaderboard
    row: Row

    @cached_property
    def frame(self) -> pd.DataFrame:
        """A row for each example and seed. Its `error` says how badly wrong that is: the
        confidence in a wrong class, or the size of a regression's error."""
        parts = []
        for number, model in enumerate(self.row.models):
            if stored := model.stored.predictions(model.record):
                own = stored.of(model.cell.scored_on)
                labels, said, sure = own.labels, own.outputs.prediction, own.outputs.confidence
                error = labels != said if own.classes else abs(labels - said)
                error = error * (1.0 if sure is None else sure)
                more = {"model": number, "seed": model.cell.seed, "right": labels == said}
                parts.append(example_table(own, **more, error=error, confidence=sure))
        return pd.concat(parts, ignore_index=True) if parts else pd.DataFrame()

    def by_target(self) -> Iterator[tuple[str, pd.DataFrame]]:
        """Where the targets are many, they are taken together."""
        if self.frame.empty:
            return
        groups = self.frame.groupby("domain")
        if max(len(self.board.layout.targets), groups.ngroups) > MOST_TARGETS:
            yield "all domains", self.frame
        else:
            names = natural_order(map(str, groups.groups))
            yield from ((name, groups.get_group(name)) for name in names)

    def worst(self) -> list[Mistake]:
        """By the mean over the seeds, so that one seed's accident does not lead."""
        if (frame := self.frame).empty:
            return []
        first = self.row.models[frame["model"].iloc[0]]
        try:
            names = first.stored.example_names(first.record)
        except InputError:  # a damaged file of names need not cost the reader the report
            names = None
        if names is None:  # generated data, whose examples differ from seed to seed
            frame = frame[frame["seed"] == frame["seed"].min()]
        errors = frame.groupby(["example", "domain"])["error"].mean().nlargest(MOST_MISTAKES)
        misses = []
        for place, domain in errors.index[errors > 0]:
            own = frame[frame["example"] == place]
            own = own[own["domain"] == domain]
            name = str(place if names is None else names[place].as_py())
            misses.append(Mistake(name, own, int(place), self.row.models[own["model"].iloc[0]]))
        return misses


def example_table(predictions: Predictions, **more: Any) -> pd.DataFrame:
    """Each example's place, and by name its domain, label and prediction."""
    names = np.array(predictions.classes + predictions.unseen_classes, object)
    labels, said = predictions.labels, predictions.outputs.prediction
    columns = {
        "example": predictions.example,
        "domain": np.array(predictions.domains, object)[predictions.domain],
        "label": names[labels] if predictions.classes else labels,
        "prediction": names[said] if predictions.classes else said,
    }
    return pd.DataFrame(columns | more)
