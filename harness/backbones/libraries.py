"""The names that the built-in libraries of backbones are listed under. It imports no torch."""

import re
from importlib.metadata import distribution
from pathlib import Path

from dgbench.harness.core.names import natural_order

TEXT_EXAMPLE = "sentence-transformers/all-MiniLM-L6-v2"
VISION_EXAMPLE = "facebook/dinov2-small"
OR_ANY = "Or any other {} on the Hugging Face hub, or its folder."


def library_listings() -> dict[str, dict[str, str]]:
    """Names and descriptions, by the name of their family."""
    return {
        "huggingface_text": {TEXT_EXAMPLE: OR_ANY.format("text encoder")},
        "huggingface_vision": {VISION_EXAMPLE: OR_ANY.format("vision model")},
        "timm": dict.fromkeys(_timm_names(), "timm"),
    }


def _timm_names() -> list[str]:
    """Those of `timm.list_models`, without the seconds that importing timm takes."""
    folder = Path(str(distribution("timm").locate_file("timm/models")))
    sources = (file.read_text("utf-8") for file in folder.rglob("*.py"))
    return natural_order(re.findall(r"\n@register_model\ndef (\w+)", "".join(sources)))
