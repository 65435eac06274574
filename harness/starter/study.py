"""`dgbench init`: a short study for a user's data, with its choices explained."""

import io
import json
import logging
from collections.abc import Hashable
from importlib import resources
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd
from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap

from dgbench.harness.commands.output_files import write_output
from dgbench.harness.config.editor_schema import study_schema
from dgbench.harness.core.dataset import Examples, Rows
from dgbench.harness.core.errors import InputError
from dgbench.harness.core.registry import DATASETS
from dgbench.harness.core.settings import TaskKind
from dgbench.harness.starter.backbones import choose_backbone
from dgbench.harness.starter.budget import (
    DOMAINS_AT_ONCE,
    FIRST_SEEDS,
    MOST_SEEDS,
    Budget,
    in_words,
)
from dgbench.harness.starter.columns import DraftEntry
from dgbench.harness.starter.datasets import survey
from dgbench.harness.starter.targets import settle_targets

SCHEMA_FILE = "dgbench.schema.json"
SMALL_DOMAIN = 500  # examples, of which a fifth validate
FOR_AUROC = 10  # examples of the rare class, or validation may well get none
RARE = 0.5  # of an equal share: a class with less makes accuracy a poor guide

log = logging.getLogger("dgbench")


def init(
    *paths: str | Path,
    label: str = "label",
    domain: str = "domain",
    out: str | Path = "study.yaml",
) -> Path:
    """Write a study for a folder of images, a table, or a table for each domain.

    `label` and `domain` name a table's columns. A schema for editors is written beside the study.
    """
    out = Path(out).expanduser()
    if out.exists():
        raise InputError(f"{out} exists. Remove it, or name another file with -o.")
    if not paths:
        raise InputError("Give a folder of images, or a table.")
    entry = survey([Path(path).expanduser().absolute() for path in paths], label, domain)
    settings = entry.settings | entry.meanwhile
    if "text_columns" in entry.meanwhile:
        settings["text_columns"] = [
            *settings["text_columns"],
            *entry.settings.get("text_columns", []),
        ]
    source = DATASETS[settings.pop("name")]
    own = {key: value for key, value in settings.items() if key in source.model_fields}
    dataset = source.model_validate(own, context={"folder": out.parent})
    examples = dataset.load(0)

    if gaps := (unlabelled := examples.table["label"].isna()).sum():
        entry.set("skip_unlabelled", True, f"{gaps:,} of {len(unlabelled):,} rows have no label")
    text = _written(entry, examples, dataset.task, out.absolute().parent)
    if not (schema := out.with_name(SCHEMA_FILE)).exists():  # it may know a plugin's settings
        write_output(json.dumps(study_schema(), indent=1), schema)
    write_output(text, out, replaceable=False)
    for notice in entry.notices:
        log.warning("%s", notice)
    return out


def _written(entry: DraftEntry, examples: Examples, task: TaskKind, folder: Path) -> str:
    table = examples.table.dropna(subset="label")
    targets, sources = settle_targets(entry, table)
    shares = table["label"].value_counts(normalize=True)
    classes = shares.index.tolist() if task == "classification" else []
    metrics = []
    if classes and shares.min() < RARE / len(classes):
        can_rank = len(classes) == 2 and _fewest_in_sources(table, shares.idxmin()) >= FOR_AUROC
        metrics = ["auroc"] * can_rank + ["balanced_accuracy"]

    backbone, networks = choose_backbone(examples, classes), ["erm"]
    if metrics == ["balanced_accuracy"]:
        own = "sampling: class_balanced, batch_size: 128" + ", domains_per_batch: null" * (
            sources > DOMAINS_AT_ONCE
        )
        networks.append(f"{{name: erm, label: erm_balanced, train: {{{own}}}}}")
    if backbone.reads_names:
        networks += ["{name: erm, label: erm_random_head, train: {head: random}}", "wise_ft"]
    if sources > 1:
        networks += ["coral", "groupdro"]
    budget = Budget(len(table), len(classes) or 1, targets, sources, len(networks), backbone)
    first, most = (in_words(budget.seconds(seeds)) for seeds in (FIRST_SEEDS, MOST_SEEDS))
    duration = f"This takes about {first} of one CPU core" + (
        f", or {most} if it needs all {MOST_SEEDS} seeds." if most != first else "."
    )
    entry.notices.append(duration)

    template = resources.files("dgbench.tune_configs").joinpath("starter.yaml.jinja")
    environment = jinja2.Environment(
        trim_blocks=True, lstrip_blocks=True, undefined=jinja2.StrictUndefined
    )
    return environment.from_string(template.read_text("utf-8")).render(
        schema=SCHEMA_FILE,
        duration=duration,
        dataset=_as_yaml(entry, folder),
        is_table=isinstance(examples.inputs, Rows),
        has_texts="text_columns" in entry.settings,
        has_small_domains=table["domain"].value_counts().min() < SMALL_DOMAIN,
        classes=classes,
        metrics=metrics,
        backbone=backbone,
        networks=networks,
        budget=budget,
        at_once=DOMAINS_AT_ONCE,
        most_seeds=MOST_SEEDS,
    )


def _fewest_in_sources(table: pd.DataFrame, label: Hashable) -> int:
    """Examples of this class that are left when the domain with most of them is held out."""
    counts = table["domain"][table["label"] == label].value_counts()
    return int(counts.sum() - counts.max())


def _as_yaml(entry: DraftEntry, folder: Path) -> str:
    yaml, text = YAML(), io.StringIO()
    yaml.default_flow_style, yaml.width = None, 4096
    yaml.representer.add_representer(
        type(None), lambda writer, _: writer.represent_scalar("tag:yaml.org,2002:null", "null")
    )
    for key, value in entry.settings.items():  # one at a time, or comments would be aligned
        line = _block({key: _with_plain_paths(value, folder)})
        if remark := entry.remarks.get(key):
            line.yaml_add_eol_comment(" ".join(filter(str.isprintable, remark.split())), key)
        yaml.dump(line, text)
    return text.getvalue().rstrip()


def _with_plain_paths(value: Any, folder: Path) -> Any:
    """Relative where the data lies in the study's folder or below it."""
    if isinstance(value, Path):
        return str(value.relative_to(folder) if value.is_relative_to(folder) else value)
    if isinstance(value, list):
        return [_with_plain_paths(item, folder) for item in value]
    if isinstance(value, dict) and any(isinstance(item, Path | dict) for item in value.values()):
        return _block({key: _with_plain_paths(item, folder) for key, item in value.items()})
    return value


def _block(mapping: dict[str, Any]) -> CommentedMap:
    lines = CommentedMap(mapping)
    lines.fa.set_block_style()
    return lines
