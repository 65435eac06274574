"""Just Train Twice (Liu et al., 2021)."""

from typing import Any

import numpy as np

from dgbench.harness.core import Needs, Preparation, register_method, setting
from dgbench.methods.erm import ERM


@register_method("jtt")
class JTT(ERM):
    """ERM on data that repeats the examples which a short run of ERM got wrong."""

    class Settings(ERM.Settings):
        first_epochs: int = setting(1, ge=1, search={"choice": [1, 2]})
        upsample: int = setting(20, ge=1, le=1000, search={"choice": [5, 20, 50, 100]})

    settings: Settings
    needs = Needs()

    @classmethod
    def preparation(cls, settings: Any) -> Preparation:
        # Evaluated once and not averaged, so its last weights are the kept ones.
        budget = dict.fromkeys(("epochs", "eval_every"), settings.first_epochs)
        plain = {"weight_averaging": False, "dense_averaging": None}
        return Preparation("erm", train=budget | plain)

    def setup(self) -> None:
        outputs = self.task.embed(self.task.prepared_network())
        wrong = np.concatenate([logits.argmax(1) for logits in outputs]) != self.task.train.labels
        self.task.repeat_examples(np.where(wrong, self.settings.upsample, 1))
        if not wrong.any():
            self.notes.append(
                "JTT's first stage got every training example right, so JTT is ERM. Lower "
                "first_epochs or train.lr, or raise train.weight_decay."
            )
