import json
import shutil

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from dgbench.harness import InputError, check_data, data_shift, figures, render, run
from dgbench.harness.cli import app

HOSTILE = "<b>c</b> & 50%"


@pytest.fixture
def study(tmp_path):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"level": rng.normal(size=300), "label": rng.integers(2, size=300)})
    table["domain"] = np.repeat(["a", "b", HOSTILE], 100)
    table["dose"] = np.where(table["domain"] == HOSTILE, np.nan, rng.normal(size=300))
    table.to_csv(tmp_path / "t.csv", index=False)
    dataset = {"name": "table", "path": str(tmp_path / "t.csv")}
    return {"datasets": [dataset], "backbones": ["mlp"], "methods": ["constant"], "seeds": 1}


def test_json_lists_each_domains_largest_shift_first(study, tmp_path):
    (tmp_path / "study.yaml").write_text(json.dumps(study))
    arguments = ["data", "shift", str(tmp_path / "study.yaml")]
    rows = json.loads(CliRunner().invoke(app, [*arguments, "--format", "json"]).stdout)
    note = f"'dose' is missing in all 100 examples of '{HOSTILE}', against 0% elsewhere."
    assert rows[0] == {
        "domain": HOSTILE,
        "kind": "missing",
        "column": "dose",
        "size": 1,
        "note": note,
    }
    sizes = pd.DataFrame(rows).groupby("domain")["size"]
    assert sizes.is_monotonic_decreasing.all() and len(sizes) == 3
    assert "dose missing 1.00" in CliRunner().invoke(app, arguments).stdout


def test_every_format_has_the_section_without_the_data_and_an_older_folder_none(study, tmp_path):
    result = run(study, out=tmp_path / "out", in_process=True)
    (tmp_path / "t.csv").unlink()
    texts = [render(result.out, format=one) for one in ("terminal", "markdown", "latex", "html")]
    for text in result.text(), *texts:
        assert "is missing in all 100 examples" in text
    assert "<b>c</b>" not in texts[-1]
    assert "dose missing 1.00" in render(result.out, format="csv", table="domains differ")
    (drawn,) = figures(result.out, format="svg", figure="map").values()
    assert b"&lt;b&gt;c" in drawn
    shutil.rmtree(tmp_path / "out" / "shift")
    assert "domains differ" not in render(result.out)


def test_only_the_domains_in_use_are_compared(study):
    study["datasets"][0] |= {"sources": ["a"], "targets": ["b"]}
    assert data_shift(study)["table"].differences == []
    study["datasets"][0] |= {"targets": "none"}
    with pytest.raises(InputError, match="only one domain"):
        data_shift(study)


def test_a_frozen_backbones_features_are_used(study, tmp_path, tiny_text_encoder):
    rng, table = np.random.default_rng(0), pd.read_csv(tmp_path / "t.csv")
    words = {"a": ["good", "bad", "film"], "b": ["good", "bad", "film"], HOSTILE: ["book", "dull"]}
    table["text"] = [" ".join(rng.choice(words[domain], 12)) for domain in table["domain"]]
    table.to_csv(tmp_path / "t.csv", index=False)
    study["datasets"][0]["name"] = "text"
    shift = data_shift(study | {"backbones": [{"name": str(tiny_text_encoder), "frozen": True}]})
    assert tiny_text_encoder.name in shift["text"].features
    assert shift["text"].differences[0].domain == HOSTILE


def test_the_heart_tables_faults_are_named(real_data):
    names = "cleveland", "hungarian", "switzerland", "va"
    dataset = {
        "name": "table",
        "path": {name: str(real_data("heart") / f"processed.{name}.data") for name in names},
        "columns": [*"abcd", "chol", *"fghijk", "ca", "thal", "num"],
        "label_column": "num",
    }
    study = {"datasets": [dataset], "backbones": ["mlp"], "methods": ["erm"]}
    gaps, zeros, *_ = data_shift(study)["table"].findings
    assert gaps.startswith("'ca' is missing in 99% of 'hungarian', 99% of 'va' and 96% of 'switz")
    assert zeros.startswith("'chol' is 0 in all 123 examples of 'switzerland'")
    warnings = " ".join(check_data(study)["table"].warnings)
    assert "'chol' is 0 in 123 of the 123" in warnings and "'ca' is missing" in warnings
