"""From a spec to a loop that is ready to run."""

import random
from collections.abc import Callable
from functools import partial
from importlib import import_module

import numpy as np
import safetensors.numpy
import safetensors.torch
import torch
from torch import Tensor

from dgbench.harness.backbones.networks import build_network, load_trained_state
from dgbench.harness.core.batch_mean import joint_size
from dgbench.harness.core.errors import ChangedInput, InputError
from dgbench.harness.core.matches import Bank
from dgbench.harness.core.method import FinishedTrial, Network, NetworkShape
from dgbench.harness.core.records import ModelCard, Role, TrialRecord, TrialSpec
from dgbench.harness.core.registry import DATASETS, method_class
from dgbench.harness.core.settings import Backbone, Training
from dgbench.harness.data.loading import load_verified
from dgbench.harness.data.splits import make_split
from dgbench.harness.results.store import Store, weights_file
from dgbench.harness.training.averaging import measure_batch_norms
from dgbench.harness.training.evaluation import Evaluator
from dgbench.harness.training.feature_inputs import open_features
from dgbench.harness.training.inputs import open_inputs
from dgbench.harness.training.loop import Loop
from dgbench.harness.training.task import SourceTask


def assemble_loop(
    record: TrialRecord, device: torch.device, store: Store, bank: Bank, clock: Callable[[], float]
) -> Loop:
    """Notes the model in the record, and the time of the method's `setup` as its first cost."""
    spec = record.spec
    dataset = DATASETS[spec.dataset.name].model_validate(spec.dataset.settings)
    kind_of_method = method_class(spec.role, spec.method.name)
    examples = load_verified(dataset, spec.seed, spec.fingerprint, spec.dataset.written_roles)
    split = make_split(examples.table, dataset, spec.seed, spec.left_out, spec.refit)
    training, backbone = Training(**spec.train), Backbone(**spec.backbone)
    if backbone.frozen:
        inputs = open_features(spec, split.train, device)
    else:
        raw = kind_of_method.raw_rows
        inputs = open_inputs(examples.inputs, split.train, backbone, device, raw)
    task = SourceTask(
        split,
        examples.table,
        inputs,
        training,
        backbone,
        seed=spec.seed,
        bank=bank,
        grouped=dataset.targets == "none",
        takes_steps=kind_of_method.takes_steps and not spec.members,
    )
    shape = NetworkShape(inputs.kind, inputs.shape, task.n_classes, task.regression)
    task.measure_batch_norms = partial(measure_batch_norms, task, dataset.augment)
    task.prepared = {}
    if spec.preparation is not None:
        content = _stored(store, spec.preparation.id, "preparation")[1]
        task.prepared = safetensors.numpy.load(content)
        task.prepared_network = partial(_prepared_network, spec, shape, content, device)

    # Seeded just before the network is built, so that every method starts from the same one.
    random.seed(spec.seed)
    np.random.seed(spec.seed)
    torch.manual_seed(spec.seed)
    network = network_of(spec, shape).to(device)
    settings = kind_of_method.Settings.model_validate(spec.method.settings)
    if task.steps:
        import_module("torch._dynamo")  # a process's first optimiser does, and it takes seconds
    began = clock()
    method = kind_of_method(network, settings, task)
    record.cost.seconds = clock() - began

    record.planned_steps = task.steps
    record.model = ModelCard(
        task="regression" if task.regression else "classification",
        classes=split.classes,
        label_scale=(task.coding.mean, task.coding.sd),
        kind=inputs.kind,
        shape=inputs.shape,
        own_network=kind_of_method.defines("adapt_network"),
        joint_batch=joint_size(network),
        preprocessing=inputs.preprocessing,
    )
    evaluator = Evaluator(spec, split, examples.table, inputs, task)
    members = sorted(
        (_member(store, one, backbone) for one in spec.members), key=lambda m: -m.score
    )
    return Loop(method, task, evaluator, dataset.augment, record, members)


def network_of(spec: TrialSpec, shape: NetworkShape) -> Network:
    """The backbone with its head, as the spec's method adapts them."""
    method, precision = method_class(spec.role, spec.method.name), spec.train["precision"]
    network = build_network(
        Backbone(**spec.backbone), shape.kind, shape.inputs, shape.n_outputs, precision
    )
    return method.adapt_network(network, method.Settings(**spec.method.settings), shape)


def _prepared_network(
    spec: TrialSpec, shape: NetworkShape, weights: bytes, device: torch.device
) -> Network:
    assert spec.preparation is not None
    if _input_source(spec.preparation, shape) != _input_source(spec, shape):
        raise InputError(
            f"The network of preparation '{spec.preparation.method.name}' takes other inputs than "
            f"'{spec.method.name}' gets. Give both the same `raw_rows`, and the same backbone "
            "where it is frozen or reads text."
        )
    with torch.random.fork_rng(devices=[]):
        network = network_of(spec.preparation, shape)
    load_trained_state(network, safetensors.torch.load(weights))
    return network.to(device).eval()


def _input_source(spec: TrialSpec, shape: NetworkShape) -> object:
    """What decides the numbers that a network gets for an example."""
    backbone = Backbone(**spec.backbone)
    if backbone.frozen:
        return backbone.model_dump(include={"name", "options", "pinned", "pretrained"})
    if shape.kind == "text":
        return backbone.name
    return shape.kind == "rows" and method_class(spec.role, spec.method.name).raw_rows


def _member(store: Store, trial: str, backbone: Backbone) -> FinishedTrial:
    def weights() -> dict[str, Tensor]:
        return safetensors.torch.load(_stored(store, trial, "trial")[1])

    record = _stored(store, trial, "trial")[0]
    history, own = record.history, Backbone(**record.spec.backbone)
    return FinishedTrial(history.score[history.best()], weights, _start(own) == _start(backbone))


def _start(backbone: Backbone) -> object:
    """What a search may vary of a seed's first network. Files may move, so no path counts."""
    settings = backbone.model_dump(exclude={"name", "weights", "pinned", "dropout", "views"})
    return settings, backbone.pinned.weights


def _stored(store: Store, trial: str, role: Role) -> tuple[TrialRecord, bytes]:
    record = store.record(trial, role)
    content = store.read_artifact(record, "weights") if record else None
    if record is None or content is None:
        name = store.describe(weights_file(trial, role))
        raise ChangedInput(f"{name} is gone or damaged. Run the study again to make it anew.")
    return record, content
