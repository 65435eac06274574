"""From a config to a study whose names and settings are known to be valid."""

import logging
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dgbench.harness.config.all_methods import name_beside_all, spell_out_all
from dgbench.harness.config.document import Config, Document
from dgbench.harness.config.earlier_run import EarlierRun
from dgbench.harness.config.inheritance import apply_method_defaults, read_extended
from dgbench.harness.config.metric_choice import check_metric
from dgbench.harness.config.problems import Problems
from dgbench.harness.config.recipes import Recipe, read_recipe
from dgbench.harness.config.schema import StudyConfig, StudyEntry
from dgbench.harness.core.dataset import Dataset
from dgbench.harness.core.errors import suggest
from dgbench.harness.core.index import Cell
from dgbench.harness.core.registry import DATASETS
from dgbench.harness.plugins.loader import Consent, Plugin, vetted

log = logging.getLogger("dgbench")


@dataclass
class Study:
    name: str
    document: Document
    config: StudyConfig
    plugins: list[Plugin]
    datasets: list[Dataset]  # one for each entry of the config
    recipes: list[Recipe]  # one for each backbone and method
    earlier: EarlierRun | None = None  # where it was read from a results folder

    @property
    def backbone_folder(self) -> Path:
        """Where the paths of weights and of local models start."""
        if self.earlier and self.earlier.run.folder and "backbones" not in self.document.overridden:
            return Path(self.earlier.run.folder)
        return self.document.folder

    def asks_for(self, cell: Cell) -> bool:
        """A stored run leaves out the cells that a later one took over, or dropped."""
        if "in_domain" in self.document.overridden:  # it goes with the baseline's cells
            cell = cell.model_copy(update={"fold": None})
        any_seed = "seeds" in self.document.overridden or cell.in_reserve
        place = cell.place[:-1] if any_seed else cell.place
        return self.earlier is None or place in self.earlier.places

    def warnings(self) -> list[str]:
        """About settings that are valid, but seldom meant."""
        config, found = self.config, []
        drawn = (r.method.title for r in self.recipes if r.algorithm == config.search.algorithm)
        if config.search.samples == 1 and not config.winners and (rows := dict.fromkeys(drawn)):
            found.append(
                f"{', '.join(rows)}: search.samples is 1, so each seed trains one random draw of "
                "the spaces, with no choice among settings. Raise it."
            )
        for paper in config.published if not self.document.overridden else []:
            cited = [(paper.dataset, config.datasets), (paper.backbone, config.backbones)]
            for title, entries in cited:
                if title and title not in (titles := [entry.title for entry in entries]):
                    found.append(
                        f"`published` names the unknown '{title}'. {suggest(title, titles)}"
                    )
        return found

    def portable_config(self) -> dict[str, Any]:
        """The config with absolute paths, so that it runs from any folder."""
        data = {**self.document.data, "plugins": [str(plugin.path) for plugin in self.plugins]}
        data["datasets"] = [
            entry.model_dump(exclude_unset=True)
            | dataset.model_dump(mode="json", exclude_unset=True)
            for entry, dataset in zip(self.config.datasets, self.datasets, strict=True)
        ]
        return data


def read_study(
    config: Config, overrides: Iterable[str] = (), consent: Consent = lambda question: False
) -> Study:
    """Reads no data. Raises an `InputError` that lists every mistake."""
    document = read_extended(config)
    for assignment in overrides:
        name_beside_all(document, assignment)
        document.override(assignment)
    is_a_results_file = any(
        folder.name == "winners" and folder.with_name("studies").is_dir()
        for folder in (document.folder.resolve(), Path(document.origin).resolve().parent)
    )
    if is_a_results_file:
        drop_stored_loggers([document])
    parsed = parse_config(document)
    plugins = read_plugins(document, parsed, consent if is_a_results_file else None)
    load_plugins(document, plugins)
    spell_out_all(document, parsed, plugins)
    apply_method_defaults(document, parsed)
    return study_from(document, parse_config(document), plugins)


def drop_stored_loggers(documents: list[Document]) -> None:
    """A results folder may be someone else's, so only --set can have it send anything."""
    stored = [one for one in documents if not one.where(("loggers",)).startswith("--set ")]
    if [document for document in stored if document.data.pop("loggers", None)]:
        log.warning(
            "A results folder's `loggers` are not followed, so nothing is sent. To send its "
            "trials, add --set loggers=mlflow, or wandb."
        )


def parse_config(document: Document) -> StudyConfig:
    problems = Problems(document)
    parsed = problems.validate(StudyConfig, document.data, lambda path: path)
    problems.raise_any()
    assert parsed is not None
    return parsed


def read_plugins(document: Document, parsed: StudyConfig, consent: Consent | None) -> list[Plugin]:
    """With `consent` the document is from a results folder, and only --set speaks for the user."""
    plugins, problems = [], Problems(document)
    for position, path in enumerate(parsed.plugins):
        with problems.at("plugins", position):
            plugin = Plugin.read(document.folder / path.expanduser())
            if consent and not document.where(("plugins", position)).startswith("--set "):
                plugin = vetted(plugin, consent)
            else:
                plugin.trust()
            plugins.append(plugin)
    problems.raise_any()
    return plugins


def load_plugins(document: Document, plugins: list[Plugin]) -> None:
    problems = Problems(document)
    for position, plugin in enumerate(plugins):
        with problems.at("plugins", position):
            plugin.load()
    problems.raise_any()


def study_from(document: Document, parsed: StudyConfig, plugins: list[Plugin]) -> Study:
    """The plugins must be loaded."""
    problems = Problems(document)
    for key in ("datasets", "backbones", "methods"):
        titles = [entry.title for entry in getattr(parsed, key)]
        for position, title in enumerate(titles):
            if title in titles[:position]:
                message = f"Two {key} are titled '{title}'. Give each a `label` of its own."
                problems.add((key, position), message)
    datasets = [_read_dataset(i, entry, problems) for i, entry in enumerate(parsed.datasets)]
    for position, dataset in enumerate(datasets):
        if dataset and dataset.test_folds and parsed.search.mode == "once":
            message = "One search would choose on what other seeds test. Use search.mode per_seed."
            problems.add(("datasets", position, "test_folds"), message)
    for position, metric in enumerate(parsed.metrics):
        with problems.at("metrics", position):
            check_metric(metric, {dataset.task for dataset in datasets if dataset})
    recipes = [
        read_recipe(parsed, backbone, method, problems)
        for backbone in range(len(parsed.backbones))
        for method in range(len(parsed.methods))
    ]
    problems.raise_any()
    # The winners' file is named after its study, and must not take that study's place.
    needs_suffix = parsed.winners is not None and not document.name.endswith("winners")
    name = f"{document.name}-winners" if needs_suffix else document.name
    return Study(
        name, document, parsed, plugins, list(filter(None, datasets)), list(filter(None, recipes))
    )


def _read_dataset(position: int, entry: StudyEntry, problems: Problems) -> Dataset | None:
    here = ("datasets", position)
    with problems.at(*here, "name"):
        dataset = problems.validate(
            DATASETS[entry.name],
            entry.settings,
            lambda path: (*here, *path),
            StudyEntry.model_fields,
        )
        if dataset and isinstance(dataset.targets, list):
            if not dataset.targets:
                problems.add((*here, "targets"), "`targets` is empty. Give names, each or none.")
            if both := [name for name in dataset.targets if name in (dataset.sources or ())]:
                message = f"The target '{both[0]}' is also among the sources. Remove it from one."
                problems.add((*here, "targets"), message)
        return dataset
    return None
