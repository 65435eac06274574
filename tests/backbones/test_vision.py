import json
import shutil

import numpy as np
import pytest
import safetensors.torch
import timm
import torch
from huggingface_hub import try_to_load_from_cache
from PIL import Image

from dgbench.harness.backbones.networks import build_network, build_trunk
from dgbench.harness.backbones.resolving import (
    backbone_warnings,
    default_image_size,
    resolve_backbone,
)
from dgbench.harness.core import Backbone, InputError
from dgbench.harness.readers.images.decoding import read_image
from dgbench.harness.readers.images.framing import framing_of

# What transformers' own classifiers, or its image embeddings, start from.
FEATURES = {
    "dinov2": lambda model, x: model(x).last_hidden_state[:, 0],
    "vit": lambda model, x: model.vit(x).last_hidden_state[:, 0],
    "resnet": lambda model, x: model.resnet(x).last_hidden_state.mean((2, 3)),
    "clip": lambda model, x: model.vision_model(x).pooler_output,
    "siglip": lambda model, x: model.vision_model(x).pooler_output,
}


def trunk_of(name, shape=(3, 32, 32), **settings):
    backbone = resolve_backbone(Backbone(name=str(name), **settings), "images")
    return build_trunk(backbone, "images", shape)


def pixels(size):
    generator = torch.Generator().manual_seed(0)
    return torch.randint(0, 256, (2, 3, size, size), dtype=torch.uint8, generator=generator)


def photograph(file, size):
    """Smooth, and different all over, so that a shift of one pixel shows."""
    coarse = np.random.default_rng(0).integers(0, 256, (9, 9, 3), np.uint8)
    Image.fromarray(coarse).resize(size, Image.Resampling.BICUBIC).save(file)
    return Image.open(file)


def frozen_features(name, file, size=None):
    """Its features, and the pixels that reach the model."""
    backbone = resolve_backbone(Backbone(name=str(name), frozen=True), "images")
    size = size or default_image_size(backbone)
    trunk, seen = build_trunk(backbone, "images", [3, size, size]), []
    getattr(trunk.body[1], "transformer", trunk.body[1]).register_forward_pre_hook(
        lambda _, given, named: seen.append(given[0] if given else named["pixel_values"]),
        with_kwargs=True,
    )
    image = torch.from_numpy(read_image(file, size, frame=framing_of(backbone)))
    return trunk(image[None] / 255), seen[0]


def assert_same_pixels(actual, expected):
    """To within 1% of their range, as Pillow and torch round differently."""
    torch.testing.assert_close(actual, expected, rtol=0, atol=np.ptp(expected.numpy()) / 100)


def processed(transformers, name, images):
    processor = transformers.AutoImageProcessor.from_pretrained(name, local_files_only=True)
    return processor(images, return_tensors="pt").pixel_values


SQUARE = {"height": 32, "width": 32}
PROCESSORS = [
    ("Bit", {"size": {"shortest_edge": 37}, "crop_size": SQUARE}),
    ("CLIP", {"size": {"shortest_edge": 32}, "crop_size": SQUARE}),
    ("ConvNext", {"size": {"shortest_edge": 32}, "crop_pct": 0.875}),
    ("DeiT", {"size": {"height": 40, "width": 40}, "crop_size": SQUARE}),
    ("EfficientNet", {"size": SQUARE, "resample": 2}),
    ("EfficientNet", {"size": SQUARE, "rescale_offset": True, "include_top": False}),
    ("Levit", {"size": {"shortest_edge": 32}, "crop_size": SQUARE}),
    ("MobileViT", {"size": {"shortest_edge": 36}, "crop_size": SQUARE}),
    ("PoolFormer", {"size": {"shortest_edge": 32}, "crop_size": SQUARE}),
    ("Siglip", {"size": SQUARE}),
]


@pytest.mark.parametrize(("name", "settings"), PROCESSORS)
def test_a_frozen_model_gets_its_processors_pixels(
    transformers, tiny_vision, tmp_path, name, settings
):
    folder, file = tiny_vision("resnet")[1], tmp_path / "photo.png"
    getattr(transformers, f"{name}ImageProcessor")(**settings).save_pretrained(folder)
    for size in [(90, 61), (50, 83)]:
        expected = processed(transformers, folder, photograph(file, size))
        assert_same_pixels(frozen_features(folder, file)[1], expected)


def test_at_another_size_the_crop_keeps_its_share(transformers, tiny_vision, tmp_path):
    folder, file = tiny_vision("resnet")[1], tmp_path / "photo.png"
    transformers.BitImageProcessor(size={"shortest_edge": 40}, crop_size=32).save_pretrained(folder)
    doubled = transformers.BitImageProcessor(size={"shortest_edge": 80}, crop_size=64)
    expected = doubled(photograph(file, (150, 100)), return_tensors="pt").pixel_values
    assert_same_pixels(frozen_features(folder, file, 64)[1], expected)


@pytest.mark.parametrize("crop_mode", ["center", "squash"])
def test_a_frozen_timm_model_gets_timms_pixels(timm_folder, tmp_path, crop_mode):
    saved, file = timm_folder[1] / "config.json", tmp_path / "photo.png"
    config = json.loads(saved.read_text())
    own = config["pretrained_cfg"]
    own |= {"input_size": [3, 32, 32], "crop_pct": 0.9, "crop_mode": crop_mode}
    saved.write_text(json.dumps(config))
    transform = timm.data.create_transform(**timm.data.resolve_data_config(pretrained_cfg=own))
    expected = transform(photograph(file, (90, 61)))[None]
    assert_same_pixels(frozen_features(f"local-dir:{timm_folder[1]}", file)[1], expected)


@pytest.mark.parametrize("name", FEATURES)
def test_normalisation_and_pooling_are_transformers_own(transformers, tiny_vision, name):
    model, folder = tiny_vision(name)
    images, trunk = pixels(32), trunk_of(folder)
    expected = FEATURES[name](model, processed(transformers, folder, list(images)))
    torch.testing.assert_close(trunk(images / 255), expected, atol=1e-4, rtol=1e-4)
    assert trunk.n_features == 16


@pytest.mark.parametrize(
    ("name", "repository"),
    [
        ("dinov2", "facebook/dinov2-small"),
        ("vit", "google/vit-base-patch16-224"),
        ("resnet", "microsoft/resnet-50"),
    ],
)
def test_published_models_give_transformers_features(transformers, name, repository, tmp_path):
    if not isinstance(try_to_load_from_cache(repository, "model.safetensors"), str):
        pytest.skip(f"needs {repository} in the Hugging Face cache")
    auto = "AutoModel" if name == "dinov2" else "AutoModelForImageClassification"
    model = getattr(transformers, auto).from_pretrained(repository, local_files_only=True)
    image = photograph(tmp_path / "photo.jpg", (1000, 750))
    with torch.no_grad():
        expected = FEATURES[name](model, processed(transformers, repository, image))
    actual = frozen_features(repository, tmp_path / "photo.jpg")[0]
    assert (actual - expected).norm() < 0.02 * expected.norm()


@pytest.mark.parametrize("name", FEATURES)
def test_grey_images_of_another_size_are_taken_as_colour(tiny_vision, name):
    folder, grey = tiny_vision(name)[1], torch.rand(2, 1, 48, 48)
    colour = trunk_of(folder, (3, 48, 48))(grey.expand(-1, 3, -1, -1))
    torch.testing.assert_close(trunk_of(folder, (1, 48, 48))(grey), colour)


def test_no_random_pooler_is_left_in_a_vit(tiny_vision):
    backbone = resolve_backbone(Backbone(name=str(tiny_vision("vit")[1])), "images")
    first, second = (build_network(backbone, "images", [3, 32, 32], 2) for _ in range(2))
    torch.testing.assert_close(first.features.state_dict(), second.features.state_dict())


@pytest.mark.parametrize("pretrained", [True, False])
def test_no_kernels_are_taken_from_the_hub(tiny_vision, pretrained):
    trunk = trunk_of(tiny_vision("dinov2")[1], pretrained=pretrained)
    assert trunk.body[1].transformer.use_kernels is False


def test_mae_sees_every_patch(tiny_vision):
    trunk, x = trunk_of(tiny_vision("mae")[1]), torch.rand(2, 3, 32, 32)
    torch.testing.assert_close(trunk(x), trunk(x))


def test_weights_that_leave_a_layer_random_are_refused(tiny_vision):
    file = tiny_vision("dinov2")[1] / "model.safetensors"
    state = safetensors.torch.load_file(file)
    del state["layernorm.weight"]
    safetensors.torch.save_file(state, file, {"format": "pt"})
    with pytest.raises(InputError, match=r"lack 1 of its tensors, such as layernorm\.weight"):
        trunk_of(file.parent)


def test_a_text_encoder_is_refused_for_images(tiny_text_encoder):
    with pytest.raises(InputError, match="not a vision model"):
        trunk_of(tiny_text_encoder)


def test_a_folder_beside_the_study_is_found_by_its_bare_name(tiny_vision, tmp_path):
    for name in ("mine", "resnet18"):
        shutil.copytree(tiny_vision("dinov2")[1], tmp_path / name)
    settled = resolve_backbone(Backbone(name="mine"), "images", tmp_path)
    assert (settled.name, settled.pretrained) == (str(tmp_path / "mine"), True)
    timms = Backbone(name="resnet18", pretrained=False)
    assert resolve_backbone(timms, "images", tmp_path).name == "resnet18"


def test_the_crop_is_the_expected_size_and_a_far_smaller_one_is_warned_of(tiny_vision):
    folder = tiny_vision("dinov2")[1]
    sizes = {"size": {"shortest_edge": 256}, "crop_size": {"height": 224, "width": 224}}
    sizes |= {"image_processor_type": "BitImageProcessor"}
    (folder / "preprocessor_config.json").write_text(json.dumps(sizes))
    backbone = resolve_backbone(Backbone(name=str(folder)), "images")
    assert default_image_size(backbone) == 224
    assert backbone_warnings(backbone, "images", 196) == []
    assert "expects images of 224 px and gets 112" in backbone_warnings(backbone, "images", 112)[0]


def test_weights_without_their_preprocessing_are_refused(tiny_vision):
    folder = tiny_vision("dinov2")[1]
    (folder / "preprocessor_config.json").unlink()
    with pytest.raises(InputError, match="Save its image processor with it"):
        trunk_of(folder)
    assert trunk_of(folder, pretrained=False).n_features == 16


@pytest.mark.parametrize("source", ["local-dir", "hf-hub"])
def test_timms_saved_models_are_loaded(timm_folder, publish, source):
    model, folder = timm_folder
    publish(folder, "lab/vit", "a")
    name = f"{source}:{'saved_by_timm' if source == 'local-dir' else 'lab/vit'}"
    backbone = resolve_backbone(Backbone(name=name), "images", folder.parent)
    x = torch.rand(2, 3, 32, 32)
    mean, std = (torch.tensor(model.pretrained_cfg[key]).view(3, 1, 1) for key in ("mean", "std"))
    expected = model.forward_head(model.forward_features((x - mean) / std), pre_logits=True)
    torch.testing.assert_close(build_trunk(backbone, "images", [3, 32, 32])(x), expected)
    assert default_image_size(backbone) == 32


def test_a_timm_folder_without_its_prefix_is_told_it(timm_folder):
    with pytest.raises(InputError, match="Name it local-dir:"):
        trunk_of(timm_folder[1])
