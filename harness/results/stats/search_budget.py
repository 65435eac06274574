"""What a random search of a given size can expect."""

from collections.abc import Sequence

import numpy as np
from scipy import special


def expected_by_budget(
    draws: Sequence[tuple[float, float] | None], budgets: Sequence[int]
) -> list[float]:
    """The held-out figure of the best-scoring of k draws, averaged over every subset of k.

    A draw is (score, held-out figure), or None if it diverged: that uses up budget and never
    wins. Subsets in which all diverged are left out. On a tie the first wins, as in selection.
    """
    scores, held_out = np.array([draw for draw in draws if draw]).T
    ranked = held_out[np.argsort(-scores, kind="stable")][::-1]  # the worst first
    below = np.arange(len(draws) - len(ranked), len(draws))
    k = np.array(budgets)[:, None]
    # A draw wins in C(below, k - 1) subsets. Logarithms keep large searches finite.
    ways = special.gammaln(below + 1) - special.gammaln(np.maximum(below - k + 2, 0))
    expected: list[float] = (special.softmax(ways, axis=1) @ ranked).tolist()
    return expected
