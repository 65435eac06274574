import argparse
import collections
import pathlib

import numpy as np
import pytest
import safetensors.torch
import timm
import torch

from dgbench.harness.backbones.families import family_of
from dgbench.harness.backbones.networks import build_features
from dgbench.harness.backbones.resolving import resolve_backbone
from dgbench.harness.core import Backbone, InputError


class AttributeDict(dict):
    """As Lightning keeps its hyperparameters."""


class Touches:
    def __init__(self, file):
        self.file = file

    def __reduce__(self):
        return open, (str(self.file), "w")


def under(prefix, state):
    return {prefix + key: value for key, value in state.items()}


# Each takes the weights that must be loaded, and others of the same shapes.
WRAPPINGS = {
    "plain": lambda right, other: right,
    "moco_v2": lambda right, other: {
        "epoch": 200,
        "state_dict": {"module.queue": torch.zeros(3)}
        | under("module.encoder_q.", right | {"fc.0.weight": torch.zeros(2)})
        | under("module.encoder_k.", other),
    },
    "moco_v3": lambda right, other: {
        "state_dict": under("module.base_encoder.", right)
        | under("module.momentum_encoder.", other)
    },
    "dino": lambda right, other: {
        "student": under("module.backbone.", other),
        "teacher": under("backbone.", right),
        "args": argparse.Namespace(arch="resnet"),
    },
    "lightning": lambda right, other: {
        "state_dict": under("model.", right),
        "hyper_parameters": AttributeDict(lr=np.float64(0.1), root=pathlib.Path("data")),
        "callbacks": collections.defaultdict(list, best=[np.arange(3)]),
        "optimizer_states": [{"state": {0: {"momentum": torch.zeros(2)}}}],
    },
    "timm_ema": lambda right, other: {"state_dict": other, "state_dict_ema": right},
}


def state_of(name="test_resnet", **options):
    return timm.create_model(name, **options).state_dict()


def load(file, name="test_resnet", shape=(3, 32, 32), kind="images"):
    """The loaded body, and what was said of it."""
    said, backbone = [], resolve_backbone(Backbone(name=str(name), weights=file), kind)
    return build_features(family_of(backbone, kind), shape, announce=said.append).body, said[0]


def assert_loaded(model, state):
    torch.testing.assert_close(model.state_dict(), {key: state[key] for key in model.state_dict()})


@pytest.mark.parametrize("wrapping", WRAPPINGS)
def test_the_trunk_is_found_in_what_training_scripts_save(tmp_path, wrapping):
    right = state_of()
    torch.save(WRAPPINGS[wrapping](right, state_of()), tmp_path / "w.pth")
    body, said = load(tmp_path / "w.pth")
    assert_loaded(body[1], right)
    count = sum(not key.startswith("fc.") and "num_batches" not in key for key in right)
    assert said.startswith(f"Loaded {count} of {count} tensors")


def test_safetensors_are_read(tmp_path):
    right = state_of()
    safetensors.torch.save_file(under("backbone.", right), tmp_path / "w.safetensors")
    assert_loaded(load(tmp_path / "w.safetensors")[0][1], right)


def test_pickled_code_is_never_run(tmp_path):
    content = {"state_dict": state_of(), "extra": Touches(tmp_path / "touched")}
    torch.save(content, tmp_path / "w.pth")
    assert_loaded(load(tmp_path / "w.pth")[0][1], content["state_dict"])
    torch.save(content, tmp_path / "old.pth", _use_new_zipfile_serialization=False)
    with pytest.raises(InputError, match="without running its code"):
        load(tmp_path / "old.pth")
    assert not (tmp_path / "touched").exists()


def test_position_tables_and_the_first_layer_are_adapted_as_timm_does(tmp_path):
    torch.save(state_of("test_vit"), tmp_path / "w.pth")
    overlay = {"file": str(tmp_path / "w.pth")}
    timms = state_of(
        "test_vit", pretrained=True, pretrained_cfg_overlay=overlay, img_size=32, in_chans=1
    )
    assert_loaded(load(tmp_path / "w.pth", "test_vit", (1, 32, 32))[0][1], timms)


def test_a_hugging_face_model_takes_a_file_in_the_hubs_names(tiny_vision, tmp_path):
    model, folder = tiny_vision("vit")
    saved = safetensors.torch.load_file(folder / "model.safetensors")
    torch.save({"state_dict": under("net.", {k: v + 1 for k, v in saved.items()})}, tmp_path / "w")
    expected = {key: value + 1 for key, value in model.vit.state_dict().items()}
    assert_loaded(load(tmp_path / "w", folder)[0][1].transformer, expected)


def test_a_text_encoder_takes_a_file_without_its_pooler(tiny_text_encoder, tmp_path):
    saved = safetensors.torch.load_file(tiny_text_encoder / "model.safetensors")
    state = {key: value + 1 for key, value in saved.items() if "pooler" not in key}
    torch.save(under("bert.", state), tmp_path / "w.bin")
    loaded = load(tmp_path / "w.bin", tiny_text_encoder, kind="text")[0].transformer.state_dict()
    torch.testing.assert_close({key: loaded[key] for key in state}, state)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (lambda: state_of("test_vit"), r"fits 0 of the backbone's \d+ tensors"),
        (lambda: state_of() | {"bn1.bias": torch.zeros(1)}, r"bn1\.bias \[\d+\] is \[1\] there"),
        (lambda: {k: v for k, v in state_of().items() if k != "bn1.running_var"}, "running_var"),
        (lambda: state_of(layers=[1, 1, 2, 1]), "of a deeper network"),
        (lambda: timm.create_model("test_resnet"), "holds no named tensors"),
    ],
)
def test_a_file_that_does_not_cover_the_trunk_is_refused(tmp_path, content, message):
    torch.save(content(), tmp_path / "w.pth")
    with pytest.raises(InputError, match=message):
        load(tmp_path / "w.pth")


@pytest.mark.parametrize("name", ["w.pth", "w.safetensors"])
@pytest.mark.parametrize("content", [b"", b"<html>", b"PK\x03\x04" + bytes(99)])
def test_a_damaged_file_is_refused(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match="is damaged"):
        load(tmp_path / name)
