"""Faults of format 2 that only what a trial learnt of its table can show."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from dgbench.harness.core.metric import ModelOutputs
from dgbench.harness.metrics.predictions import Predictions
from dgbench.harness.results.sources.folders import open_results
from dgbench.harness.results.store import Store
from dgbench.harness.results.store.migrations import OldResult
from dgbench.harness.results.store.predictions import encode_predictions

ROWS = 400  # that train. A quarter as many validate, and as many are held out


@pytest.fixture
def faults(tmp_path):
    """Of a released trial, had it trained on this column."""
    released = Path(__file__).parents[1] / "release" / "format_2" / "results"
    store = Store(shutil.copytree(released, tmp_path / "old", ignore=lambda *_: ["examples"]))
    stored = next(c for c in open_results([store.location]).cells if c.cell.method == "linear")
    candidate = stored.cell.candidates[0]

    def find(name, values, method="erm", groups=None, **settings):
        record, places = stored.record(candidate.trial), np.arange(ROWS // 2)
        part, group = np.repeat([0, 2], ROWS // 4), places if groups is None else groups
        said = Predictions([], [], ["a"], places, part, 0 * part, group, part, ModelOutputs(part))
        store.write_artifact(record, "predictions", encode_predictions(said))
        if isinstance(values[0], str):
            column = {"categories": sorted(set(values))}
        else:
            column = {"fill": np.median(values), "shift": values.mean(), "scale": 1 / values.std()}
        encoder = {"columns": [{"name": name, **column}], "raw": method == "boosted_trees"}
        record.model.preprocessing = {"encoder": encoder}
        record.spec.method.name = method
        record.spec.dataset.settings = {"validation_share": 0.2, **settings}
        return " ".join(OldResult(stored, candidate, record, 0).faults())

    return find


@pytest.mark.parametrize(("code", "cells", "mean"), [(-9999, 3, 0), (-999, 20, 40), (99999, 1, 5)])
def test_a_missing_value_code_shows_in_a_columns_mean_and_deviation(faults, code, cells, mean):
    values = np.random.default_rng(0).normal(mean, 1 + mean / 4, ROWS)
    values[:cells] = code
    assert "missing-value code" in faults("signal", values)
    assert not faults("signal", values, "boosted_trees") + faults("signal", values, "constant")


def test_real_columns_are_not_taken_for_coded_ones(faults):
    rng = np.random.default_rng(0)
    for size in 10 ** rng.uniform(0, 5, 60):
        for values in (rng.normal(size=ROWS), rng.lognormal(size=ROWS), rng.poisson(0.1, ROWS)):
            assert not faults("amount", size * values)


def test_an_id_with_fewer_values_than_rows_lay_on_both_sides(faults):
    unique, repeated = np.arange(ROWS), np.arange(ROWS) // 4
    for name, spelt in [("patient_id", np.array), ("who", lambda ids: [f"P{i:04}" for i in ids])]:
        assert "both sides" in faults(name, spelt(repeated))
        assert "both sides" in faults(name, spelt(repeated), "boosted_trees")
        assert not faults(name, spelt(unique))
        assert not faults(name, spelt(repeated), object_column=name)
    assert not faults("cost_per_patient", repeated) + faults("ward_id", unique % 25)
    assert not faults("id", unique % (ROWS // 2))  # numbered anew in each of two sources


def test_a_split_group_in_a_source_and_the_target_is_a_leak(faults):
    values, spanning = np.arange(ROWS), np.arange(ROWS // 2) % 70
    assert "split groups" in faults("x", values, groups=spanning, split_group_column="p")
    assert not faults("x", values, groups=np.arange(ROWS // 2) // 4, split_group_column="p")
    assert not faults("x", values, groups=spanning, object_column="p")
