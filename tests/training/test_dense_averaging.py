"""SWAD's average, against one that keeps the weights of every step."""

import copy

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from dgbench.harness import InputError
from dgbench.harness.core.settings import DenseAveraging
from dgbench.harness.training.callbacks.dense_averaging import STILL_FALLING, ValleyAverage


def window(losses, optimum_patience, overfit_patience, tolerance):
    """The first and the last check in it, from the whole curve."""
    for first in range(len(losses) - optimum_patience + 1):
        if losses[first] == min(ahead := losses[first : first + optimum_patience]):
            break
    else:
        return None
    ceiling, last = (1 + tolerance) * np.mean(ahead), first
    for check in range(first, len(losses)):
        last = check if losses[check] <= ceiling else last
        if check - last >= overfit_patience and check >= first + optimum_patience - 1:
            break
    return first, last


def averaged(losses, every, **keys):
    """Step i leaves a weight of 1 in place i alone, so the average shows each step's share."""
    steps, left = len(losses) * every, iter(losses)
    weight, keys = torch.zeros(steps), DenseAveraging(checks=len(losses), **keys)
    valley = ValleyAverage([weight], keys, steps)
    for step, state in enumerate(torch.eye(steps), 1):
        weight.copy_(state)
        valley.update(step, lambda: next(left))
        assert len(valley.stretches) <= max(keys.optimum_patience - 1, 2)
        saved, valley = copy.deepcopy(valley.state_dict()), ValleyAverage([weight], keys, steps)
        valley.load_state_dict(saved)
    return weight, valley.finish()


def test_a_hand_worked_valley():
    # It opens at 2, the lowest of 2, 3, 4. The ceiling is 1.3 * 3. One high check is forgiven.
    losses = [9, 5, 2, 3, 4, 3.8, 4, 4, 1]
    weight, notes = averaged(losses, 2, overfit_patience=2)
    assert (weight * 8).tolist() == pytest.approx([0] * 4 + [1] * 8 + [0] * 6)
    assert notes == []


@settings(max_examples=150)
@given(
    losses=st.lists(st.integers(1, 9), min_size=1, max_size=14),
    every=st.integers(1, 2),
    optimum_patience=st.integers(1, 4),
    overfit_patience=st.integers(1, 4),
    tolerance=st.sampled_from([0, 0.3]),
)
def test_every_step_of_the_window_counts_alike(losses, every, **keys):
    weight, notes = averaged(losses, every, **keys)
    found = window(losses, **keys)
    if found is None:  # from the lowest of the checks that are left to the end
        tail = max(len(losses) - keys["optimum_patience"] + 1, 0)
        first, last = tail + int(np.argmin(losses[tail:])), len(losses) - 1
    else:
        first, last = found
    expected = torch.zeros_like(weight)
    expected[first * every : (last + 1) * every] = 1
    torch.testing.assert_close(weight, expected / expected.sum())
    assert notes == ([] if found else [STILL_FALLING])


@pytest.mark.parametrize("method", ["swad", "coral"])
def test_a_trial_reports_the_mean_of_its_own_steps(method, loop_of, digits):
    keys = {"checks": 9, "optimum_patience": 2, "overfit_patience": 1, "tolerance": 0}
    train = {"steps": 20, "batch_size": 8, "lr": 0.5}
    entry = keys if method == "swad" else {"train": {"dense_averaging": keys}}
    plain = loop_of(digits(methods=["erm" if method == "swad" else method], train=train))
    network, checked = plain.method.network, [3, 5, 7, 9, 12, 14, 16, 18, 20]
    weights, losses = [], []
    for step, _ in enumerate(plain.run(), 1):
        weights.append(torch.cat([weight.detach().flatten() for weight in network.parameters()]))
        losses += [plain.task.validation_loss(network)] if step in checked else []
    first, last = window(losses, 2, 1, 0)
    inside = weights[[0, *checked][first] : checked[last]]
    assert 1 < len(inside) < 20

    loop = loop_of(digits(methods=[{"name": method, **entry}], train=train))
    list(loop.run())
    network, history = loop.method.network, loop.record.history
    mean = torch.cat([weight.detach().flatten() for weight in network.parameters()])
    torch.testing.assert_close(mean, torch.stack(inside).mean(0))
    assert history.score[:-1] == plain.record.history.score
    assert loop.record.kept == history.best() == len(history.score) - 1

    # The first batch norm's statistics are those of the averaged convolution before it.
    convolution, norm = network.features.body[:2]
    maps = np.concatenate(list(loop.task.embed(convolution)))
    np.testing.assert_allclose(norm.running_mean, maps.mean((0, 2, 3)), atol=0.02)
    assert norm.momentum == 0.1


def test_two_averages_are_refused_but_a_methods_own_replaces_the_studys(loop_of, slab):
    train = {"steps": 4, "weight_averaging": True}
    with pytest.raises(InputError, match="not both"):
        loop_of(slab(train=train | {"dense_averaging": True}))
    loop = loop_of(slab(methods=["swad"], train=train))
    assert list(map(type, loop.callbacks)) == [ValleyAverage]
