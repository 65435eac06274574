"""timm's models: by their names in timm, as `hf-hub:REPOSITORY`, or as `local-dir:FOLDER`."""

import difflib
import functools
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from dgbench.harness.backbones.hub import (
    CONFIG,
    PICKLED,
    cached_weights,
    model_file,
    pin_revision,
    read_json,
    revision_of,
)
from dgbench.harness.backbones.vision import VisionModels
from dgbench.harness.core.backbone import BackboneFamily, Trunk
from dgbench.harness.core.dataset import InputKind
from dgbench.harness.core.errors import InputError
from dgbench.harness.core.registry import BACKBONES, register_backbone
from dgbench.harness.core.settings import Backbone
from dgbench.harness.identity.pins import pin_pipeline
from dgbench.harness.readers.images.framing import Framing

HUB, FOLDER = "hf-hub", "local-dir"
OVERLAY = "pretrained_cfg_overlay"
USUAL_CROP = 0.875  # timm's, where a model names none
# What timm's modules call the function that renames and resizes a checkpoint's tensors.
CONVERTERS = ("checkpoint_filter_fn", "_filter_fn", "_filter_torchvision_pretrained")


@register_backbone("timm")
class TimmModels(BackboneFamily):
    reads = ("options", "pretrained", "revision")

    def __init__(self, backbone: Backbone) -> None:
        super().__init__(backbone)
        source, colon, location = backbone.name.partition(":")
        self.source = source.replace("_", "-") if colon else None
        self.location = location

    @classmethod
    def claims(cls, name: str, kind: InputKind) -> bool:
        return kind != "text" and not VisionModels.claims(name, kind)

    def settle(self, folder: Path, text_pairs: bool) -> Backbone:
        backbone = self._located(folder)
        if not (backbone.frozen and (backbone.pretrained or backbone.weights)):
            return backbone
        config = TimmModels(backbone)._config()
        framing = Framing(
            kept=min(config.get("crop_pct") or USUAL_CROP, 1.0),
            squeezed=config.get("crop_mode") in ("squash", "border"),
            resample=config.get("interpolation") or "bicubic",
            odd_margin="to_even",
        )
        return pin_pipeline(backbone, framing=framing.model_dump())

    def _located(self, folder: Path) -> Backbone:
        backbone = _with_weights_from_options(self.backbone)
        if self.source == FOLDER:
            local = folder.absolute() / Path(self.location).expanduser()
            if not (local / CONFIG).is_file():
                raise InputError(f"There is no {local / CONFIG}. Give a folder that timm saved.")
            return backbone.model_copy(update={"name": f"{FOLDER}:{local}"})
        if self.source == HUB:
            repository, _, revision = self.location.partition("@")
            named = {"name": f"{HUB}:{repository}", "revision": revision or backbone.revision}
            return pin_revision(backbone.model_copy(update=named), repository)
        fetches = bool(backbone.pretrained and not backbone.weights)
        backbone = backbone.model_copy(update={"name": _tagged(backbone.name, fetches)})
        if fetches and (home := TimmModels(backbone)._repository()):
            return pin_revision(backbone, home)
        if backbone.revision:
            raise InputError(f"'{backbone.name}' loads nothing from the hub, so has no `revision`.")
        return backbone

    def build(self, shape: Sequence[int]) -> Trunk:
        import timm

        name, revision = self.backbone.name, revision_of(self.backbone)
        options: dict[str, Any] = {"num_classes": 0, "in_chans": shape[0], **self.backbone.options}
        if self._config().get("fixed_input_size") and self._can_be_built_for(shape[1:]):
            options.setdefault("img_size", tuple(shape[1:]))
        repository = self.location.partition("@")[0] if self.source == HUB else self._repository()
        if revision and repository:
            weights, overlay = cached_weights(repository, revision), options.get(OVERLAY, {})
            # Given the repository, timm would first ask the hub for safetensors.
            pickled = weights if weights and weights.name == PICKLED else None
            if self.source == HUB:
                name = f"{FOLDER}:{pickled.parent}" if pickled else f"{name}@{revision}"
            elif pickled:
                options[OVERLAY] = {**overlay, "file": str(pickled), "custom_load": False}
            else:
                options[OVERLAY] = {**overlay, "hf_hub_id": f"{repository}@{revision}"}
        model: Any = timm.create_model(name, pretrained=bool(self.backbone.pretrained), **options)
        n_features = getattr(model, "head_hidden_size", model.num_features)
        config = model.pretrained_cfg
        return Trunk(model, n_features, config["mean"], config["std"], shape[0])

    def image_size(self) -> int | None:
        size: Sequence[int] | None = self._config().get("input_size")
        return size[-1] if size else None

    def local_folder(self) -> Path | None:
        return Path(self.location) if self.source == FOLDER else None

    def convert(self, state: dict[str, Tensor], model: Any) -> dict[str, Tensor]:
        from timm.models import adapt_input_conv

        module = vars(sys.modules[type(model).__module__])
        converter = next((module[name] for name in CONVERTERS if name in module), None)
        if converter is not None:
            takes_model = converter.__code__.co_argcount > 1
            state = converter(state, model) if takes_model else converter(state)
        first = model.pretrained_cfg.get("first_conv") or ()
        for name in [first] if isinstance(first, str) else first:
            key, channels = f"{name}.weight", model.get_submodule(name).weight.shape[1]
            if key in state and state[key].shape[1] != channels:
                state[key] = adapt_input_conv(channels, state[key])
        return state

    def save(self, folder: Path) -> None:
        if self.source is None:
            return
        if (config := model_file(self.location, CONFIG, revision_of(self.backbone))) is None:
            raise InputError(f"The {CONFIG} of '{self.backbone.name}' is not there. Restore it.")
        folder.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(config, folder / CONFIG)

    def saved_name(self, folder: Path) -> str:
        return f"{FOLDER}:{folder}" if self.source else self.backbone.name

    def _config(self) -> dict[str, Any]:
        """What timm knows of the weights: their images' size and normalisation, and their place."""
        if self.source:
            saved = read_json(self.location, CONFIG, revision_of(self.backbone))
            config = saved.get("pretrained_cfg", saved)
            if size := saved.get("model_args", {}).get("img_size"):
                config["input_size"] = size if isinstance(size, list) else [size]
        else:
            import timm

            known = timm.get_pretrained_cfg(self.backbone.name)
            config = known.to_dict() if known else {}
        return {**config, **self.backbone.options.get(OVERLAY, {})}

    def _repository(self) -> str | None:
        """Where on the hub a plain name's weights are, unless `options` say otherwise."""
        repository: str | None = self._config().get("hf_hub_id")
        is_timms = repository and "@" not in repository
        return repository if is_timms and "pretrained_cfg" not in self.backbone.options else None

    def _can_be_built_for(self, size: Sequence[int]) -> bool:
        """CrossViT resizes images itself, and its position tables suit few other sizes."""
        import timm

        if "crossvit" not in self.backbone.name:
            return True
        if self.backbone.pretrained or self.backbone.weights or self.source:
            return False
        with torch.device("meta"):
            model: Any = timm.create_model(self.backbone.name, img_size=tuple(size))
        return all(
            getattr(model, f"pos_embed_{branch}").shape[1] == 1 + patches.num_patches
            for branch, patches in enumerate(model.patch_embed)
        )


def is_timm_name(name: str) -> bool:
    import timm  # slow, and most trials on small data never need it

    return timm.is_model(name)


def without_file_options(options: dict[str, Any]) -> dict[str, Any]:
    """Less the options that make timm read a file itself."""
    rest = {key: value for key, value in options.items() if key != "checkpoint_path"}
    overlay = {key: value for key, value in rest.pop(OVERLAY, {}).items() if key != "file"}
    return {**rest, OVERLAY: overlay} if overlay else rest


def _with_weights_from_options(backbone: Backbone) -> Backbone:
    """timm's two ways to name a file mean `weights`, so they get its loader and its checks."""
    options = backbone.options
    if not isinstance(overlay := options.get(OVERLAY, {}), dict):
        raise InputError(f"`options.{OVERLAY}` takes keys and values, such as {{mean: [0, 0, 0]}}.")
    file = options.get("checkpoint_path") or (backbone.pretrained and overlay.get("file"))
    if not file and "file" in overlay:
        raise InputError(
            f"With `pretrained: false`, timm ignores `options.{OVERLAY}.file`. Give the file as "
            "`weights`, or remove it."
        )
    if not file:
        return backbone
    if backbone.weights:
        raise InputError("Both `weights` and `options` name a file of weights. Keep `weights`.")
    moved = {"weights": str(file), "options": without_file_options(options)}
    return backbone.model_copy(update=moved)


@functools.cache
def _tagged(name: str, pretrained: bool) -> str:
    """With weights, the name with its tag: timm's default tag may change between releases."""
    import timm

    architecture, _, tag = name.partition(".")
    if not timm.is_model(architecture):
        known = [name for name, cls in BACKBONES.classes.items() if cls.listing() is None]
        nearest = difflib.get_close_matches(architecture.lower(), known + timm.list_models(), n=1)
        hint = f"Did you mean '{nearest[0]}'?" if nearest else "See `dgbench list backbones`."
        raise InputError(f"Unknown backbone '{name}'. {hint}")
    with_weights = timm.list_pretrained(f"{architecture}.*")
    if tag and name not in with_weights:
        tags = ", ".join(known.partition(".")[2] for known in with_weights[:25]) or "none"
        raise InputError(f"timm has no weights named '{name}'. Its tags for that model: {tags}.")
    if not pretrained or tag:
        return name
    config = timm.get_pretrained_cfg(name)
    if config is None or not config.has_weights:
        raise InputError(f"timm has no pretrained weights for '{name}'. Set `pretrained: false`.")
    return f"{name}.{config.tag}" if config.tag else name
