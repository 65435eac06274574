"""Hugging Face vision models, each with its own normalisation and pooling."""

import inspect
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from dgbench.harness.backbones.hub import CONFIG, first_line
from dgbench.harness.backbones.huggingface import TransformersFamily
from dgbench.harness.backbones.image_processors import Colours, measure_colours, measure_framing
from dgbench.harness.backbones.libraries import VISION_EXAMPLE
from dgbench.harness.core.backbone import Trunk
from dgbench.harness.core.dataset import InputKind
from dgbench.harness.core.errors import InputError
from dgbench.harness.core.registry import register_backbone
from dgbench.harness.core.settings import Backbone
from dgbench.harness.identity.pins import pin_pipeline

PREPROCESSOR = "preprocessor_config.json"
IMAGENET = {"image_mean": [0.485, 0.456, 0.406], "image_std": [0.229, 0.224, 0.225]}


class ImageEncoder(nn.Module):
    """Gives the model's pooled output, or else its class token, or else its mean."""

    def __init__(self, transformer: Any, size: int, bgr: bool) -> None:
        super().__init__()
        # ViT's pooler is a dense layer that classifiers skip and checkpoints do not train.
        if hasattr(getattr(transformer, "pooler", None), "dense"):
            transformer.pooler = None
        self.transformer, self.bgr = transformer, bgr
        self.has_class_token = any("cls_token" in key for key in transformer.state_dict())
        self.options = {}
        if "interpolate_pos_encoding" in inspect.signature(transformer.forward).parameters:
            native = getattr(transformer.config, "image_size", size)
            self.options = {"interpolate_pos_encoding": size != native}

    def forward(self, pixels: Tensor) -> Tensor:
        output = self.transformer(
            pixel_values=pixels.flip(1) if self.bgr else pixels, **self.options
        )
        pooled: Tensor | None = output.get("pooler_output")
        if pooled is not None:
            return pooled.flatten(1)
        states: Tensor = output.last_hidden_state
        if states.ndim == 4:
            return states.mean((2, 3))
        return states[:, 0] if self.has_class_token else states.mean(1)


@register_backbone("huggingface_vision")
class VisionModels(TransformersFamily):
    inputs = ("images",)
    noun = "vision model"
    example = VISION_EXAMPLE

    @classmethod
    def claims(cls, name: str, kind: InputKind) -> bool:
        return kind != "text" and "/" in name and ":" not in name.partition("/")[0]

    def settle(self, folder: Path, text_pairs: bool) -> Backbone:
        settled = VisionModels(super().settle(folder, text_pairs))
        backbone = settled.backbone
        if not (settled.is_at_hand() and (backbone.pretrained or backbone.weights)):
            return backbone
        processor, colours = settled._own_processor(), None
        try:
            if settled._channels() == 3:
                measured = measure_colours(processor)
                colours = not measured.is_like(settled._stated_colours()) and measured.model_dump()
            framing = backbone.frozen and measure_framing(processor).model_dump()
        except Exception as error:  # the library's, of any kind
            raise InputError(
                f"The image processor of '{backbone.name}' does not give plain pictures "
                f"({first_line(error)}). Check its {PREPROCESSOR}, or name another model."
            ) from error
        return pin_pipeline(backbone, colours=colours, framing=framing)

    def build(self, shape: Sequence[int]) -> Trunk:
        model = self.load_encoder(self._tower_config())
        if model.main_input_name != "pixel_values":
            raise self._no_vision_model()
        pinned = self.backbone.pinned.pipeline.get("colours")
        colours = Colours(**pinned) if pinned else self._stated_colours()
        encoder, channels = ImageEncoder(model, shape[1], colours.bgr), self._channels()
        with torch.no_grad():
            n_features = encoder.eval()(torch.zeros(1, channels, *shape[1:])).shape[1]
        return Trunk(encoder.train(), n_features, colours.mean, colours.std, channels, model)

    def image_size(self) -> int | None:
        processor, config = self._processor(), self.read(CONFIG)
        crop = processor.get("do_center_crop", True) and processor.get("crop_size")
        size = (
            crop or processor.get("size") or config.get("vision_config", config).get("image_size")
        )
        if isinstance(size, dict):
            size = size.get("height") or size.get("shortest_edge")
        side: int | None = size[0] if isinstance(size, list) else size
        return side

    def save(self, folder: Path) -> None:
        self._tower_config().save_pretrained(folder)
        (folder / PREPROCESSOR).write_text(json.dumps(self._processor(), indent=2))

    def _tower_config(self) -> Any:
        if "pretrained_cfg" in self.read(CONFIG):
            prefix = "local-dir" if self.local_folder() else "hf-hub"
            name = self.backbone.name
            raise InputError(f"'{name}' is one of timm's models. Name it {prefix}:{name}.")
        config = getattr(self.config, "vision_config", self.config)  # of CLIP and its like
        if hasattr(config, "mask_ratio"):  # MAE would hide patches
            config.mask_ratio = 0.0
        return config

    def _channels(self) -> int:
        return getattr(self._tower_config(), "num_channels", 3)

    def _own_processor(self) -> Any:
        config = self._tower_config()
        if self._processor():
            return self.load("AutoImageProcessor")
        if hasattr(config, "vocab_size"):
            raise self._no_vision_model()
        raise InputError(
            f"'{self.backbone.name}' has no {PREPROCESSOR}, so the pixels that its weights expect "
            "are unknown. Save its image processor with it: processor.save_pretrained(FOLDER)."
        )

    def _no_vision_model(self) -> InputError:
        return InputError(
            f"'{self.backbone.name}' is not a vision model, and these are images. Name one such as "
            f"{self.example}."
        )

    def _stated_colours(self) -> Colours:
        """For pixels in [0, 1], whatever range the processor scales them to first."""
        processor: dict[str, Any] = {**IMAGENET, **self._processor()}
        rescales = processor.get("do_rescale", True)
        scale = 255 * (processor.get("rescale_factor", 1 / 255) if rescales else 1)
        stated = processor["image_mean"], processor["image_std"]
        moments: tuple[Any, Any] = stated if processor.get("do_normalize", True) else (0.0, 1.0)
        given = (torch.tensor(values).flatten() / scale for values in moments)
        mean, std = (v.tolist() * (self._channels() if len(v) == 1 else 1) for v in given)
        return Colours(mean=mean, std=std)

    def _processor(self) -> dict[str, Any]:
        alone = self.read(PREPROCESSOR)
        return alone or self.read("processor_config.json").get("image_processor", {})
