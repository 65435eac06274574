"""IRM and V-REx: penalties on how the risk differs between domains, after a warm-up."""

from typing import Any

from torch import Tensor
from torch.nn.functional import cross_entropy

from dgbench.harness.core import Batch, Method, register_method, setting
from dgbench.harness.core.method import Needs
from dgbench.harness.matching.penalties import irm_penalty


class InvariantRisk(Method):
    """Cross-entropy, plus a penalty whose weight is at most 1 during the warm-up."""

    class Settings(Method.Settings):
        penalty: float = setting(1.0, ge=0, search={"loguniform": [0.1, 100_000]})
        warmup: float = setting(0.1, ge=0, lt=1, search={"uniform": [0, 0.5]})  # of the budget

    settings: Settings

    @classmethod
    def needs(cls, settings: Any) -> Needs:
        return Needs(sources=2)

    def loss(self, batch: Batch) -> Tensor:
        logits = self.network(batch.x)
        risks = batch.by_domain(cross_entropy(logits, batch.y, reduction="none")).mean(1)
        weight = self.settings.penalty
        if self.task.step < self.settings.warmup * self.task.steps:
            weight = min(weight, 1.0)
        # Without the division, a large weight would act as a large learning rate.
        return (risks.mean() + weight * self.violation(logits, risks, batch)) / max(weight, 1.0)

    def violation(self, logits: Tensor, risks: Tensor, batch: Batch) -> Tensor:
        raise NotImplementedError


@register_method("irm")
class IRM(InvariantRisk):
    """Invariant risk minimisation: one classifier should be optimal in every domain."""

    def violation(self, logits: Tensor, risks: Tensor, batch: Batch) -> Tensor:
        return irm_penalty(batch.by_domain(logits), batch.by_domain(batch.y))


@register_method("vrex")
class VREx(InvariantRisk):
    """Risk extrapolation: penalises the variance of the domains' risks."""

    def violation(self, logits: Tensor, risks: Tensor, batch: Batch) -> Tensor:
        return risks.var(correction=0)
