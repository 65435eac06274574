"""An id follows what code says: no more, and no less."""

import shutil
import subprocess
import sys
from pathlib import Path
from types import ModuleType

import pytest

from dgbench.harness import report, run
from dgbench.harness.core.registry import METHODS
from dgbench.harness.identity.code import code_version
from dgbench.harness.plugins.loader import Plugin

FORMAT_1 = Path(__file__).parents[1] / "release" / "format_1_plugin"
NOTEBOOK = """
import functools
import numpy as np
import torch
from torch.nn import functional as F
from dgbench.harness.core import Method, Needs, Settings, register_method, setting

GLOBAL, ARRAY, TENSOR, LOG = 1.0, np.ones(2000), torch.ones(2000), []
TABLE, SQUASH = {"names": {"a", "b", "c"}, "weight": [1.0]}, np.tanh

@functools.cache
def inner():
    return 1.0

def helper(x, factor=1.0, *, keyword=1.0):
    return x * factor * keyword * inner()

def define(closed):
    @register_method("mine")
    class Mine(Method):
        class Settings(Settings):
            weight: float = setting(1.0)

        class Nested:
            value = 1.0

        attribute = 1.0

        @classmethod
        def needs(cls, settings):
            return Needs(batch_size=1)

        @property
        def share(self):
            return sum(1.0 for name in "a" if name in {"a", "b", "c"})

        def loss(self, batch):
            LOG.append(1)
            loss = F.cross_entropy(self.network(batch.x), batch.y, label_smoothing=0)
            scale = GLOBAL * ARRAY[1000] * TENSOR[1000] * TABLE["weight"][0] * closed * SQUASH(9)
            own = self.settings.weight * self.attribute * self.Nested.value * self.share
            return helper(loss).mean() * scale * own

define(1.0)
"""
OWN_METRIC = """
from dgbench.harness.core import Metric, register_metric

@register_metric("hits")
class Hits(Metric):
    def compute(self, labels, outputs):
        return 1 * float((labels == outputs.prediction).sum())
"""


@pytest.fixture(params=["notebook", "script"])
def define(request, monkeypatch, tmp_path):
    """Runs source in a `__main__` of its own, which has a file if it is a script."""
    main = ModuleType("__main__")
    if request.param == "script":
        main.__file__ = str(tmp_path / "script.py")
        Path(main.__file__).write_text(NOTEBOOK)
    monkeypatch.setitem(sys.modules, "__main__", main)
    return lambda source: exec(source, vars(main))


def test_every_way_of_redefining_a_method_changes_its_version(define):
    edits = [
        ("LOG = 1.0", "LOG = 2.0"),
        ("define(1.0)", "define(2.0)"),
        ("define(1.0)", "ARRAY[1000] = 2; define(1.0)"),
        ("define(1.0)", "TENSOR[1000] = 2; define(1.0)"),
        ('"weight": [1.0]', '"weight": [2.0]'),
        ("np.tanh", "np.sin"),
        ("return 1.0", "return 2.0"),
        ("factor=1.0", "factor=2.0"),
        ("keyword=1.0", "keyword=2.0"),
        ("setting(1.0)", "setting(2.0)"),
        ("value = 1.0", "value = 2.0"),
        ("attribute = 1.0", "attribute = 2.0"),
        ("batch_size=1", "batch_size=2"),
        ("sum(1.0", "sum(2.0"),
        ("label_smoothing=0", "ignore_index=0"),
        (".mean()", ".sum()"),
    ]
    versions = []
    for old, new in [("", ""), *edits, ("", "")]:
        assert old in NOTEBOOK
        define(NOTEBOOK.replace(old, new))
        versions.append(code_version(METHODS["mine"]))
    assert len(set(versions)) == 1 + len(edits) and versions[0] == versions[-1]


def test_a_changed_global_trains_again_and_a_repeated_cell_does_not(define, train, tiny, records):
    define(NOTEBOOK)
    [first] = records(train(tiny(methods=["mine"])))
    define("# The same again, with the log as training left it.\ndefine(1.0)")
    assert records(train(tiny(methods=["mine"]))) == [first]
    define("GLOBAL = 0.0")
    [edited] = [r for r in records(train(tiny(methods=["mine"]))) if r != first]
    assert edited.history.loss == [0, 0] != first.history.loss


def test_a_version_is_the_same_in_another_process():
    source = (
        "from dgbench.harness.identity.code import code_version\n"
        "NAMES, THING = {'a', 'b', 'c', 'd'}, object()\n"
        "class Mine:\n"
        "    def f(self): return [lambda: THING for name in NAMES if name in {'a', 'b', 'e'}]\n"
        "print(code_version(Mine))"
    )
    first, second = (subprocess.check_output([sys.executable, "-c", source]) for _ in range(2))
    assert first == second and b"+" in first


def test_a_dataset_that_is_redefined_trains_again(define, train, tiny):
    source = """
from dgbench.datasets.slab import Slab
from dgbench.harness.core import register_dataset

@register_dataset("shifted")
class Shifted(Slab):
    def load(self, seed):
        return super().load(seed * STRIDE)
"""
    study = tiny(datasets=[{"name": "shifted", "examples": 64}], seeds=[1])
    for stride in (1, 2):  # alike at seed 0, where a dataset's content is looked at
        define(f"STRIDE = {stride}\n{source}")
        assert len(train(study).ids()) == stride


def test_comments_docstrings_layout_and_the_files_name_keep_finished_trials(
    scaled, train, tiny, records
):
    study = tiny(plugins=[scaled], methods=["scaled"])
    first = records(train(study))
    text = scaled.read_text().replace("(Method):", '(\n    Method,\n):\n    """Scales."""')
    scaled.write_text(f"# A comment.\n{text}")
    scaled.with_name("scale_of_loss.py").write_text('"""The scale."""\n\nSCALE=1  # one')
    assert records(train(study)) == first
    Plugin.read(scaled).unload()
    study |= {"plugins": [scaled.rename(scaled.with_name("my_method.py"))]}
    assert records(train(study)) == first
    store = train(study | {"seeds": 2})
    assert set(report(store.location)["n"]) == {2}


def test_diagnostics_keep_finished_trials_and_say_what_they_lack(train, tiny, records, caplog):
    first = records(train(tiny()))
    assert records(train(tiny(diagnostics=["training_error"]))) == first
    assert "no curves of training_error" in caplog.text
    caplog.clear()
    with_curves = records(train(tiny(diagnostics=True), out="other"))
    assert with_curves[0].history.metrics == first[0].history.metrics
    assert records(train(tiny(), out="other")) == with_curves and "curves" not in caplog.text


def test_a_metric_is_in_the_id_only_where_it_selects(tmp_path, train, tiny):
    plugin = tmp_path / "own_metric.py"
    for factor in (1, 2):
        plugin.write_text(OWN_METRIC.replace("1 *", f"{factor} *"))
        assert len(train(tiny(plugins=[plugin], metrics=["hits"]), out="selects").ids()) == factor
        store = train(tiny(plugins=[plugin], metrics=["accuracy", "hits"]))
        assert store.ids() == train(tiny(), out="plain").ids()


def test_a_new_engine_version_changes_ids_and_rows(train, tiny, monkeypatch):
    [before] = train(tiny()).study("study").cells
    monkeypatch.setattr("dgbench.harness.planning.specs.ENGINE_VERSION", 2)
    store = train(tiny())
    [after] = store.study("study").cells
    assert after.settings_key != before.settings_key and len(store.ids()) == 2
    assert store.record(after.candidates[0].trial).spec.engine == 2


@pytest.fixture
def format_1(tmp_path):
    """A study with a plugin and diagnostics, and its results as version 0.1.0 wrote them."""
    return shutil.copytree(FORMAT_1, tmp_path / "old")


def test_a_format_1_folder_runs_again_once_its_plugin_is_found_and_loses_no_trial(format_1):
    out = format_1 / "results"
    before = {file: file.read_bytes() for file in out.glob("trials/*")}
    with pytest.raises(Exception, match="no copy of its plugin"):
        run(out, dry_run=True)
    result = run(out, in_process=True, overrides=[f"plugins=['{format_1 / 'halved.py'}']"])
    assert set(result.table["method"]) == {"erm", "halved"} and not result.failed
    assert {file: file.read_bytes() for file in before} == before
