"""`keep_weights`, and the merges that need weights."""

import json
from pathlib import Path

import pytest

from dgbench.harness import export, report, status
from dgbench.harness.results.store import Store

RATES = [0.003, 0.3, 0.03, 0.1, 0.001]
MERGER = """
import torch
from dgbench.harness.core import register_method
from dgbench.methods.erm import ERM

@register_method("soup")
class Soup(ERM):
    def merge_trials(self, trials):
        states = [trial.weights() for trial in trials]
        self.notes.append(f"{len(states)} merged")
        self.network.load_state_dict(
            {key: torch.stack([state[key] for state in states]).mean(0) for key in states[0]}
        )
"""


@pytest.fixture
def study(slab):
    def make(keep, rates=RATES, **keys):
        train = {"epochs": 2, "batch_size": 16, "lr": {"grid": rates}}
        small = [{"name": "slab", "examples": 64}]
        return slab(datasets=small, train=train, keep_weights=keep, stable_features=False) | keys

    return make


@pytest.fixture
def writes(monkeypatch):
    """For each record that a trial saves: its id, and how many files of weights there are then."""
    seen, write = [], Store.write

    def watched(store, name, content):
        write(store, name, content)
        if name.startswith("trials/") and name.endswith(".parquet"):
            seen.append((Path(name).stem, len(weights(store))))

    monkeypatch.setattr(Store, "write", watched)
    return seen


def weights(store):
    return {file.stem for file in Path(store.location).glob("trials/*.safetensors")}


def best(records, seed=0):
    """Worked out from the records: the highest score, and the first in the grid on a tie."""
    own = [record for record in records if record.spec.seed == seed]
    own.sort(key=lambda record: RATES.index(record.spec.train["lr"]))
    return max(own, key=lambda record: max(record.history.score)).spec.id


def test_winners_bound_the_disk_as_the_run_goes(train, study, records, writes, tmp_path):
    store = train(study("winners", seeds=2))
    assert len(writes) == 10 and max(count for _, count in writes) == 3  # two leaders, and itself
    assert weights(store) == {best(records(store), seed) for seed in (0, 1)}
    assert {r.spec.id for r in records(store) if r.weights_kept} == weights(store)
    assert status(store.location).damaged == []
    export(store.location, method="erm", seed=1, out=tmp_path / "model")
    writes.clear()
    train(study("winners", seeds=2))
    assert writes == []


def test_asking_for_more_trains_only_what_it_must(train, study, records, writes):
    store = train(study("none"))
    assert [count for _, count in writes] == [0] * 5
    table, winner = report(store.location), best(records(store))
    writes.clear()
    train(study("winners"))
    assert [trial for trial, _ in writes] == [winner]
    writes.clear()
    train(study("all"))
    assert {trial for trial, _ in writes} == store.ids() - {winner} and len(writes) == 4
    assert weights(store) == store.ids()
    writes.clear()
    train(study("none"))
    assert writes == [] and weights(store) == set()
    assert (
        report(store.location)
        .query("metric == 'accuracy'")["mean"]
        .equals(table.query("metric == 'accuracy'")["mean"])
    )


def test_a_leader_that_is_overtaken_is_not_trained_again(train, study, records, writes):
    (early,) = train(study("none", [0.001])).ids()
    store = train(study("winners", [0.001, 0.1]))
    assert best(records(store)) != early
    assert len(writes) == 2 and weights(store) == store.ids() - {early}


def test_a_losers_damaged_weights_are_dropped_not_mended(train, study, records, writes):
    store = train(study("all"))
    loser = min(store.ids() - {best(records(store))})
    store.write(f"trials/{loser}.safetensors", b"")
    writes.clear()
    train(study("winners"))
    assert writes == [] and status(store.location).damaged == []


@pytest.mark.parametrize("other", ["all", "winners"])
def test_another_study_keeps_what_it_needs(train, study, records, tmp_path, other):
    (tmp_path / "other.yaml").write_text(json.dumps(study(other, RATES[::4])))
    needed = weights(train(tmp_path / "other.yaml"))
    assert len(needed) == (2 if other == "all" else 1)
    assert weights(train(study("none"))) == needed


def test_only_the_reruns_of_one_search_are_winners(train, study, records):
    selection = ["source-val", "leave-one-out"]
    digits = [{"name": "rotated_digits", "objects": 40, "image_size": 8}]
    keys = {"search": {"mode": "once"}, "selection": selection, "datasets": digits}
    store = train(study("winners", RATES[:2], **keys))
    reruns = [r for r in records(store) if r.spec.seed == 0 and r.spec.left_out is None]
    assert reruns and weights(store) == {record.spec.id for record in reruns}


@pytest.mark.parametrize("keep", ["all", "winners", "none"])
def test_a_merge_gets_the_weights_of_its_whole_search(
    train, study, records, writes, tmp_path, keep
):
    (tmp_path / "soup_plugin.py").write_text(MERGER)
    soup = {"plugins": [tmp_path / "soup_plugin.py"], "methods": ["soup"]}
    store = train(study(keep, RATES[:3], **soup))
    (merge,) = [record for record in records(store) if record.spec.members]
    assert merge.notes == ["3 merged"] and set(merge.spec.members) == store.ids() - {merge.spec.id}
    assert weights(store) == {"all": store.ids(), "winners": {merge.spec.id}, "none": set()}[keep]
    row = report(store.location).query("metric == 'accuracy' and domain == 'target'")
    assert row["mean"].item() == merge.history.metrics["accuracy"]["target"]["target"][merge.kept]

    writes.clear()
    train(study(keep, RATES[:3], **soup))
    assert writes == []
    train(study(keep, RATES[:4], **soup))
    assert len(writes) == (2 if keep == "all" else 5)
    assert store.record(writes[-1][0]).notes == ["4 merged"]
