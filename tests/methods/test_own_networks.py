"""What the comparison with DomainBed does not reach, in methods with networks of their own."""

import pytest
import torch
from torch.autograd.functional import hessian
from torch.nn.functional import cross_entropy

from dgbench.harness.core import Batch
from dgbench.methods.gradients.trm import SERIES_TERMS, over_hessian

from .reference import untrained_loop

NAMES = ["fish", "mldg", "trm", "transfer", "sagnet", "selfreg", "urm", "adrmx", "arm", "mtl"]


def batch_from(domains, size=4):
    generator = torch.Generator().manual_seed(0)
    x = torch.randn(len(domains) * size, 5, generator=generator)
    domain = torch.tensor(domains).repeat_interleave(size)
    return Batch(x, torch.arange(len(x)) % 3, domain, len(domains))


def weights_of(module):
    return torch.nn.utils.parameters_to_vector(module.parameters())


@pytest.mark.parametrize("name", NAMES)
def test_with_two_sources_the_head_trains_first_and_then_all(name):
    loop = untrained_loop(name, {"steps": 4, "head_first": 0.5}, n_sources=2)
    method = loop.method
    backbones = [
        method.network.features,
        getattr(method, "domain_features", method.network.features),
    ]
    for trunk_trains in (False, False, True):
        head, trunks = weights_of(method.network.head), [*map(weights_of, backbones)]
        loop.step(batch_from([0, 1]))
        assert not head.equal(weights_of(method.network.head))
        for before, backbone in zip(trunks, backbones, strict=True):
            assert before.equal(weights_of(backbone)) != trunk_trains


@pytest.mark.parametrize(("name", "state"), [("mtl", "running_means"), ("trm", "head_weights")])
def test_only_the_state_of_the_batchs_domains_changes(name, state):
    loop = untrained_loop(name, {"steps": 2, "domains_per_batch": 2}, n_sources=4)
    for _ in range(2):
        loop.step(batch_from([1, 3]))
    assert getattr(loop.method, state).flatten(1).any(1).tolist() == [False, True, False, True]


@pytest.mark.parametrize("name", ["arm", "mtl"])
def test_the_network_starts_as_erms(name):
    x = batch_from([0]).x
    networks = [untrained_loop(method, {"steps": 1}).method.network for method in ("erm", name)]
    torch.testing.assert_close(*(network(x) for network in networks))


def test_trms_series_is_that_of_the_whole_hessian_and_stops_where_it_diverges():
    torch.manual_seed(0)
    features, head, slopes = torch.randn(6, 4), torch.randn(4, 3), 0.1 * torch.randn(4, 3)
    scales = (0.5, 30.0)  # of the features of two domains
    chances = (features @ head).softmax(1).expand(2, -1, -1)
    found = over_hessian(
        slopes.expand(2, -1, -1), torch.stack([s * features for s in scales]), chances
    )
    whole = hessian(lambda w: cross_entropy(features @ w, torch.arange(6) % 3), head)
    for ours, scale, terms in zip(found, scales, (SERIES_TERMS, 1), strict=True):
        step = torch.eye(12) - scale**2 * whole.view(12, 12)
        series = sum(step.matrix_power(n) for n in range(terms + 1))
        torch.testing.assert_close(ours.flatten(), series @ slopes.flatten(), atol=1e-4, rtol=1e-4)
