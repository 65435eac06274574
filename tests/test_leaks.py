"""Labels that are coin flips score chance, whatever is planted in the data."""

import json

import numpy as np
import pandas as pd
import pytest
from ruamel.yaml import YAML

from dgbench.harness import export, init, run, trials
from dgbench.harness.core import InputError

MEMORISER = {"name": "boosted_trees", "rounds": 60, "patience": 0}


def noise(rng, people=300, visits=3):
    """Each person's rows are the same, and lie at random sites."""
    person = rng.permutation(np.repeat(np.arange(people), visits))
    table = pd.DataFrame(rng.normal(size=(people, 8))[person]).add_prefix("x")
    return table.assign(
        site=rng.choice(list("abc"), len(table)), y=rng.integers(2, size=people)[person]
    ), person


def study(path, **keys):
    dataset = {"name": "table", "path": str(path), "label_column": "y", "domain_column": "site"}
    return {
        "datasets": [dataset | {"targets": ["c"]} | keys],
        "backbones": ["mlp"],
        "methods": [MEMORISER],
    }


@pytest.mark.parametrize("seed", [0, 1])
@pytest.mark.parametrize("planted", ["copies", "near copies", "an id", "a numeric id"])
def test_noise_scores_chance_from_init_to_export(planted, seed, tmp_path, monkeypatch):
    rng = np.random.default_rng(seed)
    table, person = noise(rng)
    spread = {"copies": 0, "near copies": 0.01}.get(planted, 0.4)  # beyond what shows in the rows
    table.iloc[:, :8] += rng.normal(0, spread, (len(table), 8))
    if "id" in planted:
        table["patient_id"] = (
            7000 + 3 * person if "numeric" in planted else [f"P{n}" for n in person]
        )
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("dgbench.harness.commands.run.write_outputs", lambda *_: None)
    table.to_csv("table.csv", index=False)
    init("table.csv", label="y", domain="site")
    written = YAML(typ="safe").load(tmp_path / "study.yaml")
    dataset = written["datasets"][0] | {"targets": ["c"]}
    out = run(study("table.csv") | {"datasets": [dataset]}, out="out", in_process=True).out

    (trial,) = trials(out).itertuples()
    assert abs(trial.accuracy - 50) < 12  # three standard errors, among 210 people
    leaking = (np.isin(person, person[table["site"] == "c"]) & (table["site"] != "c")).sum()
    export(out, method="boosted_trees", out="model")
    findings = json.loads((tmp_path / "model" / "model.json").read_text())["origin"][
        "data_findings"
    ]
    assert f"held-out examples: {leaking} source examples" in " ".join(findings)


def test_a_source_of_nothing_but_copies_is_left_out_and_a_study_of_such_is_refused(train, tmp_path):
    table, _ = noise(np.random.default_rng(0), visits=1)
    mirror = table[table["site"] == "c"].assign(site="mirror")
    pd.concat([table, mirror]).to_csv(tmp_path / "table.csv", index=False)
    (cell,) = next(train(study(tmp_path / "table.csv")).studies()).cells
    assert cell.sources == ["a", "b"]
    assert (cell.findings[0].kind, cell.findings[0].count) == ("copies", len(mirror))
    with pytest.raises(InputError, match="'mirror': each is a copy of a held-out example"):
        train(study(tmp_path / "table.csv", sources=["mirror"]), "refused")


def test_objects_may_be_shared_with_a_target_and_the_report_says_so(train, tmp_path):
    rng = np.random.default_rng(0)
    table, person = noise(rng)
    table.iloc[:, :8] += rng.normal(0, 0.01, (len(table), 8))
    table.assign(object=person).to_csv(tmp_path / "table.csv", index=False)
    (cell,) = next(train(study(tmp_path / "table.csv")).studies()).cells
    assert [finding.count for finding in cell.findings] == [None]
    assert "known objects in a new domain" in cell.findings[0].message
