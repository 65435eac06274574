import math
from itertools import combinations, permutations

import pytest
import torch

from dgbench.harness.core import Batch
from dgbench.harness.matching.losses import contrastive_loss, match_distance

FULL = [[0, 1, 2], [3, 4, 5], [6, 7, 8]]
MASKED = [[0, 1, 2], [3, -1, 4], [-1, -1, 5]]
TWO_DOMAINS = [[0, 1, 2], [3, 4, 5]]
DISTANCES = {
    "l2": lambda a, b: ((a - b) ** 2).sum(),
    "l1": lambda a, b: (a - b).abs().sum(),
    "cosine": lambda a, b: 1 - a @ b / (a.norm() * b.norm()),
}


def matched(cells, row_labels=(0, 1, 0)):
    cells = torch.tensor(cells)
    present = cells >= 0
    labels = torch.tensor(row_labels).expand_as(cells)[present]
    values = torch.randn(len(labels), 4, generator=torch.Generator().manual_seed(0))
    domains = torch.arange(len(cells))[:, None].expand_as(cells)[present]
    batch = Batch(values, labels, domains, len(cells), None if present.all() else cells)
    return batch, [[i for i in row if i >= 0] for row in cells.T.tolist()]


@pytest.mark.parametrize("kind", DISTANCES)
@pytest.mark.parametrize("cells", [FULL, MASKED, TWO_DOMAINS])
def test_match_distance_is_the_mean_over_pairs_in_a_row(cells, kind):
    batch, rows = matched(cells)
    gaps = [DISTANCES[kind](batch.x[a], batch.x[b]) for r in rows for a, b in combinations(r, 2)]
    assert match_distance(batch.x, batch, kind).item() == pytest.approx(sum(gaps) / len(gaps))


@pytest.mark.parametrize("temperature", [0.5, 0.05, 0.01])
@pytest.mark.parametrize("cells", [FULL, MASKED])
def test_contrastive_loss_equals_the_formula_term_by_term(cells, temperature):
    batch, rows = matched(cells)

    def weight(a, b):
        return math.exp((1 - DISTANCES["cosine"](batch.x[a], batch.x[b]).item()) / temperature)

    terms = []
    for anchor, positive in (pair for row in rows for pair in permutations(row, 2)):
        others = sum(weight(anchor, n) for n, y in enumerate(batch.y) if y != batch.y[anchor])
        terms.append(-math.log(weight(anchor, positive) / (weight(anchor, positive) + others)))
    expected = sum(terms) / len(terms)
    assert contrastive_loss(batch.x, batch, temperature).item() == pytest.approx(expected, rel=1e-4)


def test_a_batch_of_one_class_costs_nothing_and_has_finite_gradients():
    batch, _ = matched(FULL, row_labels=(1, 1, 1))
    loss = contrastive_loss(batch.x.requires_grad_(), batch, 0.01)
    loss.backward()
    assert loss.item() == 0 and batch.x.grad.isfinite().all()
