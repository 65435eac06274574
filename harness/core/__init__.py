"""The contracts that methods, datasets, metrics, backbones and matchers are written against."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from dgbench.harness.core.backbone import BackboneFamily, Trunk
from dgbench.harness.core.dataset import Dataset, Examples, ImageArray, ImageFiles, Rows, Texts
from dgbench.harness.core.errors import InputError
from dgbench.harness.core.match_tables import perfect_matches, random_matches
from dgbench.harness.core.matches import Matcher, MatchTable
from dgbench.harness.core.metric import Metric, ModelOutputs
from dgbench.harness.core.registry import (
    register_backbone,
    register_dataset,
    register_matcher,
    register_method,
    register_metric,
    register_preparation,
)
from dgbench.harness.core.settings import Backbone, Settings, setting

if TYPE_CHECKING:
    from dgbench.harness.core.batch_mean import BatchMean
    from dgbench.harness.core.estimators import register_estimator
    from dgbench.harness.core.method import Batch, Frozen, Method, Needs, Network, Preparation

__all__ = [
    "Backbone",
    "BackboneFamily",
    "Batch",
    "BatchMean",
    "Dataset",
    "Examples",
    "Frozen",
    "ImageArray",
    "ImageFiles",
    "InputError",
    "MatchTable",
    "Matcher",
    "Method",
    "Metric",
    "ModelOutputs",
    "Needs",
    "Network",
    "Preparation",
    "Rows",
    "Settings",
    "Texts",
    "Trunk",
    "perfect_matches",
    "random_matches",
    "register_backbone",
    "register_dataset",
    "register_estimator",
    "register_matcher",
    "register_method",
    "register_metric",
    "register_preparation",
    "setting",
]


def __getattr__(name: str) -> Any:
    # These need torch, which reading results must not import.
    if name in __all__:
        module = {"BatchMean": "batch_mean", "register_estimator": "estimators"}.get(name, "method")
        return getattr(import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
