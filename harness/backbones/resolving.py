"""A backbone as written -> as trials get it."""

from collections.abc import Callable
from pathlib import Path

from dgbench.harness.backbones.families import family_of
from dgbench.harness.backbones.timm_models import TimmModels, is_timm_name
from dgbench.harness.core.backbone import BackboneFamily
from dgbench.harness.core.dataset import InputKind
from dgbench.harness.core.errors import InputError
from dgbench.harness.core.settings import Backbone, Pinned
from dgbench.harness.identity.pins import pin_files, pin_pipeline

FAR_SMALLER = 2 / 3  # of the side that a backbone expects


def resolve_backbone(
    backbone: Backbone,
    kind: InputKind,
    folder: Path = Path(),
    text_pairs: bool = False,
    version_of: Callable[[type[BackboneFamily]], str] = lambda family: str(family.version),
) -> Backbone:
    """Check that it suits the inputs, make its paths absolute, and pin whatever could change."""
    family, local = family_of(backbone, kind), folder.absolute() / backbone.name
    if isinstance(family, TimmModels) and local.is_dir() and not is_timm_name(backbone.name):
        backbone = backbone.model_copy(update={"name": str(local)})
        family = family_of(backbone, kind)
    _check_settings(family, kind)
    pretrained = "pretrained" in family.reads and backbone.pretrained is not False
    decided = backbone.model_copy(update={"pretrained": pretrained, "pinned": Pinned()})
    resolved = type(family)(decided).settle(folder, text_pairs)
    if resolved.weights:
        file = folder.absolute() / Path(resolved.weights).expanduser()
        resolved = resolved.model_copy(update={"weights": str(file), "pretrained": False})
    family = family_of(resolved, kind)
    _check_inputs(family, kind, backbone.name)
    if resolved.revision and family.local_folder():
        raise InputError(f"'{backbone.name}' is a folder, so it has no `revision`. Remove it.")
    pinned = pin_files(family).model_copy(update={"code": version_of(type(family))})
    resolved = resolved.model_copy(update={"pinned": pinned})
    return pin_pipeline(resolved, adapts_attention=bool(resolved.lora))


def default_image_size(backbone: Backbone) -> int | None:
    """The size for a dataset that names none. None leaves it to the dataset."""
    family = family_of(backbone, "images")
    return None if _is_trained_by_name(family) else family.image_size()


def backbone_warnings(backbone: Backbone, kind: InputKind, image_size: int | None) -> list[str]:
    family = family_of(backbone, kind)
    found = family.warnings()
    if backbone.pretrained or backbone.weights:
        expected = family.image_size()
        if image_size and expected and image_size <= FAR_SMALLER * expected:
            found.append(
                f"it expects images of {expected} px and gets {image_size} px, which can cost "
                f"many points. Set the dataset's image_size to {expected}."
            )
    elif backbone.frozen or backbone.lora:
        found.append("its weights are random, and stay so. Give it `weights`, or a pretrained one.")
    return found


def _is_trained_by_name(family: BackboneFamily) -> bool:
    """Whether it is a plain timm name, trained whole. It then adapts to a benchmark's own size."""
    by_name = isinstance(family, TimmModels) and not family.source
    return by_name and not (family.backbone.frozen or family.backbone.lora)


def _check_settings(family: BackboneFamily, kind: InputKind) -> None:
    backbone, name = family.backbone, family.backbone.name
    given = backbone.model_dump(exclude_defaults=True)
    if backbone.frozen and backbone.lora:
        raise InputError("A backbone is `frozen` or has `lora`, not both. Remove one.")
    if backbone.frozen and (kind == "rows" or "depth" in family.reads):
        raise InputError(
            f"`frozen` is for pretrained backbones of images and text, not for '{name}' on {kind}. "
            "Remove it."
        )
    if backbone.views and not (backbone.frozen and kind == "images"):
        raise InputError("`views` are cached for a frozen backbone on images. Remove the key.")
    if not backbone.frozen and (given.keys() & {"width", "depth"}) - set(family.reads):
        raise InputError(
            f"`width` and `depth` are settings of mlp and of frozen backbones, not of '{name}'. "
            "Remove them, or add `frozen: true`."
        )
    if backbone.options and "options" not in family.reads:
        raise InputError(f"`options` are for timm's backbones, not for '{name}'. Remove them.")
    if backbone.pretrained and "pretrained" not in family.reads:
        raise InputError(f"Backbone '{name}' has no pretrained weights. Remove `pretrained`.")
    if backbone.revision and "revision" not in family.reads:
        raise InputError(f"Backbone '{name}' is not on the Hugging Face hub. Remove `revision`.")


def _check_inputs(family: BackboneFamily, kind: InputKind, name: str) -> None:
    if kind in family.inputs:
        return
    if kind == "text":
        raise InputError(
            f"Backbone '{name}' cannot read text. Name a Hugging Face encoder, such as "
            "distilbert/distilbert-base-uncased."
        )
    takes = " or ".join(family.inputs)
    if kind == "rows":
        raise InputError(f"Backbone '{name}' takes {takes}, and this is a table. Use mlp.")
    raise InputError(f"Backbone '{name}' takes {takes}, and these are images. Name another.")
