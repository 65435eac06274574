"""JTT and DFR, on a table in which an attribute mostly gives the label away."""

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from dgbench.harness.core.matches import Tags
from dgbench.harness.core.settings import Training
from dgbench.harness.training.sampling import Sampler
from dgbench.methods.groups.dfr import balanced_subset

from .reference import untrained_loop


def shortcut_table(path):
    """The attribute agrees with the label in 95% of the training rows and half of the others."""
    rng = np.random.default_rng(0)
    split = np.repeat(["train", "validation", "test"], [2000, 600, 2000])
    label = rng.integers(2, size=len(split))
    attribute = label ^ (rng.random(len(split)) < np.where(split == "train", 0.05, 0.5))
    inputs = {"core": rng.normal(2 * label - 1), "shortcut": rng.normal(2 * attribute - 1, 0.2)}
    pd.DataFrame({"split": split, "label": label, "domain": attribute, **inputs}).to_csv(
        path, index=False
    )
    return {"name": "table", "path": str(path), "targets": "none"}


def test_both_raise_the_worst_group(train, records, tmp_path):
    study = {
        "datasets": [shortcut_table(tmp_path / "data.csv")],
        "backbones": ["mlp"],
        "methods": ["erm", "jtt", "dfr"],
        "train": {"sampling": "pooled", "batch_size": 64, "epochs": 5},
        "metrics": ["worst_group_accuracy"],
    }
    store = train(study)
    worst = {
        record.spec.method.name: curves["worst_group_accuracy"]["target"]["test"][record.kept]
        for record in records(store)
        for curves in [record.history.metrics]
    }
    # By the normal distribution, the rule that is best on the training data gets 32% of a rare
    # group, and the core input alone 84% of every group.
    assert worst["erm"] < 50 and worst["jtt"] > 65 and 78 < worst["dfr"] < 87
    (index,) = store.studies()
    assert {cell.method: cell.disclosures for cell in index.cells if cell.disclosures} == {
        "dfr": ["group_labels", "fits_on_validation"]
    }


@pytest.mark.parametrize(
    ("keys", "shares"),
    [
        ({"sampling": "pooled"}, [1, 5, 1, 3]),
        ({"sampling": "per_domain"}, [2, 10, 3, 9]),
        ({"domains_per_batch": 1}, [2, 10, 3, 9]),
        ({"sampling": "class_balanced"}, [4, 5, 4, 3]),
    ],
)
def test_repeated_examples_are_drawn_in_proportion(keys, shares):
    tags = Tags(np.array([0, 1, 0, 1]), np.array([0, 0, 1, 1]), np.full(4, -1))
    sampler, rng = Sampler(tags, 2, Training(batch_size=2, **keys)), np.random.default_rng(0)
    shape, sampler.repeats = sampler.ordinary(rng).shape, np.array([1, 5, 1, 3])
    plans = np.stack([sampler.ordinary(rng) for _ in range(1000)])
    assert plans.shape[1:] == shape
    drawn = np.bincount(plans.ravel()) / plans.size
    np.testing.assert_allclose(drawn, np.divide(shares, sum(shares)), atol=0.02)


@given(st.lists(st.integers(0, 4), min_size=1))
def test_a_subset_has_each_group_alike_and_repeats_only_a_tiny_one(groups):
    rows = balanced_subset(np.array(groups), np.random.default_rng(0))
    sizes = [groups.count(group) for group in set(groups)]
    size = min(sizes) if min(sizes) >= 10 else min(10, max(sizes))
    assert sorted(groups[row] for row in rows) == sorted([*set(groups)] * size)
    assert len(set(rows)) == sum(min(size, own) for own in sizes)


def test_dfr_predicts_a_class_that_has_no_validation_example(train, records, tmp_path):
    label = np.arange(240) % 3
    split = np.where((np.arange(240) >= 180) & (label < 2), "validation", "train")
    table = pd.DataFrame(np.eye(3)[label] + np.random.default_rng(0).normal(0, 0.1, (240, 3)))
    table = table.add_prefix("x").assign(label=label, split=split, domain=np.arange(240) % 2)
    table.to_csv(tmp_path / "t.csv", index=False)
    data = {"name": "table", "path": str(tmp_path / "t.csv"), "targets": ["1"]}
    (record,) = records(train({"datasets": [data], "backbones": ["mlp"], "methods": ["dfr"]}))
    assert record.history.metrics["accuracy"]["target"]["1"][-1] > 95


def test_dfr_gives_the_optimum_of_its_objective_and_changes_no_other_layer():
    # Every validation group has 4 examples here, so each fit sees them all.
    loop = untrained_loop({"name": "dfr", "penalty": 0.5, "fits": 2}, {"steps": 1})
    task, network = loop.task, loop.method.network
    before = [weight.clone() for weight in network.features.parameters()]
    loop.method.after_training()
    torch.testing.assert_close(list(network.features.parameters()), before)

    x, logits = (
        np.concatenate(list(task.embed(part, "validation"))) for part in (network.features, network)
    )
    errors = 1 / (1 + np.exp(-logits)) - np.eye(3)[task.validation.labels]
    slopes, weight = errors.T @ ((x - x.mean(0)) / x.std(0)), network.head.weight.detach().numpy()
    # At an L1 optimum, the loss's slope balances the penalty, or is too weak to move a zero.
    assert (weight == 0).any() and (weight != 0).any()
    np.testing.assert_allclose(slopes[weight != 0], -0.5 * np.sign(weight[weight != 0]), atol=0.02)
    assert abs(slopes[weight == 0]).max() < 0.52
