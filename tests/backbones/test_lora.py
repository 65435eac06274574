import shutil

import pytest
import safetensors.torch
import torch
from torch import nn

from dgbench.harness import export, load_model
from dgbench.harness.backbones.lora import add_lora, check_adapters, merge_lora
from dgbench.harness.backbones.networks import build_network
from dgbench.harness.backbones.resolving import resolve_backbone
from dgbench.harness.core import Backbone, InputError


def network_of(name, kind="images", **settings):
    torch.manual_seed(0)
    backbone = resolve_backbone(Backbone(name=str(name), **settings), kind)
    return build_network(backbone, kind, [3, 32, 32], 2)


def test_adapters_start_as_nothing_and_only_they_and_the_head_are_stored(tiny_vision):
    folder, x = tiny_vision("dinov2")[1], torch.rand(2, 3, 32, 32)
    adapted = network_of(folder, lora={"rank": 2})
    torch.testing.assert_close(adapted.features(x), network_of(folder).features(x))
    stored = {key for key in adapted.state_dict() if not key.endswith(("mean", "std"))}
    assert stored == set(dict(adapted.named_parameters()))
    assert {key for key in stored if "lora_" not in key} == {"head.weight", "head.bias"}
    # Four attention layers of 16 by 16, and two of 16 by 64.
    assert sum(p.numel() for p in adapted.features.parameters()) == 2 * (4 * 32 + 2 * 80)


def test_merging_adds_the_scaled_product_to_the_first_weights(tiny_vision):
    folder = tiny_vision("dinov2")[1]
    network, plain = network_of(folder, lora={"rank": 2, "alpha": 6}), network_of(folder)
    optimizer = torch.optim.AdamW(network.requires_grad_(True).parameters(), 0.1)
    for _ in range(2):
        network(torch.rand(2, 3, 32, 32)).square().sum().backward()
        optimizer.step()
    adapters, expected = network.state_dict(), plain.features.state_dict()
    for key in [key for key in adapters if "lora_A" in key]:
        update = 3 * adapters[key.replace("lora_A", "lora_B")] @ adapters[key]
        assert update.any()
        expected[key.removeprefix("features.").replace("lora_A.default.", "")] += update
    merge_lora(network)
    torch.testing.assert_close(network.features.state_dict(), expected)


def adapted(module):
    add_lora(module, resolve_backbone(Backbone(name="small_cnn", lora=True), "images"))
    return module


def assert_every_adapter_trains(network, x):
    first = network.eval()(x)
    adapters = [weight for key, weight in network.named_parameters() if "lora_" in key]
    optimizer = torch.optim.Adam(adapters, 0.01)
    for _ in range(2):
        (network(x) - 1).square().sum().backward()
        optimizer.step()
    assert adapters and all(weight.grad is not None and weight.grad.any() for weight in adapters)
    assert all("lora_" in key for key in network.state_dict() if "attn" in key)
    with torch.no_grad():  # where torch's layers take a fast path
        trained = network(x)
        merge_lora(network)
        torch.testing.assert_close(network(x), trained, atol=1e-4, rtol=1e-4)
    assert not torch.allclose(trained, first)
    assert not any("lora" in key or "parametrizations" in key for key in network.state_dict())


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("beit_base_patch16_224", {}),
        ("eva02_tiny_patch14_224", {"patch_size": 16}),
        ("vit_small_patch16_dinov3_qkvb", {}),
        ("swinv2_tiny_window8_256", {"depths": [1], "num_heads": [2]}),
    ],
)
def test_adapters_train_where_a_model_reads_a_layers_weight(name, options):
    small = {"embed_dim": 16} | ({} if "depths" in options else {"depth": 1, "num_heads": 2})
    torch.manual_seed(0)
    backbone = Backbone(name=name, pretrained=False, lora=True, options=small | options)
    network = build_network(resolve_backbone(backbone, "images"), "images", [3, 32, 32], 2)
    with torch.no_grad():  # SwinV2's and DINOv3's blocks start switched off
        for key, weight in network.named_buffers():
            if "gamma" in key or ("norm" in key and key.endswith("weight")):
                weight.fill_(1)
    assert_every_adapter_trains(network, torch.rand(2, 3, 32, 32))


def test_torchs_own_attention_is_adapted():
    torch.manual_seed(0)
    layer = adapted(nn.TransformerEncoderLayer(8, 2, 16, batch_first=True))
    assert sum("lora_A" in key for key in layer.state_dict()) == 4
    assert_every_adapter_trains(layer, torch.rand(2, 5, 8))


def test_an_adapter_that_no_gradient_reaches_is_refused():
    trunk, x = nn.Sequential(nn.Linear(3, 3), nn.Linear(3, 3)), torch.rand(2, 3)
    check_adapters(adapted(trunk), x, "mine")
    trunk[0].register_forward_hook(lambda layer, inputs, output: output.detach())
    with pytest.raises(InputError, match="cannot train 1 of the 2 layers of 'mine', such as 0:"):
        check_adapters(trunk, x, "mine")


def test_a_backbone_without_linear_layers_is_refused():
    with pytest.raises(InputError, match="no linear layers"):
        network_of("small_cnn", lora=True)


@pytest.mark.parametrize("method", ["erm", "coral", "dann", "randmatch"])
def test_methods_train_the_adapters(tiny_vision, digits, train, records, method):
    backbone = {"name": str(tiny_vision("vit")[1]), "lora": {"rank": 2}}
    budget = {"steps": 4, "eval_every": 4, "batch_size": 8, "head_first": 0.5}
    store = train(digits(backbones=[backbone], methods=[method], train=budget))
    (record,) = records(store)
    state = safetensors.torch.load(store.read_artifact(record, "weights"))
    assert all("lora_" in key for key in state if "transformer" in key)
    assert any(state[key].any() for key in state if "lora_B" in key)


def test_an_export_holds_the_merged_trunk_and_needs_no_other_file(
    tiny_vision, digits, train, records, tmp_path
):
    folder = tiny_vision("clip")[1]
    study = digits(backbones=[{"name": str(folder), "lora": True}], train={"steps": 4, "lr": 0.1})
    store = train(study)
    (record,) = records(store)
    trained = build_network(Backbone(**record.spec.backbone), "images", record.model.shape, 10)
    trained.load_state_dict(safetensors.torch.load(store.read_artifact(record, "weights")))
    export(store.location, method="erm", out=tmp_path / "model")
    shutil.rmtree(folder)
    model, x = load_model(tmp_path / "model"), torch.rand(3, *record.model.shape)
    assert not any("lora" in key for key in model.state_dict())
    torch.testing.assert_close(model.network.features(x), trained.eval().features(x))


def test_arm_adds_its_channel_to_a_layer_that_lora_holds_fixed(
    tiny_vision, digits, train, tmp_path
):
    backbone = {"name": str(tiny_vision("dinov2")[1]), "lora": {"rank": 2}}
    budget = {"steps": 2, "eval_every": 2, "batch_size": 4}
    store = train(digits(backbones=[backbone], methods=["arm"], train=budget))
    export(store.location, method="arm", out=tmp_path / "model")
    state = load_model(tmp_path / "model").state_dict()
    (entry,) = (weight for key, weight in state.items() if key.endswith("context.entry.weight"))
    assert entry.shape[1] == 1 and entry.any()
