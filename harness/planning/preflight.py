"""Each backbone is built and run once before the first trial. That fetches its weights, and shows
a backbone that cannot take the study's inputs or its batches."""

import logging
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn

from dgbench.harness.backbones.families import family_of
from dgbench.harness.backbones.hub import first_line
from dgbench.harness.backbones.lora import check_adapters
from dgbench.harness.backbones.networks import build_features
from dgbench.harness.backbones.text_head import zero_shot
from dgbench.harness.core.errors import InputError
from dgbench.harness.core.hashing import digest
from dgbench.harness.core.records import TrialSpec
from dgbench.harness.core.second_order import check_second_derivative
from dgbench.harness.core.settings import Backbone
from dgbench.harness.core.trial import Trial
from dgbench.harness.data.inputs.kinds import modality_of
from dgbench.harness.data.inputs.modality import Modality
from dgbench.harness.data.loading import load_examples
from dgbench.harness.data.splits import make_split

log = logging.getLogger("dgbench")


def distinct_setups(specs: Iterable[TrialSpec]) -> list[TrialSpec]:
    """One spec for each pair of a dataset and a trunk: one with batches of one, if any has them."""
    setups: dict[str, TrialSpec] = {}
    for spec in specs:
        if (trial := Trial.of(spec)).method.raw_rows == "terms":  # it has no backbone
            continue
        trunk = {key: spec.backbone[key] for key in spec.backbone.keys() - {"dropout", "width"}}
        setup = digest([spec.fingerprint, trunk, _is_second_order(trial), trial.train.head])
        if setup not in setups or _trains_on_single_examples(trial):
            setups[setup] = spec
    return list(setups.values())


def try_backbone(spec: TrialSpec) -> None:
    trial = Trial.of(spec)
    backbone, examples = trial.backbone, load_examples(trial.dataset, spec.seed)
    split = make_split(examples.table, trial.dataset, spec.seed)
    inputs = modality_of(examples.inputs)
    family = family_of(backbone, inputs.kind)
    if not backbone.frozen:
        inputs.fill_cache(torch.get_num_threads())
    with torch.random.fork_rng(devices=[]), torch.no_grad():
        try:
            batch = torch.from_numpy(inputs.hardest_batch(split.train, family))
            features = build_features(family, batch.shape[1:], announce=log.info)
            shape = list(features.eval()(batch).shape[1:])
            if backbone.lora:
                check_adapters(features, batch, backbone.name)
            if trial.train.head == "text":
                zero_shot(trial, split.classes[:1], batch.device)
        except InputError:
            raise
        except Exception as error:  # a library's or a plugin's, of any kind
            raise InputError(_explain(error, backbone, inputs)) from error
        if shape != [features.n_features]:
            raise InputError(
                f"Backbone '{backbone.name}' gives features shaped {shape}, not vectors of "
                f"{features.n_features}. Check its options, or name another."
            )
        if _trains_on_single_examples(trial):
            _check_single_example(features, batch[:1], backbone.name)
        if _is_second_order(trial):
            check_second_derivative(features.eval(), batch, backbone.name, spec.method.name)


def _explain(error: Exception, backbone: Backbone, inputs: Modality[Any]) -> str:
    weights = ", and that its weights can be downloaded" if backbone.pretrained else ""
    return (
        f"Backbone '{backbone.name}' failed on the dataset's {inputs.kind} "
        f"({type(error).__name__}: {first_line(error)}). Check {inputs.to_check}{weights}."
    )


def _is_second_order(trial: Trial) -> bool:
    return trial.needs.second_derivatives and not trial.backbone.frozen


def _trains_on_single_examples(trial: Trial) -> bool:
    """Whether a batch norm that is training would get one example at a time."""
    spec, train = trial.spec, trial.train
    if train.batch_size > 1 or trial.backbone.frozen or train.freeze_batch_norm:
        return False
    sources = len(spec.dataset.settings["sources"]) - (spec.left_out is not None)
    domains = min(sources, train.domains_per_batch or sources)
    return trial.takes_steps and (domains == 1 or train.sampling != "per_domain")


def _check_single_example(features: nn.Module, example: Tensor, name: str) -> None:
    try:
        features.train()(example)
    except ValueError as error:
        raise InputError(
            f"Backbone '{name}' cannot train on one example at a time: its batch norm would see a "
            "single value. Set train.batch_size to 2 or more."
        ) from error
