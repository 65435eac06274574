"""How one seed's figure depends on which examples the test set happens to hold."""

import functools
import math
import operator
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from statistics import median

import numpy as np
from numpy.typing import NDArray

from dgbench.harness.core.matches import Indices
from dgbench.harness.core.metric import Metric
from dgbench.harness.metrics.classification import WorstGroupAccuracy
from dgbench.harness.metrics.influence import CLOSED_FORMS, jackknife
from dgbench.harness.metrics.predictions import Predictions

# Linked examples are dealt into blocks, which are independent, and the same in every row and seed.
# So a figure's error takes a few kilobytes, however large the test set is.
BLOCKS, FEWER_BLOCKS, JACKKNIFE_BLOCKS = 1024, 128, 32
FEW_FIGURES = 10
MOST_COUNTED = 10**6  # examples, that an accuracy's digits can reveal


@dataclass(frozen=True, slots=True)
class SamplingError:
    variance: float  # over test sets, of this figure alone
    moves: NDArray[np.float32] | None = None  # how far each block moves it, given predictions
    blocks: int = 0  # a bit for each block that has examples
    grain: float = 0.0  # the square of one example's worth, which no comparison is finer than
    choices: int = 1  # how many noisy figures it is the worst of


def from_predictions(
    predictions: Predictions, rows: Indices | slice, metric: Metric, width: int
) -> SamplingError | None:
    """Of a figure that is defined on these rows. `width` is the number of blocks."""
    labels, outputs = predictions.labels[rows], predictions.outputs[rows]
    group = predictions.group[rows]
    # The domains are fixed, so one that is a single group can only vary by its examples.
    block = _dealt(group if np.ptp(group) else predictions.example[rows], width)
    if form := CLOSED_FORMS.get(type(metric)):  # not for a subclass, which may compute anything
        influences = form(labels, outputs)
    else:
        block %= JACKKNIFE_BLOCKS
        try:
            influences = jackknife(metric, labels, outputs, block)
        except Exception:  # a plugin may refuse a part of the examples that it scored whole
            return None
    choices = len(np.unique(labels)) if isinstance(metric, WorstGroupAccuracy) else 1
    grain = (100 / len(labels)) ** 2 if metric.unit == "%" else 0.0
    is_used = np.bincount(block, minlength=width) > 0
    used = int(np.count_nonzero(is_used))
    moves = np.bincount(block, influences, width) * math.sqrt(used / max(used - 1, 1))
    if not (variance := float(moves @ moves)) < 1e70:
        return None
    blocks = int.from_bytes(np.packbits(is_used).tobytes())
    return SamplingError(variance + grain / 2, moves.astype(np.float32), blocks, grain, choices)


def from_accuracy(accuracy: float, examples: int) -> SamplingError:
    """The binomial's, with one hit and one miss added so that 100% is not certain."""
    share = (accuracy / 100 * examples + 1) / (examples + 2)
    return SamplingError(100**2 * share * (1 - share) / examples, grain=(100 / examples) ** 2)


def examples_behind(accuracies: Iterable[float | None]) -> int | None:
    """The fewest examples on which all these percentages can occur; None if they are no counts."""
    examples = 1
    for share in (
        accuracy / 100 for accuracy in accuracies if accuracy and math.isfinite(accuracy)
    ):
        if abs(round(share * examples) / examples - share) > 1e-14:
            fraction = Fraction(share).limit_denominator(MOST_COUNTED)
            examples = math.lcm(examples, fraction.denominator)
            if abs(fraction - share) > 1e-14 or examples > MOST_COUNTED:
                return None
    return examples


def of_average(errors: Sequence[SamplingError | None]) -> SamplingError | None:
    """Where the figures share objects, their blocks move together."""
    parts = [error for error in errors if error]
    if len(parts) < len(errors):
        return None
    if len(parts) == 1:
        return parts[0]
    each, n = [error.moves for error in parts if error.moves is not None], len(parts)
    choices = max(error.choices for error in parts)
    grain = sum(error.grain for error in parts) / n**2
    if len(each) < n:
        return SamplingError(sum(error.variance for error in parts) / n**2, None, 0, grain, choices)
    width = min(map(len, each))  # fewer blocks are unions of more
    moves = np.concatenate(each).reshape(-1, width).sum(axis=0, dtype=float) / n
    blocks = functools.reduce(operator.or_, (error.blocks for error in parts))
    variance = float(moves @ moves) + grain / 2
    return SamplingError(variance, moves.astype(np.float32), blocks, grain, choices)


def of_quantile(
    quantile: float, figures: Sequence[tuple[float, SamplingError | None]]
) -> SamplingError | None:
    """It moves as the average of the figures that lie within half a standard error of it."""
    known = [(abs(figure - quantile), error) for figure, error in figures if error]
    if len(known) < len(figures):
        return None
    reach = math.sqrt(median(error.variance for _, error in known)) / 2
    reach = max(reach, min(distance for distance, _ in known))
    near = [error for distance, error in known if distance <= reach]
    if (error := of_average(near)) is None:
        return None
    # It jumps from one figure to the next. And among a few, it is nearly the worst of them.
    grain = max(error.grain, median(one.grain for one in near) / 4)
    picks = min(len(known), FEW_FIGURES) if len(near) < FEW_FIGURES else 1
    return replace(error, grain=grain, choices=error.choices * picks)


def _dealt(groups: Indices, width: int) -> Indices:
    """By SplitMix64's hash, so that the order of the examples leaves no pattern in the blocks."""
    bits = (groups.astype(np.uint64) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits = (bits ^ (bits >> np.uint64(shift))) * np.uint64(factor)
    return ((bits >> np.uint64(33)) % np.uint64(width)).astype(np.int64)
