import shutil

import pytest
import timm
import torch

from dgbench.harness.backbones.networks import build_network, build_trunk
from dgbench.harness.backbones.resolving import (
    backbone_warnings,
    default_image_size,
    resolve_backbone,
)
from dgbench.harness.backbones.timm_models import OVERLAY
from dgbench.harness.core import Backbone, InputError
from dgbench.harness.identity.backbones import backbone_identity, trunk_identity


def identity(kind="images", **settings):
    return backbone_identity(resolve_backbone(Backbone(**settings), kind))


@pytest.mark.parametrize("file", ["model.safetensors", "pytorch_model.bin"])
def test_a_plain_timm_name_starts_from_its_weights(publish, tmp_path, file):
    published = timm.create_model("test_resnet")
    timm.models._hub.save_for_hf(published, tmp_path / "m", safe_serialization="bin" not in file)
    publish(tmp_path / "m", "timm/test_resnet.r160_in1k", "a")
    backbone = resolve_backbone(Backbone(name="test_resnet"), "images")
    trunk = build_network(backbone, "images", [3, 32, 32], 2).features.body[1]
    assert torch.equal(trunk.conv1[0].weight, published.conv1[0].weight)
    assert default_image_size(backbone) is None


def test_a_new_revision_gives_a_new_id(tiny_text_encoder, publish):
    for digit in "ab":
        commit = publish(tiny_text_encoder, "lab/bert", digit)
        assert identity("text", name="lab/bert")["revision"] == commit


def test_a_trial_loads_the_revision_that_was_planned(tiny_vision, publish):
    publish(tiny_vision("dinov2")[1], "lab/eye", "a")
    planned, x = resolve_backbone(Backbone(name="lab/eye"), "images"), torch.rand(1, 3, 32, 32)
    before = build_trunk(planned, "images", [3, 32, 32])(x)
    publish(tiny_vision("resnet")[1], "lab/eye", "b")
    assert identity(name="lab/eye") != backbone_identity(planned)
    assert identity(name="lab/eye", revision="a" * 40) == backbone_identity(planned)
    torch.testing.assert_close(build_trunk(planned, "images", [3, 32, 32])(x), before)


def test_ids_follow_content_and_a_worker_refuses_other_content(tmp_path):
    first, second = tmp_path / "first.pth", tmp_path / "second.pth"
    torch.save(timm.create_model("test_resnet").state_dict(), first)
    shutil.copy(first, second)
    planned = resolve_backbone(
        Backbone(name="test_resnet", weights="first.pth"), "images", tmp_path
    )
    for same in ({"weights": second}, {"options": {"checkpoint_path": str(second)}}):
        assert identity(name="test_resnet", **same) == backbone_identity(planned)
    torch.save(timm.create_model("test_resnet").state_dict(), first)
    assert identity(name="test_resnet", weights=first) != backbone_identity(planned)
    with pytest.raises(InputError, match="not the file that the study was planned with"):
        build_network(planned, "images", [3, 32, 32], 2)


def test_a_worker_refuses_a_folder_that_has_changed(tiny_vision):
    folder = tiny_vision("dinov2")[1]
    planned = resolve_backbone(Backbone(name=str(folder)), "images")
    (folder / "preprocessor_config.json").write_text("{}")
    with pytest.raises(InputError, match=r"preprocessor_config\.json is not the file"):
        build_network(planned, "images", [3, 32, 32], 2)


def test_the_layers_on_a_frozen_trunk_are_no_part_of_it():
    plain, wide = (
        resolve_backbone(Backbone(name="small_cnn", frozen=True, **more), "images")
        for more in ({}, {"width": 9, "depth": 2, "dropout": 0.5, "views": 1})
    )
    assert trunk_identity(plain) == trunk_identity(wide)
    x, state = torch.rand(2, 3, 16, 16), torch.get_rng_state()
    features = build_trunk(plain, "images", [3, 16, 16])(x)
    assert torch.equal(state, torch.get_rng_state())
    torch.manual_seed(5)
    assert torch.equal(features, build_trunk(wide, "images", [3, 16, 16])(x))
    shapes = [tuple(p.shape) for p in build_network(wide, "rows", [128], 2).parameters()]
    assert shapes[::2] == [(9, 128), (9, 9), (2, 9)]
    assert "weights are random" in backbone_warnings(plain, "images", 16)[0]


@pytest.mark.parametrize("settings", [{"name": "mlp"}, {"name": "resnet50", "frozen": True}])
def test_depth_0_is_one_linear_layer(settings):
    network, x = build_network(Backbone(depth=0, **settings), "rows", [5], 3), torch.randn(4, 5)
    weight, bias = network.parameters()
    torch.testing.assert_close(network(x), x @ weight.T + bias)


@pytest.mark.parametrize(
    ("kind", "settings", "message"),
    [
        ("images", {"name": "resnet18", "frozen": True, "lora": True}, "not both"),
        ("rows", {"name": "mlp", "frozen": True}, "`frozen` is for"),
        ("images", {"name": "resnet18", "views": 2}, "`views` are cached for a frozen"),
        ("images", {"name": "resnet18", "depth": 0}, "add `frozen: true`"),
        ("images", {"name": "lenet", "revision": "main"}, "not on the Hugging Face hub"),
        ("images", {"name": "resnet18", "pretrained": False, "revision": "main"}, "no `revision`"),
        ("images", {"name": "lenet", "weights": "absent.pth"}, r"absent\.pth: No such file"),
        ("images", {"name": "local-dir:absent"}, "a folder that timm saved"),
        ("images", {"name": "./models/absent"}, "is no folder"),
        ("images", {"name": "resnet18.nope"}, "Its tags for that model: a1_in1k"),
        (
            "images",
            {"name": "resnet18", "pretrained": False, "options": {OVERLAY: {"file": "a.pth"}}},
            "Give the file as `weights`",
        ),
        ("rows", {"name": "resnet18", "pretrained": False}, "this is a table"),
        ("text", {"name": "mlp"}, "cannot read text"),
    ],
)
def test_settings_that_do_not_go_together_are_refused(kind, settings, message):
    with pytest.raises(InputError, match=message):
        resolve_backbone(Backbone(**settings), kind)
