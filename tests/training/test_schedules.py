import pytest
import torch
from torch import nn
from torch.optim.lr_scheduler import CosineAnnealingLR, LinearLR, SequentialLR

from dgbench.harness.core.settings import Training
from dgbench.harness.training.optimizers import make_optimizer


@pytest.mark.parametrize("schedule", ["cosine", "linear"])
def test_every_optimiser_follows_the_rates_of_torchs_schedulers(schedule, loop_of, slab):
    train = {"steps": 20, "lr": 0.1, "schedule": schedule, "warmup": 0.2}
    loop = loop_of(slab(methods=["dann"], train=train))
    rates = [[one.param_groups[0]["lr"] for one in loop.task.optimizers] for _ in loop.run()]

    plain = torch.optim.SGD([nn.Parameter(torch.zeros(1))], 0.1)
    warm = LinearLR(plain, 1 / 4, 1, 3)
    fall = CosineAnnealingLR(plain, 16) if schedule == "cosine" else LinearLR(plain, 1, 0, 16)
    both = SequentialLR(plain, [warm, fall], [4])
    for pair in rates:
        assert pair == pytest.approx([plain.param_groups[0]["lr"]] * 2)
        plain.step()
        both.step()


def test_the_head_trains_alone_first_and_then_everything(loop_of, digits):
    loop = loop_of(digits(train={"steps": 10, "head_first": 0.3}))
    network = loop.method.network

    def state():
        parts = network.features, network.head
        return [torch.cat([t.flatten() for t in part.state_dict().values()]) for part in parts]

    states = [state(), *(state() for _ in loop.run())]
    moved = [[not a.equal(b) for a, b in zip(*states[i : i + 2], strict=True)] for i in range(10)]
    assert moved == [[False, True]] * 3 + [[True, True]] * 7


def test_sgd_takes_a_parameter_whose_first_gradient_comes_late():
    def trained(make):
        early, late = (nn.Parameter(torch.ones(3)) for _ in range(2))
        optimizer = make([early, late])
        for step in range(4):
            optimizer.zero_grad()
            (early * (late if step > 1 else 2)).square().sum().backward()
            optimizer.step()
        return [early, late]

    torch.testing.assert_close(
        trained(lambda weights: make_optimizer(weights, Training(lr=0.01), torch.device("cpu"))),
        trained(lambda weights: torch.optim.SGD(weights, 0.01, 0.9, 0, 5e-4, True, foreach=False)),
    )
