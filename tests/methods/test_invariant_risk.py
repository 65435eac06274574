import math

import pytest
import torch
from torch.nn.functional import cross_entropy

from dgbench.harness.matching.penalties import irm_penalty

LABELS = [[0, 1, 2, 2], [1, 1, 0, 2], [0, 0, 0, 1]]


def penalty_by_autograd(logits, labels):
    total = 0
    for own_logits, own_labels in zip(logits, labels, strict=True):
        scale = torch.ones((), requires_grad=True)
        risk = cross_entropy(own_logits * scale, own_labels)
        total = total + torch.autograd.grad(risk, scale, create_graph=True)[0] ** 2
    return total / len(logits)


def test_the_closed_form_has_the_value_and_gradient_of_the_definition(batch_of):
    logits = batch_of(LABELS, width=3).x.view(3, 4, 3).requires_grad_()
    values = [f(logits, torch.tensor(LABELS)) for f in (irm_penalty, penalty_by_autograd)]
    torch.testing.assert_close(*values)
    torch.testing.assert_close(*[torch.autograd.grad(value, logits) for value in values])


@pytest.mark.parametrize(
    ("penalty", "step", "risk_weight", "penalty_weight"),
    [(50, 19, 1, 1), (50, 20, 1 / 50, 1), (0.3, 19, 1, 0.3), (0.3, 20, 1, 0.3)],
)
def test_irm_around_the_warm_up(penalty, step, risk_weight, penalty_weight, batch_of, method_for):
    batch = batch_of(LABELS)
    method = method_for("irm", batch, penalty=penalty, warmup=0.2, task={"step": step})
    logits = method.network(batch.x)
    violation = penalty_by_autograd(logits.view(3, 4, 3), torch.tensor(LABELS))
    expected = risk_weight * cross_entropy(logits, batch.y) + penalty_weight * violation
    torch.testing.assert_close(method.loss(batch), expected)


def test_vrex_by_hand(batch_of, method_for, linear):
    logits = [[-risk, math.log(1 - math.exp(-risk))] for risk in (1, 1, 4, 6)]
    batch = batch_of([[0, 0], [0, 0]], x=logits)  # risks 1 and 5: mean 3, variance 4
    method = method_for("vrex", batch, head=linear([[1, 0], [0, 1]]), penalty=10)
    assert method.loss(batch).item() == pytest.approx(3 + 4)
    method.task.step = 10
    assert method.loss(batch).item() == pytest.approx((3 + 10 * 4) / 10)
