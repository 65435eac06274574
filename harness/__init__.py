"""dgbench's Python API: a function for each command."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from dgbench.harness.commands.add import add as add
    from dgbench.harness.commands.data import check_data as check_data
    from dgbench.harness.commands.data import prepare_data as prepare_data
    from dgbench.harness.commands.export import export as export
    from dgbench.harness.commands.listing import list_available as list_available
    from dgbench.harness.commands.run import run as run
    from dgbench.harness.commands.shift import data_shift as data_shift
    from dgbench.harness.commands.splits import data_splits as data_splits
    from dgbench.harness.config.editor_schema import study_schema as study_schema
    from dgbench.harness.core.errors import InputError as InputError
    from dgbench.harness.reporting.api import figures as figures
    from dgbench.harness.reporting.api import render as render
    from dgbench.harness.reporting.api import report as report
    from dgbench.harness.reporting.dataframes import predictions as predictions
    from dgbench.harness.reporting.dataframes import trials as trials
    from dgbench.harness.results.status import status as status
    from dgbench.harness.serving.model import load_model as load_model
    from dgbench.harness.serving.predicting import predict as predict
    from dgbench.harness.starter.study import init as init
    from dgbench.harness.testing.backbone_contract import check_backbone as check_backbone
    from dgbench.harness.testing.dataset_contract import check_dataset as check_dataset
    from dgbench.harness.testing.method_contract import check_method as check_method

# Imported at first use, so that reading results never waits for torch or Ray.
_MODULES = {
    "InputError": "core.errors",
    "add": "commands.add",
    "check_backbone": "testing.backbone_contract",
    "check_data": "commands.data",
    "check_dataset": "testing.dataset_contract",
    "check_method": "testing.method_contract",
    "data_shift": "commands.shift",
    "data_splits": "commands.splits",
    "export": "commands.export",
    "init": "starter.study",
    "figures": "reporting.api",
    "list_available": "commands.listing",
    "load_model": "serving.model",
    "predict": "serving.predicting",
    "predictions": "reporting.dataframes",
    "prepare_data": "commands.data",
    "render": "reporting.api",
    "report": "reporting.api",
    "run": "commands.run",
    "status": "results.status",
    "study_schema": "config.editor_schema",
    "trials": "reporting.dataframes",
}
__all__ = sorted(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
