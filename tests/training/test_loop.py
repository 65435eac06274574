import tracemalloc
from itertools import islice
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from scipy.spatial.distance import pdist
from torch.nn import functional as F

from dgbench.harness.core.matches import Tags
from dgbench.harness.results.store import Store
from dgbench.harness.training.batch_norms import batch_norms
from dgbench.harness.training.callbacks.checkpoints import restore_checkpoint, save_checkpoint
from dgbench.harness.training.callbacks.diagnostics import diagnose


def finish(loop):
    for _ in loop.run():
        pass
    return loop.record.history


def same_weights(first, second):
    return first.keys() == second.keys() and all(torch.equal(first[k], second[k]) for k in first)


def test_erm_equals_a_plain_loop_with_nesterov_sgd(loop_of, slab):
    loop, twin = loop_of(slab()), loop_of(slab())
    for _ in islice(loop.run(), 8):
        pass
    network = twin.method.network
    sgd = torch.optim.SGD(network.parameters(), 0.1, 0.9, weight_decay=5e-4, nesterov=True)
    for batch in twin.batches.of_epoch(0):
        sgd.zero_grad()
        F.cross_entropy(network(batch.x), batch.y).backward()
        sgd.step()
    torch.testing.assert_close(loop.method.network.state_dict(), network.state_dict())


def test_an_epoch_passes_over_the_largest_source_with_a_batch_from_each(loop_of, slab):
    loop = loop_of(slab())
    batches = list(loop.batches.of_epoch(0))
    assert len(batches) == 8  # 1,000 examples, 128 at a time
    assert all(batch.domain.tolist() == [0] * 128 + [1] * 128 for batch in batches)
    assert len(torch.cat([batch.x for batch in batches]).unique(dim=0)) == 2000
    assert [loop.task.ramp for _ in loop.run()][6:8] == [1 / 3, 2 / 3]


def test_one_seed_gives_every_method_the_same_split_and_network(loop_of, digits):
    first, *others = (loop_of(digits(methods=[name])) for name in ("erm", "perfmatch", "dann"))
    for other in others:
        assert np.array_equal(first.scorer.split.train, other.scorer.split.train)
        assert same_weights(first.method.network.state_dict(), other.method.network.state_dict())


def test_the_first_best_checkpoint_is_kept(loop_of, slab):
    loop = loop_of(slab(train={"epochs": 6, "batch_size": 128, "lr": 0.1}))
    network = loop.method.network
    seen = [{k: t.clone() for k, t in network.state_dict().items()} for e in loop.run() if e]
    history = loop.record.history
    validation = np.mean(list(history.metrics["accuracy"]["validation"].values()), axis=0)
    assert loop.record.kept == validation.argmax()
    assert same_weights(network.state_dict(), seen[validation.argmax()])


def test_a_budget_in_steps_ends_within_an_epoch(loop_of, slab):
    loop = loop_of(slab(train={"steps": 11, "eval_every": 4, "batch_size": 128}))
    assert finish(loop).step == [4, 8, 11]
    assert loop.record.cost.examples_seen == 11 * 256


@pytest.mark.parametrize("stop_after", [3, 4, 9])
@pytest.mark.parametrize("method", ["perfmatch", "cdann", "groupdro", "irm", "mixup", "matchdg"])
def test_a_resumed_trial_ends_as_an_undisturbed_one(loop_of, digits, tmp_path, method, stop_after):
    phase1 = {"phase1": {"epochs": 3, "batch_size": 32, "rematch_every": 1}}
    study = digits(
        methods=[{"name": method, **(phase1 if method == "matchdg" else {})}],
        backbones=[{"name": "small_cnn", "dropout": 0.2}],
        train={"epochs": 3, "batch_size": 32, "optimizer": "adamw", "weight_averaging": True},
    )
    study["datasets"][0]["augment"] = {"crop": 0.7, "flip": True}
    store, in_phase1 = Store(tmp_path / "checkpoints"), method == "matchdg"

    whole = loop_of(study, in_phase1)
    for step, _ in enumerate(whole.run(), 1):
        if step == stop_after:
            save_checkpoint(store, whole)
    resumed = loop_of(study, in_phase1)
    restore_checkpoint(store, resumed)
    assert resumed.record.resumed_at == [stop_after]
    assert finish(resumed) == whole.record.history
    assert same_weights(resumed.kept_weights, whole.kept_weights)


def test_averaging_is_the_mean_of_the_steps_with_norms_measured_anew(loop_of, digits):
    train = {"steps": 8, "eval_every": 8, "batch_size": 100, "lr": 0.1}
    plain = loop_of(digits(train=train))
    weights = [next(plain.method.network.parameters()).clone() for _ in plain.run()]
    loop = loop_of(digits(train=train | {"weight_averaging": True, "averaging_start": 0.5}))
    finish(loop)
    network = loop.method.network
    torch.testing.assert_close(next(network.parameters()), torch.stack(weights[4:]).mean(0))
    # One batch holds all of the training data, so its statistics are the true ones.
    outputs = network.features.body[0](next(loop.batches.of_epoch(0)).x)
    torch.testing.assert_close(batch_norms(network)[0].running_mean, outputs.mean((0, 2, 3)))


def test_frozen_batch_norm_keeps_its_statistics(loop_of, digits):
    loop = loop_of(digits(train={"epochs": 2, "freeze_batch_norm": True, "weight_averaging": True}))
    finish(loop)
    for norm in batch_norms(loop.method.network):
        assert not norm.running_mean.any() and (norm.running_var == 1).all()


def test_diagnostics_match_a_direct_computation_and_disturb_nothing(loop_of, digits):
    loop = loop_of(digits(diagnostics=True))
    history = finish(loop)
    assert history.metrics == finish(loop_of(digits())).metrics
    task = loop.task
    logits = np.concatenate(list(task.embed(loop.method.network)))
    kept = {name: curve[loop.record.kept] for name, curve in history.diagnostics.items()}
    assert kept["training_error"] == pytest.approx(
        100 * (logits.argmax(1) != task.train.labels).mean()
    )
    a, b, c = logits[np.lexsort([task.train.objects, task.train.domains])].reshape(3, 100, -1)
    gaps = [((x - y) ** 2).sum(1).mean() for x, y in ((a, b), (a, c), (b, c))]
    assert kept["match_distance"] == pytest.approx(np.mean(gaps), rel=1e-4)


def test_the_match_distance_of_many_domains_takes_little_memory():
    # Every domain has an example of class 0, and every other one an example of class 1 too.
    domains = np.concatenate([np.arange(2000), np.arange(0, 2000, 2)])
    tags = Tags(np.repeat([0, 1], [2000, 1000]), domains, np.full(3000, -1))
    logits = np.random.default_rng(0).normal(100, 1, (3000, 2)).astype(np.float32)
    facts = {"seed": 0, "n_domains": 2000, "regression": False, "y": tags.labels, "train": tags}
    task = SimpleNamespace(**facts, embed=lambda network: [logits])
    tracemalloc.start()
    figures = diagnose(None, task, ["match_distance"])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    gaps = np.concatenate([pdist(rows, "sqeuclidean") for rows in np.split(logits, [2000])])
    assert figures["match_distance"] == pytest.approx(gaps.mean()) and peak < 2e7


def test_bfloat16_leaves_features_and_losses_in_float32(loop_of, digits):
    loops = [
        loop_of(digits(methods=["perfmatch"], train={"precision": p})) for p in ("bf16", "fp32")
    ]
    fast, exact = (loop.method.network.features(next(loop.batches.of_epoch(0)).x) for loop in loops)
    assert fast.dtype == torch.float32 and not torch.equal(fast, exact)
    torch.testing.assert_close(fast, exact, atol=0.15, rtol=0.1)
    assert loops[0].record.spec.id != loops[1].record.spec.id


@pytest.mark.parametrize(
    ("precision", "instructions", "warns"),
    [("bf16", "avx2", True), ("bf16", "amx_bf16", False), ("auto", "avx2", False)],
)
def test_bfloat16_on_a_cpu_that_would_emulate_it_is_warned_of(
    precision, instructions, warns, digits, train, monkeypatch, caplog
):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {instructions: True})
    train(digits(train={"steps": 1, "precision": precision}, resources={"gpus": 0}))
    assert ("no bfloat16 instructions" in caplog.text) is warns
