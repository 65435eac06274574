"""`dgbench init`: a short study for a user's data, with its choices explained."""

import io
import json
import logging
from collections.abc import Hashable
from importlib import resources
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd
from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap

from dgbench.harness.commands.output_files import write_output
from dgbench.harness.config.editor_schema import study_schema
from dgbench.harness.core.errors import InputError
from dgbench.harness.core.names import natural_order
from dgbench.harness.core.registry import DATASETS
from dgbench.harness.data.messages import some_names
from dgbench.harness.starter.columns import DraftEntry
from dgbench.harness.starter.datasets import survey

SCHEMA_FILE = "dgbench.schema.json"
MOST_TARGETS = 6  # with more domains, they are held out in folds
FOLDS = 5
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
    source = DATASETS[settings.pop("name")]
    own = {key: value for key, value in settings.items() if key in source.model_fields}
    dataset = source.model_validate(own, context={"folder": out.parent})
    examples = dataset.load(0)

    if gaps := (unlabelled := examples.table["label"].isna()).sum():
        entry.set("skip_unlabelled", True, f"{gaps:,} of {len(unlabelled):,} rows have no label")
    sources = _settle_targets(entry, examples.table[~unlabelled])
    shares = examples.table["label"].value_counts(normalize=True)
    classes = len(shares) if dataset.task == "classification" else 0

    template = resources.files("dgbench.tune_configs").joinpath("starter.yaml.jinja")
    environment = jinja2.Environment(
        trim_blocks=True, lstrip_blocks=True, undefined=jinja2.StrictUndefined
    )
    text = environment.from_string(template.read_text("utf-8")).render(
        schema=SCHEMA_FILE,
        dataset=_as_yaml(entry, out.absolute().parent),
        kind="rows" if entry.settings["name"] == "table" else examples.inputs.kind,
        sources=sources,
        classes=classes,
        imbalanced=bool(classes and shares.min() < RARE / classes),
        can_rank=classes == 2 and _fewest_in_sources(examples.table, shares.idxmin()) >= FOR_AUROC,
        has_transformers=find_spec("transformers") is not None,
    )
    if not (schema := out.with_name(SCHEMA_FILE)).exists():  # it may know a plugin's settings
        write_output(json.dumps(study_schema(), indent=1), schema)
    write_output(text, out, replaceable=False)
    for notice in entry.notices:
        log.warning("%s", notice)
    return out


def _settle_targets(entry: DraftEntry, table: pd.DataFrame) -> int:
    """Gives about how many sources a trial has."""
    domains = table["domain"].astype(str)
    if domains.nunique() < 2:
        raise InputError("The data has one domain, and a study needs two. Check --domain.")
    splits = table.reindex(columns=["split"])["split"]
    trains = set(domains[~splits.isin(["validation", "test"])])
    tests = set(domains[splits == "test"]) - trains
    if validates := set(domains) - trains - tests:
        entry.set("validation_domains", natural_order(validates), "as the splits say")
    if tests:
        entry.set("targets", natural_order(tests), "the splits give them nothing to train on")
        return len(trains)
    if len(trains) > MOST_TARGETS:
        entry.set("targets", {"folds": FOLDS}, f"{len(trains):,} domains, a fold of them at a time")
    else:
        entry.set("targets", "each", f"held out in turn: {some_names(natural_order(trains))}")
    return len(trains) - 1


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
