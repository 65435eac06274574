"""Zero-shot classification (Radford et al., 2021)."""

from typing import Any

from dgbench.harness.core import Method, register_method


@register_method("zero_shot")
class ZeroShot(Method):
    """Picks the class whose name is nearest to the image, and trains nothing."""

    takes_steps = False

    @classmethod
    def train_keys(cls, settings: Any) -> dict[str, Any]:
        return {"head": "text"}
