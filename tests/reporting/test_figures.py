"""What the page's figures and its further tables hold, and their files."""

import io
import json
import math
import re
import shutil
import subprocess
from datetime import UTC, datetime
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from sklearn.metrics import confusion_matrix

from dgbench.harness import InputError, figures
from dgbench.harness.core.hashing import digest
from dgbench.harness.core.index import Candidate
from dgbench.harness.core.records import History, ModelCard, Regions
from dgbench.harness.reporting.api import render
from dgbench.harness.reporting.figures import axes, charts, plots, vega
from dgbench.harness.reporting.figures.style import Style
from dgbench.harness.reporting.report import read_reports
from dgbench.harness.reporting.sections import CHAPTERS
from dgbench.harness.reporting.tables import mistakes
from dgbench.harness.results.store import examples_file


def drawn(study, kind):
    (report,) = read_reports([study.folder])
    own = (one for chapter in CHAPTERS.values() for one in chapter if one.kind == "figures")
    cards = (card for section in own for card in section.cards(report, report.boards[0]))
    return next(card.figures for card in cards if card.kind == kind)


def values(figure, *columns):
    return [tuple(row[column] for column in columns) for row in figure["data"]["values"]]


def axis(figure, channel):
    return figure["layer"][0]["encoding"][channel]["scale"]


def texts(svg):
    return set(ElementTree.fromstring(svg).itertext())


def table(study, words):
    return json.loads(render(study.folder, format="json", table=words))


def test_curves_are_the_mean_of_the_chosen_trials_and_ring_the_chosen_step(study):
    study.search("ERM", 0, [(80, 99), (90, 50)])
    study.search("ERM", 1, [(90, 60), (80, 99)])
    held_out, _, loss = drawn(study, "curves")
    assert values(held_out, "x", "y", "chosen") == [(10, 55, True), (200, 56, False)]
    assert values(loss, "x", "y") == [(10, 0.5)]
    low, high = axis(held_out, "y")["domain"]
    assert 10 <= high - low < 12  # convergence shows, and noise looks flat


def test_the_budget_curve_is_only_for_whole_random_searches(study):
    draws = [(80, 70), (90, 50)]
    study.search("Random", 0, draws)
    study.search("Optuna", 0, draws, algorithm="optuna")
    study.search("Halving", 0, draws, scheduler="asha")
    study.search("Unfinished", 0, [*draws, None])
    (chart,) = drawn(study, "budget")
    assert values(chart, "method", "x", "y") == [("Random", 1, 60), ("Random", 2, 50)]


def test_many_trials_are_sampled(study, monkeypatch):
    monkeypatch.setattr(plots, "MOST_DOTS", 3)
    monkeypatch.setattr(plots, "FEWEST_DOTS", 3)
    study.search("ERM", 0, [(80 + i, 50 + i) for i in range(5)])
    (chart,) = drawn(study, "validation")
    assert chart["title"].startswith("A sample")
    assert values(chart, "x", "y") == [(80, 50), (82, 52), (84, 54)]


def test_each_setting_is_set_against_the_mean_of_the_trials_that_share_a_draw(study):
    for seed in (0, 1):
        draws = {(0.001, "sgd"): 50 + seed, (0.1, "adam"): 70 + 3 * seed}
        candidates = []
        for (lr, optimizer), held_out in draws.items():
            study.record(trial := digest([seed, lr]), {"a": held_out}, validation=held_out + 10)
            candidates.append(Candidate(trial=trial, values={"lr": lr, "optimizer": optimizer}))
        study.cell("ERM", seed, candidates, algorithm="grid")
    source, held_out, _, named = drawn(study, "settings")
    assert values(source, "x", "y") == [(0.001, 60.5), (0.1, 81.5)]
    assert axis(source, "x")["type"] == "log"
    assert values(held_out, "x", "y") == [(0.001, 50.5), (0.1, 71.5)]
    assert dict(values(named, "x", "y")) == {"sgd": 50.5, "adam": 71.5}
    trials = [(t["Seed"], t["lr"], t["Held out"], t["State"]) for t in table(study, "trials")]
    assert trials[2:] == [(1, 0.001, 51, "done"), (1, 0.1, 73, "chosen")]


def test_a_far_outlier_does_not_squeeze_the_other_differences(study):
    for label, mean in {"ERM": 80, "A": 81, "B": 79, "C": 82, "Constant": 10}.items():
        study.row(label, {"a": [mean]})
    (forest,) = drawn(study, "difference")
    assert axis(forest, "x")["domain"] == pytest.approx([-1, 2], abs=0.2)
    assert values(forest, "method", "text", "shape")[-1] == ("Constant", "-70.0", "triangle-left")


def test_decision_regions_are_drawn_the_right_way_up_with_a_key(study):
    points = [(1.0, 7.5, 1, "a")]
    regions = Regions(axes=["x", "y"], extent=[0, 4, 0, 10], grid=["00", "10"], points=points)
    model = ModelCard(classes=["cat", "dog"], kind="rows", shape=[2])
    study.record("only", {"a": 50}, regions=regions, model=model)
    study.cell("ERM", 0, [Candidate(trial="only")])
    (plane,) = drawn(study, "regions")
    assert (0, 2, 5, 10, "class dog") in values(plane, "x", "x2", "y", "y2", "label")  # top left
    assert values(plane["layer"][1], "x", "y", "label", "part") == [
        (1, 7.5, "class dog", "held out")
    ]
    (svg,) = figures(study.folder, format="svg", figure="regions").values()
    assert b"class dog" in svg and b"held out" in svg


def test_classes_and_confusions_are_scikit_learns(study):
    rng, seen = np.random.default_rng(0), {"a": [], "b": []}
    for seed in range(2):
        answers = {d: [(*rng.integers(3, size=2), 0.5) for _ in range(40)] for d in seen}
        study.classify("ERM", seed, answers)
        seen = {domain: seen[domain] + answers[domain] for domain in seen}
    for matrix, recalls in zip(drawn(study, "confusion"), table(study, "recall"), strict=True):
        labels, said, _ = zip(*seen[recalls["Target"]], strict=True)
        expected = 100 * confusion_matrix(labels, said, normalize="true")
        assert np.allclose(np.reshape(values(matrix, "share"), (3, 3)), expected)
        assert matrix["title"] == f"On {recalls['Target']}"
        assert np.allclose([recalls[name] for name in ("cat", "dog", "eel")], expected.diagonal())


def test_of_many_classes_the_hardest_are_shown(study, monkeypatch):
    monkeypatch.setattr(mistakes, "MOST_CLASSES", 2)
    study.classify("ERM", 0, {"a": [(0, 0, 1), (1, 0, 1), (1, 1, 1), (2, 1, 1)]})
    (matrix,) = drawn(study, "confusion")
    assert values(matrix, "label", "prediction", "share") == [
        *[("dog", "dog", 50), ("dog", "eel", 0), ("dog", "(others)", 50)],
        *[("eel", "dog", 100), ("eel", "eel", 0), ("eel", "(others)", 0)],
    ]
    assert table(study, "recall") == [{"Method": "ERM", "Target": "a", "dog": 50, "eel": 0}]


def test_the_leaders_mistakes_on_every_seed_come_before_one_seeds_accident(study):
    right = [(0, 0, 1.0)] * 3
    for seed, first in enumerate([(0, 1, 1.0), (0, 0, 1.0)]):
        study.classify("Best", seed, {"a": [first, (1, 2, 0.75), *right]})
        study.classify("Worse", seed, {"a": [(0, 1, 1.0)] * 5})
    # Generated data has other examples on each seed, so there only the first seed counts.
    assert [row["Example"] for row in table(study, "mistakes of Best")] == ["0", "1"]
    study.store.write(examples_file(""), pd.DataFrame({"example": list("vwxyz")}).to_parquet())
    assert [list(row.values()) for row in table(study, "mistakes of Best")] == [
        ["w", "a", "dog", "eel", 75, 2],
        ["v", "a", "cat", "dog", 50, 1],
    ]


def test_a_regression_has_its_largest_errors(study):
    for seed in (0, 1):
        study.fit("ERM", seed, {"a": [1, 2, 3]}, {"a": [1, 10 + 2 * seed, 2]})
    study.store.write(examples_file(""), pd.DataFrame({"example": list("xyz")}).to_parquet())
    found = [list(row.values())[2:] for row in table(study, "largest errors")]
    assert found == [[2, 11, 9], [3, 2, 1]]
    assert values(drawn(study, "predictions")[0], "x", "y") == [(1, 1), (2, 10), (3, 2)]


def test_the_page_says_when_and_with_what(study):
    for day, version in ((3, "2.9"), (5, "2.11")):
        time = datetime(2025, 1, day, 12, tzinfo=UTC)
        fields = {"started_at": time, "finished_at": time, "versions": {"torch": version}}
        study.row("ERM", {"a": [50]}, first_seed=day, record=fields)
    page = render(study.folder, format="html")
    assert "2025-01-03 12:00 to 2025-01-05 12:00 UTC" in page and "torch <small>2.9, 2.11" in page


def test_one_table_is_picked_by_words_of_its_title(study):
    study.row("ERM", {"a": [50, 53]}).row("ERM", {"a": [1, 2]}, dataset="other", data_key="o")
    with pytest.raises(InputError, match=r"(?s)2 tables fit.*held-out-accuracy-other-net"):
        render(study.folder, table="held-out")
    text = render(study.folder, format="csv", table="Held-out toy")
    assert pd.read_csv(io.StringIO(text)).to_dict("records") == [
        {"Method": "ERM", "a": 51.5, "a ±": 2.1}
    ]
    latex = render(study.folder, format="latex")
    labels = [line.split("\\label")[1] for line in latex.splitlines() if "\\label" in line]
    assert len(set(labels)) == latex.count("\\begin{table}")


def test_a_table_that_is_asked_for_has_every_row_in_a_terminal(study):
    for seed in range(45):
        study.record(str(seed), {"a": 50})
        study.cell("ERM", seed, [Candidate(trial=str(seed), values={"train.lr": seed})])
    assert "5 more rows" in render(study.folder)
    assert render(study.folder, table="chosen").count("train.lr=") == 45


def test_recall_under_another_rule_leaves_out_no_seed(study):
    study.classify("ERM", 0, {"a": [(0, 0, 0.9), (0, 1, 0.9)]})
    last = study.classify("ERM", 1, {"a": [(0, 1, 0.9), (0, 1, 0.9)]})
    last.kept = 1  # the oracle's checkpoint, as it happens
    study.store.save_record(last)
    shown = render(study.folder, format="markdown", table="recall", select="oracle")
    assert "| ERM | a | 25.0 |" in shown and "best source-validation checkpoint" in shown


def test_a_class_is_not_explained_as_a_term(study):
    for label, seed in (("ERM", 0), ("ERM", 1), ("New", 0)):
        study.classify(label, seed, {"a": [(0, 0, 0.9), (1, 0, 0.9)]}, classes=("False", "True"))
    page = render(study.folder, format="html")
    assert "<button>True</button>" in page and ">p (Holm)</abbr>" in page


def test_figure_files_keep_users_text_as_text(hostile, tmp_path):
    files = figures(hostile.folder, format="svg")
    assert all(name.replace("-", "").isalnum() and name.isascii() for name in files)
    assert all(set(hostile.labels) <= texts(files[n]) for n in files if n.startswith("curves"))
    (pdf,) = figures(hostile.folder, figure="difference").values()
    if not shutil.which("pdftotext"):
        pytest.skip("needs pdftotext")
    assert "a_b & 50%" in subprocess.check_output(["pdftotext", "-", "-"], input=pdf).decode()


@pytest.mark.parametrize(
    "text", ["a.b[0]\\", "\"' + datum.x", "constructor", "Oh " + "🙂" * 99, "bell\a"]
)
def test_any_text_can_name_a_method_an_axis_and_a_class(text):
    styles, shown = {text: Style(0)}, text.strip("\a")[:5]
    points = pd.DataFrame({"method": text, "x": [1, 2], "y": [3, 4]})
    lines = charts.lines(text, points, axes.around(text, [1, 2]), axes.around(text, [3, 4]), styles)
    cells = pd.DataFrame({"label": [text], "prediction": text, "share": 100})
    for chart, places, mark in (
        (lines, 4, "line"),
        (charts.confusion(text, cells, text), 3, "rect"),
    ):
        svg = vega.draw(chart, "svg")
        assert (
            sum(one.startswith(shown) for one in ElementTree.fromstring(svg).itertext()) == places
        )
        assert re.search(f'"mark-{mark} role-mark[^>]*><path', svg.decode())


@settings(max_examples=12, deadline=None, derandomize=True)
@given(st.lists(st.floats(), min_size=1, max_size=3))
@example([-1.79e308, 1.79e308])
@example([0.0, 5e-324])
@example([1e-300, 1e300, math.nan])
def test_any_numbers_give_a_chart(numbers):
    x, y = axes.around(None, numbers, log_from=20), axes.close_up(None, numbers)
    for low, high in (x["scale"]["domain"], y["scale"]["domain"]):
        assert all(low <= number <= high for number in numbers if math.isfinite(number))
    points = pd.DataFrame({"method": "ERM", "x": numbers, "y": numbers})
    chart = charts.lines("Title", points, x, y, {"ERM": Style(0)})
    assert json.dumps(vega.prepared(chart), allow_nan=False)  # or the page could not read it
    assert {"Title", "ERM"} <= texts(vega.draw(chart, "svg"))


def test_a_plane_with_no_width_is_drawn(study):
    time = 1.7e12  # milliseconds, which single precision cannot tell apart
    regions = Regions(axes=["t", "y"], extent=[time, time, 0, 1], grid=["01"], points=[])
    study.record("only", {"a": 50}, regions=regions)
    study.cell("ERM", 0, [Candidate(trial="only")])
    (svg,) = figures(study.folder, format="svg", figure="regions").values()
    assert "1,700,000,000,000" in texts(svg)


def test_a_setting_that_may_be_0_still_gets_a_logarithmic_axis():
    points = pd.DataFrame({"method": "ERM", "x": [0, 0.1, 10], "y": 50})
    x, y = axes.around(None, points["x"], log_from=20), axes.around(None, [50])
    svg = vega.draw(charts.dots("", points, x, y, {"ERM": Style(0)}), "svg")
    ticks = {tick.text: tick.get("transform") for tick in ElementTree.fromstring(svg).iter()}
    places = [float(ticks[text].split("(")[1].split(",")[0]) for text in ("0", "0.1", "1", "10")]
    assert np.diff(places) == pytest.approx(np.diff(places).mean(), rel=0.05)


def test_the_page_stays_small_with_2410_domains_and_with_50_methods(study, new_study):
    rng = np.random.default_rng(0)
    for label in ("ERM", "New"):
        for fold in range(5):
            said = {f"school {i}": rng.random(2) for i in range(fold, 2410, 5)}
            study.fit(label, 0, dict.fromkeys(said, (0, 0)), said)
    assert len(render(study.folder, format="html").encode()) < 600_000

    many = new_study("many")
    many.store.save_study, save = (lambda _: None), many.store.save_study
    for i in range(50):
        for seed in range(3):
            many.search(f"method {i}", seed, rng.uniform(50, 90, (12, 2)).tolist())
    save(many.index)
    page = render(many.folder, format="html")
    assert len(page.encode()) < 1_500_000 and "500 of 1,800 trials" in page


def test_an_untrained_network_does_not_flatten_the_curves(study):
    record, curve = study.record("only", {"a": 0}), [10, 70, 78, 80]
    metrics = {"accuracy": {"target": {"a": curve}, "validation": {"s": curve}}}
    record.history = History(step=[0, 100, 200, 300], score=curve, metrics=metrics)
    study.store.save_record(record)
    study.cell("ERM", 0, [Candidate(trial="only")])
    held_out = drawn(study, "curves")[0]
    assert axis(held_out, "y")["domain"] == pytest.approx([70, 80], abs=0.5)
    assert values(held_out, "y", "marked")[0] == (10, False)
