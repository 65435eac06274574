"""`dgbench list`."""

import inspect
from typing import Any

import pandas as pd

from dgbench.harness.backbones.libraries import library_listings
from dgbench.harness.commands.declarations import Declaration, declarations
from dgbench.harness.config.document import shipped_studies
from dgbench.harness.core.errors import InputError, suggest
from dgbench.harness.core.registry import BACKBONES, DATASETS, METHODS, METRICS

KINDS = ("methods", "datasets", "backbones", "metrics", "configs")


def list_available(kind: str) -> pd.DataFrame:
    """The `name` and `description` of the methods, datasets, backbones, metrics or configs.

    Methods and metrics also have the `tasks` that they suit.
    """
    if kind not in KINDS:
        raise InputError(f"There is no list of '{kind}'. {suggest(kind, KINDS)}")
    if kind == "configs":
        files = shipped_studies().items()
        found = {name: Declaration(file.read_text("utf-8").lstrip("# ")) for name, file in files}
    elif kind == "backbones":
        found = _backbones()
    elif kind == "methods":
        found = declarations(METHODS)
        found |= {name: _declared(METHODS.classes[name]) for name in METHODS.imported()}
        found = dict(sorted(found.items()))
    else:
        registry = DATASETS if kind == "datasets" else METRICS
        found = {name: _declared(registry.classes[name]) for name in registry.names()}
    rows = [(name, one.doc.partition("\n")[0]) for name, one in found.items()]
    listed = pd.DataFrame(rows, columns=["name", "description"])
    if kind in ("methods", "metrics"):
        listed["tasks"] = [", ".join(one.tasks) for one in found.values()]
    return listed


def _declared(cls: Any) -> Declaration:
    """A method's tasks are those of its default settings, or of none if it has no defaults."""
    suits = cls.needs(cls.Settings.model_construct()) if hasattr(cls, "needs") else cls
    return Declaration(inspect.getdoc(cls) or "", tuple(getattr(suits, "tasks", ())))


def _backbones() -> dict[str, Declaration]:
    """Single backbones come before libraries."""
    docs, libraries = {k: one.doc for k, one in declarations(BACKBONES).items()}, library_listings()
    for name in BACKBONES.imported():
        docs[name] = inspect.cleandoc(BACKBONES.classes[name].__doc__ or "")
        if (listing := BACKBONES.classes[name].listing()) is not None:
            libraries[name] = listing
    single = {name: docs[name] for name in sorted(docs.keys() - libraries.keys())}
    many = {name: doc for family in sorted(libraries) for name, doc in libraries[family].items()}
    return {name: Declaration(doc) for name, doc in (single | many).items()}
