"""Builds a trained network again: from a results folder, or from an export with nothing else."""

import shutil
from pathlib import Path

from dgbench.harness.backbones.families import family_of
from dgbench.harness.backbones.timm_models import without_file_options
from dgbench.harness.core.dataset import InputKind
from dgbench.harness.core.settings import Backbone, Pinned
from dgbench.harness.identity.pins import verify_files

ARCHITECTURE_FOLDERS = ("text_encoder", "architecture")  # for text, and for the rest


def to_restore(backbone: Backbone) -> Backbone:
    """The backbone to build for a trial's stored state: with weights only if that lacks them."""
    return backbone if backbone.lora or backbone.frozen else _without_weights(backbone)


def save_architecture(backbone: Backbone, kind: InputKind, export: Path) -> None:
    """Write the config, tokenizer and preprocessing that `exported_backbone` reads."""
    family, folder = family_of(to_restore(backbone), kind), _folder(kind, export)
    verify_files(family)
    shutil.rmtree(folder, ignore_errors=True)  # an earlier export's files would be read too
    family.save(folder)


def exported_backbone(backbone: Backbone, kind: InputKind, export: Path) -> Backbone:
    """The backbone to build for an export's whole state. It needs no file outside `export`."""
    bare = {
        "name": family_of(backbone, kind).saved_name(_folder(kind, export)),
        "revision": None,
        "lora": None,
        "pinned": Pinned(**backbone.pinned.model_dump(include={"separator", "pipeline"})),
    }
    return _without_weights(backbone).model_copy(update=bare)


def _without_weights(backbone: Backbone) -> Backbone:
    options = without_file_options(backbone.options)  # as format 1 has them
    return backbone.model_copy(update={"pretrained": False, "weights": None, "options": options})


def _folder(kind: InputKind, export: Path) -> Path:
    return export.expanduser().absolute() / ARCHITECTURE_FOLDERS[kind != "text"]
