"""Where the chosen models go wrong, from their stored predictions."""

import math
from collections.abc import Iterator

import numpy as np
import pandas as pd

from dgbench.harness.core.names import natural_order
from dgbench.harness.reporting.answers import Answers
from dgbench.harness.reporting.notation import Notation
from dgbench.harness.reporting.report_table import Field, ReportTable
from dgbench.harness.reporting.wording import some
from dgbench.harness.results.board import Board

MOST_CLASSES = 20
OTHERS = "(others)"


def by_class(board: Board, rows: Iterator[Answers]) -> list[ReportTable]:
    """Each class's recall, for each of the rows and each target."""
    recalls = {
        (answers.row.label, target): 100 * own.groupby("label")["right"].mean()
        for answers in rows
        for target, own in answers.by_target()
    }
    if not recalls:
        return []
    grid = pd.DataFrame(list(recalls.values()))
    classes = natural_order(grid.mean().nsmallest(MOST_CLASSES).index)
    fields = [
        [*map(Field, key), *(Field("") if np.isnan(v) else Field(f"{v:.1f}", v) for v in figures)]
        for key, figures in zip(recalls, grid[classes].to_numpy().tolist(), strict=True)
    ]
    caption = "The share of each class's examples that are labelled rightly, over the seeds."
    if len(classes) < grid.shape[1]:
        caption += f" These are the hardest {len(classes)} of {grid.shape[1]:,} classes."
    header = ["Method", "Target", *classes]
    return [
        ReportTable("by_class", "Recall by class (%)", board, header, fields, caption, labels=2)
    ]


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


def worst_examples(answers: Answers) -> list[ReportTable]:
    if not (misses := answers.worst()):
        return []
    is_regression = answers.board.results[0].cell.task == "regression"
    seeds = max(len(miss.answers) for miss in misses)
    errors, rows = [float(miss.answers["error"].mean()) for miss in misses], []
    notation = Notation.fitting(error for error in errors if math.isfinite(error))
    for miss, error in zip(misses, errors, strict=True):
        own = miss.answers
        (domain, label), wrong = own[["domain", "label"]].iloc[0], own[~own["right"]]
        if is_regression:
            figures = float(label), float(own["prediction"].mean()), error
            rest = [Field(notation(f), f if math.isfinite(f) else None) for f in figures]
        else:
            said = some(wrong["prediction"].value_counts().index.tolist(), 2)
            rest = [Field(label), Field(said), Field(f"{100 * error:.1f}", 100 * error)]
            rest += [Field(f"{len(wrong)} of {len(own)}", len(wrong))] * (seeds > 1)
        rows.append([Field(miss.name, picture=miss.thumbnail()), Field(domain), *rest])
    header = ["Example", "Domain", "Label", "Prediction"]
    if is_regression:
        name, header = "Largest errors", [*header, "Absolute error"]
        caption = f"Predictions and errors are means over {seeds} seeds."
    else:
        name = "Most confident mistakes"
        header += ["Confidence (%)", *["Seeds wrong"] * (seeds > 1)]
        caption = f"Confidence is the mean over {seeds} seeds, where a right answer counts as 0."
    if seeds == 1:
        caption = f"On seed {misses[0].titled.cell.seed}."
    caption += " Wrong labels in the data often show up here."
    name = f"{name} of {answers.row.label}"
    return [ReportTable("mistakes", name, answers.board, header, rows, caption)]
