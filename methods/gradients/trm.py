"""Transfer risk minimisation (Xu and Jaakkola, 2021)."""

import math

import torch
from torch import Tensor
from torch.nn.functional import one_hot

from dgbench.harness.core import Batch, Method, Needs, register_method, setting

HEAD_STEPS = 30
HEAD_RATE = 0.1
SERIES_TERMS = 10
SERIES_LIMIT = 10  # a sum with a larger entry is diverging, and gets no more terms


@register_method("trm")
class TRM(Method):
    """Learns features on which the best head of each domain also suits the others."""

    class Settings(Method.Settings):
        penalty: float = setting(1e-4, ge=0, search={"loguniform": [1e-5, 1]})
        step_size: float = setting(0.01, ge=0, search={"loguniform": [0.001, 0.1]})
        warmup: float = setting(0.04, ge=0, lt=1, search={"uniform": [0, 0.5]})  # of the budget

    settings: Settings
    head_weights: Tensor  # a linear head for each domain
    head_biases: Tensor
    log_shares: Tensor  # at [q, p]: how much domain p counts in judging domain q's head
    needs = Needs(sources=2, trainable_features=True)

    def setup(self) -> None:
        domains, classes = self.task.n_domains, self.task.n_classes
        self.register_buffer("head_weights", torch.zeros(domains, self.network.n_features, classes))
        self.register_buffer("head_biases", torch.zeros(domains, 1, classes))
        self.register_buffer("log_shares", torch.zeros(domains, domains).fill_diagonal_(-torch.inf))

    def steps_before_penalty(self) -> int:
        return math.ceil(self.settings.warmup * self.task.steps)

    def loss(self, batch: Batch) -> Tensor:
        features = self.network.features(batch.x)
        risk = self.task.loss(self.network.head(features), batch.y).mean()
        self.task.log(risk=risk)
        if self.task.step < self.steps_before_penalty():
            return risk
        domains, own = batch.by_domain(batch.domain)[:, 0], batch.by_domain(features)
        labels = one_hot(batch.y, self.task.n_classes).to(features.dtype)
        weights, biases = self.fit_heads(domains, own, batch.by_domain(labels))

        # Every head on every example: (heads, examples, classes).
        logits = features @ weights.requires_grad_() + biases
        risks = batch.by_domain(-(logits.log_softmax(2) * labels).sum(2).T).mean(1).T
        pairs = domains[:, None], domains
        weighted = self.log_shares[pairs].softmax(1) * risks
        self.log_shares[pairs] += self.settings.step_size * weighted.detach()
        transfer_risk = weighted.sum(1).mean()

        # How the transfer risk changes as the heads follow the features to their new optimum.
        (slopes,) = torch.autograd.grad(transfer_risk * len(domains), weights, retain_graph=True)
        chances = torch.baddbmm(biases, own, weights).softmax(2)
        own_slopes = own.mT @ (chances - batch.by_domain(labels)) / own.shape[1]
        alignment = (over_hessian(slopes, own, chances) * own_slopes).sum() / len(domains)
        self.task.log(transfer_risk=transfer_risk, alignment=alignment)
        return risk + transfer_risk - self.settings.penalty * alignment

    @torch.no_grad()
    def fit_heads(self, domains: Tensor, features: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        """Gradient descent on each domain's cross-entropy, from where its head last stood."""
        weights, biases = self.head_weights[domains], self.head_biases[domains]
        rate = HEAD_RATE / features.shape[1]
        for _ in range(HEAD_STEPS):
            errors = torch.baddbmm(biases, features, weights).softmax(2) - labels
            weights.baddbmm_(features.mT, errors, alpha=-rate)
            biases.sub_(errors.sum(1, keepdim=True), alpha=rate)
        self.head_weights[domains], self.head_biases[domains] = weights, biases
        return weights, biases


@torch.no_grad()
def over_hessian(slopes: Tensor, features: Tensor, chances: Tensor) -> Tensor:
    """For each head, its risk's inverse Hessian times `slopes`, by the Neumann series."""
    term, total = slopes, slopes
    for _ in range(SERIES_TERMS):
        shifts = features @ term
        bends = chances * (shifts - (chances * shifts).sum(2, keepdim=True))
        term = term - features.mT @ bends / features.shape[1]
        total = total + term
        term = term * (total.abs().amax((1, 2), keepdim=True) <= SERIES_LIMIT)
    return total
