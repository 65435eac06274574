"""IRM and V-REx: penalties on how the risk differs between domains, after a warm-up."""

from typing import Any, Literal

from torch import Tensor

from dgbench.harness.core import Batch, Method, Needs, register_method, setting
from dgbench.harness.matching.penalties import irm_penalty
from dgbench.methods.penalised import Penalised


class InvariantRisk(Penalised):
    """The mean risk, plus a penalty whose weight is at most 1 during the warm-up.

    The whole objective is divided by a weight above 1, which would else act as a learning rate.
    """

    class Settings(Method.Settings):
        penalty: float = setting(1.0, ge=0, search={"loguniform": [0.1, 100_000]})
        warmup: float = setting(0.1, ge=0, lt=1, search={"uniform": [0, 0.5]})  # of the budget

    settings: Settings
    version = 2

    def weight_at(self, step: int) -> float:
        penalty = self.settings.penalty
        return penalty if self.is_past(self.settings.warmup, step) else min(penalty, 1.0)

    def weights_at(self, step: int) -> dict[str, float]:
        return {"violation": self.weight_at(step)}

    def terms(self, batch: Batch) -> dict[str, Tensor]:
        return self.terms_of_outputs(self.network(batch.x), batch)

    def terms_of_outputs(self, outputs: Tensor, batch: Batch) -> dict[str, Tensor]:
        risks = batch.by_domain(self.task.loss(outputs, batch.y)).mean(1)
        return {"risk": risks.mean(), "violation": self.violation(outputs, risks, batch)}

    def loss(self, batch: Batch) -> Tensor:
        return super().loss(batch) / max(self.weight_at(self.task.step), 1.0)

    def step(self, batch: Batch) -> Tensor:
        self._divide_optimizer(max(self.weight_at(self.task.step), 1.0))
        return super().step(batch)

    def _divide_optimizer(self, divisor: float) -> None:
        """Divide all that the optimiser sets beside the gradient, as the gradient is divided."""
        undivided = self.optimizer.defaults
        for group in self.optimizer.param_groups:
            if not group.get("decoupled_weight_decay"):  # AdamW's never meets the gradient
                group["weight_decay"] = undivided["weight_decay"] / divisor
            if "eps" in group:
                group["eps"] = undivided["eps"] / divisor

    def violation(self, outputs: Tensor, risks: Tensor, batch: Batch) -> Tensor:
        raise NotImplementedError


@register_method("irm")
class IRM(InvariantRisk):
    """Invariant risk minimisation: one predictor should be optimal in every domain."""

    class Settings(InvariantRisk.Settings):
        estimator: Literal["square", "halves"] = "square"

    settings: Settings

    @classmethod
    def needs(cls, settings: Any) -> Needs:
        smallest = 2 if settings.estimator == "halves" else 1
        return Needs(sources=2, batch_size=smallest, tasks=("classification", "regression"))

    def violation(self, outputs: Tensor, risks: Tensor, batch: Batch) -> Tensor:
        halves = self.settings.estimator == "halves"
        return irm_penalty(batch.by_domain(outputs), batch.by_domain(batch.y), halves=halves)


@register_method("vrex")
class VREx(InvariantRisk):
    """Risk extrapolation: penalises the variance of the domains' risks."""

    needs = Needs(sources=2, tasks=("classification", "regression"))

    def violation(self, outputs: Tensor, risks: Tensor, batch: Batch) -> Tensor:
        return risks.var(correction=0)
