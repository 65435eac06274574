"""The test that every method must pass, built in or from a plugin."""

import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import torch

from dgbench.harness.commands.export import export
from dgbench.harness.commands.run import run
from dgbench.harness.config.reading import read_study
from dgbench.harness.core.dataset import InputKind
from dgbench.harness.core.errors import InputError
from dgbench.harness.core.method import Method, Needs, overrides
from dgbench.harness.core.records import Role, TrialRecord
from dgbench.harness.core.settings import TaskKind
from dgbench.harness.results.store import Store
from dgbench.harness.serving.model import load_model
from dgbench.harness.testing.replay import check_replays
from dgbench.harness.testing.toy_task import (
    DATASET,
    small_backbone,
    small_clip,
    toy_task_registered,
)
from dgbench.harness.training.loop import Loop

# On the held-out domain.
PASS_MARKS = {"classification": ("accuracy", 90), "regression": ("r2", 0.8)}
RATES = {"classification": 0.02, "regression": 0.005}  # a squared error is curved 4 times as much
CASES = {"classification": "an easy task", "regression": "an easy regression"}


def check_method(name: str, *, plugins: Iterable[str | Path] = (), **settings: Any) -> None:
    """Raise `AssertionError` unless the method learns, repeats, resumes and exports.

    `plugins` and `settings` are as in a study, so `train={"steps": 500}` gives it longer to learn.
    """
    method = {"methods": [{"name": name, **settings}], "plugins": [str(path) for path in plugins]}
    with tempfile.TemporaryDirectory() as scratch, toy_task_registered():
        folder = Path(scratch)
        method_class, needs, from_text = _class_and_needs(method)
        kind, place = "images" if from_text else _simplest_kind(needs), folder / "encoder"
        backbone = small_clip(place) if from_text else small_backbone(kind, place, needs.pretrained)
        n_sources = max(3, needs.sources, needs.fewest_domains_per_batch)

        def train(task: TaskKind, *, awkward: bool, steps: int) -> tuple[TrialRecord, Store]:
            data = {"kind": kind, "n_sources": n_sources, "awkward": awkward, "task": task}
            budget = {"steps": steps, "batch_size": max(17, needs.batch_size), "lr": RATES[task]}
            study = {
                "datasets": [{"name": DATASET, "targets": ["target"], "worded": from_text, **data}],
                "backbones": [backbone],
                "metrics": [PASS_MARKS[task][0]],
                "train": budget if method_class.takes_steps else {},
                "search": {"samples": needs.trials},
                "retries": 0,
                "resources": {"gpus": 0},  # some GPU kernels are not repeatable
            }
            store = Store(folder / ("awkward" if awkward else task))
            run(study | method, out=store.location, in_process=True)
            case = "uneven domains, one of which lacks a class" if awkward else CASES[task]
            return _finished(store, f"'{name}' did not finish on {case}"), store

        for task in needs.tasks:
            record, _ = train(task, awkward=False, steps=100)
            # Untrained, a random CLIP knows nothing.
            if not (method_class.ignores_inputs or (from_text and not method_class.takes_steps)):
                _check_learnt(record, task)
        record, store = train(needs.tasks[0], awkward=True, steps=12)
        for preparation in record.spec.chain()[1:]:
            check_replays(preparation, store)
        loop = check_replays(record.spec, store)
        if record.model and record.model.exportable:
            _check_export(loop, store, settings.get("label", name), folder / "model")


def _class_and_needs(method: dict[str, Any]) -> tuple[type[Method], Needs, bool]:
    """Reading a study loads the plugins, and names any mistake in the settings."""
    data = {"name": DATASET, "kind": "rows", "n_sources": 1, "awkward": False}
    (recipe,) = read_study({"datasets": [data], "backbones": ["mlp"], **method}).recipes
    cls = recipe.method_class
    settings = cls.Settings(**recipe.method.settings)
    from_text = (recipe.method.train | cls.train_keys(settings)).get("head") == "text"
    return cls, cls.needs(settings), from_text


def _simplest_kind(needs: Needs) -> InputKind:
    kinds: list[InputKind] = ["images"] if needs.other_view else ["rows", "images", "text"]
    kinds = [kind for kind in kinds if kind != "rows" or not needs.pretrained]
    return next((kind for kind in kinds if kind in needs.inputs), kinds[0])


def _finished(store: Store, complaint: str) -> TrialRecord:
    """The record of a trial that trained, as against one that merged others."""
    roles: list[Role] = ["preparation", "trial"]  # a preparation's failure explains its trial's
    found = (store.record(trial, role) for role in roles for trial in store.ids(role))
    records = list(filter(None, found))
    for record in records:
        if record.state != "done":
            failure = record.failure
            why = (failure.traceback or failure.message) if failure else f"it {record.state}."
            raise AssertionError(f"{complaint}: {why}")
    return [record for record in records if not record.spec.members][-1]


def _check_learnt(record: TrialRecord, task: TaskKind) -> None:
    assert record.kept is not None
    metric, mark = PASS_MARKS[task]
    figure = record.history.metrics[metric]["target"]["target"][record.kept] or 0
    if figure < mark:
        raise AssertionError(
            f"'{record.spec.method.name}' did not learn {CASES[task]}: {metric} is {figure:.3g} on "
            f"the held-out domain after {record.planned_steps} steps, where {mark} passes."
        )


def _check_export(loop: Loop, store: Store, label: str, out: Path) -> None:
    complaint = f"'{loop.record.spec.method.name}' does not export"
    advice = "Change the network in adapt_network, and keep all that it uses in its state_dict."
    try:
        export(store.location, method=label, out=out)
        model = load_model(out)
    except InputError as error:
        raise AssertionError(f"{complaint}: {error} {advice}") from error
    if overrides(loop.trial.method, "merge_trials"):
        return  # what is exported is no single trial's network
    card, inputs = loop.record.model, loop.task.inputs
    assert card is not None
    if card.joint_batch and "target_batches" not in loop.method.disclosures:
        raise AssertionError(
            f"'{loop.record.spec.method.name}' has a BatchMean, so its rows must say that it "
            'predicts from a batch. Give it disclosures = ("target_batches",).'
        )
    x = next(inputs.chunks(np.arange(len(inputs))))
    with torch.no_grad():
        trained = loop.method.network.eval()(x)
        exported = model.network(x) if loop.trial.backbone.frozen else model(x)
    if card.task == "regression":
        trained = card.label_scale[0] + card.label_scale[1] * trained
    else:
        trained = trained[:, [card.classes.index(name) for name in model.classes]]
    if not torch.allclose(trained.flatten(), exported.flatten(), rtol=1e-3, atol=1e-3):
        raise AssertionError(f"{complaint}: the exported model gives other outputs. {advice}")
