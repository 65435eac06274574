"""Each backbone is built and run once before the first trial. That fetches its weights, and shows
a backbone that cannot take the study's inputs or its batches."""

import logging
from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from dgbench.harness.backbones.families import family_of
from dgbench.harness.backbones.hub import first_line
from dgbench.harness.backbones.lora import check_adapters
from dgbench.harness.backbones.networks import build_features
from dgbench.harness.core.backbone import BackboneFamily
from dgbench.harness.core.dataset import Dataset, Examples, ImageArray, ImageFiles, InputKind, Texts
from dgbench.harness.core.errors import InputError
from dgbench.harness.core.hashing import digest
from dgbench.harness.core.records import TrialSpec
from dgbench.harness.core.registry import DATASETS, method_class
from dgbench.harness.core.second_order import check_second_derivative
from dgbench.harness.core.settings import Backbone, Training
from dgbench.harness.data.cache.images import open_images
from dgbench.harness.data.encoding import RowEncoder
from dgbench.harness.data.loading import load_examples
from dgbench.harness.data.splits import make_split

SAMPLED_TEXTS = 1000

log = logging.getLogger("dgbench")


def distinct_setups(specs: Iterable[TrialSpec]) -> list[TrialSpec]:
    """One spec for each pair of a dataset and a trunk: one with batches of one, if any has them."""
    setups: dict[str, TrialSpec] = {}
    for spec in specs:
        trunk = {key: spec.backbone[key] for key in spec.backbone.keys() - {"dropout", "width"}}
        setup = digest([spec.fingerprint, trunk, _is_second_order(spec)])
        if setup not in setups or _trains_on_single_examples(spec):
            setups[setup] = spec
    return list(setups.values())


def try_backbone(spec: TrialSpec) -> None:
    backbone = Backbone(**spec.backbone)
    dataset = DATASETS[spec.dataset.name].model_validate(spec.dataset.settings)
    examples = load_examples(dataset, spec.seed)
    family = family_of(backbone, examples.inputs.kind)
    if isinstance(examples.inputs, ImageFiles) and not backbone.frozen:
        open_images(examples.inputs, torch.get_num_threads())  # decoded once, not by every trial
    with torch.random.fork_rng(devices=[]), torch.no_grad():
        try:
            batch = _hardest_batch(spec, dataset, examples, family)
            features = build_features(family, batch.shape[1:], announce=log.info)
            shape = list(features.eval()(batch).shape[1:])
            if backbone.lora:
                check_adapters(features, batch, backbone.name)
        except InputError:
            raise
        except Exception as error:  # a library's or a plugin's, of any kind
            raise InputError(_explain(error, backbone, examples.inputs.kind)) from error
        if shape != [features.n_features]:
            raise InputError(
                f"Backbone '{backbone.name}' gives features shaped {shape}, not vectors of "
                f"{features.n_features}. Check its options, or name another."
            )
        if _trains_on_single_examples(spec):
            _check_single_example(features, batch[:1], backbone.name)
        if _is_second_order(spec):
            check_second_derivative(features.eval(), batch, backbone.name, spec.method.name)


def _hardest_batch(
    spec: TrialSpec, dataset: Dataset, examples: Examples, family: BackboneFamily
) -> Tensor:
    inputs = examples.inputs
    if isinstance(inputs, ImageFiles):
        return torch.zeros(2, 3, inputs.size, inputs.size)
    if isinstance(inputs, ImageArray):
        channels, height, width = inputs.pixels.shape[1:]
        return torch.zeros(2, channels, inputs.size or height, inputs.size or width)
    if isinstance(inputs, Texts):
        return _hardest_texts(inputs, family)
    train = make_split(examples.table, dataset, spec.seed, spec.left_out, spec.refit).train
    return torch.zeros(2, len(RowEncoder.fit(inputs, train).input_names))


def _hardest_texts(texts: Texts, family: BackboneFamily) -> Tensor:
    """Of the longest texts and a spread of others: the most tokens, and the highest token id."""
    lengths = sum(column.fillna("").astype(str).str.len() for _, column in texts.frame.items())
    by_length = np.argsort(np.asarray(lengths))
    spread = by_length[:: len(by_length) // SAMPLED_TEXTS + 1]
    sample = texts.frame.iloc[np.union1d(spread, by_length[-100:])]
    tokens = torch.tensor(family.tokenize(replace(texts, frame=sample)))
    return tokens[[int(tokens[:, 1].sum(1).argmax()), int(tokens[:, 0].amax(1).argmax())]]


def _explain(error: Exception, backbone: Backbone, kind: InputKind) -> str:
    advice = {
        "images": "the dataset's image_size and the backbone's options",
        "rows": "the backbone's options",
        "text": "that it is a text encoder, that its tokenizer is its own, and that it takes the "
        "dataset's max_tokens",
    }[kind]
    weights = ", and that its weights can be downloaded" if backbone.pretrained else ""
    return (
        f"Backbone '{backbone.name}' failed on the dataset's {kind} ({type(error).__name__}: "
        f"{first_line(error)}). Check {advice}{weights}."
    )


def _is_second_order(spec: TrialSpec) -> bool:
    method = method_class(spec.role, spec.method.name)
    needs = method.needs(method.Settings(**spec.method.settings))
    return needs.second_derivatives and not spec.backbone.get("frozen")


def _trains_on_single_examples(spec: TrialSpec) -> bool:
    """Whether a batch norm that is training would get one example at a time."""
    if spec.train["batch_size"] > 1 or spec.backbone.get("frozen"):
        return False
    train = Training(**spec.train)
    sources = len(spec.dataset.settings["sources"]) - (spec.left_out is not None)
    domains = min(sources, train.domains_per_batch or sources)
    takes_steps = method_class(spec.role, spec.method.name).takes_steps
    trains = takes_steps and bool(train.steps or train.epochs) and not train.freeze_batch_norm
    return trains and (domains == 1 or train.sampling != "per_domain")


def _check_single_example(features: nn.Module, example: Tensor, name: str) -> None:
    try:
        features.train()(example)
    except ValueError as error:
        raise InputError(
            f"Backbone '{name}' cannot train on one example at a time: its batch norm would see a "
            "single value. Set train.batch_size to 2 or more."
        ) from error
