from pathlib import Path

import pytest

from dgbench.harness import run
from dgbench.harness.reporting.api import report


@pytest.mark.parametrize("mode", ["per_seed", "once"])
def test_the_winners_config_gives_the_searchs_table_with_no_search(mode, tmp_path):
    study = {
        "datasets": [{"name": "slab", "targets": "each"}],
        "backbones": [{"name": "mlp", "width": 8}],
        "methods": [{"name": "erm", "label": "=1+1"}],
        "train": {"steps": 4, "lr": {"loguniform": [0.01, 1]}},
        "search": {"samples": 2, "mode": mode},
        "seeds": 1,
    }
    searched = run(study, out=tmp_path / "search", in_process=True)
    (winners,) = Path(searched.out, "winners").iterdir()
    again = run(winners, out=tmp_path / "again", in_process=True)

    figures = ["dataset", "label", "domain", "metric", "mean", "n"]
    assert searched.table[figures].equals(again.table[figures])
    assert searched.table.equals(report(searched.out))
    assert set(searched.table["dataset"]) == {"slab"}
    assert set(searched.table["trials"]) == {6 if mode == "per_seed" else 9}
    assert set(again.table["trials"]) == {3}


def test_winners_are_only_those_that_the_config_can_train_fairly(slab, tmp_path):
    study = slab(train={"steps": 2, "lr": {"grid": [0.01, 0.1]}})
    run(study | {"selection": ["oracle"]}, out=tmp_path, in_process=True)
    assert not (tmp_path / "winners").exists()
    run(study | {"methods": ["coral"]}, out=tmp_path, in_process=True)
    again = run(tmp_path / "winners/study.yaml", out=tmp_path / "again", in_process=True)
    assert set(again.table["label"]) == {"coral"}
