"""The adaptive parts of a search. They are given source-validation scores and nothing else."""

import warnings
from collections.abc import Iterable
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


def asha_continues(score: float, earlier: list[float], reduction: int) -> bool:
    """Whether a trial is in the top 1/reduction of those that reached this rung before it."""
    return not earlier or bool(score >= np.quantile(earlier, 1 - 1 / reduction))


def optuna_suggests(
    spaces: dict[str, Space], tried: Iterable[tuple[Values, float]], seed: int, sample: int
) -> Values:
    """TPE's next point. It is rebuilt from the scores each time, so it has no state to lose."""
    import optuna
    from optuna import distributions

    def distribution(space: Space) -> distributions.BaseDistribution:
        if space.is_listed:  # by position, since Optuna takes only scalars as options
            return distributions.CategoricalDistribution(range(len(space.items)))
        low, high = space.items
        if space.is_whole:
            return distributions.IntDistribution(low, high - 1, log=space.is_log)
        return distributions.FloatDistribution(low, high, log=space.is_log)

    def encode(space: Space, value: Any) -> Any:
        """None for a default that lies outside its own space."""
        if space.is_listed:
            return space.items.index(value) if value in space.items else None
        low, high = space.probes()
        return value if value is not None and low <= value <= high else None

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    shapes = {key: distribution(space) for key, space in sorted(spaces.items())}
    entropy = int(random_stream(seed, "optuna", sample).integers(2**32))
    with warnings.catch_warnings(action="ignore", category=optuna.exceptions.ExperimentalWarning):
        sampler = optuna.samplers.TPESampler(seed=entropy, **TPE_SETTINGS)
    study = optuna.create_study(direction="maximize", sampler=sampler)
    for values, score in tried:
        params = {key: encode(spaces[key], values[key]) for key in shapes}
        if None not in params.values():
            study.add_trial(
                optuna.trial.create_trial(params=params, distributions=shapes, value=score)
            )
    asked = study.ask(shapes).params
    return {k: spaces[k].items[v] if spaces[k].is_listed else v for k, v in asked.items()}
