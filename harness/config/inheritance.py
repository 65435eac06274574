"""`extends` and `method_defaults`, spelt out as a study is read, so that a stored one is whole."""

import copy
from collections.abc import Mapping
from typing import Any

from dgbench.harness.config.document import (
    RIVAL_BUDGET,
    Config,
    Document,
    Location,
    read_document,
    shipped_studies,
)
from dgbench.harness.config.eval_every import Interval, drop_outdated, intervals
from dgbench.harness.config.problems import Problems
from dgbench.harness.config.schema import StudyConfig, as_list
from dgbench.harness.config.spaces import is_space
from dgbench.harness.core.errors import InputError, suggest
from dgbench.harness.core.registry import METHODS


def read_extended(config: Config) -> Document:
    """With the keys of the shipped study that it `extends`."""
    document = read_document(config)
    if (name := document.data.pop("extends", None)) is None:
        return document
    if str(name) not in (shipped := shipped_studies()):
        place, hint = document.where(("extends",)), suggest(str(name), shipped)
        raise InputError(f"{place}: `extends` takes the name of a shipped study. {hint}")
    base = read_extended(shipped[name])
    base.data.pop("published", None)  # they are of its protocol, which this study may change
    inherited = intervals(base.data)
    for at in intervals(document.data):
        inherited.pop(at, None)
    document.places |= _fill(document.data, (), base.data, (), base.places)
    drop_outdated(document.data, inherited)
    return document


def apply_method_defaults(document: Document, config: StudyConfig) -> None:
    """Plugins must be loaded, and `all` spelt out."""
    problems = Problems(document)
    if config.extends:
        problems.add(("extends",), "`extends` cannot be set from outside. Write it in the study.")
    for name in config.method_defaults:
        with problems.at("method_defaults", name):
            METHODS[name]
    problems.raise_any()
    written = intervals(document.data)
    if not document.data.pop("method_defaults", None):
        return
    entries = document.data["methods"] = [
        {"name": entry} if isinstance(entry, str) else entry
        for entry in as_list(document.data["methods"])
    ]
    own = intervals(document.data)
    inherited: dict[Location, Interval] = {}
    for position, entry in enumerate(entries):
        at, defaults = ("method_defaults", entry["name"]), config.method_defaults.get(entry["name"])
        here: Location = ("methods", position)
        document.places |= _fill(entry, here, defaults or {}, at, document.places)
        inherited |= {(*here, *key[2:]): one for key, one in written.items() if key[:2] == at}
    drop_outdated(document.data, {at: inherited[at] for at in inherited.keys() - own.keys()})


def _fill(
    own: dict[str, Any],
    own_at: Location,
    base: Mapping[str, Any],
    base_at: Location,
    base_places: Mapping[Location, str],
) -> dict[Location, str]:
    """Give `own` the keys that only `base` has, at any depth. Returns their places."""
    places: dict[Location, str] = {}
    for key, value in base.items():
        here, there = (*own_at, key), (*base_at, key)
        if key not in own and RIVAL_BUDGET.get(key) not in own:
            own[key] = copy.deepcopy(value)
            below = (at for at in base_places if at[: len(there)] == there)
            places |= {(*here, *at[len(there) :]): base_places[at] for at in below}
        elif all(isinstance(one, dict) and not is_space(one) for one in (own.get(key), value)):
            places |= _fill(own[key], here, value, there, base_places)
    return places
