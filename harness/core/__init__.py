"""The contracts that methods and datasets are written against."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from dgbench.harness.core.dataset import (
    Dataset,
    Examples,
    ImageArray,
    ImageFiles,
    Rows,
    Texts,
)
from dgbench.harness.core.errors import InputError
from dgbench.harness.core.matches import MatchTable
from dgbench.harness.core.registry import register_dataset, register_method, register_preparation
from dgbench.harness.core.settings import Backbone, Settings, setting

if TYPE_CHECKING:
    from dgbench.harness.core.method import Batch, Method, Needs, Preparation

__all__ = [
    "Backbone",
    "Batch",
    "Dataset",
    "Examples",
    "ImageArray",
    "ImageFiles",
    "InputError",
    "MatchTable",
    "Method",
    "Needs",
    "Preparation",
    "Rows",
    "Settings",
    "Texts",
    "register_dataset",
    "register_method",
    "register_preparation",
    "setting",
]


def __getattr__(name: str) -> Any:
    # These need torch, which reading results must not import.
    if name in __all__:
        return getattr(import_module("dgbench.harness.core.method"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
