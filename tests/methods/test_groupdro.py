import math

import pytest
import torch


@pytest.fixture
def batch_with(batch_of):
    """A batch whose inputs, taken as logits, have these cross-entropies."""

    def make(labels, losses):
        pairs = [[-loss, math.log(1 - math.exp(-loss))] for loss in losses]
        flat = [label for row in labels for label in row]
        return batch_of(labels, [p[::-1] if y else p for p, y in zip(pairs, flat, strict=True)])

    return make


@pytest.fixture
def doubling(method_for, linear):
    """GroupDRO in which each unit of loss doubles a group's weight."""
    return lambda batch, **settings: method_for(
        "groupdro", batch, head=linear([[1, 0], [0, 1]]), step_size=math.log(2), **settings
    )


def weights(method):
    return method.state_dict()["log_weights"].exp().tolist()


def test_two_steps_by_hand(batch_with, doubling):
    batch = batch_with([[0, 1], [0, 1]], [1, 1, 1, 3])
    method = doubling(batch)
    assert method.loss(batch).item() == pytest.approx(1 / 3 * 1 + 2 / 3 * 2)
    assert method.loss(batch).item() == pytest.approx(1 / 5 * 1 + 4 / 5 * 2)
    assert weights(method) == pytest.approx([1 / 5, 4 / 5])


def test_an_absent_group_keeps_its_weight(batch_with, doubling):
    batch = batch_with([[0, 1], [1, 1]], [1, 1, 1, 3])
    method = doubling(batch, groups="domain_and_label")
    assert method.loss(batch).item() == pytest.approx(1 / 4 + 1 / 4 + 2 / 2)
    assert weights(method) == pytest.approx([3 / 16, 3 / 16, 1 / 4, 3 / 8])


def test_a_weight_comes_back_from_next_to_nothing(batch_with, doubling):
    first, second = (batch_with([[0], [0]], losses) for losses in ([1, 201], [201, 1]))
    method = doubling(first)
    method.loss(first)
    method.loss(second)
    assert weights(method) == pytest.approx([0.5, 0.5], abs=1e-4)


@pytest.mark.parametrize(
    ("groups", "grouped", "count"),
    [("auto", False, 2), ("auto", True, 6), ("domain", True, 2), ("domain_and_label", False, 6)],
)
def test_which_groups(groups, grouped, count, batch_of, method_for):
    batch = batch_of([[0, 1], [2, 2]])
    method = method_for("groupdro", batch, groups=groups, task={"grouped": grouped})
    assert weights(method) == pytest.approx([1 / count] * count)


def test_a_batch_of_few_among_many_domains_moves_only_their_weights(batch_with, doubling):
    batch = batch_with([[0, 1], [0, 1]], [1, 1, 1, 3])
    batch.domain = torch.tensor([7, 7, 2, 2])
    method = doubling(batch, task={"n_domains": 10})
    assert method.loss(batch).item() == pytest.approx(1 / 3 * 1 + 2 / 3 * 2)
    assert method.loss(batch).item() == pytest.approx(1 / 5 * 1 + 4 / 5 * 2)
    assert weights(method) == pytest.approx([0.1, 0.1, 0.16, 0.1, 0.1, 0.1, 0.1, 0.04, 0.1, 0.1])
