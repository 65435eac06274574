"""Where a column's ordinary values lie, and which values only stand for a missing one."""

from typing import TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

Values: TypeAlias = NDArray[np.float64]
Range: TypeAlias = tuple[float, float]

ROUNDING = 2**-48  # of a value: what a few dozen operations in float64 lose
CODE_GAP = 3  # a code lies this many times the other values' range beyond them
REACH = 5  # times the distance from the median within which nine values in ten lie
CLUSTER = 30  # times the typical distance, beyond which a value has no say in that reach
COMMON_CODE = 0.05  # of the rows
OWN_CODE_GAP = 10  # as `CODE_GAP`, for a value that is no customary code
VARIED = 10  # different values, for a column to have a range that one can lie far from
SAMPLE, MARGIN = 8000, 200  # values, and the places among them that a quantile may be off by

_NINES = [10.0**digits - 1 for digits in range(2, 13)]
_SIZES = [
    *_NINES,
    *(float(f"{nines:.0f}.{part}") for nines in _NINES[:5] for part in (9, 99, 999)),
    *(nines - less for nines in _NINES[1:] for less in (1, 2)),  # surveys' 998 and 997
    *(nines // 9 * digit for nines in _NINES[1:] for digit in (7, 8)),
    *(2.0**bits - less for bits in (15, 16, 31, 32) for less in (0, 1)),
    *(1e20, 1e30, 9.96921e36, 9.969209968386869e36, 3.4e38, float(np.finfo(np.float32).max)),
]
CODES = np.array([-9, -999.25, *_SIZES, *np.negative(_SIZES)])


def is_code(values: Values, plausible: Range) -> NDArray[np.bool_]:
    """Whether each is one of the customary codes, such as -9999, where no real value would be."""
    found = (values < plausible[0]) | (values > plausible[1])
    found[found] = np.isin(values[found], CODES)
    return found


def plausible_range(known: Values) -> Range | None:
    """The range in which a value that looks like a code is taken as real. None: everywhere."""
    suspect = (known <= CODES[CODES < 0].max()) | (known >= CODES[CODES > 0].min())
    suspect[suspect] = pd.Series(known[suspect]).isin(CODES)
    rest = where(~suspect, known)
    if not len(rest) or (low := rest.min()) == (high := rest.max()):
        return None  # the suspects are all that the column tells

    def ends() -> Range:
        gap = CODE_GAP * (high - low)
        return float(low - gap if low < 0 else max(low - gap, 0)), float(high + gap)

    for value in sorted(np.unique(known[suspect]), key=abs):  # a price of 99 makes 199 likelier
        if ends()[0] <= value <= ends()[1]:
            low, high = min(low, value), max(high, value)
    return ends()


def own_codes(known: Values) -> list[float]:
    """The least or greatest value, such as -12345, if it is common and far from all others."""
    codes = []
    for end in (known.min(), known.max()):
        if end and max(COMMON_CODE * len(known), 5) <= np.count_nonzero(known == end) < len(known):
            rest = known[known != end]
            is_far = np.abs(rest - end).min() > OWN_CODE_GAP * np.ptp(rest)
            codes += [float(end)] if is_far and len(pd.unique(rest)) >= VARIED else []
    return codes


def reach(distances: Values, middle: float) -> float:
    """How far from the median an ordinary value may lie: 8 deviations of a normal column.

    Values at the median have no say, or a column that is mostly 0 would have no other ordinary
    value. It is 0 for a column that is constant but for rounding.
    """
    count, least = len(distances), int(np.count_nonzero(distances <= ROUNDING * abs(middle)))
    if least == count:
        return 0.0
    (typical,) = ranked(distances, [least + (count - least - 1) // 2])
    near = np.count_nonzero(distances <= CLUSTER * typical) - least
    return REACH * float(ranked(distances, [least + int(0.9 * (near - 1))])[0])


def median(known: Values) -> float:
    return float(ranked(known, sorted({(len(known) - 1) // 2, len(known) // 2})).mean())


def ranked(known: Values, places: list[int]) -> Values:
    """Exactly `np.sort(known)[places]`, for rising places. A sample shows where to look."""
    below = 0
    if (step := len(known) // SAMPLE) > 1:
        sample = np.sort(known[::step])
        ends = [places[0] // step - MARGIN, places[-1] // step + MARGIN]
        low, high = sample.take(ends, mode="clip")
        is_below = known < low
        between, count = known.compress((known <= high) ^ is_below), np.count_nonzero(is_below)
        if count <= places[0] and places[-1] < count + len(between):
            known, below = between, int(count)
    wanted = [place - below for place in places]
    return np.partition(known, wanted)[wanted]


def where(kept: NDArray[np.bool_], values: Values) -> Values:
    """`values[kept]`, which need be no copy."""
    return values if kept.all() else values[kept]
