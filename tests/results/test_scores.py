import shutil
from pathlib import Path

import pandas as pd
import pytest

from dgbench.harness import report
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
