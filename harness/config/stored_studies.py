"""The studies that a results folder holds, rebuilt from its stored settings and plugins."""

import copy
import logging
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from dgbench.harness.config.document import Document
from dgbench.harness.config.earlier_run import EarlierRun
from dgbench.harness.config.reading import (
    Study,
    drop_stored_loggers,
    load_plugins,
    parse_config,
    read_plugins,
    study_from,
)
from dgbench.harness.config.schema import StudyEntry, as_list, is_auto
from dgbench.harness.core.errors import InputError
from dgbench.harness.core.index import StoredPlugin, StudyIndex
from dgbench.harness.core.registry import DATASETS, METHODS
from dgbench.harness.data.messages import some_names
from dgbench.harness.plugins.loader import Consent, Plugin, own_plugins, vetted
from dgbench.harness.results.store import Store

log = logging.getLogger("dgbench")


@dataclass
class _UnreadRun:
    earlier: EarlierRun
    document: Document
    plugins: list[Plugin]


def stored_studies(
    store: Store, overrides: Iterable[str], consent: Consent
) -> Iterator[list[Study]]:
    """A study for each run that has cells in the folder. Those of one index share its name.

    They come in one list, unless their plugins differ. Finish a list before asking for the next,
    which unloads its plugins.
    """
    runs = [run for index in store.studies() for run in _runs_of(index, store)]
    if not runs:
        raise InputError(
            f"{store.location} holds no study that can be read. Name a YAML file, or the `--out` "
            "of an earlier run."
        )
    documents = [run.document for run in runs]
    stored_titles = _titles(documents)
    for assignment in overrides:
        _override(documents, assignment)
    drop_stored_loggers(documents)
    for key in ("extends", "method_defaults"):
        if any(key in document.overridden for document in documents):
            raise InputError(
                f"A folder stores its studies with `{key}` spelt out. Set the key itself, as in "
                "--set methods.NAME.KEY=VALUE."
            )
    if added := _titles(documents) - stored_titles:
        raise InputError(
            f"A folder runs only the rows that it has, and --set adds {some_names(added)}. "
            f"Name them in a study, and run that with --out {store.location}."
        )

    for run in runs:
        if "plugins" in run.document.overridden:
            run.plugins = read_plugins(run.document, parse_config(run.document), consent)
        else:
            run.plugins = [vetted(_plugin(one, store), consent) for one in run.earlier.run.plugins]

    loaded: list[Plugin] = []
    ran = False
    for batch in _batches(runs):
        for plugin in loaded:
            plugin.unload()
        loaded = batch[0].plugins
        if studies := list(filter(None, map(_study, batch))):
            ran = True
            yield studies
    if not ran:
        raise InputError(
            f"No row of {store.location} can be run from what it stores. Run the study or the "
            "script that made them."
        )


def load_own_plugins(store: Store, study_name: str) -> list[Plugin]:
    """Load the study's plugins that are still the user's own files, saying what they said."""
    index = store.study(study_name)
    own = own_plugins([index] if index else [])[::-1]
    for plugin in own:
        plugin.load()
    return own


def _runs_of(index: StudyIndex, store: Store) -> Iterator[_UnreadRun]:
    for key in dict.fromkeys(cell.run for cell in index.cells if cell.run in index.runs):
        cells = [cell for cell in index.cells if cell.run == key]
        data = copy.deepcopy(index.runs[key].config)
        seeds = {cell.seed for cell in cells if cell.role != "search"}
        is_listed = not (data.get("winners") or is_auto(data.get("seeds")))
        if seeds and is_listed:  # they may be fewer than it names, or more
            data["seeds"] = sorted(seeds)
        # Stored paths are absolute, and one in an override starts where the user is.
        document = Document(index.name, store.location, Path.cwd(), data)
        yield _UnreadRun(EarlierRun(index, index.runs[key], cells), document, [])


def _titles(documents: list[Document]) -> set[str]:
    configs = map(parse_config, documents)
    return {entry.title for c in configs for entry in (*c.datasets, *c.backbones, *c.methods)}


def _override(documents: list[Document], assignment: str) -> None:
    """An entry that it names need be in only one of them."""
    errors = []
    for document in documents:
        overridden = set(document.overridden)
        try:
            document.override(assignment)
        except InputError as error:
            document.overridden = overridden
            errors.append(error)
    if len(errors) == len(documents):
        raise errors[0]


def _plugin(stored: StoredPlugin, store: Store) -> Plugin:
    if not (plugin := Plugin.from_stored(stored)).files:
        raise InputError(
            f"{store.location} has no copy of its plugin {stored.path}, which is gone. Say where "
            "it is now, with --set plugins=[FILE]."
        )
    return plugin


def _batches(runs: list[_UnreadRun]) -> list[list[_UnreadRun]]:
    """Groups whose first run has every plugin of the others."""
    batches: list[list[_UnreadRun]] = []
    for run in sorted(runs, key=lambda run: -len(run.plugins)):
        fitting = (b for b in batches if all(plugin in b[0].plugins for plugin in run.plugins))
        if batch := next(fitting, None):
            batch.append(run)
        else:
            batches.append([run])
    return batches


def _study(run: _UnreadRun) -> Study | None:
    """Without the entries that later runs replaced, whose data or code may be gone."""
    document, cells = run.document, run.earlier.cells
    datasets, backbones, labels = zip(*(cell.place[:3] for cell in cells), strict=True)
    load_plugins(document, run.plugins)
    config = parse_config(document)
    is_wanted: dict[str, Callable[[StudyEntry], bool]] = {
        "datasets": lambda entry: entry.title in datasets and entry.name in DATASETS.names(),
        "backbones": lambda entry: entry.title in backbones,
        "methods": lambda entry: entry.title in labels and entry.name in METHODS.names(),
    }
    for key, wanted in is_wanted.items():
        pairs = zip(getattr(config, key), as_list(document.data[key]), strict=True)
        document.data[key] = [data for entry, data in pairs if wanted(entry)]
    if not all(document.data[key] for key in is_wanted):
        log.warning("%s", run.earlier.left_alone(cells))
        return None
    if not run.earlier.is_latest:
        document.data.pop("published", None)
    study = study_from(document, parse_config(document), run.plugins)
    return replace(study, name=run.earlier.index.name, earlier=run.earlier)
