"""Invariant causal prediction (Peters, Bühlmann and Meinshausen, 2016)."""

import itertools
import warnings
from typing import Any, TypeAlias

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from dgbench.harness.core import (
    Batch,
    InputError,
    Method,
    Needs,
    Preparation,
    Settings,
    register_method,
    register_preparation,
    setting,
)
from dgbench.harness.core.matches import Arrays, Indices

Matrix: TypeAlias = NDArray[np.float64]

MAX_CATEGORIES = 30  # a wider column leaves the test without power, and makes it slow


class SubsetSettings(Settings):
    alpha: float = setting(0.05, gt=0, lt=1, search={"choice": [0.01, 0.05, 0.1]})
    max_columns: int = setting(8, ge=1, le=14)  # all subsets of this many are tested


@register_method("icp")
class ICP(Method):
    """ERM on the columns that are in every subset whose residuals look alike in all domains."""

    class Settings(SubsetSettings):
        pass

    mask: Tensor

    @classmethod
    def needs(cls, settings: Settings) -> Needs:
        return Needs(
            sources=2, inputs=("rows",), tasks=("classification", "regression"), domains_per_batch=0
        )

    @classmethod
    def preparation(cls, settings: Settings) -> Preparation:
        return Preparation("icp_search", settings)

    def setup(self) -> None:
        kept = torch.tensor(self.task.prepared["kept"], dtype=torch.float32)
        self.register_buffer("mask", kept.to(self.task.device))
        first = next(layer for layer in self.network.modules() if list(layer.parameters(False)))
        if not isinstance(first, nn.Linear):
            raise InputError("icp needs a backbone that starts with a linear layer. Use mlp.")
        # Masked inputs give these weights no gradient, so the network itself stays blind to them.
        with torch.no_grad():
            first.weight.mul_(kept.to(first.weight.device))
        self.notes.append(self._finding())

    def loss(self, batch: Batch) -> Tensor:
        return self.task.loss(self.network(batch.x * self.mask), batch.y).mean()

    def _finding(self) -> str:
        found, names = self.task.prepared, self.task.input_names
        kept = dict.fromkeys(itertools.compress(names, found["kept"]))
        searched = len(set(itertools.compress(names, found["searched"])))
        scope = f"{searched} of {len(set(names))} columns searched"
        if kept:
            return f"ICP kept {', '.join(kept)} ({scope})."
        why = "the invariant subsets share none" if found["any"][0] else "no subset is invariant"
        what = "value" if self.task.regression else "class"
        return f"ICP left no column, so it predicts one {what}: {why} ({scope})."


@register_preparation("icp_search")
class SubsetSearch(Method):
    class Settings(SubsetSettings):
        pass

    version = 2

    @classmethod
    def needs(cls, settings: Settings) -> Needs:
        return ICP.needs(ICP.Settings())

    def result(self) -> Arrays:
        from sklearn.linear_model import Ridge

        every = np.array(self.task.input_names)
        _, column, widths = np.unique(every, return_inverse=True, return_counts=True)
        narrow = widths[column] <= MAX_CATEGORIES
        names, chunks = every[narrow], self.task.embed(nn.Identity())
        x = np.concatenate([chunk[:, narrow] for chunk in chunks], dtype=np.float64)
        x = (x - x.mean(0)) / np.where(np.ptp(x, axis=0) > 0, x.std(0), np.inf)
        labels, domains = self.task.labels().numpy(), self.task.train.domains
        p_value = regression_p_value if self.task.regression else invariance_p_value
        searched = list(dict.fromkeys(names.tolist()))
        if len(searched) > (most := self.settings.max_columns):  # then those of the largest weights
            model = Ridge().fit(x, labels) if self.task.regression else _logistic(x, labels, 1.0)
            strength = np.square(np.atleast_2d(model.coef_)).sum(0)
            searched = sorted(searched, key=lambda name: -strength[names == name].sum())[:most]
        common: set[str] | None = None
        for size in range(len(searched) + 1):
            for subset in map(set, itertools.combinations(searched, size)):
                if common is not None and common <= subset:
                    continue  # passing or not, it would remove nothing
                inputs = x[:, np.isin(names, list(subset))]
                if p_value(inputs, labels, domains) > self.settings.alpha:
                    common = subset if common is None else common & subset
        return {
            "kept": np.isin(every, list(common or ())),
            "searched": np.isin(every, searched),
            "any": np.array([common is not None]),
        }


def regression_p_value(x: Matrix, labels: NDArray[Any], domains: Indices) -> float:
    """Chow's test of one linear regression against one for each domain, and Levene's of variance.

    The smaller p-value is doubled, for the two tests.
    """
    from scipy import stats

    design = np.column_stack([np.ones(len(x)), x])
    residuals, rank = _least_squares(design, labels.astype(np.float64))
    members = [np.flatnonzero(domains == domain) for domain in np.unique(domains)]
    apart = [_least_squares(design[rows], residuals[rows]) for rows in members]
    left, ranks = sum(own @ own for own, _ in apart), sum(own_rank for _, own_rank in apart)
    gained, extra, spare = residuals @ residuals - left, ranks - rank, len(x) - ranks
    if residuals.std() < 1e-6 or min(extra, spare) < 1:  # an exact fit, or too few rows to test
        return 1.0
    of_means = stats.f.sf(gained * spare / (max(left, 1e-12) * extra), extra, spare)
    spreads = [residuals[rows] for rows in members if len(rows) > 2]
    of_variances = stats.levene(*spreads).pvalue if len(spreads) > 1 else 1.0
    return float(min(1.0, 2 * np.fmin(of_means, of_variances)))


def _least_squares(design: Matrix, y: Matrix) -> tuple[Matrix, int]:
    """The residuals, and the rank of the design."""
    # Inputs came as float32, so columns that are collinear are so only to its precision.
    weights, _, rank, _ = np.linalg.lstsq(design, y, rcond=1e-6)
    return y - design @ weights, int(rank)


def invariance_p_value(x: Matrix, labels: NDArray[Any], domains: Indices) -> float:
    """Rao's score test of one logistic regression for all domains against one for each.

    It asks whether, within any domain, the pooled residuals have a mean or follow an input.
    """
    from scipy.stats import chi2

    design = np.column_stack([np.ones(len(x)), x])
    model = _logistic(design, labels, strength=1e-2)
    chances = model.predict_proba(design)[:, 1:]
    residuals = (labels[:, None] == model.classes_[1:]) - chances
    scores, informations = [], []
    for domain in np.unique(domains):
        z, p, r = (values[domains == domain] for values in (design, chances, residuals))
        spread = (p[:, :, None] * z[:, None, :]).reshape(len(z), -1)
        blocks = np.kron(np.eye(p.shape[1]), np.ones((z.shape[1], z.shape[1])))
        informations.append(blocks * (spread.T @ np.tile(z, p.shape[1])) - spread.T @ spread)
        scores.append((r.T @ z).ravel())
    apart = np.sum([_statistic(*pair) for pair in zip(scores, informations, strict=True)], axis=0)
    # The pooled term is what the slight penalty leaves of a score that would be zero.
    statistic, freedom = apart - _statistic(np.sum(scores, axis=0), np.sum(informations, axis=0))
    return float(chi2.sf(statistic, freedom)) if freedom > 0 else 1.0


def _statistic(score: Matrix, information: Matrix) -> Matrix:
    """The score's squared length in standard errors, and its degrees of freedom."""
    variances, axes = np.linalg.eigh(information)
    real = variances > 1e-9 * max(variances[-1], 1.0)  # one-hot inputs are collinear
    return np.array([np.sum((score @ axes[:, real]) ** 2 / variances[real]), real.sum()])


def _logistic(x: Matrix, labels: NDArray[Any], strength: float) -> Any:
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import LogisticRegression

    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return LogisticRegression(C=1 / strength, max_iter=300).fit(x, labels)
