"""Losses over the rows of a matched batch."""

from typing import Literal

import torch
from torch import Tensor
from torch.nn import functional as F

from dgbench.harness.core.method import Batch

Distance = Literal["l2", "l1", "cosine"]


def distance(first: Tensor, second: Tensor, kind: Distance = "l2") -> Tensor:
    """Along the last axis. L2 is squared."""
    if kind == "cosine":
        return 1 - F.cosine_similarity(first, second, dim=-1)
    gap = first - second
    return (gap.abs() if kind == "l1" else gap.square()).sum(-1)


def match_distance(values: Tensor, batch: Batch, kind: Distance = "l2") -> Tensor:
    """The mean distance between two cells of a row."""
    cells = batch.by_domain(values)
    if batch.cells is None and batch.n_domains == 2:
        first, second = cells.unbind()
        return distance(first, second, kind).mean()
    return _mean_over_pairs(distance(cells[:, None], cells[None], kind), batch)


def contrastive_loss(features: Tensor, batch: Batch, temperature: float) -> Tensor:
    """The mean over ordered pairs in a row of -log(positive / (positive + other classes))."""
    unit = F.normalize(features, dim=1)
    similarity = unit @ unit.T / temperature
    # Finite, so that a batch of one class has a loss of 0 and not a gradient of NaN.
    never = torch.finfo(similarity.dtype).min / 2
    negatives = similarity.masked_fill(batch.y[:, None] == batch.y, never).logsumexp(dim=1)
    cells = batch.by_domain(unit)
    positives = torch.einsum("arf,prf->apr", cells, cells) / temperature
    return _mean_over_pairs(F.softplus(batch.by_domain(negatives)[:, None] - positives), batch)


def _mean_over_pairs(costs: Tensor, batch: Batch) -> Tensor:
    """`costs` is shaped (domains, domains, rows). A cell is not paired with itself."""
    pairs = ~torch.eye(batch.n_domains, dtype=torch.bool, device=costs.device)[:, :, None]
    if batch.cells is not None:
        present = batch.cells >= 0
        pairs = pairs & present[:, None] & present[None]
    return (costs * pairs).sum() / pairs.expand_as(costs).sum().clamp(min=1)
