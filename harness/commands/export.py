"""`dgbench export`."""

import logging
import shutil
from collections import Counter
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Any

from dgbench.harness.commands.in_process import run_specs
from dgbench.harness.commands.input_files import model_files, refuse_overwriting, results_files
from dgbench.harness.config.stored import load_own_plugins
from dgbench.harness.core.errors import InputError
from dgbench.harness.core.hashing import digest
from dgbench.harness.core.jobs import Job
from dgbench.harness.core.records import UNDEFINED_SCORE, MetricFacts, TrialRecord, TrialSpec
from dgbench.harness.core.registry import METHODS
from dgbench.harness.core.settings import Backbone
from dgbench.harness.data.loading import ROLES, forget_examples
from dgbench.harness.planning import hardware
from dgbench.harness.planning.specs import refit_spec
from dgbench.harness.plugins.loader import Plugin, load_named
from dgbench.harness.readers.cpus import usable_cpus
from dgbench.harness.reporting import data_notes
from dgbench.harness.reporting.wording import count, main_title
from dgbench.harness.results.board import Board
from dgbench.harness.results.chosen_model import ADVICE, NO_CHOICE
from dgbench.harness.results.prediction_files import decode_predictions
from dgbench.harness.results.selection import validation_metric
from dgbench.harness.results.statistics import spread_of
from dgbench.harness.results.store import Store
from dgbench.harness.serving.model import PLUGINS, Origin, RowScore
from dgbench.harness.serving.packaging import (
    is_plugin_version,
    missing_plugin,
    open_destination,
    write_model,
)
from dgbench.harness.serving.verifying import verify
from dgbench.harness.serving.winner import ResultsRow, WinningTrial

log = logging.getLogger("dgbench")
REFIT_FOLDER = ".refit"  # inside the export until it is whole, so that a refit can be resumed


def export(
    folder: str | Path,
    *,
    method: str,
    out: str | Path,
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

    With `refit`, its settings are trained again on every domain. The other arguments are needed
    only where the results leave a choice. `seed` defaults to the first, never to the best.
    """
    store, destination = Store(folder), open_destination(out)
    replaced = [file for file in model_files(Path(destination.location)) if file.name != PLUGINS]
    refuse_overwriting(replaced, results_files(folder))
    row = ResultsRow(store, method=method, dataset=dataset, backbone=backbone, study=study)
    targets = row.targets() if refit and target is None else [target]
    winners = [row.winner(name, seed) for name in targets]
    winner = _most_chosen(winners)
    loaded = _load_plugins(plugins, store, winner, refit)

    origin, record = _origin(winner), winner.choice.record
    accuracy = ["accuracy"] * (winner.cell.task == "classification")
    board = row.board(winner, [winner.cell.metrics[0], origin.metric, *accuracy])
    notes = _quote_row(origin, board, winner, is_seed_named=seed is not None)
    data = _data_settings(winner, store)
    if unfinished := sum(one.unfinished for one in winners):
        notes.append(
            f"The search is unfinished: {unfinished} of its trials have failed or are yet to run, "
            "so its choice may change. Run the study again to finish it."
        )
    if refit and origin.row:
        notes.append(_estimate(board, origin.row))
        origin.refit, origin.targets = True, []
        origin.sources = [*origin.sources, *winner.cell.validation_domains, *winner.cell.targets]
        origin.target_scores = _over_seeds(board, origin.metric, winners)
        origin.target_accuracy = _defined(_over_seeds(board, "accuracy", winners))
        scratch = Store(Path(destination.location, REFIT_FOLDER))
        record, store = _refit(winner, store, scratch, progress), scratch
    origin.notes = [*record.notes, *notes]
    files = {name: content for plugin in loaded for name, content in plugin.files.items()}
    write_model(record, store, origin, destination, files, partial(_verify, record, store, data))
    if refit:
        shutil.rmtree(store.location)
    for note in notes:
        log.warning("%s", note)
    return origin.model_dump()


def _load_plugins(
    named: Iterable[str | Path], store: Store, winner: WinningTrial, refit: bool
) -> list[Plugin]:
    """Those that are named, or else the study's own if it takes their code to make the model."""
    loaded = load_named(named)
    spec, card = winner.choice.record.spec, winner.choice.record.model
    needs_method = refit or (card is not None and card.own_network)
    plugin_backbone = is_plugin_version(Backbone(**spec.backbone).pinned.code)
    if not loaded and (needs_method or plugin_backbone):
        loaded = load_own_plugins(store, winner.study)
    if needs_method and spec.method.name not in METHODS.names():
        raise missing_plugin("method", spec.method.name)
    return loaded


def _most_chosen(winners: list[WinningTrial]) -> WinningTrial:
    """The settings that most targets chose, and on a tie the best on source validation."""
    votes = Counter(digest(one.choice.candidate.values) for one in winners)
    return max(
        winners, key=lambda one: (votes[digest(one.choice.candidate.values)], one.choice.score)
    )


def _origin(winner: WinningTrial) -> Origin:
    cell, choice = winner.cell, winner.choice
    metric = validation_metric(choice.record)
    score = choice.score if _facts(choice.record, metric).higher_is_better else -choice.score
    return Origin(
        study=winner.study,
        dataset=cell.dataset,
        backbone=cell.backbone,
        method=cell.label,
        sources=cell.sources,
        targets=cell.targets,
        seed=cell.seed,
        trial=choice.record.spec.id,
        values=choice.candidate.values,
        metric=metric,
        validation_score=None if choice.score == UNDEFINED_SCORE else score,
        target_scores=_held_out([winner], metric),
        target_accuracy=_defined(_held_out([winner], "accuracy")),
        notes=[],
    )


def _held_out(winners: list[WinningTrial], metric: str) -> dict[str, float | None]:
    return {
        domain: curve[one.choice.evaluation]
        for one in winners
        for domain, curve in one.choice.record.history.metrics.get(metric, {})
        .get(one.cell.scored_on, {})
        .items()
    }


def _defined(figures: dict[str, float | None]) -> dict[str, float]:
    return {domain: figure for domain, figure in figures.items() if figure is not None}


def _facts(record: TrialRecord, metric: str) -> MetricFacts:
    """Format 1 has none, and only metrics in percent."""
    return record.metric_facts.get(metric, MetricFacts(title=metric, unit="%"))


def _quote_row(
    origin: Origin, board: Board, winner: WinningTrial, is_seed_named: bool
) -> list[str]:
    """Give the origin what the report says of its row. Returns what to warn of."""
    (row,), (metric, over) = board.rows, board.main(board.headline)
    score = row.scores[metric, over]
    if any(one.reason == NO_CHOICE for one in row.reported if one.cell.key == winner.cell.key):
        raise InputError(f"'{row.label}' has no chosen model. {ADVICE[NO_CHOICE]}")
    spread = spread_of(score.values.values(), "std")
    origin.row = RowScore(
        metric=metric, over=over, mean=score.mean, std=spread, seeds=len(score.values)
    )
    origin.data_findings = data_notes.findings([winner.cell])
    origin.outdated = data_notes.outdated(row.outdated) or None
    notes = [origin.outdated] if origin.outdated else []
    if score.failure:
        notes.append(
            f"Some models of '{row.label}' gave no figure ({score.failure}). The rest flatter it."
        )
        if not is_seed_named:
            raise InputError(
                f"{notes[-1]} `dgbench status` says why. Put that right and run the study again, "
                "or name a model that finished with --seed."
            )
    return notes


def _over_seeds(board: Board, metric: str, winners: list[WinningTrial]) -> dict[str, float | None]:
    targets = {target for one in winners for target in one.cell.targets}
    return {
        name: board.rows[0].scores[metric, heading].mean
        for heading in board.domains(metric)
        if (name := board.names[heading]) in targets or not targets
    }


def _estimate(board: Board, row: RowScore) -> str:
    facts = board.facts[row.metric]
    figure = "undefined" if row.mean is None else f"{row.mean:,.6g}{facts.unit}"
    return (
        "This model was trained on every domain, so it has no held-out score of its own. Its "
        f"score is the study's estimate: a held-out {main_title(board, row.metric)} of {figure}, "
        f"over {count(row.seeds, 'seed')}."
    )


def _verify(record: TrialRecord, store: Store, data: dict[str, Any], model: Path) -> int:
    content = store.read_artifact(record, "predictions")
    moved = record.model_copy(update={"spec": _with_data(record.spec, data)})
    return verify(moved, decode_predictions(content) if content else None, model)


def _refit(winner: WinningTrial, results: Store, scratch: Store, progress: bool) -> TrialRecord:
    record, data = winner.choice.record, _data_settings(winner, results)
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


def _data_settings(winner: WinningTrial, results: Store) -> dict[str, Any]:
    """As the study last gave them: the data may have moved since the trial ran."""
    index = results.study(winner.study)
    run = index.stored_runs().get(winner.cell.run) if index else None
    for entry in run.config.get("datasets", []) if run else []:
        if (entry.get("label") or entry["name"]) == winner.cell.dataset:
            return {key: entry[key] for key in entry.keys() - {"name", "label", *ROLES}}
    return {}


def _with_data(spec: TrialSpec, settings: dict[str, Any]) -> TrialSpec:
    dataset = spec.dataset.model_copy(update={"settings": spec.dataset.settings | settings})
    preparation = spec.preparation and _with_data(spec.preparation, settings)
    return spec.model_copy(update={"dataset": dataset, "preparation": preparation})
