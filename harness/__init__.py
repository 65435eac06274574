"""dgbench's Python API: a function for each command."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from dgbench.harness.commands.data import check_data, prepare_data
    from dgbench.harness.commands.export import export
    from dgbench.harness.commands.listing import list_available
    from dgbench.harness.commands.run import run
    from dgbench.harness.config.editor_schema import study_schema
    from dgbench.harness.core.errors import InputError
    from dgbench.harness.reporting.api import figures, render, report
    from dgbench.harness.reporting.frames import predictions, trials
    from dgbench.harness.results.store.status import status
    from dgbench.harness.serving.model import load_model
    from dgbench.harness.serving.predicting import predict
    from dgbench.harness.starter.study import init
    from dgbench.harness.testing.backbone_contract import check_backbone
    from dgbench.harness.testing.dataset_contract import check_dataset
    from dgbench.harness.testing.method_contract import check_method

__all__ = [
    "InputError",
    "check_backbone",
    "check_data",
    "check_dataset",
    "check_method",
    "export",
    "figures",
    "init",
    "list_available",
    "load_model",
    "predict",
    "predictions",
    "prepare_data",
    "render",
    "report",
    "run",
    "status",
    "study_schema",
    "trials",
]

# Imported at first use, so that reading results never waits for torch or Ray.
_MODULES = {
    "InputError": "core.errors",
    "check_backbone": "testing.backbone_contract",
    "check_data": "commands.data",
    "check_dataset": "testing.dataset_contract",
    "check_method": "testing.method_contract",
    "export": "commands.export",
    "init": "starter.study",
    "figures": "reporting.api",
    "list_available": "commands.listing",
    "load_model": "serving.model",
    "predict": "serving.predicting",
    "predictions": "reporting.frames",
    "prepare_data": "commands.data",
    "render": "reporting.api",
    "report": "reporting.api",
    "run": "commands.run",
    "status": "results.store.status",
    "study_schema": "config.editor_schema",
    "trials": "reporting.frames",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
