"""DiWA and ERM++. tests/training/test_dense_averaging.py has SWAD."""

from types import SimpleNamespace

import pytest
import safetensors.torch
import torch

from dgbench.harness import export
from dgbench.harness.backbones.families import family_of
from dgbench.harness.core import Backbone, Network
from dgbench.harness.core.errors import InputError
from dgbench.harness.core.method import FinishedTrial
from dgbench.methods.averages.diwa import DiWA

from . import reference

RATES = {"steps": 8, "batch_size": 32, "lr": {"grid": [0.001, 0.3, 0.03]}}


def test_diwa_averages_erms_own_trials_and_is_charged_for_them(slab, train, records):
    greedy = {"name": "diwa", "label": "greedy", "members": "greedy"}
    store = train(slab(methods=["erm", "diwa", greedy], train=RATES))
    members = [record for record in records(store) if not record.spec.members]
    merges = {r.spec.method.settings["members"]: r for r in records(store) if r.spec.members}
    assert [record.spec.method.name for record in members] == ["erm"] * 3
    assert [merge.cost.examples_seen for merge in merges.values()] == [0, 0]

    def weights(record):
        return safetensors.torch.load(store.read_artifact(record, "weights"))

    for key, mean in weights(merges["uniform"]).items():
        torch.testing.assert_close(mean, sum(weights(one)[key] for one in members) / 3)
    assert merges["greedy"].history.score[0] >= max(max(one.history.score) for one in members)
    (index,) = store.studies()
    searched = {c.label: {one.trial for one in c.candidates} for c in index.cells if not c.merges}
    assert searched == {label: {r.spec.id for r in members} for label in ("erm", "diwa", "greedy")}


@pytest.mark.parametrize(("members", "mean"), [("uniform", 7.25), ("greedy", 5)])
def test_a_hand_worked_merge(members, mean, linear):
    # The score is best at 5. Greedy goes 4, refuses 14, ties at (4 + 8) / 2, and takes 3.
    network = Network(torch.nn.Identity(), linear([[0]]), 1)
    task = SimpleNamespace(
        validation_score=lambda network: -abs(network.head.weight.item() - 5),
        measure_batch_norms=lambda network: None,
    )
    trials = [
        FinishedTrial(0, {"head.weight": torch.tensor([[weight]])}.copy, same_start=weight != 1)
        for weight in (4.0, 14.0, 1.0, 8.0, 3.0)
    ]
    method = DiWA(network, DiWA.Settings(members=members), task)
    method.merge_trials(trials)
    assert network.head.weight.item() == pytest.approx(mean)
    assert method.notes == ["DiWA left out the trials that started from another backbone."]

    method.notes.clear()
    method.merge_trials(trials[:2])
    assert any("greedy DiWA is ERM" in note for note in method.notes) == (members == "greedy")


def test_diwa_averages_only_trials_from_the_winners_start(digits, train, records, tmp_path):
    files = [str(tmp_path / f"{seed}.safetensors") for seed in (0, 1)]
    for seed, file in enumerate(files):
        torch.manual_seed(seed)
        trunk = family_of(Backbone(name="small_cnn"), "images").build([1, 8, 8])
        safetensors.torch.save_model(trunk.model or trunk.module, file)
    backbone = {"name": "small_cnn", "weights": {"grid": files}, "dropout": {"grid": [0, 0.5]}}
    study = digits(methods=["diwa"], backbones=[backbone], train={"steps": 2, "batch_size": 8})
    store = train(study | {"stable_features": False})
    (merge,) = (record for record in records(store) if record.spec.members)
    own = (
        r for r in records(store) if r.spec.backbone["weights"] == merge.spec.backbone["weights"]
    )
    heads = {
        r.spec.id: safetensors.torch.load(store.read_artifact(r, "weights"))["head.weight"]
        for r in own
    }
    torch.testing.assert_close(heads.pop(merge.spec.id), sum(heads.values()) / 2)
    assert merge.notes == ["DiWA left out the trials that started from another backbone."]


def test_a_search_cannot_choose_how_diwa_merges(slab, train):
    with pytest.raises(InputError, match="trains 'erm', so it cannot judge this setting"):
        train(slab(methods=[{"name": "diwa", "members": {"grid": ["uniform", "greedy"]}}]))


def test_a_merge_with_a_version_of_its_own_refits_and_is_another_row(
    slab, train, tmp_path, monkeypatch
):
    study = slab(methods=["diwa"], train=RATES)
    (first,) = train(study).studies()
    monkeypatch.setattr(DiWA, "version", 2)
    store = train(study)
    (second,) = store.studies()
    assert first.cells[-1].settings_key != second.cells[-1].settings_key
    assert export(store.location, method="diwa", out=tmp_path / "model", refit=True)["refit"]


def test_erm_plus_plus_trains_and_averages_as_domainbeds(monkeypatch):
    loops, build = [], reference.untrained_loop
    monkeypatch.setattr(reference, "untrained_loop", lambda *a: loops.append(build(*a)) or loops[0])
    # There: 4 of the 12 steps for the head, at 3 times the rate, and a mean from the 7th.
    method = {"head_first": 1 / 3, "averaging_start": 0.5, "head_lr_factor": 3}
    trained = reference.assert_matches("erm_plus_plus", {"name": "erm_plus_plus", **method})
    names = {"network_sma.0.body": "features.body", "network_sma.1": "head"}
    theirs = reference.Reference("erm_plus_plus", names).weights("end")
    theirs = {key: value for key, value in theirs.items() if not key.startswith("network.")}
    (average,) = filter(None, (one.network_to_evaluate(loops[0]) for one in loops[0].callbacks))
    assert reference.gap(theirs, average.state_dict()) < reference.TOLERANCE
    assert reference.gap(theirs, trained.network.state_dict()) > 0.01
