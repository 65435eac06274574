"""How much memory a trial takes. Its network is built and run on torch's meta device, where
tensors have shapes and no storage, so that what cannot fit is refused before it is allocated."""

import contextlib
import functools
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.modules.module import register_module_parameter_registration_hook

from dgbench.harness.backbones.families import family_of
from dgbench.harness.backbones.networks import build_network, build_trunk
from dgbench.harness.core.dataset import InputKind
from dgbench.harness.core.errors import InputError
from dgbench.harness.core.method import Network
from dgbench.harness.core.records import TrialSpec
from dgbench.harness.core.settings import Backbone
from dgbench.harness.core.trial import Trial
from dgbench.harness.data.inputs.kinds import BY_KIND, modality_of
from dgbench.harness.data.loading import load_examples
from dgbench.harness.planning.hardware import Footprint, Hardware
from dgbench.harness.planning.plan import CellPlan

PROCESS = 1.1e9  # Python, torch and the other libraries
CUDA_PROCESS = 1.5e9  # more of the host's, in a process that uses a GPU
TERMS = 8  # times the loaded data: its hashed terms, and their TF-IDF while it is stacked
BYTES_A_TERM = 100  # of the loaded data, for each term that several rows have
FITTED = 300  # bytes for each weight: L-BFGS alone holds 25 copies in float64
BOOKKEEPING = 200  # bytes for each example, and for each place in a batch
MOST_TENSORS = 5000  # beyond this, it is Python's objects that fill the memory
VOCABULARY = 20_000  # a longer side is that of a table of tokens, and not of a layer
TRIED_BATCH = 1024  # large, so that what does not grow with the batch hardly counts


@dataclass(frozen=True)
class _Data:
    kind: InputKind
    shape: tuple[int, ...]  # of one input
    examples: int
    outputs: int
    bytes: float


@dataclass
class _Size:
    """In bytes. The last two are for one example."""

    features: int = 1
    trained: float = 0
    fixed: float = 0
    saved: float = 0  # for the backward pass
    widest: float = 0  # of the layers' outputs
    weights: dict[int, Tensor] = field(default_factory=dict)


def largest_footprint(cells: Iterable[CellPlan], hardware: Hardware) -> Footprint:
    """Raises `InputError` if any trial that these cells could draw fits on no node."""
    rows: dict[object, tuple[CellPlan, list[TrialSpec]]] = {}
    for cell in cells:
        if (row := (id(cell.recipe), cell.cell.dataset)) not in rows:
            rows[row] = cell, list(_extremes(cell))
        rows[row][1].extend(draw.trial for draw in cell.draws if cell.study.config.winners)
    data: dict[object, _Data] = {}
    largest = Footprint()
    for cell, trials in rows.values():
        for spec in (stage for last in trials for stage in last.chain()):
            trial = Trial.of(spec)
            if (key := (spec.fingerprint, cell.maker.scenario.image_size)) not in data:
                data[key] = _measure_data(trial)
            on_gpu = bool(cell.gpus) and trial.method.takes_steps
            parts = _parts(trial, data[key], on_gpu)
            work = sum(parts.values())
            held = PROCESS + CUDA_PROCESS * bool(cell.gpus) + data[key].bytes
            need = Footprint(held, work) if on_gpu else Footprint(held + work)
            if shortfall := hardware.shortfall(need):
                is_work = work > held or (on_gpu and not hardware.shortfall(Footprint(held)))
                cause = max(parts, key=parts.__getitem__) if is_work else "the data. Use less"
                raise InputError(
                    f"A trial of '{cell.cell.label}' with '{cell.cell.backbone}' on "
                    f"'{cell.cell.dataset}' {shortfall}. Most of it is for {cause}."
                )
            largest = Footprint(*map(max, largest, need))
    return largest


def _extremes(cell: CellPlan) -> Iterator[TrialSpec]:
    """With every searched number at its highest, and each other choice in turn."""
    if cell.study.config.winners:
        return
    probes = cell.recipe.probes()
    searched = {key: [probe[key] for probe in probes] for key in probes[0]}
    highest = {k: max(v) for k, v in searched.items() if all(type(n) in (int, float) for n in v)}
    for values in {repr(probe | highest): probe | highest for probe in probes}.values():
        with contextlib.suppress(InputError):  # a pairing that the search may never draw
            yield cell.draw(values).trial


def _measure_data(trial: Trial) -> _Data:
    dataset = trial.dataset
    examples = load_examples(dataset, trial.spec.seed)
    inputs, count = modality_of(examples.inputs), len(examples.table)
    shape, size = inputs.footprint()
    outputs = examples.table["label"].nunique() if dataset.task == "classification" else 1
    return _Data(inputs.kind, tuple(shape), count, outputs, size + BOOKKEEPING * count)


def _parts(trial: Trial, data: _Data, on_gpu: bool) -> dict[str, float]:
    """The bytes that a step holds, by what they are for and how to need fewer."""
    if trial.method.raw_rows == "terms":
        known = min(getattr(trial.settings, "terms", 0), data.bytes / BYTES_A_TERM)
        return {
            "the texts' terms. Use fewer or shorter texts": TERMS * data.bytes,
            "a weight for each term and class. Lower `terms`": FITTED * known * data.outputs,
        }
    if not trial.method.takes_steps:
        return {}
    train, domains = trial.train, len(trial.spec.dataset.settings["sources"])
    bare = {"dropout": 0.0, "pretrained": False, "weights": None}
    backbone = trial.backbone.model_copy(update=bare)
    network = _network_size(backbone.model_dump_json(), data.kind, data.shape, data.outputs)
    own = _method_size(trial, network.features, domains, data.outputs)
    # The weights, their gradients, the optimiser's moments, the best so far and a checkpoint.
    copies = 6 if train.optimizer == "sgd" else 8
    batch = train.batch_size
    if train.sampling == "per_domain":
        batch *= min(train.domains_per_batch or domains, domains)
    share = 0.5 if train.precision == "bfloat16" else 1
    each = BOOKKEEPING + share * (network.saved + 2 * network.widest)
    chunk = min(BY_KIND[data.kind].chunk_size(data.shape, on_gpu), data.examples)
    size = " or the dataset's image_size" * (data.kind == "images")
    return {
        f"the network. Lower its width, depth or lora.rank{size}, or name a smaller one": (
            copies * network.trained + network.fixed + 2 * chunk * network.widest
        ),
        "the method's own layers. Lower the settings that size them": copies * own.trained,
        f"a batch of {batch:,} examples. Lower train.batch_size{size}": min(batch, 1e30) * each,
    }


@functools.lru_cache(maxsize=256)
def _network_size(settings: str, kind: InputKind, shape: tuple[int, ...], outputs: int) -> _Size:
    backbone = Backbone.model_validate_json(settings)
    with _on_meta() as size:
        size.widest = 4 * math.prod(shape)
        if not _is_built_in(type(family_of(backbone, kind))):
            return size
        if backbone.frozen:
            kind, shape = "rows", (build_trunk(backbone, kind, shape).n_features,)
            size.weights.clear()  # another process computes the features
            size.widest = 4 * shape[0]
        network = build_network(backbone, kind, shape, outputs)
        size.features = network.n_features
        if kind == "text":  # transformers reads its mask's values, so its layers are added up
            layers = [weight.shape for weight in network.parameters() if weight.ndim == 2]
            sides = [4 * shape[1] * sum(side) for side in layers if max(side) < VOCABULARY]
            size.saved, size.widest = sum(sides), max(sides)
            return size
        held = {t.untyped_storage() for t in (*network.parameters(), *network.buffers())}

        def note(tensor: Tensor) -> None:  # giving it back would make a cycle that is never freed
            if (storage := tensor.untyped_storage()) not in held:
                held.add(storage)
                size.saved += storage.nbytes() / TRIED_BATCH
                size.widest = max(size.widest, storage.nbytes() / TRIED_BATCH)

        with torch.enable_grad(), torch.autograd.graph.saved_tensors_hooks(note, lambda t: t):
            network(torch.ones(TRIED_BATCH, *shape))
    return size


def _method_size(trial: Trial, features: int, domains: int, outputs: int) -> _Size:
    """Of the layers that its `setup` makes before it asks for any data."""
    task: Any = SimpleNamespace(n_domains=domains, n_classes=outputs, device=torch.device("meta"))
    with _on_meta() as size:
        network = Network(nn.Identity(), nn.Identity(), features)
        if _is_built_in(trial.method):
            trial.method(network, trial.settings, task)
    return size


def _is_built_in(cls: type) -> bool:
    """A plugin's code may download, cache or write, and so runs only for real."""
    return cls.__module__.startswith("dgbench.")


@contextlib.contextmanager
def _on_meta() -> Iterator[_Size]:
    """Counts the weights that are made, as far as the block gets without values."""
    size = _Size()

    def note(module: nn.Module, name: str, weight: Tensor) -> None:
        size.weights[id(weight)] = weight
        if len(size.weights) > MOST_TENSORS:
            raise OverflowError

    try:
        with (
            register_module_parameter_registration_hook(note),
            torch.random.fork_rng(devices=[]),
            torch.device("meta"),
        ):
            yield size
    except Exception as error:  # any other fault is for the preflight or the trial to explain
        if isinstance(error, MemoryError) or "overflow" in repr(error).lower():
            size.trained = math.inf
    size.trained += sum(w.nbytes for w in size.weights.values() if w.requires_grad)
    size.fixed += sum(w.nbytes for w in size.weights.values() if not w.requires_grad)
    size.weights.clear()
