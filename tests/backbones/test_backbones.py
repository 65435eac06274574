import pytest
import timm
import torch

from dgbench.harness.backbones.networks import build_network
from dgbench.harness.backbones.resolving import resolve_backbone
from dgbench.harness.core.settings import Backbone

NAMES = ["mlp", "lenet", "small_cnn", "resnet10t", "test_vit", "mobilenetv3_small_050"]


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("name", NAMES)
def test_grey_and_colour_images_give_features_and_logits(name, channels):
    network = build_network(Backbone(name=name), "images", [channels, 32, 32], 5)
    x = torch.rand(2, channels, 32, 32)
    assert network.features(x).shape == (2, network.n_features)
    assert network(x).shape == (2, 5)


def test_normalisation_is_the_one_in_timms_config():
    network = build_network(Backbone(name="resnet10t"), "images", [3, 32, 32], 5).eval()
    model, config = network.features.body[1], timm.get_pretrained_cfg("resnet10t")
    x = torch.rand(2, 3, 32, 32)
    mean, std = (torch.tensor(values).view(3, 1, 1) for values in (config.mean, config.std))
    torch.testing.assert_close(network.features(x), model((x - mean) / std))


def test_the_mlp_is_the_papers():
    network = build_network(Backbone(name="mlp"), "rows", [2], 2)
    shapes = [tuple(p.shape) for p in network.parameters() if p.ndim == 2]
    assert shapes == [(100, 2), (100, 100), (2, 100)]


def test_pretrained_weights_are_pinned_by_their_tag(publish):
    settled = resolve_backbone(Backbone(name="resnet18"), "images")
    assert settled.name == f"resnet18.{timm.get_pretrained_cfg('resnet18').tag}"


def test_a_backbone_with_a_3d_convolution_is_built():
    network = build_network(Backbone(name="lambda_resnet26t"), "images", [3, 64, 64], 5)
    assert network(torch.rand(2, 3, 64, 64)).shape == (2, 5)
    kernels = [weight for weight in network.parameters() if weight.ndim == 4]
    assert all(kernel.is_contiguous(memory_format=torch.channels_last) for kernel in kernels)
