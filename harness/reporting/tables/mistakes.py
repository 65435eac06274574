"""Where the selected models go wrong, from their stored predictions."""

import math
from collections.abc import Iterable, Iterator

import pandas as pd

from dgbench.harness.core.names import natural_order
from dgbench.harness.reporting.predictions import MOST_TARGETS, RowPredictions
from dgbench.harness.reporting.report import Report
from dgbench.harness.reporting.tables.table import Column, Field, Table
from dgbench.harness.reporting.text.notation import Notation
from dgbench.harness.reporting.text.words import kept_models, some
from dgbench.harness.results.leaderboard import Leaderboard

MOST_CLASSES = 20
OTHERS = "(others)"


def recall(report: Report, board: Leaderboard) -> Iterator[Table]:
    """Of each class, for each row and each target."""
    leader = report.leaders[board]
    if board.cells[0].cell.task == "regression" or leader.frame.empty:
        return
    first, targets = leader.row.label, min(max(1, len(board.layout.targets)), MOST_TARGETS)
    room = report.most_rows and max(2, report.most_rows // (4 * targets))
    order = first, board.baseline or first, *board.ranking(board.headline), *board.by_label
    labels = list(dict.fromkeys(order))[:room]
    shown = (row for row in board.rows if row.label in labels)
    rows = (leader if row is leader.row else RowPredictions(board, row) for row in shown)
    recalls = {
        (answers.row.label, target): 100 * own.groupby("label")["right"].mean()
        for answers in rows
        for target, own in answers.by_target()
    }
    grid = pd.DataFrame(list(recalls.values()))
    classes = natural_order(grid.mean().nsmallest(MOST_CLASSES).index)
    columns = [
        _texts("Method", (label for label, _ in recalls)),
        _texts("Target", (target for _, target in recalls)),
        *(
            Column(name, [Field("") if math.isnan(v) else Field(f"{v:.1f}", v) for v in grid[name]])
            for name in classes
        ),
    ]
    caption = "The share of each class's examples that are labelled rightly, over the seeds."
    if len(classes) < grid.shape[1]:
        caption += f" These are the hardest {len(classes)} of {grid.shape[1]:,} classes."
    caption += f" {kept_models(board.rule)}"
    cut = ["The leading methods. `dgbench report --table recall` has all."]
    notes = cut * (len(labels) < len(board.rows))
    yield Table("by_class", "Recall by class (%)", board, columns, caption, notes, labels=2)


def confusion_shares(answers: pd.DataFrame) -> pd.DataFrame:
    """Each label and prediction, with its share of the label's examples in percent.

    Of many classes, those with the most mistakes; answers of the rest are taken together.
    """
    mistakes = (~answers["right"]).groupby(answers["label"]).sum()
    labels = natural_order(mistakes.nlargest(MOST_CLASSES).index)
    own = answers[answers["label"].isin(labels)]
    said, rest = own["prediction"], natural_order({*own["prediction"].unique()} - {*labels})
    if len(labels + rest) > MOST_CLASSES:
        said, rest = said.where(said.isin(labels), OTHERS), [OTHERS]
    shares = 100 * said.groupby(own["label"]).value_counts(normalize=True)
    pairs = pd.MultiIndex.from_product([labels, labels + rest], names=["label", "prediction"])
    return shares.reindex(pairs, fill_value=0).reset_index(name="share")


def worst_examples(report: Report, board: Leaderboard) -> Iterator[Table]:
    answers = report.leaders[board]
    if not (misses := answers.worst()):
        return
    frames = [miss.answers for miss in misses]
    seeds, errors = max(map(len, frames)), [float(own["error"].mean()) for own in frames]
    labels = [own["label"].iloc[0] for own in frames]
    columns = [
        Column("Example", [Field(miss.name, picture=miss.thumbnail()) for miss in misses]),
        _texts("Domain", (own["domain"].iloc[0] for own in frames)),
    ]
    if misses[0].model.cell.task == "regression":
        name, caption = "Largest errors", f"Predictions and errors are means over {seeds} seeds."
        notation = Notation.fitting(errors)
        said = [own["prediction"].mean() for own in frames]
        for heading, values in {
            "Label": labels,
            "Prediction": said,
            "Absolute error": errors,
        }.items():
            fields = [Field(notation(v), float(v) if math.isfinite(v) else None) for v in values]
            columns.append(Column(heading, fields))
    else:
        name = "Most confident mistakes"
        caption = f"Confidence is the mean over {seeds} seeds, where a right answer counts as 0."
        wrong = [own["prediction"][~own["right"]] for own in frames]
        sure = [Field(f"{100 * error:.1f}", 100 * error) for error in errors]
        counts = [
            Field(f"{len(w)} of {len(own)}", len(w)) for w, own in zip(wrong, frames, strict=True)
        ]
        columns += [
            _texts("Label", labels),
            _texts("Prediction", (some(said.value_counts().index, 2) for said in wrong)),
            *[Column("Confidence (%)", sure)] * bool(frames[0]["confidence"].notna().any()),
            *[Column("Seeds wrong", counts)] * (seeds > 1),
        ]
    caption = caption if seeds > 1 else f"On seed {misses[0].model.cell.seed}."
    caption += f" Wrong labels in the data often show up here. {kept_models(board.rule)}"
    label = answers.row.label
    yield Table("mistakes", f"{name} of {label}", board, columns, caption, about=label)


def _texts(heading: str, texts: Iterable[str]) -> Column:
    return Column(heading, [Field(text) for text in texts])
