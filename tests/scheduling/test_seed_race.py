import pytest

from dgbench.harness import InputError, export, report, run, status
from dgbench.harness.results.leaderboard import Leaderboard
from dgbench.harness.scheduling.scheduler import Scheduler

SEARCHED = {"epochs": 2, "batch_size": 500, "lr": {"loguniform": [0.01, 1]}}


def average(store):
    rows = report(store.location)
    return rows.query("metric == 'accuracy' and domain == 'average'").set_index("label")


def wanting(monkeypatch, **seeds):
    monkeypatch.setattr(Leaderboard, "seeds_wanted", lambda _: seeds)


@pytest.fixture
def race(digits):
    """The constant is soon shown to be worse. The gap of `short` is smaller, and noisy."""
    short = {"name": "erm", "label": "short", "train": {"epochs": 2}}
    return digits(
        datasets=[{"name": "rotated_digits", "objects": 300, "image_size": 8}],
        backbones=["mlp"],
        methods=["erm", short, "constant"],
        train={"epochs": 4, "batch_size": 64, "lr": 0.1},
        seeds={"auto": 8},
    )


def test_only_rows_in_the_race_get_more_seeds_and_a_second_run_adds_none(race, train, tmp_path):
    plan = run(race, out=tmp_path / "out", dry_run=True).text()
    assert "9 trials: 0 already done" in plan and "up to 15 trials" in plan
    store = train(race)
    rows = average(store)
    assert rows["n"].to_dict() == {"erm": 8, "short": 8, "constant": 5}
    assert list(status(store.location).trials["state"]) == ["done"] * rows["n"].sum()
    assert not rows["missing"].any()
    for again in (race, store.location):
        plan = run(again, out=store.location, dry_run=True).text()
        assert f"{rows['n'].sum()} already done, 0 to run" in plan and "may add" not in plan
    assert average(train(store.location)).equals(rows)


def test_a_row_that_is_added_later_races_with_those_in_the_folder(race, train):
    for method in race["methods"][:2]:
        store = train(race | {"methods": [method]})
    assert average(store)["n"].to_dict() == {"erm": 3, "short": 5}
    assert average(train(store.location))["n"].to_dict() == {"erm": 8, "short": 8}


@pytest.mark.parametrize("jobs", [9, 10])
def test_an_interrupted_race_ends_as_a_whole_one(race, train, monkeypatch, tmp_path, jobs):
    race |= {"seeds": {"auto": 5}}
    whole, next_job, calls = train(race, "whole"), Scheduler.next_job, iter(range(jobs))
    with monkeypatch.context() as patch, pytest.raises(StopIteration):
        patch.setattr(Scheduler, "next_job", lambda self: (next(calls), next_job(self))[1])
        train(race)
    assert train(tmp_path / "out").ids() == whole.ids()


def test_a_report_allows_for_the_looks_that_the_race_might_have_taken(slab, train, monkeypatch):
    wanting(monkeypatch)
    study = slab(methods=["erm", "constant"])
    fixed = average(train(study | {"seeds": 3}, "fixed")).loc["constant"]
    raced = average(store := train(study | {"seeds": "auto"})).loc["constant"]
    assert raced["p"] == fixed["p"] and raced["p_holm"] == pytest.approx(min(5 * fixed["p"], 1))
    assert export(store.location, method="erm", out=f"{store.location}-model")["seed"] == 0


@pytest.mark.parametrize(
    ("method", "search"),
    [
        ("erm", {"samples": 2, "algorithm": "optuna", "scheduler": "asha"}),
        ("erm", {"samples": 2, "mode": "once"}),
        ("diwa", {"samples": 2}),
        ({"name": "matchdg", "phase1": {"epochs": 1}}, {}),
    ],
)
def test_it_decides_how_many_seeds_run_and_nothing_else(slab, train, monkeypatch, method, search):
    study = slab(methods=[method], search=search, keep_weights="winners", train=SEARCHED)
    wanting(monkeypatch, erm=4, diwa=4, matchdg=4)
    raced, fixed = train(study | {"seeds": {"auto": 4}}), train(study | {"seeds": 4}, "fixed")
    assert raced.names("trials") == fixed.names("trials")
    assert average(raced)["by_seed"].equals(average(fixed)["by_seed"])


def test_the_in_domain_reference_stays_out_of_the_race(digits, train, monkeypatch):
    wanting(monkeypatch, erm=4)
    trials = status(
        train(digits(backbones=["mlp"], seeds={"auto": 4}, in_domain=True)).location
    ).trials
    assert list(trials.groupby("label")["seed"].nunique()) == [4, 3]


def test_seeds_that_a_folder_has_stay_in_its_tables(slab, train, monkeypatch):
    wanting(monkeypatch)
    train(slab(seeds=4))
    assert average(train(slab(seeds="auto")))["n"].item() == 4


@pytest.mark.parametrize("seeds", [{"auto": 2}, {"auto": True}, {"most": 5}, "Auto"])
def test_a_wrong_spelling_is_told_the_right_one(slab, train, seeds):
    with pytest.raises(InputError, match="`auto`"):
        train(slab(seeds=seeds))
