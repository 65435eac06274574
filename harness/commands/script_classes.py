"""Classes that only a notebook or a script defines, which Ray's workers cannot import."""

from collections.abc import Iterable

from dgbench.harness.core.errors import InputError
from dgbench.harness.core.records import TrialSpec
from dgbench.harness.core.registry import BACKBONES, DATASETS, METRICS
from dgbench.harness.core.trial import Trial
from dgbench.harness.data.messages import some_names


def refuse_script_classes(specs: Iterable[TrialSpec]) -> None:
    used = {pair for spec in specs for pair in _classes(spec)}
    if names := [name for name, cls in used if cls and cls.__module__ == "__main__"]:
        raise InputError(
            f"Ray's workers cannot import {some_names(names)}, which only this notebook or script "
            "defines. Give in_process=True, or move the code to a file under `plugins`."
        )


def _classes(spec: TrialSpec) -> list[tuple[str, type | None]]:
    return [
        *Trial.of(spec).classes.items(),
        (spec.dataset.name, DATASETS[spec.dataset.name]),
        (spec.backbone["name"], BACKBONES.classes.get(spec.backbone["name"])),
        *((name, METRICS[name]) for name in spec.metric_versions),
    ]
