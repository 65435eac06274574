"""IB-ERM and IB-IRM (Ahuja et al., 2021): an information bottleneck, by the features' variance."""

from dataclasses import replace
from typing import Any

from torch import Tensor

from dgbench.harness.core import Batch, Method, Needs, register_method, setting
from dgbench.methods.penalised import Penalised
from dgbench.methods.risks.invariant_risk import IRM


class BottleneckSettings(Method.Settings):
    bottleneck: float = setting(1.0, ge=0, search={"loguniform": [0.1, 100_000]})
    bottleneck_warmup: float = setting(0.1, ge=0, lt=1, search={"uniform": [0, 0.5]})


@register_method("ib_erm")
class BottleneckERM(Penalised):
    """ERM with a penalty on the variance of the features within each domain."""

    class Settings(BottleneckSettings):
        pass

    settings: Settings
    needs = Needs(
        batch_size=2,
        tasks=("classification", "regression"),
        domains_per_batch=1,
        trainable_features=True,
    )

    def weights_at(self, step: int) -> dict[str, float]:
        return {"variance": bottleneck_at(self, step)}

    def terms(self, batch: Batch) -> dict[str, Tensor]:
        features = self.network.features(batch.x)
        risk = self.task.loss(self.network.head(features), batch.y).mean()
        return {"risk": risk, "variance": variance_within_domains(features, batch)}


@register_method("ib_irm")
class BottleneckIRM(IRM):
    """IRM with a penalty on the variance of the features within each domain."""

    class Settings(BottleneckSettings, IRM.Settings):
        pass

    settings: Settings

    @classmethod
    def needs(cls, settings: Any) -> Needs:
        return replace(super().needs(settings), batch_size=2, trainable_features=True)

    def weights_at(self, step: int) -> dict[str, float]:
        return super().weights_at(step) | {"variance": bottleneck_at(self, step)}

    def terms(self, batch: Batch) -> dict[str, Tensor]:
        features = self.network.features(batch.x)
        terms = self.terms_of_outputs(self.network.head(features), batch)
        return terms | {"variance": variance_within_domains(features, batch)}


def bottleneck_at(method: Penalised, step: int) -> float:
    settings: BottleneckSettings = method.settings
    return settings.bottleneck * method.is_past(settings.bottleneck_warmup, step)


def variance_within_domains(features: Tensor, batch: Batch) -> Tensor:
    return batch.by_domain(features).var(1).mean()
