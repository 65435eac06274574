"""`methods: all`, spelt out as an entry for each method, so that a stored study stays the same."""

import copy
from typing import Any

from dgbench.harness.config.document import Document
from dgbench.harness.config.problems import Problems
from dgbench.harness.config.schema import StudyConfig, as_list
from dgbench.harness.core.errors import suggest
from dgbench.harness.core.registry import METHODS
from dgbench.harness.plugins.loader import Plugin, is_of_another_study

ALL = "all"
SHARED_KEYS = ("train", "stable_features")  # that `all` hands to each of its methods


def spell_out_all(document: Document, config: StudyConfig, plugins: list[Plugin]) -> None:
    """Put every method that no other entry names in the place of `all`. Plugins must be loaded."""
    problems, named = Problems(document), {entry.name for entry in config.methods}
    if ALL not in named:
        return
    named |= {name for name in METHODS.names() if is_of_another_study(METHODS[name], plugins)}
    entries: list[tuple[int, Any]] = []  # each after the position that it was written at
    for position, written in enumerate(as_list(document.data["methods"])):
        if config.methods[position].name != ALL:
            entries.append((position, written))
            continue
        keys = written if isinstance(written, dict) else {}
        for name in _members(keys, named, problems, position):
            entries.append((position, _member(name, keys)))
            named.add(name)
    problems.raise_any()
    document.data["methods"] = [entry for _, entry in entries]
    places = document.places
    document.places = {
        at: place for at, place in places.items() if at[0] != "methods" or not at[1:]
    }
    for new, (old, _) in enumerate(entries):
        own = (at for at in places if at[:2] == ("methods", old))
        document.places |= {("methods", new, *at[2:]): places[at] for at in own}


def name_beside_all(document: Document, assignment: str) -> None:
    """Give `--set methods.NAME.KEY=VALUE` an entry to go to, where only `all` stands for NAME."""
    key, *path = assignment.partition("=")[0].strip().split(".")
    written = as_list(document.data.get("methods"))
    if key != "methods" or not path or not isinstance(written, list):
        return
    entries = [entry if isinstance(entry, dict) else {"name": entry} for entry in written]
    if every := next((entry for entry in entries if entry.get("name") == ALL), None):
        document.data["methods"] = written
        is_named = any(path[0] in (entry.get("name"), entry.get("label")) for entry in entries)
        if not (is_named or path[0] == "*" or path[0].isdigit()):
            document.places["methods", len(written)] = f"--set {assignment}"
            written.append(_member(path[0], every))


def _member(name: str, every: dict[str, Any]) -> dict[str, Any]:
    shared = {key: copy.deepcopy(every[key]) for key in SHARED_KEYS if key in every}
    return {"name": name, "if_suitable": True, **shared}


def _members(keys: dict[str, Any], named: set[str], problems: Problems, position: int) -> list[str]:
    """Those of one folder, and so of one idea, stand together."""
    here = ("methods", position)
    for key in sorted(keys.keys() - {"name", "except", *SHARED_KEYS}):
        message = f"`all` has no key '{key}'. Give it to one method, in an entry beside `all`."
        problems.add((*here, key), message)
    given = keys.get("except") or []
    excepted = [str(name) for name in (given if isinstance(given, list) else [given])]
    for name in excepted:
        if name not in METHODS.names():
            problems.add(
                (*here, "except"), f"Unknown method '{name}'. {suggest(name, METHODS.names())}"
            )
    names = [name for name in METHODS.names() if name not in {*named, *excepted}]
    for name in names:
        fields = METHODS[name].Settings.model_fields
        if missing := next((key for key, field in fields.items() if field.is_required()), None):
            problems.add(
                here,
                f"`all` includes '{name}', which has no default for '{missing}'. Give it an entry "
                "of its own, or name it under `except`.",
            )
    return sorted(names, key=lambda name: METHODS[name].__module__.rpartition(".")[0] or "~")
