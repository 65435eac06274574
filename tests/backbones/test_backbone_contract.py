import pytest
import safetensors.torch
import torch

from dgbench.harness import list_available
from dgbench.harness.backbones.families import family_of
from dgbench.harness.core import Backbone
from dgbench.harness.core.registry import BACKBONES
from dgbench.harness.testing.backbone_contract import check_backbone

PLUGIN = """
import torch
from torch import nn

from dgbench.harness.core import BackboneFamily, Trunk, register_backbone


class Scaled(nn.Linear):
    def __init__(self, inputs):
        super().__init__(inputs, 6)
        {setup}

    def forward(self, x):
        return super().forward(x.mean((2, 3))) * self.scale


@register_backbone("colours")
class Colours(BackboneFamily):
    '''The mean colour.'''

    def image_size(self):
        return 12

    def build(self, shape):
        return Trunk(Scaled(shape[0]), {n_features}, mean=[0.5], std=[0.25])
"""


@pytest.fixture
def plugin(tmp_path):
    def write(setup="self.scale = 2", n_features=6):
        path = tmp_path / "colours_plugin.py"
        path.write_text(PLUGIN.format(setup=setup, n_features=n_features))
        return path

    yield write
    BACKBONES.forget("colours_plugin")


@pytest.mark.parametrize("family", BACKBONES.names())
def test_every_family_keeps_the_contract(request, family):
    fixture = request.getfixturevalue
    name = {
        "timm": lambda: f"local-dir:{fixture('timm_folder')[1]}",
        "huggingface_vision": lambda: str(fixture("tiny_vision")("resnet")[1]),
        "huggingface_text": lambda: str(fixture("tiny_text_encoder")),
    }.get(family, lambda: family)()
    for kind in BACKBONES[family].inputs:
        assert type(family_of(Backbone(name=name), kind)) is BACKBONES[family]
        check_backbone(name, kind=kind)


@pytest.mark.parametrize("model", ["dinov2", "vit", "clip", "siglip", "bert", "gpt2", "timm"])
def test_transformers_keep_it_with_lora(request, transformers, model):
    fixture = request.getfixturevalue
    name = {
        "bert": lambda: fixture("tiny_text_encoder"),
        "gpt2": lambda: fixture("tiny_gpt2"),
        "timm": lambda: f"local-dir:{fixture('timm_folder')[1]}",
    }.get(model, lambda: fixture("tiny_vision")(model)[1])()
    check_backbone(str(name), kind="text" if model in ("bert", "gpt2") else "images", lora=True)


def test_a_plugin_is_checked_and_listed(plugin):
    check_backbone("colours", plugins=[plugin()])
    listed = list_available("backbones").set_index("name")["description"]
    assert listed["colours"] == "The mean colour."
    assert {"mlp", "resnet18", "facebook/dinov2-small"} < set(listed.index)


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ({"n_features": 7}, "not float32 vectors of its n_features, 7"),
        ({"setup": "self.scale = torch.rand(6)"}, "other outputs once exported"),
        ({"setup": "self.scale = __import__('random').random()"}, "not repeatable"),
    ],
)
def test_a_plugins_fault_is_named(plugin, fault, message):
    with pytest.raises(AssertionError, match=message):
        check_backbone("colours", plugins=[plugin(**fault)])


def test_a_plugin_takes_weights_and_its_size_and_ids_follow_its_code(
    plugin, tmp_path, digits, train, records
):
    weights = {"weight": torch.ones(6, 1), "bias": torch.zeros(6)}
    torch.save(weights, tmp_path / "w.pth")
    study = digits(
        datasets=[{"name": "rotated_digits", "objects": 50}],
        backbones=[{"name": "colours", "weights": str(tmp_path / "w.pth")}],
        train={"steps": 1, "lr": 1e-9},
        plugins=[str(plugin())],
    )
    store = train(study)
    (record,) = records(store)
    assert record.model.shape == [1, 12, 12]
    state = safetensors.torch.load(store.read_artifact(record, "weights"))
    torch.testing.assert_close(state["features.body.1.weight"], weights["weight"])
    plugin("self.scale = 2  # a comment changes nothing")
    assert len(records(train(study))) == 1
    plugin("self.scale = 3.0")
    assert len(records(train(study))) == 2


def test_methods_and_metrics_are_listed_with_their_tasks():
    methods, metrics = (list_available(kind).set_index("name") for kind in ("methods", "metrics"))
    assert list(methods.columns) == ["description", "tasks"]
    assert methods.loc["erm", "tasks"] == "classification, regression"
    assert methods.loc["matchdg", "tasks"] == metrics.loc["auroc", "tasks"] == "classification"
    assert metrics.loc["rmse", "tasks"] == "regression"
