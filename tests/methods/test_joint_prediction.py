"""Methods that predict from a batch: it holds one domain, and its order tells nothing."""

import re

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from dgbench.harness import export, load_model, predict, predictions, run
from dgbench.harness.core import BatchMean
from dgbench.harness.core.batch_mean import batch_means, joint_batches
from dgbench.harness.data.inputs.images import as_network_images
from dgbench.harness.results.store import Store

from .reference import untrained_loop

OFFSETS = {"a": -4.0, "b": 0.0, "c": 4.0, "near": 2.0, "far": -2.0}


@given(st.lists(st.integers(0, 5), min_size=1, max_size=200), st.integers(1, 70))
def test_batches_hold_each_example_once_and_one_domain_each(domains, size):
    domains = np.array(domains)
    batches = joint_batches(domains, size)
    assert sorted(np.concatenate(batches)) == list(range(len(domains)))
    for batch in batches:
        (domain,) = set(domains[batch])
        assert min(size / 2, (domains == domain).sum()) <= len(batch) <= size


def test_the_mean_is_each_domains_in_training_and_the_batchs_otherwise():
    mean, values = BatchMean(4), torch.tensor([[1.0], [3.0], [10.0], [30.0]])
    with mean.over_each_of(2):
        assert mean(values).flatten().tolist() == [2, 2, 20, 20]
    assert mean(values).flatten().tolist() == [11] * 4


@pytest.fixture(scope="module")
def shifted(tmp_path_factory):
    """The class is the sign of `x` less its domain's mean. Rows are sorted by class, then domain.

    A batch of neighbouring rows, or of several domains, therefore has a useless mean.
    """
    folder, rng = tmp_path_factory.mktemp("shifted"), np.random.default_rng(0)
    frame = pd.DataFrame(
        {"domain": domain, "label": label, "x": offset + sign + rng.normal(0, 0.1)}
        for label, sign in (("low", -1), ("high", 1))
        for domain, offset in OFFSETS.items()
        for _ in range(150)
    )
    frame.to_csv(folder / "data.csv", index=False)
    study = {
        "datasets": [
            {"name": "table", "path": str(folder / "data.csv"), "targets": ["near", "far"]}
        ],
        "backbones": [{"name": "mlp", "depth": 0}],
        "methods": ["erm", "mtl", "arm"],
        "train": {"steps": 150, "batch_size": 64, "optimizer": "adam", "lr": 0.03},
        "diagnostics": ["training_error"],
    }
    return frame, run(study, out=folder / "out", in_process=True)


def accuracy(outputs, method):
    held_out = predictions(outputs.out, method=method, seed=0)
    return (held_out["prediction"] == held_out["label"]).mean()


@pytest.mark.parametrize("method", ["mtl", "arm"])
def test_the_batch_solves_what_no_example_can_alone(method, shifted):
    _, outputs = shifted
    assert accuracy(outputs, "erm") < 0.6 and accuracy(outputs, method) > 0.95


def test_their_rows_say_so(shifted):
    text = shifted[1].text(width=200)
    assert set(re.findall(r"(\w+) \(t\)", text)) == {"arm", "mtl"}
    assert "Predicts from a batch" in text


def test_embeddings_are_batched_alike(shifted, records):
    errors = {
        record.spec.method.name: min(record.history.diagnostics["training_error"])
        for record in records(Store(shifted[1].out))
    }
    assert max(errors["mtl"], errors["arm"]) < 5 < errors["erm"]


@pytest.mark.parametrize("method", ["mtl", "arm"])
def test_predict_shuffles_keeps_the_order_and_says_so(method, shifted, tmp_path, caplog):
    frame, outputs = shifted
    export(outputs.out, method=method, out=tmp_path)
    assert load_model(tmp_path).description.joint_batch == 64
    new = frame.query("domain == 'near'")
    labels = predict(tmp_path, new[["x"]])
    assert list(labels["input"]) == list(new.index)
    assert (labels["label"] == new["label"].to_numpy()).mean() > 0.95
    assert "shuffled batches of up to 64" in caplog.text
    assert "more inputs" not in caplog.text
    predict(tmp_path, new[["x"]].head(3))
    assert "more inputs than 3" in caplog.text


def test_images_keep_their_order_too(train, digits, tmp_path):
    store = train(digits(methods=["arm"], train={"steps": 2}, stable_features=False))
    export(store.location, method="arm", out=tmp_path / "model")
    model = load_model(tmp_path / "model")
    channels, side, _ = model.description.preprocessing["stored"]
    grey = np.random.default_rng(0).integers(256, size=(9, side, side), dtype=np.uint8)
    found = predict(tmp_path / "model", [Image.fromarray(image) for image in grey])
    with torch.no_grad():
        pixels = torch.from_numpy(grey)[:, None].expand(-1, channels, -1, -1)
        expected = model(as_network_images(pixels, model.description.shape))
    chances = found[[f"p({name})" for name in model.classes]].to_numpy()
    np.testing.assert_allclose(chances, expected.softmax(1), atol=1e-6)


def test_an_averages_batch_norms_are_measured_with_each_domains_own_context():
    loop = untrained_loop("arm", {"steps": 1, "batch_size": 4}, shape=(3, 4, 4))
    contexts = []
    (mean,) = batch_means(loop.method.network)
    mean.register_forward_hook(lambda _, inputs, output: contexts.append(output))
    loop.task.measure_batch_norms(loop.method.network)
    assert {len(context.unique(dim=0)) for context in contexts} == {3}
