"""EQRM and RDM: after a warm-up of ERM, they fine-tune on how the losses are distributed."""

from statistics import NormalDist

import torch
from torch import Tensor

from dgbench.harness.core import Batch, Method, Needs, register_method, setting
from dgbench.methods.features.kernels import GAMMAS, kernel_sum
from dgbench.methods.penalised import Penalised

HALVINGS = 24  # as many as float32 has bits


class FineTuned(Penalised):
    """After the warm-up the rate is `late_lr`, or else `late_lr_share` of the study's."""

    def rate_after_warmup(self) -> float:
        share, study_rate = self.settings.late_lr_share, self.optimizer.defaults["lr"]
        return float(self.settings.late_lr or share * study_rate)


@register_method("eqrm")
class EQRM(FineTuned):
    """Empirical quantile risk minimisation: lowers a high quantile of the domains' risks."""

    class Settings(Method.Settings):
        quantile: float = setting(0.75, gt=0, lt=1, search={"uniform": [0.5, 0.99]})
        warmup: float = setting(0.5, ge=0, lt=1, search={"loguniform": [0.063, 0.63]})
        late_lr_share: float = setting(0.02, gt=0, search={"loguniform": [0.002, 0.2]})
        late_lr: float | None = setting(None, gt=0)

    settings: Settings
    needs = Needs(sources=2, tasks=("classification", "regression"))

    def weights_at(self, step: int) -> dict[str, float]:
        return {"excess": 1.0} if self.is_past(self.settings.warmup, step) else {}

    def terms(self, batch: Batch) -> dict[str, Tensor]:
        risks = batch.by_domain(self.task.loss(self.network(batch.x), batch.y)).mean(1)
        risk = risks.mean()
        if not self.is_past(self.settings.warmup, self.task.step):
            return {"risk": risk}
        return {"risk": risk, "excess": smoothed_quantile(risks - risk, self.settings.quantile)}


def smoothed_quantile(values: Tensor, level: float) -> Tensor:
    """That of a Gaussian kernel density. Its place between the extremes carries no gradient."""
    deviation = values.var().clamp(min=1e-20).sqrt()
    bandwidth = 1.06 * len(values) ** -0.2 * deviation
    # It lies between the quantiles of the lowest value's kernel and the highest's.
    shifted: Tensor = values + bandwidth * NormalDist().inv_cdf(level)
    low, high = shifted.min(), shifted.max()
    with torch.no_grad():
        start, span = (low - values) / bandwidth, (high - low) / bandwidth
        place = torch.full_like(low, 0.5)
        for halving in range(2, HALVINGS + 1):
            shortfall = level - torch.special.ndtr(start + place * span).mean()
            place += 0.5**halving * shortfall.sign()
    return low.lerp(high, place)


@register_method("rdm")
class RDM(FineTuned):
    """Risk distribution matching: the worst domain's losses should be spread as all are."""

    class Settings(Method.Settings):
        penalty: float = setting(5.0, ge=0, search={"uniform": [0.1, 10]})
        variance_penalty: float = setting(0.004, ge=0, search={"uniform": [0.001, 0.007]})
        warmup: float = setting(0.3, ge=0, lt=1, search={"uniform": [0.16, 0.54]})
        late_lr_share: float = setting(0.3, gt=0, search={"uniform": [0.16, 0.4]})
        late_lr: float | None = setting(None, gt=0)

    settings: Settings
    needs = Needs(sources=2, batch_size=2, tasks=("classification", "regression"))

    def weights_at(self, step: int) -> dict[str, float]:
        settings, is_on = self.settings, self.is_past(self.settings.warmup, step)
        return {
            "discrepancy": is_on * settings.penalty,
            "variance": is_on * settings.variance_penalty,
        }

    def terms(self, batch: Batch) -> dict[str, Tensor]:
        losses = self.task.loss(self.network(batch.x), batch.y)
        by_domain = batch.by_domain(losses)
        worst = by_domain.mean(1).argmax(0, keepdim=True)
        # An example's weight in the worst domain's distribution, less that in the whole batch's.
        in_worst = torch.zeros_like(by_domain).index_fill(0, worst, 1 / by_domain.shape[1])
        gap = in_worst.flatten() - 1 / len(losses)
        return {
            "risk": losses.mean(),
            "discrepancy": kernel_sum(losses[:, None], gap.outer(gap), (0.0001, *GAMMAS)),
            "variance": losses.var() + by_domain[worst].var(),
        }
