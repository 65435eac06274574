"""From a spec to a loop that is ready to run."""

import random
import time
from collections.abc import Iterator
from functools import partial
from importlib import import_module

import numpy as np
import safetensors.numpy
import safetensors.torch
import torch

from dgbench.harness.backbones.networks import build_network
from dgbench.harness.backbones.text_head import zero_shot
from dgbench.harness.core.batch_mean import joint_size
from dgbench.harness.core.dataset import InputKind
from dgbench.harness.core.errors import ChangedInput, InputError
from dgbench.harness.core.jobs import Job
from dgbench.harness.core.matches import Bank
from dgbench.harness.core.method import FinishedTrial, Network, NetworkShape, overrides
from dgbench.harness.core.records import ModelCard, Role, TextHead, TrialRecord
from dgbench.harness.core.settings import Backbone
from dgbench.harness.core.trial import Trial
from dgbench.harness.data.cross_fitting import cross_fit
from dgbench.harness.data.loading import load_verified
from dgbench.harness.data.splits import make_split
from dgbench.harness.identity.backbones import start_identity
from dgbench.harness.results.store import Store, weights_file
from dgbench.harness.training import devices
from dgbench.harness.training.batch_norms import measure_batch_norms
from dgbench.harness.training.callbacks.averaging import WeightAverage
from dgbench.harness.training.callbacks.dense_averaging import ValleyAverage
from dgbench.harness.training.callbacks.diagnostics import Diagnostics
from dgbench.harness.training.callbacks.head_first import HeadFirst
from dgbench.harness.training.evaluation import Evaluator, OwnScorer
from dgbench.harness.training.feature_inputs import open_features
from dgbench.harness.training.inputs import open_inputs, room_for_inputs
from dgbench.harness.training.loop import Callback, Loop
from dgbench.harness.training.task import SourceTask

OWN_HEAD = "{} has a head of its own, which starts from random weights and not from text."


def build_loop(job: Job, record: TrialRecord, store: Store, bank: Bank) -> Loop:
    """Notes the model in the record, and the time of the method's `setup` as its first cost."""
    trial, spec, device = Trial.of(job.spec), job.spec, devices.device_for(job.gpus)
    record.cost.device = devices.device_name(device)
    examples = load_verified(trial.dataset, spec.seed, spec.fingerprint, spec.dataset.written_roles)
    split = make_split(examples.table, trial.dataset, spec.seed, spec.left_out, spec.refit)
    if spec.cross_fit:
        split = cross_fit(examples.table, trial.dataset, split, spec.cross_fit, spec.seed)
    if trial.backbone.frozen:
        inputs = open_features(spec, split.train, device)
    else:
        raw = trial.method.raw_rows
        inputs = open_inputs(examples.inputs, split.train, trial.backbone, device, raw)
    inputs.room = room_for_inputs(device, job.gpus, trial.backbone.frozen)
    task = SourceTask(trial, split, examples.table, inputs, bank)
    task.measure_batch_norms = partial(measure_batch_norms, task)
    task.prepared = {}
    if spec.preparation is not None:
        _, content = _stored_weights(store, spec.preparation.id, "preparation")
        task.prepared = safetensors.numpy.load(content)
        task.prepared_network = partial(_prepared_network, trial, task, content)

    # Seeded just before the network is built, so that every method starts from the same one.
    random.seed(spec.seed)
    np.random.seed(spec.seed)
    torch.manual_seed(spec.seed)
    network, text_head, notes = _network(trial, task)
    if task.steps:
        import_module("torch._dynamo")  # a process's first optimiser does, and it takes seconds
    began = clock(bank)
    method = trial.method(network, trial.settings, task)
    record.cost.seconds = clock(bank) - began
    method.notes += notes

    record.planned_steps = task.steps
    record.model = ModelCard(
        task="regression" if task.regression else "classification",
        classes=split.classes,
        label_scale=(task.coding.mean, task.coding.sd),
        kind=inputs.kind,
        shape=inputs.shape,
        text_head=text_head,
        own_network=overrides(trial.method, "adapt_network"),
        joint_batch=joint_size(network),
        preprocessing=inputs.preprocessing,
    )
    scorer = (
        OwnScorer(method, split, task, record)
        if trial.scores_itself
        else Evaluator(trial, method, split, examples.table, inputs, task, record)
    )
    members = [_member(store, one, trial.backbone) for one in spec.members]
    loop = Loop(trial, method, task, scorer, record, sorted(members, key=lambda one: -one.score))
    loop.callbacks += _callbacks(loop)
    if trial.train.compile and task.steps:  # last, so that no callback copies a compiled network
        torch.compiler.reset()  # a reused worker would otherwise reach the recompile limit
        method.network.features.compile()
    return loop


def clock(bank: Bank) -> float:
    """Seconds, less those that the bank's actors took to start."""
    return time.monotonic() - bank.starting_seconds


def _callbacks(loop: Loop) -> Iterator[Callback]:
    trial, train = loop.trial, loop.trial.train
    network, steps = loop.method.network, loop.task.steps
    if trial.spec.diagnostics:
        yield Diagnostics()
    if not steps:
        return
    if train.head_first and not trial.scores_itself:
        yield HeadFirst(network, train.head_first * steps)
    if train.weight_averaging:
        yield WeightAverage(network, max(int(train.averaging_start * steps), loop.warmup))
    if trial.dense_averaging:
        yield ValleyAverage(network.parameters(), trial.dense_averaging, steps - loop.warmup)


def _member(store: Store, trial: str, backbone: Backbone) -> FinishedTrial:
    record, _ = _stored_weights(store, trial, "trial")
    return FinishedTrial(
        score=record.history.score[record.history.best()],
        weights=lambda: safetensors.torch.load(_stored_weights(store, trial, "trial")[1]),
        same_start=start_identity(Backbone(**record.spec.backbone)) == start_identity(backbone),
    )


def _stored_weights(store: Store, trial: str, role: Role) -> tuple[TrialRecord, bytes]:
    record = store.record(trial, role)
    content = store.read_artifact(record, "weights") if record else None
    if record is None or content is None:
        name = store.describe(weights_file(trial, role))
        raise ChangedInput(f"{name} is gone or damaged. Run the study again to make it anew.")
    return record, content


def _network(trial: Trial, task: SourceTask) -> tuple[Network, TextHead | None, list[str]]:
    """The backbone with its head, as the method adapts them, and notes for the report."""
    inputs, classes = task.inputs, task.coding.classes
    shape = NetworkShape(inputs.kind, inputs.shape, task.n_classes, task.regression)
    text = zero_shot(trial, classes, task.device) if trial.train.head == "text" else None
    card = text.card if text else None
    network = build_network(
        trial.backbone, shape.kind, shape.inputs, shape.n_outputs, trial.train.precision, card
    )
    if text:
        text.start(network, classes, inputs.preprocessing.get("frozen", {}).get("centre"))
    head, network = network.head, trial.method.adapt_network(network, trial.settings, shape)
    is_lost = text and head not in network.modules()
    notes = [OWN_HEAD.format(trial.spec.method.name)] if is_lost else []
    return network.to(task.device), card, notes


def _prepared_network(trial: Trial, task: SourceTask, weights: bytes) -> Network:
    assert trial.spec.preparation is not None
    preparation = Trial.of(trial.spec.preparation)
    if _input_source(preparation, task.kind) != _input_source(trial, task.kind):
        raise InputError(
            f"The network of preparation '{preparation.spec.method.name}' takes other inputs than "
            f"'{trial.spec.method.name}' gets. Give both the same `raw_rows`, and the same "
            "backbone where it is frozen or reads text."
        )
    with torch.random.fork_rng(devices=[]):
        network = _network(preparation, task)[0]
    network.load_state_dict(safetensors.torch.load(weights))
    return network.eval()


def _input_source(trial: Trial, kind: InputKind) -> object:
    """What decides the numbers that a network gets for an example."""
    if trial.backbone.frozen:
        return trial.backbone.model_dump(include={"name", "options", "pinned", "pretrained"})
    if kind == "text":
        return trial.backbone.name
    return kind == "rows" and trial.method.raw_rows
