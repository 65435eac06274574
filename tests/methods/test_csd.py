from itertools import permutations

import pytest
import torch
from torch import nn
from torch.nn.functional import cross_entropy


@pytest.mark.parametrize("rank", [1, 3])
@pytest.mark.parametrize("layers", [1, 2])
def test_loss_equals_a_loop_over_examples_and_classes(rank, layers, batch_of, method_for):
    batch = batch_of([[0, 1, 2], [2, 2, 0]])
    torch.manual_seed(0)
    head = nn.Linear(4, 3) if layers == 1 else nn.Sequential(nn.Linear(4, 5), nn.Linear(5, 3))
    method = method_for("csd", batch, head=head, rank=rank, penalty=20)
    weights, biases = method.specific.weight.view(3, rank, 4), method.specific.bias.view(3, rank)

    risk = 0
    for x, y, domain in zip(batch.x, batch.y, batch.domain, strict=True):
        mixture = method.mixture[domain, 0]
        own = head(x) + sum(mixture[k] * (weights[:, k] @ x + biases[:, k]) for k in range(rank))
        risk += (cross_entropy(head(x), y) + cross_entropy(own, y)) / 6

    shared = torch.autograd.functional.jacobian(head, torch.zeros(4))
    products = [a.dot(b) for c in range(3) for a, b in permutations([shared[c], *weights[c]], 2)]
    overlap = sum(product**2 for product in products) / (3 * (rank + 1) ** 2)
    torch.testing.assert_close(method.loss(batch), risk + 20 * overlap)
