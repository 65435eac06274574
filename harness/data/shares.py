"""Whether something is more common among some examples than among others."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import betaln


def chance_of_excess(
    hits: ArrayLike, size: ArrayLike, other_hits: ArrayLike, other_size: ArrayLike
) -> NDArray[np.float64]:
    """A close upper bound on the one-sided p-value of Fisher's exact test, at any size.

    The tail's terms fall faster than a geometric series. Counts need not be whole.
    """
    a, n, c, m = np.broadcast_arrays(hits, size, other_hits, other_size)
    b, d, chance = n - a, m - c, np.ones(a.shape)
    is_excess = a * d > b * c
    a, b, c, d = (count[is_excess].astype(float) for count in (a, b, c, d))
    first = np.exp(_log_ways(a, b) + _log_ways(c, d) - _log_ways(a + c, b + d))
    chance[is_excess] = np.minimum(first / (1 - b * c / (a + 1) / (d + 1)), 1)
    return chance


def percent(share: float) -> str:
    """Only none is 0%, and only all is 100%."""
    if 0 < share < 0.005:
        return "under 1%"
    return "over 99%" if 0.995 <= share < 1 - 1e-9 else f"{share:.0%}"


def _log_ways(chosen: NDArray[Any], others: NDArray[Any]) -> NDArray[np.float64]:
    return np.asarray(-np.log1p(chosen + others) - betaln(chosen + 1, others + 1))
