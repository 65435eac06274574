"""Under `test_folds`, seeds are tested on other objects, each shown by several targets."""

import numpy as np
import pytest

from dgbench.harness.core.metric import ModelOutputs
from dgbench.harness.metrics.classification import Accuracy
from dgbench.harness.metrics.predictions import Predictions
from dgbench.harness.results.stats.estimates import estimate
from dgbench.harness.results.stats.sampling_error import BLOCKS, from_predictions
from dgbench.harness.results.stats.significance import gap_between

FOLDS, OBJECTS, TARGETS = 5, 500, 4


def scored(hits, seeds):
    """Every seed and target agrees on an object, so only the objects count as examples."""
    by_seed = []
    for seed in range(seeds):
        group = np.tile(np.arange(seed % FOLDS, OBJECTS, FOLDS), TARGETS)
        right, places = hits[group].astype(int), np.arange(len(group))
        labels, outputs = np.ones_like(right), ModelOutputs(right)
        one = Predictions([], [], ["a"], *[places] * 3, group, labels, outputs)
        error = from_predictions(one, slice(None), Accuracy(), BLOCKS)
        by_seed.append((seed, 100 * right.mean(), error))
    return estimate(by_seed)


@pytest.mark.parametrize("seeds", [5, 15])
def test_the_error_is_that_of_all_the_objects_counted_once(seeds):
    draws = np.random.default_rng(0).random((60, 2, OBJECTS)) < 0.8
    gaps = [gap_between(scored(a, seeds), scored(b, seeds)) for a, b in draws]
    true = 100**2 * 2 * 0.8 * 0.2 / OBJECTS
    assert true <= np.mean([gap.uncertainty.variance for gap in gaps]) < 1.4 * true
    assert np.mean([gap.uncertainty.p(abs(gap.mean)) < 0.05 for gap in gaps]) <= 0.05
