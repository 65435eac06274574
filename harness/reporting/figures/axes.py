"""An axis for some values: the title, scale and ticks of a Vega-Lite channel."""

import math
import sys
from collections.abc import Iterable

from dgbench.harness.reporting.figures import Description

MOST_TICKS = 6
LONGEST_TITLE = 48


def between(title: str | None, low: float, high: float) -> Description:
    low, high = max(low, -sys.float_info.max), min(high, sys.float_info.max)
    digits = 15 if high - low < abs(high) / 1e4 else 6  # as for times in milliseconds
    return {
        "type": "quantitative",
        "title": _title(title),
        "scale": {"domain": [float(low), float(high)], "nice": False},
        "axis": {"format": f",.{digits}~g"},
    }


def around(title: str | None, values: Iterable[float], log_from: float = math.inf) -> Description:
    """Logarithmic if the largest value is `log_from` times the smallest above 0."""
    known = _finite(values)
    low, high = min(known), max(known)
    least = min((value for value in known if value > 0), default=math.inf)
    if low >= 0 and math.inf > high / least >= log_from:
        return _logarithmic(title, low, least, high)
    margin = high / 25 - low / 25 or abs(high) / 10 or 1
    axis = between(title, low - margin, high + margin)
    if all(value.is_integer() for value in known):
        axis["axis"]["tickMinStep"] = 1
    return axis


def close_up(title: str | None, values: Iterable[float], unit: str = "") -> Description:
    """Never under ten points, or a tenth of the values' size, so that noise looks flat."""
    known = _finite(values)
    middle, half = min(known) / 2 + max(known) / 2, max(map(abs, known)) / 20
    if unit == "%":
        middle, half = min(95, max(5, middle)), 5
    return around(title, [*known, middle - half, middle + half])


def of_names(title: str | None, names: list[str], room: int = 40) -> Description:
    """The names are slanted if they need more than `room` characters side by side."""
    angle = -40 * (len(names) * (1 + max(map(len, names))) > room)
    axis = {"labelAngle": angle, "labelLimit": 0, "labelExpr": shortened(16)}
    return {"type": "nominal", "title": _title(title), "scale": {"domain": names}, "axis": axis}


def shortened(most: int) -> str:
    """An expression for a label. The middle is cut, since labels often differ in their ends."""
    end = f"(.{{{most // 2}}})"
    return f"replace(datum.label, regexp('^{end}..+{end}$', 'su'), '$1…$2')"


def _logarithmic(title: str | None, low: float, least: float, high: float) -> Description:
    powers = range(math.floor(math.log10(least)), math.floor(math.log10(high)) + 1)
    factors = (1, 3) if high / least < 100 else (1,)
    ticks = [0.0, *(float(f"{factor}e{power}") for power in powers for factor in factors)]
    ticks = [tick for tick in ticks if low <= tick <= high]
    axis = between(title, low, high)
    axis["axis"]["values"] = ticks[:: 1 + len(ticks) // (MOST_TICKS + 1)]
    axis["scale"] |= {"type": "log"} if low else {"type": "symlog", "constant": least / 9}
    axis["scale"]["padding"] = 8
    return axis


def _title(text: str | None) -> str | None:
    """Without the space, Vega fails on a title such as "constructor"."""
    return text and f"{text[:LONGEST_TITLE]} "


def _finite(values: Iterable[float]) -> list[float]:
    return [float(value) for value in values if math.isfinite(value)] or [0.0]
