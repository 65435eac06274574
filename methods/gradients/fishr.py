"""Fishr (Rame, Dancette and Cord, 2022)."""

import torch
from torch import Tensor
from torch.nn.functional import pad

from dgbench.harness.core import Batch, Method, Needs, register_method, setting
from dgbench.methods.layers import split_head
from dgbench.methods.penalised import Penalised


@register_method("fishr")
class Fishr(Penalised):
    """The last layer's gradients should vary as much between examples in every domain."""

    class Settings(Method.Settings):
        penalty: float = setting(1000.0, ge=0, search={"loguniform": [10, 10_000]})
        warmup: float = setting(0.3, ge=0, lt=1, search={"uniform": [0, 0.9]})
        decay: float = setting(0.95, ge=0, lt=1, search={"uniform": [0.9, 0.99]})

    settings: Settings
    running: Tensor  # each domain's variances, summed over past steps with `decay`
    needs = Needs(sources=2, batch_size=2)

    def setup(self) -> None:
        shape = self.task.n_domains, self.task.n_classes, self.network.n_features + 1
        self.register_buffer("running", torch.zeros(shape))

    def weights_at(self, step: int) -> dict[str, float]:
        return {"mismatch": self.settings.penalty * self.is_past(self.settings.warmup, step)}

    def terms(self, batch: Batch) -> dict[str, Tensor]:
        hidden, last = split_head(self.network.head)
        inputs = hidden(self.network.features(batch.x))
        outputs = last(inputs)
        losses = self.task.loss(outputs, batch.y)
        (errors,) = torch.autograd.grad(losses.sum(), outputs, create_graph=True)
        with_bias = pad(inputs, (0, 1), value=1)
        variances = gradient_variances(batch.by_domain(errors), batch.by_domain(with_bias))

        domains = batch.by_domain(batch.domain)[:, 0]
        smoothed = variances + self.settings.decay * self.running[domains]
        self.running[domains] = smoothed.detach()
        return {"risk": losses.mean(), "mismatch": (smoothed - smoothed.mean(0)).square().mean()}


def gradient_variances(errors: Tensor, inputs: Tensor) -> Tensor:
    """An example's gradient is the outer product of its error and its input, so none is formed."""
    size = errors.shape[1]
    return errors.square().mT @ inputs.square() / size - (errors.mT @ inputs / size).square()
