"""A setting that changes nothing is named in a warning, and no other is."""

import pytest

from dgbench.harness import run

FROZEN = "backbones.0={name: small_cnn, frozen: true}"


@pytest.fixture
def idle(tmp_path, caplog):
    def warnings(study, *overrides):
        run(study, out=tmp_path / "out", overrides=overrides, dry_run=True)
        return [message for message in caplog.messages if "no effect" in message]

    return warnings


@pytest.mark.parametrize(
    ("overrides", "named"),
    [
        (["train.optimizer=adam", "train.momentum=0.5"], "train.momentum=0.5: `train.momentum`"),
        (["methods.0.train={optimizer: adamw, momentum: 0.5}"], "`train.momentum` has"),
        (["methods=[erm, constant]", "train={optimizer: adam, momentum: 0.5}"], "is adam, or the"),
        (["resources.gpus=2"], "`resources.gpus`"),
        (["resources.bank.shards=2"], "`resources.bank`"),
        (["train.averaging_start=0.5"], "`train.averaging_start`"),
        (["train.freeze_batch_norm=true"], "`train.freeze_batch_norm`"),
        (["train.domains_per_batch=2"], "`train.domains_per_batch`"),
        (["search={scheduler: asha, mode: once}"], "`search.mode`, `search.scheduler` have"),
        (["search={samples: 2, rungs: 3}"], "`search.rungs`"),
        (["search={samples: 2, seed: 7}"], "`search.seed`"),
        (["search={samples: 5, algorithm: optuna}"], "`search.algorithm`"),
        (["search.samples=2", "train.lr={grid: [1, 2]}"], "`search.samples`"),
        (["methods=[erm, {name: linear, train: {lr: 1}}]"], "`train.lr` has"),
        (["methods=[constant]"], "`train.epochs`, `train.batch_size`, `train.lr` have"),
        (["datasets.0.validation_share=0.3"], "own validation split"),
        (
            ["datasets.0={name: slab, validation_domains: source_1, validation_share: 0.3}"],
            "`validation_share`",
        ),
        (["datasets=[counterexample]", "stable_features=true"], "`stable_features`"),
    ],
)
def test_it_is_named(idle, slab, overrides, named):
    [warning] = idle(slab(), *overrides)
    assert named in warning


@pytest.mark.parametrize(
    ("overrides", "named"),
    [
        ([FROZEN, "datasets.0.augment={flip: true}"], "`augment`"),
        ([FROZEN, "backbones.0.depth=0", "train.head_first=0.5"], "`train.head_first`"),
        ([FROZEN, "backbones.0.depth=0", "backbones.0.width=9"], "`width`"),
    ],
)
def test_it_is_named_on_a_frozen_backbone(idle, digits, overrides, named):
    [warning] = idle(digits(), *overrides)
    assert named in warning


@pytest.mark.parametrize(
    "overrides",
    [
        ["methods=[erm, linear, {name: irm, train: {optimizer: adam}}]", "train.momentum=0.5"],
        ["train.optimizer={grid: [sgd, adam]}", "train.momentum=0.5"],
        ["train.weight_averaging=true", "train.averaging_start=0.5"],
        ["search={samples: 6, algorithm: optuna, scheduler: asha, rungs: 1, mode: once, seed: 9}"],
        ["methods=[matchdg]", "resources.bank.shards=2", "train.freeze_batch_norm=false"],
    ],
)
def test_a_setting_that_some_row_uses_is_not(idle, slab, overrides):
    assert idle(slab(), *overrides) == []
