"""The plugin reference covers the contracts, and the guide's later examples run."""

import inspect
import re
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from dgbench.harness import check_method, predictions, run
from dgbench.harness.core import Batch, Matcher, Method, Metric, Needs, Preparation
from dgbench.harness.core.method import Task
from dgbench.harness.core.registry import MATCHERS, METHODS, METRICS

DOCS = Path(__file__).parents[2] / "docs"
PAGE = (DOCS / "guides" / "extending.md").read_text()


@pytest.fixture
def example(tmp_path):
    """`example(heading)`: the path of a file with the code under that heading."""
    path = tmp_path / "manual_example.py"

    def save(heading):
        path.write_text(re.search(rf"## {heading}\n.*?```python\n(.*?)```", PAGE, re.DOTALL)[1])
        return str(path)

    yield save
    for registry in (MATCHERS, METHODS, METRICS):
        registry.forget(path.stem)
    sys.modules.pop(path.stem, None)


@pytest.mark.parametrize("contract", [Method, Task, Batch, Needs, Preparation, Metric, Matcher])
def test_every_member_is_documented(contract):
    members = {*vars(contract), *inspect.get_annotations(contract)}
    for_the_harness = {"facts", "fewest_domains_per_batch"}
    reference = (DOCS / "reference" / "plugins.md").read_text()
    words = set(re.findall(r"\w+", " ".join(re.findall(r"`[^`]+`", reference))))
    assert {name for name in members if name[0] != "_"} - for_the_harness - words == set()


def test_the_two_stages_share_the_first_and_weigh_its_mistakes(example, train, slab, records):
    plugins = [example("A method in two stages")]
    method = {"name": "my_jtt", "weight": {"grid": [1, 20]}}
    store = train(slab(methods=["erm", method], plugins=plugins))
    (first,) = records(store, "preparation")
    assert (first.spec.method.name, first.history.epoch) == ("erm", [1])
    by_weight = {record.spec.method.settings.get("weight"): record for record in records(store)}
    erm, unweighted, weighted = (by_weight[weight].history for weight in (None, 1, 20))
    assert unweighted.loss == pytest.approx(erm.loss, rel=1e-3)
    assert weighted.loss[-1] > weighted.terms["unweighted"][-1]
    assert 0 < int(re.search(r"(\d+) of 2000", by_weight[20].notes[0])[1]) < 400
    check_method("my_jtt", plugins=plugins)


def test_the_metric_heads_a_study(example, tmp_path):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.normal(size=90), "label": rng.normal(size=90)})
    frame.assign(domain=frame.index % 3).to_csv(tmp_path / "data.csv", index=False)
    data = {"name": "table", "path": str(tmp_path / "data.csv"), "task": "regression"}
    study = {
        "plugins": [example("A metric")],
        "datasets": [data | {"targets": ["2"]}],
        "backbones": ["mlp"],
        "methods": ["linear"],
        "metrics": ["median_error"],
    }
    table = run(study, out=tmp_path / "out", in_process=True).table
    held_out = predictions(tmp_path / "out", method="linear", seed=0)
    (found,) = table.query("metric == 'median_error' and domain == 'average'")["mean"]
    assert found == pytest.approx((held_out["prediction"] - held_out["label"]).abs().median(), 1e-4)


def test_the_matcher_runs_and_its_code_is_in_the_ids(example, train, digits, records):
    path = Path(example("A matcher"))
    method = {"name": "matchdg", "phase1": {"matcher": "cosine", "epochs": 1}}
    study = digits(methods=[method], plugins=[str(path)], train={"steps": 1})
    (first,) = records(train(study))
    path.write_text(path.read_text().replace("argmax", "argmin"))
    (second,) = (record for record in records(train(study)) if record.spec.id != first.spec.id)
    assert first.match_quality.true_matches > second.match_quality.true_matches
