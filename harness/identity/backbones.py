"""What of a resolved backbone decides a result."""

from typing import Any

from dgbench.harness.core.settings import Backbone, Pinned

ON_TOP = ("dropout", "width", "depth", "frozen", "views", "prompts")  # no part of a frozen trunk


def backbone_identity(backbone: Backbone) -> dict[str, Any]:
    """The backbone with content in place of paths."""
    pinned = backbone.pinned
    identity = backbone.model_dump(mode="json", exclude_defaults=True, exclude={"pinned"})
    facts = {
        "name": [sha for _, sha in sorted(pinned.files.items())],
        "weights": pinned.weights,
        "revision": pinned.revision,
        "separator": pinned.separator,
        "pipeline": pinned.pipeline,
        "code": pinned.code != Pinned().code and pinned.code,
    }
    return identity | {key: value for key, value in facts.items() if value}


def trunk_identity(backbone: Backbone) -> dict[str, Any]:
    """All that decides a frozen backbone's features."""
    identity = backbone_identity(backbone)
    return {key: value for key, value in identity.items() if key not in ON_TOP}


def start_identity(backbone: Backbone) -> object:
    """What a search may vary of a seed's first network. Files may move, so no path counts."""
    settings = backbone.model_dump(exclude={"name", "weights", "pinned", "dropout", "views"})
    return settings, backbone.pinned.weights
