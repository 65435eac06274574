import pytest
import torch
from torch import nn

from dgbench.harness.core import InputError
from dgbench.harness.core.second_order import check_second_derivative


class Clamped(nn.Module):
    def forward(self, x):
        return (x / 6 + 0.5).clamp(0, 1)


def test_iga_passes_through_a_hard_sigmoid(method_for, batch_of):
    batch, gradients = batch_of([[0, 1, 0], [1, 1, 0]]), []
    for gate in (nn.Hardsigmoid(), Clamped()):
        torch.manual_seed(0)
        features = nn.Sequential(nn.Linear(4, 4), gate)
        method_for("iga", batch, features=features, penalty=10).loss(batch).backward()
        gradients.append(features[0].weight.grad)
    torch.testing.assert_close(*gradients)


def test_a_backbone_without_second_derivatives_is_refused():
    bags = nn.EmbeddingBag(5, 3, mode="max")
    with pytest.raises(InputError, match="'iga' needs second derivatives, which backbone 'bags'"):
        check_second_derivative(bags, torch.tensor([[0, 1], [2, 3]]), "bags", "iga")


def test_sgd_takes_a_bounded_step_however_large_the_spread(method_for, batch_of):
    batch = batch_of([[0, 1, 0], [1, 1, 0]])
    method = method_for("iga", batch, penalty=1e9)
    before = nn.utils.parameters_to_vector(method.parameters())
    method.step(batch)
    moved = nn.utils.parameters_to_vector(method.parameters()) - before
    assert moved.norm().item() == pytest.approx(0.1 * 10)
