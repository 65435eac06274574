"""What every registered method must do. tests/training/test_simulated_device.py has the rest."""

import dataclasses
import re

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from dgbench.harness import check_method, run
from dgbench.harness.core import Examples, ImageArray
from dgbench.harness.core.registry import DATASETS, METHODS
from dgbench.harness.results.store import Store
from dgbench.harness.testing.toy_task import ToyTask, small_backbone, small_clip

FROZEN = {"name": "small_cnn", "frozen": True, "width": 8, "views": 1}


class TargetMayBeNoise(ToyTask):
    noise: bool = False

    def load(self, seed):
        examples, rng = super().load(seed), np.random.default_rng(0)
        table, pixels = examples.table, examples.inputs.pixels
        if self.noise:
            is_target = (table["domain"] == "target").to_numpy()
            table.loc[is_target, "label"] = rng.choice(table["label"].unique(), is_target.sum())
            pixels[is_target] = rng.integers(256, size=pixels[is_target].shape)
            table = table.assign(object=table["object"].mask(is_target, table.index + 1000))
        return Examples(table, ImageArray(pixels))


@pytest.fixture(scope="module", autouse=True)
def no_reports():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("dgbench.harness.commands.run.write_outputs", lambda *_: None)
        yield


@pytest.fixture(scope="module")
def train_all(tmp_path_factory):
    """`train_all(backbone, ...)`: the reported record of each method, and the study's notes."""

    def go(backbone, methods="all", noise=False, worded=False, **train):
        data = {"kind": "images", "n_sources": 3, "awkward": False, "noise": noise}
        study = {
            "datasets": [{"name": "may_be_noise", "targets": ["target"], "worded": worded, **data}],
            "backbones": [backbone],
            "methods": methods,
            "method_defaults": {"diwa": {"train": {"lr": {"grid": [0.01, 0.02]}}}},
            "train": {"steps": 4, "eval_every": 2, "batch_size": 8, **train},
            "stable_features": False,
            "retries": 0,
        }
        store = Store(run(study, out=tmp_path_factory.mktemp("all"), in_process=True).out)
        (index,) = store.studies()
        store.add_draws(index.cells)
        reported = (cell for cell in index.cells if cell.role != "search")
        return {c.method: store.record(c.candidates[0].trial) for c in reported}, index.notes

    DATASETS.register("may_be_noise")(TargetMayBeNoise)
    yield go
    DATASETS.forget(__name__)


@pytest.fixture(scope="module")
def on_frozen(train_all):
    return [train_all(FROZEN, noise=noise) for noise in (False, True)]


@pytest.mark.parametrize("name", METHODS.names())
def test_it_learns_repeats_resumes_and_exports(name):
    check_method(name)


@pytest.mark.parametrize("name", METHODS.names())
def test_it_runs_on_frozen_features_or_says_why_not(name, on_frozen):
    records, notes = on_frozen[0]
    if name in records:
        assert records[name].state == "done", records[name].failure
    else:
        assert any(re.search(rf"Left out.*\b{name}\b.*(frozen|no text)", note) for note in notes)


@pytest.mark.parametrize("name", METHODS.names())
def test_noise_for_a_target_changes_only_its_figures(name, on_frozen, train_all, tmp_path):
    runs = on_frozen
    if METHODS[name].raw_rows == "terms":
        pytest.skip("takes no images, and test_bag_of_words.py changes a target's texts")
    if name not in on_frozen[0][0]:
        worded = METHODS[name].train_keys(METHODS[name].Settings()).get("head") == "text"
        place = tmp_path / "weights"
        backbone = small_clip(place) if worded else small_backbone("images", place, pretrained=True)
        runs = [train_all(backbone, [name], noise, worded) for noise in (False, True)]
    plain, noisy = (records[name] for records, _ in runs)
    assert plain.digests["weights"] == noisy.digests["weights"]
    assert (plain.history.loss, plain.history.score) == (noisy.history.loss, noisy.history.score)
    assert plain.digests["predictions"] != noisy.digests["predictions"]


@pytest.mark.parametrize(
    "keys", [{"domains_per_batch": 2, "dense_averaging": True}, {"sampling": "pooled"}], ids=str
)
def test_it_trains_under_the_other_settings_that_it_accepts(keys, train_all):
    records, _ = train_all(FROZEN, **keys)
    assert {name: r.failure for name, r in records.items() if r.state != "done"} == {}
    assert {"dann", "cdann", "csd", "groupdro", "rsc"} <= records.keys()
    assert ("irm" in records) == ("matchdg" in records) == ("sampling" not in keys)


def test_a_loss_of_several_terms_stores_its_risk_among_them(on_frozen):
    terms = {name: set(record.history.terms) for name, record in on_frozen[0][0].items()}
    assert [name for name, own in terms.items() if len(own) > 1 and "risk" not in own] == []
    assert all(len(terms[name]) > 1 for name in ("coral", "csd", "dann", "irm", "matchdg", "miro"))


@pytest.mark.parametrize("name", METHODS.names())
def test_default_and_search_space_lie_within_the_bounds(name):
    settings = METHODS[name].Settings
    for key, field in settings.model_fields.items():
        default = field.get_default(call_default_factory=True)
        assert getattr(settings(**{key: default}), key) == default
        for kind, values in (field.json_schema_extra or {}).get("search", {}).items():
            if kind.endswith("randint"):
                values = [values[0], values[1] - 1]
            for value in values:
                assert getattr(settings(**{key: value}), key) == value


@pytest.mark.parametrize("name", METHODS.names())
def test_has_a_summary_of_its_own(name):
    assert METHODS[name].__doc__.splitlines()[0].endswith(".")


@pytest.mark.parametrize("name", ["cmmd", "ccoral", "mmd", "coral", "irm", "vrex"])
def test_a_default_penalty_lets_ten_classes_be_learnt(name, train, records):
    study = {
        "datasets": [{"name": "rotated_digits", "objects": 500}],
        "backbones": ["mlp"],
        "methods": [name],
        "train": {"epochs": 15, "batch_size": 32},
        "stable_features": False,
    }
    (record,) = records(train(study))
    assert max(record.history.score) > 75  # on source validation, where a collapse scores 10


def test_the_methods_that_did_regression_still_claim_it():
    fits = ["constant", "linear", "boosted_trees", "icp"]
    for name in [*fits, "erm", "groupdro", "irm", "vrex", "mmd", "coral", "dann", "mixup"]:
        assert "regression" in METHODS[name].needs(METHODS[name].Settings()).tasks


@pytest.mark.parametrize("name", ["ccoral", "cmmd", "coral", "groupdro", "irm", "mixup", "vrex"])
def test_a_step_is_the_same_whichever_of_many_domains_it_holds(name, batch_of, method_for):
    batch = batch_of([[0, 1, 1, 0], [0, 0, 1, 1], [1, 1, 0, 0]])
    drawn = dataclasses.replace(batch, domain=torch.tensor([3, 40, 9000])[batch.domain])
    expected = method_for(name, batch).step(batch)
    method = method_for(name, drawn, task={"n_domains": 10_000})
    sizes = []

    class Watch(TorchDispatchMode):
        def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
            result = operation(*args, **kwargs or {})
            if not operation._schema.is_mutable:
                sizes.extend(t.numel() for t in tree_leaves(result) if torch.is_tensor(t))
            return result

    with Watch():
        loss = method.step(drawn)
    torch.testing.assert_close(loss, expected)
    assert max(sizes) < 1000


def test_a_preparation_draws_as_few_domains_as_its_trial(train, digits, records):
    method = {"name": "matchdg", "phase1": {"steps": 3}}
    study = digits(methods=[method], backbones=["mlp"], train={"steps": 1, "domains_per_batch": 2})
    (phase1,) = records(train(study | {"stable_features": False}), "preparation")
    assert phase1.cost.examples_seen <= 3 * 2 * 64
