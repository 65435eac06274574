"""Faults that no other trial would escape end the run at once, and lose nothing."""

import resource
import shutil

import numpy as np
import pandas as pd
import pytest

from dgbench.harness import InputError, report, run, status
from dgbench.harness.core.registry import DATASETS, METHODS
from dgbench.harness.data.loading import forget_examples
from dgbench.methods.erm import ERM

EXITS = {
    "at import": "sys.exit(0)",
    "in a dataset": """
@register_dataset("leaving")
class Leaving(Slab):
    def load(self, seed):
        sys.exit(0)
""",
    "in planning": """
@register_method("leaving")
class Leaving(ERM):
    @classmethod
    def needs(cls, settings):
        sys.exit(0)
""",
}
IMPORTS = """import sys
from dgbench.datasets.slab import Slab
from dgbench.harness.core import register_dataset, register_method
from dgbench.methods.erm import ERM
"""


@pytest.fixture(autouse=True)
def forget_the_leavers():
    """Or a later test that asks every method for its needs would exit too."""
    yield
    for registry in (METHODS, DATASETS):
        registry.classes.pop("leaving", None)


@pytest.fixture
def at_seed_1(monkeypatch):
    """`at_seed_1(fault)` strikes once, as that trial is set up. It gives the seeds that began."""

    def arrange(fault):
        begun = []

        def setup(method):
            begun.append(method.task.seed)
            if begun == [0, 1]:
                fault()

        monkeypatch.setattr(ERM, "setup", setup)
        return begun

    return arrange


def test_a_full_disk_stops_the_run_once(train, slab, at_seed_1, tmp_path):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    # Room for a record, but not for weights.
    begun = at_seed_1(lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (2**19, limits[1])))
    study = slab(seeds=3, backbones=[{"name": "mlp", "width": 512, "depth": 2}])
    try:
        with pytest.raises(OSError, match=r"Cannot write .*safetensors"):
            train(study)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert begun == [0, 1]
    assert list(status(tmp_path / "out").trials["state"]) == ["done", "pending", "pending"]
    assert not list((tmp_path / "out").rglob("*.tmp"))
    train(study)
    assert begun == [0, 1, 1, 2]


@pytest.mark.parametrize("fate", ["moved", "deleted", "replaced"])
def test_a_folder_that_goes_is_not_made_anew(train, slab, at_seed_1, tmp_path, monkeypatch, fate):
    monkeypatch.setattr("dgbench.harness.results.store.lock.LEASE_SECONDS", 1, raising=False)
    out, moved = tmp_path / "out", tmp_path / "moved"

    def fault():
        shutil.rmtree(out) if fate == "deleted" else out.rename(moved)
        if fate == "replaced":
            out.mkdir()

    begun = at_seed_1(fault)
    with pytest.raises(OSError, match="was moved, deleted"):
        train(slab(seeds=3))
    assert begun == [0, 1]
    assert list(out.iterdir()) == [] if fate == "replaced" else not out.exists()
    if fate == "moved":
        train(slab(seeds=3), "moved")
        assert begun == [0, 1, 1, 2]


def test_data_that_changes_stops_the_run_and_leaves_no_trace(train, slab, at_seed_1, tmp_path):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"x": rng.normal(size=300), "domain": np.resize(["p", "q", "t"], 300)})
    rows["label"] = np.where(rows["x"] + rng.normal(size=300) > 0, "yes", "no")
    path = tmp_path / "rows.csv"
    rows.to_csv(path, index=False)
    study = slab(datasets=[{"name": "table", "path": path, "targets": ["t"]}], seeds=3)
    expected = report(train(study, "undisturbed").location).query("metric == 'accuracy'")

    def edit():
        rows.assign(x=-rows["x"]).to_csv(path, index=False)
        forget_examples()  # as a worker that starts now would find it

    at_seed_1(edit)
    with pytest.raises(OSError, match="changed"):
        train(study)
    assert list(status(tmp_path / "out").trials["state"]) == ["done", "done", "pending"]
    rows.to_csv(path, index=False)
    found = report(train(study).location).query("metric == 'accuracy'")
    assert list(found["mean"]) == list(expected["mean"])


@pytest.mark.parametrize("place", EXITS)
def test_an_exit_on_the_driver_is_an_error_that_names_its_line(train, slab, tmp_path, place):
    plugin = tmp_path / f"exit_{place.replace(' ', '_')}.py"
    plugin.write_text(IMPORTS + EXITS[place])
    line = plugin.read_text().split("sys.exit")[0].count("\n") + 1
    names = {"in a dataset": {"datasets": ["leaving"]}, "in planning": {"methods": ["leaving"]}}
    with pytest.raises(InputError, match=rf"{plugin.name}:{line}\b"):
        train(slab(plugins=[plugin], **names.get(place, {})))


def test_an_exit_in_a_trial_fails_it_and_no_other(slab, at_seed_1, tmp_path):
    def leave():
        raise SystemExit(0)

    at_seed_1(leave)
    result = run(slab(seeds=3, retries=0), out=tmp_path, in_process=True)
    assert result.failed == 1 and "Held-out accuracy" in result.text()
    assert list(result.trials["state"]) == ["done", "failed", "done"]
    failure = result.trials.iloc[1]
    assert "sys.exit(0)" in failure["error"] and "--in-process" not in failure["advice"]
