import dataclasses

import pytest
import torch
from torch import nn

from dgbench.harness.core.registry import METHODS

BASELINES = [
    "aflac",
    "ccoral",
    "cdann",
    "cmmd",
    "coral",
    "csd",
    "dann",
    "groupdro",
    "irm",
    "mixup",
    "mmd",
    "rsc",
    "vrex",
]


@pytest.mark.parametrize("name", METHODS.names())
def test_default_and_search_space_lie_within_the_bounds(name):
    settings = METHODS[name].Settings
    for key, field in settings.model_fields.items():
        default = field.get_default(call_default_factory=True)
        assert getattr(settings(**{key: default}), key) == default
        for kind, values in (field.json_schema_extra or {}).get("search", {}).items():
            if kind == "randint":
                values = [values[0], values[1] - 1]
            for value in values:
                assert getattr(settings(**{key: value}), key) == value


@pytest.mark.parametrize("name", METHODS.names())
def test_has_a_summary_of_its_own(name):
    assert METHODS[name].__doc__.splitlines()[0].endswith(".")


@pytest.mark.parametrize("name", BASELINES)
def test_a_step_never_waits_for_the_device(name, batch_of, method_for, monkeypatch):
    # A meta tensor has no values, so reading one back, or a shape that depends on one, raises.
    batch = batch_of([[0, 1, 1], [0, 0, 1]])
    meta = torch.device("meta")
    monkeypatch.setattr(torch, "_sample_dirichlet", torch.empty_like)  # it has no meta kernel
    with meta:
        features, head = nn.Linear(4, 4), nn.Linear(4, 2)
    method = method_for(name, batch, features=features, head=head, task={"device": meta}).to(meta)
    moved = {key: getattr(batch, key).to(meta) for key in ("x", "y", "domain")}
    assert method.step(dataclasses.replace(batch, **moved)).shape == ()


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
