import inspect
import json
import shutil
import subprocess
import sys
from importlib import resources

import pytest
import timm

from dgbench.harness.commands.listing import KINDS
from dgbench.harness.core.registry import BACKBONES, METHODS

LISTER = """
import json, sys
from dgbench.harness import cli, list_available
lists = {kind: list_available(kind).values.tolist() for kind in sys.argv[1:]}
print(json.dumps(lists | {"slow": list({"torch", "ray"} & set(sys.modules))}))
"""
FOREST = """
from sklearn.ensemble import RandomForestRegressor
from dgbench.harness.core import register_estimator
register_estimator("forest", RandomForestRegressor())
"""
METRIC = """
from dgbench.harness.core import Metric, register_metric
@register_metric("regret")
class Regret(Metric):
    "What was missed."
"""


def listed(*kinds, folder=None):
    """By a fresh process, which imports from `folder` first."""
    command = [sys.executable, "-c", LISTER, *kinds]
    return json.loads(subprocess.check_output(command, cwd=folder))


def built_in(registry):
    classes = {name: registry[name] for name in registry.names()}
    return {name: cls for name, cls in classes.items() if cls.__module__.startswith("dgbench.")}


@pytest.fixture(scope="module")
def lists():
    return listed(*KINDS)


def test_no_list_imports_torch_or_ray(lists):
    assert lists["slow"] == [] and all(lists[kind] for kind in KINDS)


def test_methods_are_listed_as_their_classes_are(lists):
    def row(name, cls):
        tasks = cls.needs(cls.Settings.model_construct()).tasks
        return [name, inspect.getdoc(cls).partition("\n")[0], ", ".join(tasks)]

    assert lists["methods"] == [row(*pair) for pair in built_in(METHODS).items()]


def test_backbones_are_listed_as_their_classes_and_timm_have_them(lists):
    expected = dict.fromkeys(timm.list_models(), "timm")
    for name, cls in built_in(BACKBONES).items():
        if hasattr(cls, "example"):
            expected[cls.example] = dict(lists["backbones"])[cls.example]
        elif name != "timm":
            expected[name] = cls.__doc__
    assert dict(lists["backbones"]) == expected


def test_an_installed_plugin_is_listed(tmp_path):
    (tmp_path / "regret.py").write_text(METRIC)
    (metadata := tmp_path / "lab-1.0.dist-info").mkdir()
    (metadata / "METADATA").write_text("Metadata-Version: 2.1\nName: lab\nVersion: 1.0\n")
    (metadata / "entry_points.txt").write_text("[dgbench.plugins]\nlab = regret\n")
    found = listed("metrics", "methods", folder=tmp_path)
    assert ["regret", "What was missed.", "classification"] in found["metrics"]
    assert found["slow"] == []


def test_a_new_file_that_registers_by_a_call_is_listed(tmp_path):
    methods = shutil.copytree(resources.files("dgbench.methods"), tmp_path / "dgbench/methods")
    (methods / "forest.py").write_text(FOREST)
    rows = listed("methods", folder=tmp_path)["methods"]
    assert ["forest", "The estimator RandomForestRegressor.", "regression"] in rows
