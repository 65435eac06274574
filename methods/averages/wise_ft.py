"""Weight-space ensembles for fine-tuning (Wortsman et al., 2022)."""

from typing import Any

import torch

from dgbench.harness.core import Needs, register_method, setting
from dgbench.methods.erm import ERM


@register_method("wise_ft")
class WiseFT(ERM):
    """ERM from the zero-shot classifier, and then the mean of the two's weights."""

    class Settings(ERM.Settings):
        # No search space: source validation would favour what was trained on the sources.
        alpha: float = setting(0.5, ge=0, le=1)  # the share of the trained weights

    settings: Settings
    needs = Needs()

    @classmethod
    def train_keys(cls, settings: Any) -> dict[str, Any]:
        return {"head": "text"}

    def setup(self) -> None:
        # LoRA adds B times A to a weight, and B starts at zero, so a share of B is a share of that.
        self.start = [
            (weight, weight.detach().to("cpu", copy=True))
            for name, weight in self.network.named_parameters()
            if "lora_A" not in name
        ]

    @torch.no_grad()
    def after_training(self) -> None:
        for weight, start in self.start:
            weight.lerp_(start.to(weight.device), 1 - self.settings.alpha)
