import pytest
from typer.testing import CliRunner

from dgbench.harness import InputError
from dgbench.harness.cli import app
from dgbench.harness.core.hashing import digest
from dgbench.harness.core.index import Candidate
from dgbench.harness.reporting.api import render, report


def search(study, label, seed, draws, algorithm="grid", **fields):
    """One cell of (values, validation, held-out accuracy) draws."""
    candidates = [Candidate(trial=digest([label, seed, draw]), values=draw[0]) for draw in draws]
    for candidate, (_, validation, held_out) in zip(candidates, draws, strict=True):
        study.record(candidate.trial, {"a": held_out}, validation)
    study.cell(label, seed, candidates, algorithm=algorithm, **fields)


def averages(study, **options):
    rows = report(study.folder, **options).query("metric == 'accuracy' and domain == 'average'")
    return rows.set_index("label")


@pytest.fixture
def grid(study):
    study.row("ERM", {"a": [50, 52]})
    for seed in (0, 1):
        draws = [(10, 0.1, 80, 40), (10, 0.2, 70, 95), (2, 0.1, 85, 95), (2, 0.2, 90, 60)]
        points = [({"method.penalty": p, "train.lr": lr}, v, h + seed) for p, lr, v, h in draws]
        search(study, "CORAL", seed, points)
    return study


def test_each_value_chooses_the_other_settings_by_validation(grid):
    rows = averages(grid, by="penalty")
    assert list(rows["mean"].items()) == [
        ("ERM", 51),
        ("CORAL (penalty=2)", 60.5),
        ("CORAL (penalty=10)", 40.5),
    ]
    assert list(rows["difference"][1:]) == [9.5, -10.5]
    assert list(rows["by_value"][1:]) == ["2", "10"] and set(rows["by"]) == {"method.penalty"}
    assert list(rows["trials"]) == [2, 4, 4] and not rows["unfinished"].any()
    assert set(averages(grid, by="penalty", baseline="CORAL")["baseline"]) == {"CORAL (penalty=2)"}


@pytest.mark.parametrize("format", ["terminal", "markdown", "latex", "html", "csv", "json"])
def test_every_format_has_the_ablation(grid, format):
    text = render(grid.folder, format=format, by="train.lr", width=120)
    assert "CORAL (lr=0.1)" in text and "CORAL (lr=0.2)" in text


def test_draws_from_a_range_are_grouped_so_that_every_seed_has_each_group(study):
    for seed, rates in enumerate([(0.1, 0.2, 0.7), (0.3, 0.8, 0.9)]):
        search(study, "ERM", seed, [({"train.lr": lr}, lr, 100 * lr) for lr in rates], "random")
    rows = averages(study, by="lr")
    assert rows["mean"].to_dict() == {"ERM (lr=0.1 to 0.3)": 25, "ERM (lr=0.7 to 0.9)": 80}


def test_a_search_that_ran_once_is_shown_in_place_of_its_reruns(study):
    draws = [({"train.optimizer": "sgd"}, 80, 1), ({"train.optimizer": ["a", 1]}, 90, 2)]
    search(study, "ERM", 9, draws, role="search")
    search(study, "ERM", 0, draws[1:], role="rerun")
    rows = averages(study, by="optimizer")
    assert rows["mean"].to_dict() == {"ERM (optimizer=sgd)": 1, "ERM (optimizer=['a', 1])": 2}
    shown = render(study.folder, by="optimizer", format="markdown")
    assert (
        "mode set to per_seed" in shown
        and "dgbench run" not in shown
        and "dgbench export" not in shown
    )


def test_a_setting_that_was_not_searched_is_refused(grid, new_study):
    with pytest.raises(InputError, match=r"Did you mean 'method\.penalty'"):
        report(grid.folder, by="method.penalti")
    search(grid, "Two", 0, [({"method.phase1.lr": 1}, 1, 1)])
    with pytest.raises(InputError, match=r"fits method\.phase1\.lr and train\.lr"):
        report(grid.folder, by="lr")
    with pytest.raises(InputError, match="searched no setting"):
        report(new_study("fixed").row("ERM", {"a": [1]}).folder, by="lr")


def test_two_settings_give_a_two_factor_table(grid):
    rows = averages(grid, by=["penalty", "lr"])
    assert rows.loc["CORAL (penalty=10, lr=0.2)", "mean"] == 95.5 and len(rows) == 5
    assert rows.loc["CORAL (penalty=10, lr=0.2)", "by_value"] == "10, 0.2"
    arguments = [grid.folder, "--by", "penalty", "--by", "lr", "--format", "csv", "--table"]
    for words, expected in {
        "by held-out": ["CORAL,2,95.5,0.7,60.5,0.7", "CORAL,10,40.5,0.7,95.5,0.7"],
        "by validation": ["CORAL,2,85.0,0.0,90.0,0.0", "CORAL,10,80.0,0.0,70.0,0.0"],
    }.items():
        heading, *lines = CliRunner().invoke(app, ["report", *arguments, words]).output.splitlines()
        assert heading == "Method,penalty,lr=0.1,lr=0.1 ±,lr=0.2,lr=0.2 ±" and lines == expected
    assert len(averages(grid, by=["penalty", "lr"], rows=["CORAL"])) == 4
