import json

import numpy as np
import pytest

from dgbench.harness.core.errors import InputError
from dgbench.harness.core.hashing import digest
from dgbench.harness.core.index import Candidate
from dgbench.harness.core.metric import ModelOutputs
from dgbench.harness.core.records import History, MatchQuality, ModelCard
from dgbench.harness.metrics.predictions import Predictions
from dgbench.harness.reporting.api import render, report
from dgbench.harness.results.store.predictions import encode_predictions

FORMATS = ["terminal", "markdown", "latex", "html", "csv", "json"]


def classify(study, label, accuracies, size=2000, **fields):
    """A seed for each accuracy. Every fourth label is `y`, so a constant gets 75%."""
    labels, places = (np.arange(2 * size) % 4 == 0).astype(int), np.arange(2 * size)
    for seed, accuracy in enumerate(accuracies):
        rng, trial = np.random.default_rng([seed, *label.encode()]), digest([label, seed])
        is_right = np.tile(rng.permutation(size) < round(size * accuracy / 100), 2)
        said, sure = np.where(is_right, labels, 1 - labels), np.ones(2 * size, np.float32)
        is_held_out = (places < size).astype(int)
        tags = places, 2 * is_held_out, is_held_out, places
        outputs = ModelOutputs(said, sure, sure * is_right)
        content = encode_predictions(
            Predictions(["x", "y"], [], ["s", "a"], *tags, labels, outputs)
        )
        record = study.record(trial, {"a": accuracy}, kept=0)
        study.store.write_artifact(record, "predictions", content)
        study.store.save_record(record)
        study.cell(label, seed, [Candidate(trial=trial)], **fields)


def text(study, **options):
    return " ".join(render(study.folder, width=300, **options).split())


def main_rows(study, **options):
    rows = report(study.folder, **options).query("metric == 'accuracy' and domain == 'average'")
    return rows.set_index("label")


def test_every_format_says_who_leads_and_warns_of_a_row_at_chance(study):
    for label, accuracies in (
        ("ERM", [80, 81, 82]),
        ("New", [90, 91.5, 91.5]),
        ("Lost", [74, 76, 75]),
    ):
        classify(study, label, accuracies)
    for format in FORMATS:
        shown = text(study, format=format).replace("\\%", "%")
        assert "New has the highest accuracy, 91.0%. It is better than ERM, by 10.0 points" in shown
        assert (
            "Not shown to beat giving every example the same answer, which scores 75.0%: Lost."
            in shown
        )
    assert text(study).startswith("toy, net: Use New. It beats ERM on a.")
    assert set(main_rows(study)["tested_on"]) == {"seeds and test set"}


def test_equal_gaps_on_two_seeds_of_a_small_test_set_are_no_finding(new_study):
    stored, old = new_study("stored"), new_study("old")
    for label, accuracies in (("ERM", [86, 88]), ("New", [92, 94])):
        classify(stored, label, accuracies, size=50)
        old.row(label, {"a": accuracies})
    for study in (stored, old):
        row = main_rows(study).loc["New"]
        assert row["verdict"] == "can't tell" and row["difference_low"] < 0


def test_a_round_accuracy_is_not_taken_for_a_tiny_test_set(study):
    card = ModelCard(classes=[*"xy"], kind="rows", shape=[1])
    for label, accuracies in (("Perfect", [100, 100, 100]), ("ERM", [70.1, 70.3, 69.9])):
        for seed, accuracy in enumerate(accuracies):
            record = study.record(f"{label}{seed}", {"a": accuracy}, model=card)
            record.history.metrics["accuracy"]["target"]["a"] = [accuracy] * 2
            study.store.save_record(record)
            study.cell(label, seed, [Candidate(trial=record.spec.id)])
        assert "beat guessing" not in text(study)
    row = main_rows(study).loc["Perfect"]
    binomial = 100 * (0.701 * 0.299 / 1000) ** 0.5
    assert row["difference_high"] - row["difference"] == pytest.approx(1.96 * binomial, rel=0.02)


def test_a_tiny_test_set_is_pointed_out(study):
    classify(study, "ERM", [100, 100], size=8)
    assert "The test set holds only about 8 independent" in text(study)


def test_no_leader_is_named_when_all_are_at_chance(new_study):
    stored, old = new_study("stored"), new_study("old")
    card = ModelCard(classes=[*"wxyz"], kind="rows", shape=[1])
    for label, gain in (("ERM", 0), ("New", 0.7)):
        classify(stored, label, [74 + gain, 75.5 + gain])
        old.row(label, {"a": [25.1 + gain, 24.3 + gain]}, record={"model": card})
    assert "Use none of these. No method is shown to beat giving every example" in text(stored)
    assert "Use none of these. No method is shown to beat guessing" in text(old)
    assert "dgbench export" not in text(stored) + text(old)


def test_a_strong_row_is_not_at_chance_for_want_of_seeds(study):
    classify(study, "ERM", [85, 99])
    assert "beat giving" not in text(study)


def test_a_gap_beyond_the_test_set_asks_for_no_seeds_and_a_margin_makes_it_the_same(study):
    study.row("ERM", {"a": [80.1, 80.2, 80.3]}).row("New", {"a": [80.3, 80.3, 80.6]})
    assert main_rows(study).loc["New", "test_set_too_small"]
    assert "The test set is too small to settle New" in text(study) and "auto" not in text(study)
    assert "whose lead of 0.2 points is within the margin" in text(study, margin=5)
    assert "It is the same as ERM within 5 points" in text(study, margin=5)


def test_a_lead_that_rests_on_seeds_that_the_baseline_lacks_says_so(study):
    study.row("ERM", {"a": [50.1, 50.2, 50.3, None]}).row("New", {"a": [40.1, 40.3, 40.2, 98]})
    assert "worse than ERM: its lead is -10.0 points on the 3 seeds that both have" in text(study)


@pytest.mark.parametrize("margin", [0, -1, float("nan"), float("inf")])
def test_a_margin_must_be_above_nothing(study, margin):
    with pytest.raises(InputError, match="--margin is"):
        report(study.row("ERM", {"a": [50]}).folder, margin=margin)


def test_the_best_is_bold_and_a_tie_has_a_quieter_mark(study):
    study.row("ERM", {"a": [50, 60]}).row("New", {"a": [58, 56]})
    assert "| ERM | *55.0 ± 7.1* |\n| New | **57.0 ± 1.4** |" in render(
        study.folder, format="markdown"
    )
    assert r"\underline{55.0}" in text(study, format="latex")
    assert "ERM 55.0 ± 7.1 ~ New 57.0 ± 1.4 *" in text(study)


def test_warnings_of_short_and_unequal_training(study):
    for label, scores, steps in (("ERM", [60, 80, 80, 80.1], 400), ("Slow", [50, 60, 70, 75], 100)):
        record = study.record(label, {"a": 50})
        curves = {"accuracy": {"target": {"a": scores}, "validation": {"s": scores}}}
        marks = [steps * i // 4 for i in range(1, 5)]
        record.history = History(step=marks, score=scores, metrics=curves)
        record.spec.train["steps"] = steps
        study.store.save_record(record)
        study.cell(label, 0, [Candidate(trial=label)])
    assert "Still improving on validation when training ended: Slow." in text(study)
    assert "Unequal training budgets: 400 steps for ERM; 100 steps for Slow." in text(study)


def test_a_verdict_on_an_unfinished_search_says_so(study):
    study.row("ERM", {"a": [50]}).search("New", 0, [(80, 60), None])
    assert "Warning: Searches are unfinished, so these rows may change: New." in text(study)


def test_a_wider_range_is_advised_only_where_validation_rises_to_the_edge(study):
    searches = {
        "Rising": [[70, 75, 80], [70, 75, 80], [70, 80, 75]],
        "Once": [[70, 75, 80], [70, 80, 75], [70, 80, 75]],
        "Flat": [[80, 80.1, 80.2]] * 3,
        "Erratic": [[79, 70, 80]] * 3,
        "Zero": [[80, 75, 70]] * 3,
    }
    for label, seeds in searches.items():
        for seed, scores in enumerate(seeds):
            study.search(label, seed, [(score, 50) for score in scores])
    assert "edge of what they tried: the highest train.lr for Rising. A wider" in text(study)


def test_the_worst_domain_is_named_and_the_drop_is_shown(study):
    study.row("ERM", {"a": [50], "b": [70]})
    assert "The worst domain is a." in text(study)
    study.row("New", {"a": [90], "b": [80]})
    shown = render(study.folder, format="markdown")
    assert "orst domain" not in shown  # the reader sees which it is
    assert "| Drop |" in shown and "| 30.0 |\n" in shown and "| 5.0 |\n" in shown
    study.row("ERM", {name: [95] for name in "cdefg"}).row("New", {name: [95] for name in "cdefg"})
    assert "| **80.0** | b |" in render(study.folder, format="markdown")


def test_the_study_can_rank_by_the_worst_domain(new_study):
    study = new_study(headline_over="worst")
    study.row("ERM", {"a": [40], "b": [90]}).row("Even", {"a": [55], "b": [56]})
    assert "Even has the highest worst-domain accuracy, 55.0%" in text(study)
    assert "Worst against ERM" in text(study)


def test_labels_that_differ_only_in_case_share_a_row_of_the_summary(study):
    study.row("ERM", {"a": [50]}).row("erm", {"a": [10]}, dataset="hard")
    assert "| ERM | 50.0 | 10.0 | 30.0 |\n\n" in render(study.folder, format="markdown")
    study.row("erm", {"a": [52]})  # now one table has both, so they are two
    assert "| ERM | 50.0 | not run | not run |" in render(study.folder, format="markdown")


def test_what_a_row_had_that_others_lack_stands_beside_it(study):
    study.row("ERM", {"a": [50]}).row("DFR", {"a": [60]}, disclosures=["fits_on_validation"])
    for format in ("terminal", "markdown", "latex"):
        shown = text(study, format=format)
        assert shown.count("DFR (v)") >= 3 and "(v) Fitted on validation data" in shown
    assert json.loads(text(study, format="json"))[-1]["disclosures"] == "fits_on_validation"


def test_the_table_of_matches_has_only_the_rows_that_make_them(study):
    quality = MatchQuality(true_matches=None, examples_used=62.5)
    study.row("ERM", {"a": [50]}).row("New", {"a": [60]}, record={"match_quality": quality})
    shown = render(study.folder, format="markdown")
    assert "| Method | Used (%) |\n| :-- | --: |\n| New | 62.5 |\n\n" in shown


def test_many_rows_are_put_best_first(study):
    for i in range(13):
        study.row(f"M{i}", {"a": [i]})
    assert list(main_rows(study).index[:2]) == ["M12", "M11"]


def test_a_mark_that_most_rows_would_carry_becomes_a_note(study):
    for i, label in enumerate(["ERM", "A", "B", "C"]):
        study.row(label, {name: [50.1 + i, 60.1, 55.1 - i] for name in "ab"})
    study.row("Top", {name: [59.1, 53.1, 56.1] for name in "ab"})
    study.row("Poor", {name: [10.1, 10.3, 10.2] for name in "ab"})
    shown = text(study, table="held-out")
    assert "~" not in shown and "No row can be told from the best in Average, except Poor." in shown
