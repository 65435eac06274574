"""Writes a trial's model as a folder that stands on its own."""

import shutil
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import nn

from dgbench.harness.backbones.families import family_of
from dgbench.harness.backbones.lora import merge_lora
from dgbench.harness.backbones.networks import build_trunk
from dgbench.harness.backbones.standalone import (
    ARCHITECTURE_FOLDERS,
    save_architecture,
    to_restore,
)
from dgbench.harness.core.errors import InputError
from dgbench.harness.core.hashing import content_digest
from dgbench.harness.core.method import Network
from dgbench.harness.core.names import natural_order
from dgbench.harness.core.records import TrialRecord
from dgbench.harness.core.registry import BACKBONES, METHODS
from dgbench.harness.core.settings import Backbone
from dgbench.harness.results.store import Store, weights_file
from dgbench.harness.serving.input_check.exporting import training_summary
from dgbench.harness.serving.model import (
    DESCRIPTION,
    PLUGINS,
    TRUNK_WEIGHTS,
    WEIGHTS,
    Description,
    Origin,
    blank_network,
    load_state,
)

REPLACED = {DESCRIPTION, WEIGHTS, TRUNK_WEIGHTS, *ARCHITECTURE_FOLDERS}  # of an earlier export


def open_destination(out: str | Path) -> Store:
    if "://" in str(out) or Path(out).expanduser().is_file():
        raise InputError(f"Cannot export to {out}. Give a folder on this machine.")
    store = Store(out)
    taken = REPLACED & {*store.names("")}
    if taken and store.parse(DESCRIPTION, Description) is None:
        raise InputError(
            f"{out} already has {', '.join(sorted(taken))}, and is not a whole earlier export. "
            "Give another folder, or remove those."
        )
    return store


def refuse_replacing(destination: Store, settings: Any) -> None:
    """A study may take its data or its first weights from an earlier export's folder."""
    if isinstance(settings, dict | list):
        for item in settings.values() if isinstance(settings, dict) else settings:
            refuse_replacing(destination, item)
    elif isinstance(settings, str) and (path := Path(settings.removeprefix("local-dir:"))).anchor:
        folder = Path(destination.location).resolve()
        if any(path.resolve().is_relative_to(folder / name) for name in REPLACED):
            raise InputError(
                f"The export would replace {path}, one of the study's inputs. Give another folder."
            )


def write_model(
    record: TrialRecord,
    store: Store,
    origin: Origin,
    destination: Store,
    plugin_files: Mapping[str, bytes],
    verify: Callable[[Path], int],
) -> None:
    """`plugin_files` are copied, by their relative names, if the network needs a plugin.

    `verify` is given the whole model before it replaces anything.
    """
    description = _describe(record, origin)
    backbone, kind = description.backbone, description.kind
    weights = _stored_weights(record, store)
    network = blank_network(description, to_restore(backbone))
    load_state(network, weights, store.describe(weights_file(record.spec.id)))
    if backbone.lora:
        merge_lora(network)
    if description.classes and description.method is None:
        description.classes = _sort_classes(network, description.classes)
    files = {WEIGHTS: _saved(network)}
    if backbone.frozen:
        files[TRUNK_WEIGHTS] = _saved(build_trunk(backbone, kind, description.shape))
    description.digests = {name: content_digest(content) for name, content in files.items()}
    if description.from_plugins:
        files |= _plugin_copies(plugin_files, destination)
    files[DESCRIPTION] = description.model_dump_json(indent=2).encode()

    # Made whole beside its place first, so that a full disk leaves an earlier export as it was.
    folder = Path(destination.location)
    draft = Store(folder / ".draft")
    try:
        for name, content in files.items():
            draft.write(name, content)
        save_architecture(backbone, kind, Path(draft.location))
        origin.verified_on = verify(Path(draft.location))
        description.training_inputs = training_summary(record.spec, Path(draft.location))
        draft.write(DESCRIPTION, description.model_dump_json(indent=2).encode())
        destination.delete(TRUNK_WEIGHTS)
        for name in ARCHITECTURE_FOLDERS:
            shutil.rmtree(folder / name, ignore_errors=True)
        for file in filter(Path.is_file, list(Path(draft.location).rglob("*"))):
            (place := folder / file.relative_to(draft.location)).parent.mkdir(
                parents=True, exist_ok=True
            )
            file.replace(place)
    except OSError as error:
        raise InputError(f"Cannot export to {folder}: {error}") from error
    finally:
        shutil.rmtree(draft.location, ignore_errors=True)


def is_plugin_version(version: str) -> bool:
    """Only a plugin's has a digest of its code after the number."""
    return "+" in version


def missing_plugin(noun: str, name: str) -> InputError:
    return InputError(
        f"This needs the code of {noun} '{name}', whose plugin has moved or changed, or "
        "has not been run on this machine. Name its file with --plugin."
    )


def _plugin_copies(plugin_files: Mapping[str, bytes], destination: Store) -> dict[str, bytes]:
    copies = {f"{PLUGINS}/{name}": content for name, content in plugin_files.items()}
    earlier = destination.parse(DESCRIPTION, Description)
    if earlier and earlier.from_plugins:
        return copies
    for name, content in copies.items():
        if destination.read(name) not in (None, content):
            raise InputError(
                f"{destination.describe(name)} is not from an earlier export, and would be "
                "replaced. Give another folder."
            )
    return copies


def _stored_weights(record: TrialRecord, store: Store) -> bytes:
    if not record.weights_kept:
        raise InputError(
            f"The study's `keep_weights` dropped the weights of trial {record.spec.id}. Run it "
            "again with `keep_weights: winners`, or export with --refit."
        )
    if (content := store.read_artifact(record, "weights")) is None:
        raise InputError(
            f"{store.describe(weights_file(record.spec.id))} is damaged or not there. Run the "
            "study again, which trains that trial anew."
        )
    return content


def _describe(record: TrialRecord, origin: Origin) -> Description:
    spec = record.spec
    if record.model is None:
        raise InputError(f"Trial {spec.id} stored no model.")
    card: dict[str, Any] = record.model.model_dump()
    if frozen := card["preprocessing"].get("frozen"):
        card |= {"kind": frozen["kind"], "shape": frozen["shape"]}
    backbone = Backbone(**spec.backbone)
    description = Description(
        **card, backbone=backbone, precision=spec.train["precision"], origin=origin
    )
    family = type(family_of(backbone, description.kind))
    if not family.__module__.startswith(BACKBONES.package):
        name = next(name for name, cls in BACKBONES.classes.items() if cls is family)
        description.from_plugins["backbone"] = name
    elif is_plugin_version(backbone.pinned.code):
        raise missing_plugin("backbone", backbone.name)
    if description.own_network:
        description.method = spec.method
        if not METHODS[spec.method.name].__module__.startswith(METHODS.package):
            description.from_plugins["method"] = spec.method.name
    return description


def _saved(module: nn.Module) -> bytes:
    return safetensors.torch.save(
        {k: t.contiguous().clone() for k, t in module.state_dict().items()}
    )


def _sort_classes(network: Network, classes: list[str]) -> list[str]:
    """Training numbers classes as it meets them. Put them, and their logits, in natural order."""
    ordered = natural_order(classes)
    places = [classes.index(name) for name in ordered]
    last = [layer for layer in network.head.modules() if isinstance(layer, nn.Linear)][-1]
    with torch.no_grad():
        for parameter in last.parameters():
            parameter.copy_(parameter[places])
    return ordered
