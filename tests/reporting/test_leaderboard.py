import itertools
import json
import shutil
from pathlib import Path

import pytest

from dgbench.harness.core.errors import InputError
from dgbench.harness.core.index import Candidate, Published
from dgbench.harness.core.records import Cost, Failure, MetricFacts, StableFeatures
from dgbench.harness.reporting.api import render, report
from dgbench.harness.reporting.dataframes import trials


def rows(*folders, metric="accuracy", **options):
    """The JSON rows of one metric, by label and domain."""
    parsed = json.loads(render(*folders, format="json", **options), parse_constant=pytest.fail)
    return {(row["label"], row["domain"]): row for row in parsed if row["metric"] == metric}


def pick(row, keys):
    return tuple(row[key] for key in keys.split())


def text(*folders, **options):
    return " ".join(render(*folders, width=300, **options).split())


def test_the_average_is_taken_within_each_seed(study):
    study.row("ERM", {"a": [50, 60, 70], "b": [30, 20, 16]})
    study.row("New", {"a": [55, 67, 74], "b": [31, 25, 22]})
    table = rows(study.folder)
    assert pick(table["ERM", "a"], "mean std n") == (60, 10, 3)
    assert pick(table["ERM", "average"], "mean std n") == pytest.approx((41, 3**0.5, 3))
    assert table["New", "average"]["difference"] == pytest.approx((3 + 6 + 5) / 3)
    assert rows(study.folder, metric="worst_domain_accuracy")["ERM", "average"]["mean"] == 22


def test_one_seed_has_no_spread_and_one_target_still_has_an_average(study):
    study.row("ERM", {"a": [50]}).row("New", {"a": [55]})
    assert pick(rows(study.folder)["New", "average"], "mean std n p") == (55, None, 1, None)
    assert set(rows(study.folder, metric="source_accuracy")) == {
        (label, domain) for label in ("ERM", "New") for domain in ("s", "t", "average")
    }
    assert "±" not in text(study.folder)


def test_a_domain_named_average_is_not_the_average(study):
    study.row("ERM", {"average": [10], "average (domain)": [40], "p10": [30], "worst": [20]})
    assert {domain: row["mean"] for (_, domain), row in rows(study.folder).items()} == {
        "average (domain) (domain)": 10,
        "average (domain)": 40,
        "p10 (domain)": 30,
        "worst (domain)": 20,
        "average": 25,
        "worst": 10,
        "p10": pytest.approx(13),
    }


def test_no_average_hides_a_missing_target_or_seed(study):
    study.row("ERM", {"a": [50, 60], "b": [30, 20]})
    study.row("Easy target", {"a": [90, 90]})
    study.row("Half", {"a": [50, 60], "b": [30, None]})
    study.row("Few", {"a": [50], "b": [30]})
    table = rows(study.folder)
    assert pick(table["Easy target", "average"], "mean n reason") == (None, 0, "not run")
    assert pick(table["Half", "average"], "mean n missing") == (40, 1, 1)
    assert "40.0 (n=1)" in text(study.folder)
    assert "average of Half, Few: seed 1 (not run)" in text(study.folder)


def test_a_missing_cell_says_why(study, caplog):
    failure = Failure(message="Out of memory", advice="Lower the batch size.")
    study.row("A", {"a": [1, 1]}, record={"state": "failed", "failure": failure})
    study.row("B", {"a": [1, 1]}, record={"state": "diverged"})
    study.row("C", {"a": [None, None]})
    study.row("D", {"a": [1]})
    damaged = Path(study.folder, "trials", f"{study.index.cells[-1].candidates[0].trial}.json")
    damaged.write_text(damaged.read_text()[:50])
    table = rows(study.folder)
    reasons = [table[label, "a"]["reason"] for label in "ABCD"]
    assert reasons == ["failed", "diverged", "not run", "damaged, not run"]
    assert str(damaged) in caplog.text
    assert "A: 2 trials failed. Out of memory. Lower the batch size." in text(study.folder)
    for format in ("html", "latex", "markdown", "csv"):
        assert "diverged" in render(study.folder, format=format)


def test_rules_choose_by_what_they_may_see(study):
    study.search("ERM", 0, [(80, 70), (90, 50), (85, 60)])
    assert pick(rows(study.folder)["ERM", "a"], "mean chosen") == (50, '{"0": {"train.lr": 0.1}}')
    assert rows(study.folder, select="oracle")["ERM", "a"]["mean"] == 71.5
    assert "Held-out accuracy (%) [oracle]" in text(study.folder, select="oracle")
    assert rows(study.folder, select="leave-one-out")["ERM", "a"]["reason"] == "not planned"
    assert "add leave-one-out to the study's" in text(study.folder, select="leave-one-out")


def test_unfinished_and_unequal_searches_are_flagged(study):
    study.search("ERM", 0, [(80, 70), None])
    study.search("New", 0, [(80, 70), (81, 71), (82, 72)])
    assert [rows(study.folder)[label, "a"]["unfinished"] for label in ("ERM", "New")] == [1, 0]
    assert "70.0 †" in text(study.folder)
    assert "Unequal search budgets, in candidates per cell: 2 for ERM; 3 for New" in text(
        study.folder
    )


def test_a_single_search_costs_but_only_its_reruns_are_reported(study):
    study.search("ERM", 99, [(80, 10), (90, 20)], role="search")
    for seed in (0, 1):
        study.record(f"rerun{seed}", {"a": 50 + seed})
        study.cell("ERM", seed, [Candidate(trial=f"rerun{seed}", rule="source-val")], role="rerun")
    assert pick(rows(study.folder)["ERM", "a"], "mean n trials unfinished") == (50.5, 2, 4, False)
    assert "Searched once" in text(study.folder)
    assert rows(study.folder, select="oracle")["ERM", "a"]["reason"] == "not planned"


def test_a_rerun_without_a_winner_says_what_became_of_its_search(study):
    study.record("only", {"a": 0}, state="diverged")
    study.cell("ERM", 99, [Candidate(trial="only")], role="search")
    study.cell("ERM", 0, [], role="rerun")
    assert rows(study.folder)["ERM", "a"]["reason"] == "diverged"


def test_a_shared_preparation_is_charged_once_to_each_row(study):
    cost = Cost(seconds=100, examples_seen=5000, gpus=0.5)
    study.record("shared", {}, role="preparation", cost=cost, notes=["Kept x1."])
    for label in ("A", "B"):
        for seed in (0, 1):
            study.record(f"{label}{seed}", {"a": 50})
            study.cell(label, seed, [Candidate(trial=f"{label}{seed}", preparations=["shared"])])
    for label in ("A", "B"):
        row = rows(study.folder)[label, "average"]
        assert pick(row, "trials examples_seen device_seconds") == (2, 5200, 54)
    assert text(study.folder).count("Kept x1.") == 1


def test_a_copy_of_a_folder_adds_nothing(study, tmp_path):
    study.row("ERM", {"a": [50, 60]})
    shutil.copytree(study.folder, tmp_path / "copy")
    both, one = report(study.folder, tmp_path / "copy", study.folder), report(study.folder)
    paths = ["finding", "export_command"]
    assert both.drop(columns=paths).equals(one.drop(columns=paths))


def test_one_trial_with_two_sets_of_figures_gives_two_rows_in_any_order(new_study):
    before, copy, after = (
        new_study(name).row("ERM", {"a": [figure, 60]}).row("Same", {"a": [1, 2]}).folder
        for name, figure in (("before", 50), ("copy", 50), ("later", 70))
    )
    for folders in itertools.permutations([before, copy, after]):
        means = {label: row["mean"] for (label, d), row in rows(*folders).items() if d == "a"}
        assert means == {"ERM (before)": 55, "ERM (later)": 65, "Same": 1.5}
    assert "ERM (before), ERM (later): their folders hold the same trial" in text(after, before)


def test_a_point_under_two_ids_is_one_sample(new_study):
    one, two = new_study("one"), new_study("two")
    two.record("new id", {"a": 50})
    for study, trial in ((one, "old id"), (two, "new id")):
        study.cell("ERM", 0, [Candidate(trial=trial, values={"train.lr": 1})])
    assert pick(rows(one.folder, two.folder)["ERM", "a"], "mean unfinished") == (50, False)


def test_the_rerun_of_the_joint_searchs_winner_is_reported(new_study):
    folders = []
    for name, draws in (("few", [(80, 0)]), ("more", [(80, 0), (90, 0)])):
        study, winner = new_study(name), {"train.lr": (len(draws) - 1) / 10}
        study.search("ERM", 99, draws, role="search")
        study.record(name, {"a": 10 * len(draws)}, validation=100 - len(draws))
        study.cell(
            "ERM", 0, [Candidate(trial=name, values=winner, rule="source-val")], role="rerun"
        )
        folders.append(study.folder)
    assert [rows(*order)["ERM", "a"]["mean"] for order in (folders, folders[::-1])] == [20, 20]
    assert trials(*folders).query("chosen and seed == 0")["id"].tolist() == ["more"]


def test_a_merge_follows_its_own_seeds_search(study):
    for seed, draws in enumerate([[(80, 1), (90, 2)], [(80, 1), None]]):
        study.search("Soup", seed, draws, role="search")
    record = study.record("merged", {"a": 50})
    record.spec.members = ["x", "y"]
    study.store.save_record(record)
    merge = Candidate(trial="merged", rule="source-val")
    study.cell("Soup", 0, [merge], role="rerun", merges=True)
    assert pick(rows(study.folder)["Soup", "a"], "mean unfinished") == (50, False)
    study.cell("Soup", 1, [], role="rerun", merges=True)
    shown = text(study.folder)
    assert "a merge of 2 trials" in shown and "Soup: a merge of the trials of each seed's" in shown
    assert "Searched once" not in shown


def test_folders_add_seeds_targets_and_finished_trials(new_study):
    one = new_study("one").row("ERM", {"a": [50, None]})
    two = new_study("two").row("ERM", {"a": [60, 70]}, first_seed=1).row("ERM", {"b": [1, 2, 3]})
    assert pick(rows(one.folder, two.folder)["ERM", "average"], "mean n trials") == (31, 3, 6)


@pytest.mark.parametrize(
    ("difference", "title"),
    [
        ({"data_key": "other"}, "dataset"),
        ({"sources": ["s"]}, "dataset"),
        ({"backbone_key": "other"}, "backbone"),
        ({"settings_key": "other"}, "label"),
    ],
)
def test_unlike_results_are_never_pooled(new_study, difference, title):
    one = new_study("one").row("ERM", {"a": [50]})
    two = new_study("two", **difference).row("ERM", {"a": [70]}, first_seed=1)
    table = report(one.folder, two.folder).query("metric == 'accuracy' and domain == 'a'")
    assert list(table["mean"]) == [50, 70]
    assert [name.split()[-1] for name in table[title]] == ["(one)", "(two)"]


def test_targets_held_out_together_are_not_pooled_with_those_held_out_alone(new_study):
    alone, together = new_study(name="alone").row("ERM", {"a": [50]}), new_study(name="together")
    together.record("both", {"a": 10, "b": 20})
    together.cell("ERM", 1, [Candidate(trial="both")], targets=["a", "b"])
    table = report(alone.folder).query("metric == 'accuracy' and domain == 'average'")
    assert dict(table[["dataset", "mean"]].values) == {"toy (alone)": 50, "toy (together)": 15}


def test_the_summary_averages_only_complete_rows(study):
    study.row("ERM", {"a": [50, 60]}).row("ERM", {"a": [10, 20]}, dataset="hard")
    study.row("New", {"a": [70, 80]})
    table = render(study.folder, format="markdown").partition("## Summary")[2]
    assert "| ERM | 55.0 ± 7.1 | 15.0 ± 7.1 | 35.0 ± 7.1 |" in table
    assert "| not run | not run |" in table


def test_group_metrics_stand_beside_the_average(study):
    record = study.record("only", {"s": 90, "t": 70})
    record.history.metrics["worst_group_accuracy"] = {"target": {"test": [40, 0]}}
    record.history.metrics["weighted_accuracy"] = {"target": {"test": [88, 0]}}
    study.store.save_record(record)
    study.cell("ERM", 0, [Candidate(trial="only")], targets=[])
    assert rows(study.folder, metric="worst_group_accuracy")["ERM", "average"]["mean"] == 40
    markdown = render(study.folder, format="markdown")
    assert "| Method | s | t | Average | Worst group | Weighted |" in markdown
    assert "| ERM | 90.0 | 70.0 | 80.0 | 40.0 | 88.0 |" in markdown


def test_stable_features_come_with_their_pool_and_a_low_rank_wins(study):
    for label, rank in (("ERM", 30), ("New", 5)):
        scored = StableFeatures(
            **{"overlap": 20, "top10_overlap": 50, "mean_rank": rank, "candidates": 200},
            **{"chance_overlap": 0.5, "chance_top10_overlap": 5, "chance_mean_rank": 99.5},
            **{"layer": "logits", "split": "train"},
        )
        study.row(label, {"a": [50]}, record={"stable_features": scored})
    study.row("Other", {"a": [50]})
    table = rows(study.folder, metric="mean_rank")
    assert [pick(row, "mean best chance reason") for row in table.values()] == [
        (30, False, 99.5, None),
        (5, True, 99.5, None),
        (None, False, None, "not recorded"),
    ]
    assert "logits, train split, among 200 candidates per class" in text(study.folder)


def test_published_figures_stand_beside_their_own_dataset(study):
    figures = {"ERM": 57.6, "Best prior": 61}
    study.index.published = [Published(source="Doe 2020", figures=figures, dataset="toy")]
    study.row("ERM", {"a": [50]}).row("ERM", {"a": [50]}, dataset="other")
    table = report(study.folder).dropna(subset="published")
    assert table[["dataset", "domain", "published"]].values.tolist() == [["toy", "average", 57.6]]
    assert "Published: Doe 2020. It also gives Best prior 61.0." in text(study.folder)


def test_trials_of_earlier_settings_are_counted_and_left_out(study):
    study.row("ERM", {"a": [50]}).record("earlier", {"a": 99})
    assert rows(study.folder)["ERM", "a"]["mean"] == 50
    assert "no study now asks for them: 1." in text(study.folder)


def test_the_baseline(study):
    study.row("Plain", {"a": [50]}, method="erm").row("MatchDG", {"a": [57]})
    assert rows(study.folder)["MatchDG", "a"]["difference"] == 7
    assert rows(study.folder, baseline="MatchDG")["Plain", "a"]["difference"] == -7
    with pytest.raises(InputError, match="Did you mean 'MatchDG'"):
        report(study.folder, baseline="MachDG")


def test_bad_input_is_named(study, tmp_path):
    with pytest.raises(InputError, match=r"no folder .*absent"):
        report(tmp_path / "absent")
    with pytest.raises(InputError, match="holds no results"):
        report(tmp_path)
    with pytest.raises(InputError, match="Did you mean 'oracle'"):
        report(study.folder, select="orcale")


@pytest.mark.parametrize("names", ["xy", "yx"])
def test_a_point_under_two_ids_keeps_its_leave_one_out_trials(new_study, names):
    one, two = map(new_study, names)
    extra = one.record("extra", {})
    extra.history.metrics["accuracy"]["left_out"] = {"s": [1, 2]}
    one.store.save_record(extra)
    for study, trial, left_out in ((one, "old id", {"s": "extra"}), (two, "new id", {})):
        study.record(trial, {"a": 50})
        study.cell("ERM", 0, [Candidate(trial=trial, left_out=left_out)])
    found = rows(one.folder, two.folder, select="leave-one-out")["ERM", "a"]
    assert pick(found, "mean trials") == (51, 2)


def test_trials_of_both_formats_are_chosen_among_on_one_scale(study):
    metric = "worst_group_accuracy"
    facts = {metric: MetricFacts(title=metric, validation_over="worst")}
    for trial, figures, known in (("old", (10, 70), {}), ("new", (20, 80), facts)):
        record = study.record(trial, dict(zip("ab", figures, strict=True)), metric_facts=known)
        record.history.metrics[metric] = record.history.metrics["accuracy"]
        record.spec.train["validation_metric"] = metric
        study.store.save_record(record)
    study.cell("ERM", 0, [Candidate(trial="old"), Candidate(trial="new")], ["a", "b"])
    assert rows(study.folder, select="oracle")["ERM", "average"]["mean"] == 51.5


def test_rows_and_datasets_are_chosen_and_ordered_but_tested_as_a_whole(study):
    for dataset in ("toy", "second", "third"):
        for i, label in enumerate(["ERM", "A", "B", "C"]):
            study.row(label, {"a": [50.1 + 4 * i, 52.1 + 5 * i, 51.1 + 4 * i]}, dataset=dataset)
    whole = report(study.folder).set_index(["dataset", "label", "metric", "domain"])
    options = {"rows": ["C", "A"], "datasets": ["third", "toy"]}
    part = report(study.folder, **options).set_index(whole.index.names)
    assert list(dict.fromkeys(key[:2] for key in part.index)) == [
        (dataset, label) for dataset in ("third", "toy") for label in "CA"
    ]
    assert part["p_holm"].equals(whole.loc[part.index, "p_holm"]) and part["p_holm"].notna().any()
    table = render(study.folder, format="markdown", table="summary", **options)
    assert "| Method | third, net | toy, net | Average |" in table and "4 of 8 rows." in table
    assert "| B |" not in render(study.folder, format="markdown", **options)
    for wrong, meant in ({"rows": ["ERN"]}, "ERM"), ({"datasets": ["thrid"]}, "third"):
        with pytest.raises(InputError, match=f"Did you mean '{meant}'"):
            report(study.folder, **wrong)
