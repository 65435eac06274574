from collections import Counter

import numpy as np
import pandas as pd
import pytest

from dgbench.harness import report, status
from dgbench.harness.config.spaces import Space
from dgbench.harness.scheduling.search_algorithms import Tpe, asha_continues

RULES = ["source-val", "leave-one-out", "oracle"]
SEARCHED = {"epochs": 3, "batch_size": 500, "lr": {"loguniform": [1e-4, 1]}}


def average(store, **options):
    rows = report(store.location, **options)
    return rows.query("metric == 'accuracy' and domain == 'average'").set_index("label")


def finish_times(records):
    return {record.spec.id: record.finished_at for record in records}


def test_running_again_adds_only_what_is_missing(train, slab, records):
    first = finish_times(records(train(slab())))
    store = train(slab(methods=["erm", "coral"], seeds=2))
    second = finish_times(records(store))
    assert len(second) == 4 and first.items() <= second.items()
    assert finish_times(records(train(slab(methods=["coral"])))) == second
    assert average(store)["n"].to_dict() == {"erm": 2, "coral": 2}


def test_changed_settings_replace_a_row_and_are_never_pooled(train, slab, records):
    before = average(train(slab(seeds=2)))
    store = train(slab(), overrides=["train.epochs=1"])
    assert average(store)["n"].to_dict() == {"erm": 1}
    stored = finish_times(records(store))
    pd.testing.assert_frame_equal(average(train(slab(seeds=2))), before)
    assert finish_times(records(store)) == stored


def test_a_trial_is_the_same_whatever_ran_before_it(train, digits, records):
    [alone] = records(train(digits(), "alone"))
    store = train(digits(methods=["mixup", "perfmatch", "erm"]), "together")
    assert store.record(alone.spec.id).history == alone.history


@pytest.mark.parametrize("algorithm", ["random", "optuna"])
def test_more_samples_keep_all_finished_work(train, slab, records, algorithm):
    study = slab(train=SEARCHED, search={"samples": 7, "algorithm": algorithm, "scheduler": "asha"})
    first = finish_times(records(train(study)))
    store = train(study, overrides=["search.samples=10"])
    assert len(first) == 7 and first.items() <= finish_times(records(store)).items()
    at_once = train(study, "at_once", overrides=["search.samples=10"])
    assert [(r.spec.id, r.state) for r in records(store)] == [
        (r.spec.id, r.state) for r in records(at_once)
    ]
    assert len(status(store.location).trials) == 10


def test_asha_stops_within_a_cell_and_never_a_whole_cell(train, slab, records):
    # The second row can't learn, so a scheduler that was shared would stop all of its trials.
    weak = {"name": "erm", "label": "weak", "train": {"lr": {"loguniform": [1e-9, 1e-8]}}}
    study = slab(methods=["erm", weak], train=SEARCHED, search={"samples": 6, "scheduler": "asha"})
    store = train(study)
    trials = status(store.location).trials
    assert set(trials.query("state == 'done'")["label"]) == {"erm", "weak"}
    stopped = [record for record in records(store) if record.state == "stopped"]
    assert stopped and all(r.history.step[-1] < r.planned_steps for r in stopped)
    train(study, overrides=["search.scheduler=none"])
    assert {record.state for record in records(store)} == {"done"}


def test_asha_keeps_the_top_third():
    earlier = [10, 20, 30, 40]
    assert asha_continues(0, [], 3) and asha_continues(30, earlier, 3)
    assert not asha_continues(29, earlier, 3)


def test_optuna_moves_towards_high_scores():
    spaces = {"x": Space("uniform", [0, 10]), "y": Space("choice", [{"a": 1}, None])}
    tpe = Tpe(spaces, 0)
    for x in np.linspace(0, 9.9, 30):
        tpe.tell({"x": x, "y": None}, -abs(x - 8))
    assert abs(np.median([tpe.suggest(sample)["x"] for sample in range(10)]) - 8) < 1


def test_a_long_search_remembers_its_best_however_old():
    tpe, rng = Tpe({"x": Space("uniform", [0, 10])}, 0), np.random.default_rng(0)
    for x in rng.uniform(7.5, 8.5, 25):
        tpe.tell({"x": x}, 2)
    for x in rng.uniform(0, 10, 600):
        tpe.tell({"x": x}, -x)
    assert abs(np.median([tpe.suggest(sample)["x"] for sample in range(10)]) - 8) < 0.5


def test_a_tpe_that_is_kept_draws_what_one_told_everything_anew_draws():
    spaces = {
        "x": Space("loguniform", [1, 9]),
        "n": Space("randint", [1, 9]),
        "c": Space("choice", [1]),
    }
    kept, tried = Tpe(spaces, 0), []
    for sample in range(30):
        anew = Tpe(spaces, 0)
        for values, score in tried:
            anew.tell(values, score)
        values = kept.suggest(sample)
        assert values == anew.suggest(sample)
        tried.append((values, values["n"] - values["x"]))
        kept.tell(*tried[-1])


def test_a_diverged_trial_is_recorded_and_never_chosen(train, slab, records):
    store = train(slab(train={"epochs": 2, "batch_size": 128, "lr": {"grid": [1e9, 0.1]}}))
    by_state = {record.state: record for record in records(store)}
    assert set(by_state) == {"diverged", "done"}
    done = by_state["done"]
    expected = done.history.metrics["accuracy"]["target"]["target"][done.kept]
    assert average(store).loc["erm", "mean"] == pytest.approx(expected)


def test_each_rule_chooses_as_worked_out_from_the_records(train, digits, records):
    grid = {"epochs": 3, "batch_size": 50, "lr": {"grid": [0.01, 0.1]}}
    study = digits(backbones=["mlp"], train=grid)
    assert len(records(train(study))) == 2  # no extra trials until the rule is asked for
    store = train(study | {"selection": RULES})
    trials = {
        (r.spec.train["lr"], r.spec.left_out): r.history.metrics["accuracy"] for r in records(store)
    }
    assert len(trials) == 2 * (1 + 3)

    def curve(lr, part, left_out=None):
        return np.mean(list(trials[lr, left_out][part].values()), axis=0)

    def held_out(lr):
        return np.mean([curve(lr, "left_out", domain) for domain in ("30", "45", "60")], axis=0)

    points = [(lr, epoch) for lr in (0.01, 0.1) for epoch in range(3)]
    choices = {
        "source-val": max(points, key=lambda p: curve(p[0], "validation")[p[1]]),
        "leave-one-out": max(points, key=lambda p: held_out(p[0])[p[1]]),
        "oracle": max(points[2::3], key=lambda p: curve(p[0], "target_20")[2]),
    }
    for rule, (lr, epoch) in choices.items():
        expected = curve(lr, "target_80" if rule == "oracle" else "target")[epoch]
        assert average(store, select=rule).loc["erm", "mean"] == pytest.approx(expected)


def test_one_search_then_its_winner_on_fresh_seeds(train, slab, records):
    study = slab(train=SEARCHED, search={"samples": 4, "mode": "once"}, seeds=2)
    train(study)
    store = train(study | {"seeds": 3})
    trials = records(store)
    assert Counter(r.spec.seed for r in trials) == {1_000_000: 4, 0: 1, 1: 1, 2: 1}
    best = max((r for r in trials if r.spec.seed > 2), key=lambda r: max(r.history.score))
    assert {r.spec.train["lr"] for r in trials if r.spec.seed <= 2} == {best.spec.train["lr"]}
    assert average(store).loc["erm", "n"] == 3


def test_shuffling_the_targets_labels_changes_only_the_targets_metrics(train, records, tmp_path):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.normal(size=(240, 3)), columns=["a", "b", "c"])
    rows["domain"] = np.resize(["t", "p", "q", "r"], 240)
    rows["object"] = np.arange(240) // 4
    rows["label"] = rng.choice(["x", "y", "z"], 60).repeat(4)
    rows["a"] += rows["label"] == "x"

    def everything_but_the_target(name):
        rows.to_csv(tmp_path / f"{name}.csv", index=False)
        study = {
            "datasets": [{"name": "table", "path": tmp_path / f"{name}.csv", "targets": ["t"]}],
            "backbones": ["mlp"],
            "methods": ["erm", {"name": "matchdg", "phase1": {"epochs": 2}}],
            "train": {"epochs": 3, "lr": {"loguniform": [1e-3, 0.3]}},
            "search": {"samples": 7, "algorithm": "optuna", "scheduler": "asha"},
            "selection": RULES[:2],
        }
        store, rest, targets = train(study, name), [], []
        for record in sorted(records(store), key=lambda record: record.finished_at):
            accuracy = record.history.metrics["accuracy"]
            targets.append([accuracy.pop(part) for part in ("target", "target_20", "target_80")])
            pooled = record.history.pooled["accuracy"]
            targets.append([pooled.pop(part) for part in list(pooled) if part.startswith("target")])
            weights = store.read(f"trials/{record.spec.id}.safetensors")
            kept = record.model_dump(include={"state", "history", "kept", "stable_features"})
            rest.append((record.spec.train, kept, weights))
        return rest, targets

    before, target_before = everything_but_the_target("plain")
    in_target = rows["domain"] == "t"
    rows.loc[in_target, "label"] = rng.permutation(rows.loc[in_target, "label"].to_numpy())
    after, target_after = everything_but_the_target("shuffled")
    assert before == after and target_before != target_after


@pytest.mark.parametrize(("before", "after"), [("target", "[target, source_2]"), ("each", "none")])
def test_a_target_held_out_another_way_replaces_its_column(train, slab, before, after):
    train(slab(methods=["erm", "rsc"]), overrides=[f"datasets.0.targets={before}"])
    changed, fresh = (
        report(train(slab(), out, overrides=[f"datasets.0.targets={after}"]).location)
        for out in ("out", "fresh")
    )
    columns = ["label", "metric", "domain", "mean"]
    pd.testing.assert_frame_equal(changed[columns], fresh[columns])


def test_a_cell_whose_leader_is_gone_finishes_its_best_stopped_trial(train, slab):
    study = slab(train={"epochs": 9, "batch_size": 128}, search={"scheduler": "asha"})
    store = train(study, overrides=["train.lr={grid: [0.1, 1e-4, 1e-7]}"])
    assert list(status(store.location).trials["state"]) == ["done", "stopped", "stopped"]
    train(study, overrides=["train.lr={grid: [1e-4, 1e-7]}"])
    assert sorted(status(store.location).trials["state"]) == ["done", "stopped"]


def test_a_damaged_preparation_is_made_again_though_its_trials_are_done(train, slab):
    study = slab(methods=[{"name": "matchdg", "phase1": {"epochs": 1}}])
    store = train(study)
    (name,) = store.ids("preparation")
    store.write(f"preparations/{name}.json", b"{")
    record = train(study).record(name, "preparation")
    assert record.state == "done" and "before its first re-match" in record.notes[0]


def test_a_space_with_one_sample_gets_a_warning(train, slab, caplog):
    train(slab(train=SEARCHED))
    assert "erm: search.samples is 1" in caplog.text


def test_only_averaged_weights_can_be_chosen(train, slab, records):
    averaged = {"epochs": 4, "batch_size": 500, "weight_averaging": True, "averaging_start": 0.5}
    (record,) = records(train(slab(train=averaged)))
    assert record.history.epoch == [3, 4]


@pytest.fixture
def regression(slab, tmp_path):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"x": rng.normal(size=300), "domain": np.resize(["p", "q", "t"], 300)})
    rows["label"] = 50 * rows["x"] + rng.normal(size=300)
    rows.to_csv(tmp_path / "rows.csv", index=False)
    table = {"name": "table", "path": tmp_path / "rows.csv", "targets": ["t"], "task": "regression"}
    return slab(datasets=[table], metrics=["rmse"])


def lowest_rmse(record):
    return min(np.mean(list(record.history.metrics["rmse"]["validation"].values()), axis=0))


def test_asha_stops_the_trials_with_the_higher_error(train, regression, records):
    grid = {"epochs": 9, "batch_size": 32, "lr": {"grid": [1e-3, 1e-7, 3e-2, 1e-6]}}
    store = train(regression | {"train": grid, "search": {"scheduler": "asha"}})
    by_rate = {record.spec.train["lr"]: record for record in records(store)}
    assert {rate for rate, record in by_rate.items() if record.state == "done"} == {1e-3, 3e-2}
    assert min(by_rate, key=lambda rate: lowest_rmse(by_rate[rate])) == 3e-2


def test_optuna_is_told_that_a_lower_error_is_better_and_divergence_worst(
    train, regression, records, monkeypatch
):
    told, tell = [], Tpe.tell
    monkeypatch.setattr(Tpe, "tell", lambda tpe, *pair: (told.append(pair), tell(tpe, *pair)))
    searched = {"epochs": 3, "batch_size": 16, "lr": {"loguniform": [1e-5, 1e5]}}
    search = {"samples": 10, "algorithm": "optuna"}
    store = train(regression | {"train": searched, "search": search})
    by_rate = {record.spec.train["lr"]: record for record in records(store)}
    ranked = [by_rate[values["train.lr"]] for values, _ in sorted(told, key=lambda pair: -pair[1])]
    errors = [lowest_rmse(record) if record.state == "done" else np.inf for record in ranked]
    assert errors == sorted(errors) and errors[1] < errors[-1] == np.inf


def test_examples_are_named_once_for_each_dataset_that_is_read(train, regression, slab):
    store = train(regression)
    (name,) = store.names("examples")
    names = pd.read_parquet(store.describe(f"examples/{name}"))["example"]
    assert names.nunique() == 300 and names[0].startswith("rows.csv")
    store.write(f"examples/{name}", b"damaged")
    train(regression)
    assert pd.read_parquet(store.describe(f"examples/{name}"))["example"].equals(names)
    assert train(slab(), "generated").names("examples") == []


def test_other_validation_domains_replace_a_row(train, digits, records):
    study = digits(backbones=["mlp"], seeds=2)
    study["datasets"][0] |= {"sources": ["30", "45"], "validation_domains": ["60"]}
    train(study)
    store = train(study, overrides=["datasets.0.validation_domains=[15]", "seeds=1"])
    assert len(records(store)) == 3 and average(store).loc["erm", "n"] == 1


def test_a_folder_runs_the_rows_of_all_its_runs_into_another(train, slab, records):
    train(slab(methods=["erm"], seeds=2))
    first = train(slab(methods=["coral"]), overrides=["train.epochs=1"])
    second = train(first.location, "second")
    assert [(r.spec.id, r.history) for r in records(second)] == [
        (r.spec.id, r.history) for r in records(first)
    ]
    assert average(second)["n"].to_dict() == {"erm": 2, "coral": 1}
