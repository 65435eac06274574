"""How many digits a metric's figures are shown with."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from statistics import median_high
from typing import Self

from dgbench.harness.core.records import MetricFacts
from dgbench.harness.results.leaderboard import Leaderboard
from dgbench.harness.results.leaderboard.columns import AVERAGE
from dgbench.harness.results.metrics import STABLE_METRICS

MOST_DIGITS = 9  # on either side of the point; a figure that needs more gets an exponent


@dataclass(frozen=True)
class Notation:
    decimals: int = 1

    @classmethod
    def of(cls, board: Leaderboard, metric: str) -> Self:
        """One for all of a metric's figures on a board, so that they line up."""
        if board.facts(metric).unit == "%" or metric in STABLE_METRICS:
            return cls()
        return cls.fitting(one.mean for one in board.columns[metric, AVERAGE].values())

    @classmethod
    def fitting(cls, figures: Iterable[float | None], digits: int = 4) -> Self:
        """Four digits of a typical figure, and three below one: 25,012 and 2.534 and 0.312."""
        sizes = [abs(figure) for figure in figures if figure and math.isfinite(figure)]
        power = math.floor(math.log10(median_high(sizes or [0.1])))
        return cls(max(0, digits - 1 - power) if power >= 0 else min(digits, 3) - 1 - power)

    def __call__(self, value: float, sign: str = "") -> str:
        if self.decimals > MOST_DIGITS or abs(value) >= 1000 * 10**MOST_DIGITS:
            return f"{value:{sign}z.2e}"
        return f"{value:{sign}z,.{self.decimals}f}"

    def figure(self, value: float, facts: MetricFacts) -> str:
        """With its unit, for a sentence."""
        return self(value) + ("%" if facts.unit == "%" else f" {facts.unit}".rstrip())

    def gap(self, value: float, facts: MetricFacts) -> str:
        return f"{self(value)} {'points' if facts.unit == '%' else facts.unit}".rstrip()

    def signed(self, value: float) -> str:
        return self(value, "+")

    def interval(self, low: float, high: float) -> str:
        ends = self(low), self(high)
        has_thousands = self.decimals == 0 or "," in "".join(ends)
        return "[" + (" to " if has_thousands else ", ").join(ends) + "]"
