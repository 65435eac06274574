"""The geometry of a chart. `templates/charts.jinja` draws it as SVG."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

Point = tuple[float, float]


@dataclass(frozen=True)
class Axis:
    """Maps values to shares of the axis's length."""

    title: str
    low: float
    high: float

    @classmethod
    def around(cls, title: str, values: Iterable[float], pad: float = 0.04) -> "Axis":
        known = list(values)
        low, high = min(known, default=0), max(known, default=0)
        margin = pad * (high - low) if high > low else max(1, abs(low) / 10)
        return cls(title, low - margin, high + margin)

    def share(self, value: float) -> float:
        return (value - self.low) / (self.high - self.low)

    def ticks(self, whole: bool = False) -> list[tuple[float, str]]:
        """Round values, six at most, each with its place."""
        rough = max((self.high - self.low) / 5.5, float(whole))
        power = 10.0 ** math.floor(math.log10(rough))
        step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough)
        steps = range(math.ceil(self.low / step), math.floor(self.high / step) + 1)
        return [(self.share(i * step), f"{i * step:,.6g}") for i in steps]


@dataclass(frozen=True)
class Series:
    label: str
    points: Sequence[Point]


@dataclass(frozen=True)
class Chart:
    title: str
    kind: Literal["lines", "dots"]
    x: Axis
    y: Axis
    series: list[Series]

    def placed(self, series: Series, width: int, height: int) -> list[Point]:
        """The series in pixels, from the plot's top left corner."""
        return [
            (round(width * self.x.share(x), 1), round(height * (1 - self.y.share(y)), 1))
            for x, y in series.points
        ]


def chart(
    title: str, kind: Literal["lines", "dots"], x: str, y: str, series: Iterable[Series]
) -> list[Chart]:
    """A chart that fits the series, or none if they have no finite point."""
    finite = (
        Series(one.label, [point for point in one.points if math.isfinite(sum(point))])
        for one in series
    )
    if not (shown := [one for one in finite if one.points]):
        return []
    xs, ys = zip(*(point for one in shown for point in one.points), strict=True)
    return [Chart(title, kind, Axis.around(x, xs), Axis.around(y, ys), shown)]
