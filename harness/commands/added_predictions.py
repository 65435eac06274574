"""A user's file of predictions, held against the examples that a folder's own trials scored."""

import logging
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from dgbench.harness.core.errors import InputError
from dgbench.harness.core.index import Cell
from dgbench.harness.core.matches import Indices
from dgbench.harness.core.metric import ModelOutputs
from dgbench.harness.core.names import fold_name, natural_order
from dgbench.harness.core.records import Part, TrialRecord
from dgbench.harness.data.messages import some_names
from dgbench.harness.data.spelling import spelling_key
from dgbench.harness.metrics.predictions import Predictions, places_in
from dgbench.harness.readers.tables import columns
from dgbench.harness.readers.tables.files import TableFile, read_table
from dgbench.harness.readers.tables.format import SHOWN, TableFormat, column_key
from dgbench.harness.results.grouping import group_by
from dgbench.harness.results.sources.cells import StoredCell

REQUIRED = ("example", "target", "seed", "prediction")
PROBABILITY = re.compile(r"p ?[(.\uff08](.*)[).\uff09]")  # R spells p(yes) as p.yes.
ROUNDING = 0.006  # of each probability, as when it is saved with two decimals


@dataclass(frozen=True)
class StoredSplit:
    """One target and seed, as a finished trial knows it."""

    cells: list[Cell]  # one for each backbone
    record: TrialRecord
    scored: Predictions  # its validation and test examples
    names: list[str]  # of those


class Answers(NamedTuple):
    split: StoredSplit
    predictions: Predictions


class Faults:
    """The first few places of each kind of fault, and how many there are."""

    def __init__(self) -> None:
        self._places: dict[str, list[str]] = defaultdict(list)
        self._counts: dict[str, int] = defaultdict(int)

    def add(self, kind: str, places: Iterable[str], count: int) -> None:
        if count:
            self._places[kind] += islice(places, SHOWN - len(self._places[kind]))
            self._counts[kind] += count

    def at(self, kind: str, cells: "pd.Series[str]") -> None:
        self.add(kind, (f"{place}: {cell[:80]!r}" for place, cell in cells.items()), len(cells))

    def check(self) -> None:
        lists = ([f"{kind} ({n:,}):", *self._places[kind]] for kind, n in self._counts.items())
        if found := ["\n  ".join(lines) for lines in lists]:
            raise InputError("\n".join([*found, "Nothing was stored."]))


def read_predictions(path: Path, trained: Sequence[StoredCell]) -> list[Answers]:
    """For every target, on the folder's first seeds. Raises `InputError` with every fault."""

    def is_wanted(key: str) -> bool:
        return key in (*REQUIRED, "dataset", "part") or bool(PROBABILITY.fullmatch(key))

    table, faults = read_table(path, TableFormat(), REQUIRED, keep=is_wanted), Faults()
    if "part" in table:  # the file of splits, with predictions beside the rows that need them
        part = table.text("part").str.lower()
        is_blank = table.text("prediction").isin(["", "NA"])
        table = table.without_rows(
            ((part == "train") | (part == "validation") & is_blank).to_numpy()
        )
    by_dataset = group_by((c for c in trained if c.cell.role != "search"), lambda c: c.row.dataset)
    if not len(table.frame):
        raise InputError(f"{path} has no prediction for an example whose `part` is test.")
    if "dataset" not in table and len(by_dataset) > 1:
        raise InputError(f"The folder has {some_names(by_dataset)}. Add a column `dataset`.")
    codes = np.zeros(len(table.frame), np.int64)
    if "dataset" in table:
        codes = _codes(table.text("dataset"), list(by_dataset))
        faults.at(f"Datasets other than {some_names(by_dataset)}", table.text("dataset")[codes < 0])
    found = [
        answers
        for code, cells in enumerate(by_dataset.values())
        if code in codes
        for answers in _of_dataset(table.without_rows(codes != code), cells, faults)
    ]
    faults.check()
    return found


def _of_dataset(table: TableFile, cells: list[StoredCell], faults: Faults) -> Iterator[Answers]:
    by_split = group_by(cells, lambda one: (tuple(one.cell.targets), one.cell.seed))
    folds, seeds = list(dict.fromkeys(k for k, _ in by_split)), sorted({s for _, s in by_split})
    seed = _codes(table.text("seed"), list(map(str, seeds)))
    faults.at(f"Seeds other than {some_names(map(str, seeds))}", table.text("seed")[seed < 0])
    # Any domain that a fold holds out stands for it.
    names = {name: i for i, fold in enumerate(folds) for name in fold or cells[0].cell.sources}
    names |= {fold_name(fold): i for i, fold in enumerate(folds)}
    fold = np.array([*names.values(), -1])[_codes(table.text("target"), list(names))]
    title = f"Targets other than {some_names(map(fold_name, folds))}"
    faults.at(title, table.text("target")[fold < 0])

    # Only the first so many, or else lucky seeds could be picked.
    given = seeds[: seed.max() + 1]
    splits = {
        (i, j): _stored_split(by_split.get((targets, one), []), targets, one)
        for i, targets in enumerate(folds)
        for j, one in enumerate(given)
    }
    scored = [split.scored for split in splits.values()]
    classes = natural_order(name for one in scored for name in (*one.classes, *one.unseen_classes))
    if not splits:
        return
    said, chances = _outputs(table, classes, faults)
    examples = table.text("example")
    for (i, j), split in splits.items():
        rows = np.flatnonzero((fold == i) & (seed == j))
        if (places := _matched(examples.iloc[rows], split, faults)) is not None:
            rows = rows[np.argsort(places)]
            own = split.scored[np.sort(places)]
            if not classes:
                yield Answers(split, replace(own, outputs=ModelOutputs(said[rows])))
            else:
                part = None if chances is None else chances[rows]
                yield Answers(split, _classified(own, classes, said[rows], part))
    if 0 < len(given) < len(seeds):
        message = "The file has only the first %d of the folder's %d seeds."
        logging.getLogger("dgbench").warning(message, len(given), len(seeds))


def _stored_split(cells: list[StoredCell], targets: Sequence[str], seed: int) -> StoredSplit:
    for stored in cells:
        for candidate in stored.cell.candidates:
            record = stored.record(candidate.trial)
            if record and (scored := stored.predictions(record)):
                names = stored.example_names(record)
                own = scored.example if names is None else names.take(scored.example).to_numpy()
                tables = {one.row.backbone: one.cell for one in cells}
                return StoredSplit([*tables.values()], record, scored, list(map(str, own)))
    raise InputError(
        f"No trial has predictions for target '{fold_name(targets)}' and seed {seed}, so the "
        "folder does not know its examples. Run the study to its end first."
    )


def _matched(examples: "pd.Series[str]", split: StoredSplit, faults: Faults) -> Indices | None:
    """Each example's place in the split, if they are all of its test, and of validation or none."""
    cell, places = split.cells[0], _codes(examples, split.names)
    is_repeated = pd.Series(places).duplicated().to_numpy() & (places >= 0)
    faults.at("Examples that are given again for one target and seed", examples[is_repeated])
    faults.at(
        "Examples that `dgbench data splits` does not list as test or validation for their target "
        "and seed",
        examples[places < 0],
    )
    is_given, lacking = np.isin(np.arange(len(split.names)), places), 0
    nouns: dict[Part, str] = {cell.scored_on: "Test", "validation": "Give all or none: validation"}
    for part, noun in nouns.items():
        is_due = np.isin(split.scored.example, split.scored.of(part).example)
        if part != "validation" or is_given[is_due].any():
            absent = np.flatnonzero(is_due & ~is_given)
            where = f"for target '{fold_name(cell.targets)}' and seed {cell.seed}"
            lines = (f"{split.names[place]!r}, {where}" for place in absent)
            faults.add(f"{noun} examples without a prediction", lines, len(absent))
            lacking += len(absent)
    return None if lacking or (is_repeated | (places < 0)).any() else places


def _outputs(
    table: TableFile, classes: list[str], faults: Faults
) -> tuple[np.ndarray, np.ndarray | None]:
    """Each row's prediction, and its probability of each class if the file has them."""
    written = table.text("prediction")
    if not classes:
        values = columns.numbers(table, "prediction").to_numpy()
        faults.at("Predictions that are no number", written[~np.isfinite(values)])
        return values, None
    said, unknown = _codes(written, classes), f"Classes other than {some_names(classes)}"
    faults.at(unknown, written[said < 0])
    found = {
        key: match[1] for key in map(str, table.frame) if (match := PROBABILITY.fullmatch(key))
    }
    if not found:
        return said, None
    in_r = {re.sub(r"\W", ".", column_key(name)): name for name in classes}
    headings = pd.Series([in_r.get(name, name) for name in found.values()], list(found))
    chances = np.zeros((len(said), len(classes)))
    for key, code in zip(found, codes := _codes(headings, classes), strict=True):
        if code < 0:
            faults.add(unknown, [f"the column '{key}'"], 1)
        else:  # a blank is a class that one target's model does not know
            chances[:, code] = columns.numbers(table, key).fillna(0)
    if len(classes) == 2 and len(found) == 1 and codes[0] >= 0:
        chances[:, 1 - codes[0]] = 1 - columns.numbers(table, next(iter(found)))
    is_whole = abs(chances.sum(axis=1) - 1) <= min(ROUNDING * len(classes), 0.1)
    is_odd = ~is_whole | ((chances < 0) | (chances > 1)).any(axis=1)
    if (codes >= 0).all():
        kind = "Probabilities that do not lie within 0 and 1, and add up to 1"
        faults.add(kind, table.frame.index[is_odd], int(is_odd.sum()))
    return said, chances.astype(np.float32)


def _classified(
    like: Predictions, names: list[str], said: Indices, chances: np.ndarray | None
) -> Predictions:
    """The model knows the sources' classes, and any other that it predicts or gives a chance."""
    used = {*said.tolist(), *([] if chances is None else np.flatnonzero(chances.any(axis=0)))}
    classes = natural_order([*like.classes, *(names[code] for code in used)])
    unseen = [name for name in like.unseen_classes if name not in classes]
    labels = places_in(classes + unseen, like.classes + like.unseen_classes)[like.labels]
    outputs = ModelOutputs(pd.Index(classes).get_indexer(pd.Index(names))[said])
    if chances is not None:
        chances, each = chances[:, places_in(names, classes)], np.arange(len(said))
        is_known = labels < len(classes)
        of_label = chances[each, labels * is_known] * is_known
        chosen = outputs.prediction
        outputs = ModelOutputs(chosen, chances[each, chosen], of_label, chances)
    return replace(like, classes=classes, unseen_classes=unseen, labels=labels, outputs=outputs)


def _codes(cells: "pd.Series[str]", names: list[str]) -> Indices:
    """Each cell's place among the names, or -1. Programs respell some, as True to TRUE."""
    codes = pd.Index(names, dtype=str).get_indexer(pd.Index(cells))
    if (strays := codes < 0).any():
        alike = group_by(range(len(names)), lambda place: _loosely(names[place]))
        sole = {key: places[0] for key, places in alike.items() if len(places) == 1}
        meant = {cell: sole.get(_loosely(cell), -1) for cell in cells[strays].unique()}
        codes[strays] = cells[strays].map(meant)
    return codes


def _loosely(name: str) -> str | float:
    """dgbench's own CSV puts an apostrophe before what a spreadsheet would take for a formula."""
    name = name.removeprefix("'")
    is_number = re.fullmatch(r"[-+]?\d+(\.\d+|,0)?", name)
    return float(name.replace(",", ".")) if is_number else spelling_key(name)
