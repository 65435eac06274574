"""`dgbench export`."""

import logging
import shutil
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Any

from dgbench.harness.commands.in_process import run_specs
from dgbench.harness.config.stored_studies import load_own_plugins
from dgbench.harness.core.errors import InputError
from dgbench.harness.core.index import OUTSIDE
from dgbench.harness.core.jobs import Job
from dgbench.harness.core.records import TrialRecord, TrialSpec
from dgbench.harness.core.registry import METHODS
from dgbench.harness.core.settings import Backbone
from dgbench.harness.data.loading import ROLES, forget_examples
from dgbench.harness.identity.trials import refit_spec
from dgbench.harness.planning import hardware
from dgbench.harness.plugins.loader import Plugin, load_named
from dgbench.harness.readers.cpus import usable_cpus
from dgbench.harness.results.sources.cells import StoredCell
from dgbench.harness.results.sources.folders import open_results
from dgbench.harness.results.sources.lookup import find_row, narrowed
from dgbench.harness.results.store import Store
from dgbench.harness.serving.model import Origin
from dgbench.harness.serving.packaging import (
    is_plugin_version,
    missing_plugin,
    open_destination,
    refuse_replacing,
    write_model,
)
from dgbench.harness.serving.verifying import verify
from dgbench.harness.serving.winner import recommended_row, winner_of

log = logging.getLogger("dgbench")
REFIT_FOLDER = ".refit"  # inside the export until it is whole, so that a refit can be resumed


def export(
    folder: str | Path,
    *,
    out: str | Path,
    method: str | None = None,
    target: str | None = None,
    dataset: str | None = None,
    backbone: str | None = None,
    seed: int | None = None,
    study: str | None = None,
    refit: bool = False,
    plugins: Iterable[str | Path] = (),
    progress: bool = False,
) -> dict[str, Any]:
    """Write the model that `source-val` chose for a row into `out`, and say where it came from.

    With no `method` it is the row that the report recommends, refitted if the targets were held out
    in turn and no `target` is named. With `refit`, its settings are trained again on every domain.
    The other arguments are needed only where the results leave a choice. `seed` defaults to the
    first, never to the best.
    """
    store, destination = Store(folder), open_destination(out)
    results = open_results([folder])
    if method is None:
        cells = narrowed(results.cells, dataset=dataset, backbone=backbone, study=study)
        board, method = recommended_row(cells)
        dataset, backbone = board.dataset, board.backbone
        refit = refit or (target is None and board.layout.folds > 1)
        log.info("%s", f"Exporting {method}, which the report recommends.")
    wanted = {"method": method, "dataset": dataset, "backbone": backbone, "study": study}
    if any(method == one.cell.row_title for one in results.references):
        raise InputError(
            f"'{method}' is only a reference. For a model of every domain, use --refit."
        )
    row = find_row(results.cells, "--{}", **wanted, target=target)
    if OUTSIDE in row[0].cell.disclosures:
        raise InputError(
            f"'{method}' was trained outside, so dgbench has only its predictions. Name another "
            "row with --method."
        )
    winner, origin = winner_of(row, target, seed, refit)
    warnings, data = origin.notes, _data_settings(winner.stored)
    record = store.record(origin.trial)
    if record is None:
        raise InputError(f"{store.location} holds no models. Give a folder that `run` wrote.")
    _refuse_pickle(record, origin)
    record.spec = _with_data(record.spec, data)
    refuse_replacing(destination, [record.spec.dataset.settings, record.spec.backbone])
    loaded = _load_plugins(plugins, store, record, origin)
    if refit:
        scratch = Store(Path(destination.location, REFIT_FOLDER))
        record, store = _refit(record, data, store, scratch, progress), scratch
        _refuse_pickle(record, origin)
    origin.notes = [*record.notes, *warnings]
    files = {name: content for plugin in loaded for name, content in plugin.files.items()}
    write_model(record, store, origin, destination, files, partial(verify, record, store))
    if refit:
        shutil.rmtree(store.location)
    for warning in warnings:
        log.warning("%s", warning)
    return origin.model_dump()


def _refuse_pickle(record: TrialRecord, origin: Origin) -> None:
    if record.model and not record.model.exportable:
        chosen = ", ".join(f"{k.removeprefix('method.')}={v!r}" for k, v in origin.values.items())
        raise InputError(
            f"'{origin.method}' cannot be exported: only a pickle could hold its model, and "
            "opening a pickle runs code. Export another row, such as linear or boosted_trees, or "
            f"fit it yourself{f' with {chosen}' if chosen else ''}."
        )


def _load_plugins(
    named: Iterable[str | Path], store: Store, record: TrialRecord, origin: Origin
) -> list[Plugin]:
    """Those that are named, or else the study's own if it takes their code to make the model."""
    loaded = load_named(named)
    spec, card = record.spec, record.model
    needs_method = origin.refit or (card is not None and card.own_network)
    plugin_backbone = is_plugin_version(Backbone(**spec.backbone).pinned.code)
    if not loaded and (needs_method or plugin_backbone):
        loaded = load_own_plugins(store, origin.study)
    if needs_method and spec.method.name not in METHODS.names():
        raise missing_plugin("method", spec.method.name)
    return loaded


def _refit(
    record: TrialRecord, data: dict[str, Any], results: Store, scratch: Store, progress: bool
) -> TrialRecord:
    members = filter(None, map(results.record, record.spec.members))
    gpus = min(record.cost.gpus, hardware.usable_gpus(), 1)
    if record.cost.gpus and not gpus:
        log.warning("The study trained on a GPU. There is none here, so the refit takes the CPU.")
    specs = (_with_data(refit_spec(one.spec), data) for one in (*members, record))
    jobs = [Job(spec, usable_cpus(), gpus) for spec in specs]
    forget_examples()
    refitted = run_specs(jobs, scratch, progress)[-1]
    if refitted.state != "done":
        why = refitted.failure.message if refitted.failure else "Its loss was not finite."
        raise InputError(f"The refit {refitted.state}, so nothing was exported. {why}")
    return refitted


def _data_settings(stored: StoredCell) -> dict[str, Any]:
    """As the study last gave them: the data may have moved since the trial ran."""
    run = stored.studies[0].runs.get(stored.cell.run)
    for entry in run.config.get("datasets", []) if run else []:
        if (entry.get("label") or entry["name"]) == stored.cell.dataset:
            return {key: entry[key] for key in entry.keys() - {"name", "label", *ROLES}}
    return {}


def _with_data(spec: TrialSpec, settings: dict[str, Any]) -> TrialSpec:
    dataset = spec.dataset.model_copy(update={"settings": spec.dataset.settings | settings})
    preparation = spec.preparation and _with_data(spec.preparation, settings)
    return spec.model_copy(update={"dataset": dataset, "preparation": preparation})
