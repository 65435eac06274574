"""How a table's numbers are written changes no score, from `run` to `predict`."""

import lightgbm
import numpy as np
import pandas as pd
import pytest

from dgbench.harness import export, predict, predictions

METHODS = ["erm", "linear", "boosted_trees"]
TARGET = slice(600, None)


def visits(seed):
    rng = np.random.default_rng(seed)
    level, flag, noise = rng.normal(size=900).round(3), rng.random(900) < 0.3, rng.normal(size=900)
    return pd.DataFrame(
        {
            "domain": np.repeat(list("abc"), 300),
            "label": np.where(level + flag + 0.3 * noise > 0.3, "ill", "well"),
            "level": level,
            "flag": flag.astype(float),
            "ward": rng.choice(["east", "west", "north"], 900),
        }
    )


def rewritten(table, seed):
    rng, table = np.random.default_rng(seed), table.copy()
    table["level"] = table["level"] * 1000 + 1.7e12
    table["flag"] *= 10.0 ** rng.integers(-9, 9)
    for column in ("level", "flag"):
        table.loc[rng.choice(900, 6, replace=False), column] = [-9999] * 3 + [-3e15, 7e14, 2e18]
    return table


@pytest.fixture
def served(train, tmp_path):
    def labels(table, name, methods=METHODS, **settings):
        """Each method's export's answers for the target, which must be what its trial stored."""
        table.to_csv(file := tmp_path / f"{name}.csv", index=False)
        study = {
            "datasets": [{"name": "table", "path": str(file), "targets": ["c"], **settings}],
            "backbones": ["mlp"],
            "methods": methods,
            "train": {"steps": 100, "optimizer": "adam", "lr": 0.003},
            "seeds": 1,
        }
        folder, found = train(study, name).location, {}
        for method in (each if isinstance(each, str) else each["name"] for each in methods):
            export(folder, method=method, out=tmp_path / name / method)
            found[method] = predict(tmp_path / name / method, file)[TARGET]
            stored = predictions(folder, method=method)
            assert found[method]["label"].tolist() == stored["prediction"].tolist()
        return found

    return labels


@pytest.mark.parametrize("seed", [0, 1])
def test_unit_offset_and_wild_cells_do_not_move_the_score(served, seed):
    table = visits(seed)
    plain, odd = served(table, "plain"), served(rewritten(table, seed), "odd")
    for method in METHODS:
        before, after = (
            (x[method]["label"] == table["label"][TARGET]).mean() for x in (plain, odd)
        )
        assert before > 0.85 and after == pytest.approx(before, abs=0.03), method


def test_trees_are_lightgbm_on_float64(served):
    table = visits(2).drop(columns=["flag", "ward"]).assign(split=["train", "train", "val"] * 300)
    table["level"] = (table["level"] * 1000).round() + 1.7e12
    table["other"] = np.random.default_rng(0).normal(size=900).round(3)
    trees = {"name": "boosted_trees", "rounds": 20, "patience": 0}
    found = served(table, "times", [trees])["boosted_trees"]["p(ill)"]
    taught, columns = table[:600].query("split == 'train'"), ["level", "other"]
    model = lightgbm.LGBMClassifier(n_estimators=20, n_jobs=1, verbosity=-1)
    model.fit(taught[columns], taught["label"])
    np.testing.assert_allclose(found, model.predict_proba(table[TARGET][columns])[:, 0], atol=1e-5)


def test_the_plane_of_large_numbers_has_an_extent(train, records, tmp_path):
    table = visits(3).drop(columns="ward").assign(flag=1.7e12)
    table["level"] = table["level"] * 1000 + 1.7e12
    table.to_csv(file := tmp_path / "times.csv", index=False)
    dataset = {"name": "table", "path": str(file), "targets": ["c"]}
    study = {"datasets": [dataset], "backbones": ["mlp"], "methods": ["boosted_trees"], "seeds": 1}
    (record,) = records(train(study))
    left, right, bottom, top = record.regions.extent
    assert left < 1.7e12 < right and 4000 < top - bottom < 9000
    assert record.regions.grid[0] != record.regions.grid[-1]
