import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from dgbench.harness import report
from dgbench.harness.results.leaderboard import leaderboard
from dgbench.harness.results.leaderboard.recommendation import recommend
from dgbench.harness.results.scores.evaluation import evaluate
from dgbench.harness.results.sources.folders import open_results

STORED = Path(__file__).parents[1] / "release" / "format_2" / "results"


@pytest.mark.parametrize("rule", ["source-val", "oracle"])
def test_a_reports_figures_are_the_means_of_the_table_of_scores(rule, tmp_path):
    folder = shutil.copytree(STORED, tmp_path / "results")
    evaluations = evaluate(open_results([folder]).cells, ["source-val", "oracle"])
    table = pd.DataFrame(score for one in evaluations for score in one.scores)
    assert not table.duplicated(["row", "rule", "metric", "domain", "seed"]).any()
    table[["dataset", "backbone", "label"]] = table["row"].tolist()
    keys = ["dataset", "label", "metric", "domain"]
    means = table[table["rule"] == rule].fillna({"domain": "pooled"}).groupby(keys)["value"].mean()
    rows = report(folder, select=rule).query("domain not in ('average', 'worst', 'p10')")
    shown = rows.set_index(keys)["mean"]
    assert len(shown) > 20
    assert shown.tolist() == pytest.approx(means[shown.index].tolist(), nan_ok=True)


def test_no_outdated_or_oracle_row_is_recommended(tmp_path):
    cells = open_results([shutil.copytree(STORED, tmp_path / "results")]).cells
    table = [one for one in cells if one.row.dataset == "visits"]
    for kept, why in [(table, None), ([one for one in table if one.row.label == "eqrm"], "no row")]:
        (evaluation,) = evaluate(kept, ["source-val", "oracle"])
        found = recommend(leaderboard(evaluation, "source-val"), "accuracy")
        assert found.why == why if why else found.label not in (None, "eqrm", "linear")
        assert recommend(leaderboard(evaluation, "oracle"), "accuracy")[:2] == (None, "oracle")


def test_a_fit_is_simpler_than_a_network_and_a_constant_is_never_recommended(
    train, digits, tmp_path
):
    def recommended(out, **settings):
        store = train(digits(backbones=["mlp"], seeds=2, **settings), out)
        (evaluation,) = evaluate(open_results([store.location]).cells, ["source-val"])
        return recommend(leaderboard(evaluation, "source-val"), "accuracy")

    untrained = {"epochs": 1, "lr": 1e-9}
    assert recommended("none", methods=["constant", "erm"], train=untrained).why == "nothing learnt"
    path = str(tmp_path / "table.csv")
    x = np.random.default_rng(0).normal(size=300)
    pd.DataFrame({"x": x, "label": x > 0, "domain": [*"abc"] * 100}).to_csv(path, index=False)
    table = {"name": "table", "path": path, "targets": "each"}
    found = recommended("some", methods=["constant", "coral", "erm", "linear"], datasets=[table])
    assert found.label == "linear" and 80 < found.low < found.expected == found.high == 100
