"""The adaptive parts of a search. They are given source-validation scores and nothing else."""

import heapq
import warnings
from typing import Any

import numpy as np

from dgbench.harness.config.spaces import Space, Values
from dgbench.harness.core.hashing import random_stream

# Optuna's own defaults change between releases: 5.0 turned `multivariate` and `constant_liar` on.
TPE_SETTINGS: dict[str, Any] = {
    "n_startup_trials": 3,
    "n_ei_candidates": 24,
    "multivariate": True,
    "group": False,
    "constant_liar": False,  # it is told of finished trials only
}
# A draw costs as much as TPE has scores. Past the most, it keeps the best and the latest: it never
# imitates more than 25, and it gives old ones little weight anyway.
MOST_SCORES, BEST_KEPT, LATEST_KEPT = 250, 25, 125


def asha_continues(score: float, earlier: list[float], reduction: int) -> bool:
    """Whether a trial is in the top 1/reduction of those that reached this rung before it."""
    return not earlier or bool(score >= np.quantile(earlier, 1 - 1 / reduction))


class Tpe:
    """Optuna's TPE for one cell. A point follows from the seed, the sample and the scores so far,
    so a run that resumes has only to tell them again."""

    def __init__(self, spaces: dict[str, Space], seed: int) -> None:
        import optuna

        optuna.logging.set_verbosity(optuna.logging.ERROR)
        self._spaces, self._seed = spaces, seed
        self._shapes = {key: _distribution(space) for key, space in sorted(spaces.items())}
        self._start([])

    def _start(self, told: list[Any]) -> None:
        from optuna import create_study

        self._told, self._study = told, create_study(direction="maximize")
        self._study.add_trials(told)

    def tell(self, values: Values, score: float) -> None:
        from optuna.trial import create_trial

        params = {key: _encode(space, values[key]) for key, space in self._spaces.items()}
        if None not in params.values():
            trial = create_trial(params=params, distributions=self._shapes, value=score)
            self._study.add_trial(trial)
            self._told.append(trial)
        if len(self._told) > MOST_SCORES:
            older = range(len(self._told) - LATEST_KEPT)
            best = heapq.nlargest(BEST_KEPT, older, key=lambda place: self._told[place].value)
            self._start([self._told[place] for place in sorted(best)] + self._told[-LATEST_KEPT:])

    def suggest(self, sample: int) -> Values:
        from optuna.exceptions import ExperimentalWarning
        from optuna.samplers import TPESampler

        entropy = int(random_stream(self._seed, "optuna", sample).integers(2**32))
        with warnings.catch_warnings(action="ignore", category=ExperimentalWarning):
            sampler: Any = TPESampler(seed=entropy, **TPE_SETTINGS)
        # It would go through every trial to find what they share.
        varied = {key: shape for key, shape in self._shapes.items() if not shape.single()}
        sampler.infer_relative_search_space = lambda study, trial: varied
        self._study.sampler, spaces = sampler, self._spaces
        asked = self._study.ask(self._shapes).params
        return {k: spaces[k].items[v] if spaces[k].is_listed else v for k, v in asked.items()}


def _distribution(space: Space) -> Any:
    from optuna import distributions

    if space.is_listed:  # by position, since Optuna takes only scalars as options
        return distributions.CategoricalDistribution(range(len(space.items)))
    low, high = space.items
    if space.is_whole:
        return distributions.IntDistribution(low, high - 1, log=space.is_log)
    return distributions.FloatDistribution(low, high, log=space.is_log)


def _encode(space: Space, value: Any) -> Any:
    """None for a default that lies outside its own space."""
    if space.is_listed:
        return space.items.index(value) if value in space.items else None
    low, high = space.probes()
    return value if value is not None and low <= value <= high else None
