"""A study that trains only the settings that a search chose."""

import io
from collections.abc import Iterator
from typing import Any
from urllib.parse import quote

from ruamel.yaml import YAML

from dgbench.harness.core.index import Cell
from dgbench.harness.reporting.report import Report


def winner_configs(report: Report) -> Iterator[tuple[str, bytes]]:
    """A file's name and content for each study that searched."""
    if report.rule == "oracle":
        return  # run again, its choices would pass for ones that never saw the target
    yaml = YAML()
    yaml.default_flow_style = None  # short lists and mappings stay on one line
    models = (model for board in report.boards for model in board.models)
    # A merge is made of its whole search, so no one setting gives it again.
    chosen = {model.cell.key: model.candidate for model in models if not model.cell.merges}
    for study in report.results.studies:
        winners = [
            {
                **cell.model_dump(include={"dataset", "backbone", "label", "targets", "seed"}),
                "values": dict(chosen[cell.key].values),
            }
            for cell in study.cells
            if cell.role != "search" and cell.key in chosen and _is_named(cell, study.config)
        ]
        if winners and any(cell.algorithm != "none" for cell in study.cells):
            text = io.StringIO()
            text.write(f"# What {report.rule} chose. `dgbench run` trains only these.\n")
            yaml.dump({**study.config, "winners": winners}, text)
            yield f"winners/{quote(study.name, safe='')}.yaml", text.getvalue().encode()


def _is_named(cell: Cell, config: dict[str, Any]) -> bool:
    """An index also keeps rows of earlier runs, which its config cannot train."""

    def titles(key: str) -> set[str]:
        entries = config[key] if isinstance(config[key], list) else [config[key]]
        return {e if isinstance(e, str) else str(e.get("label") or e["name"]) for e in entries}

    own = {"datasets": cell.dataset, "backbones": cell.backbone, "methods": cell.label}
    return all(title in titles(key) for key, title in own.items() if key in config)
