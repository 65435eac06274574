"""What the harness does for a method beyond a plain loss."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import safetensors.torch
import torch
from sklearn.metrics import log_loss

from dgbench.harness.core import InputError
from dgbench.harness.results.store import Store
from dgbench.harness.results.store.predictions import decode_predictions
from dgbench.harness.training.callbacks.checkpoints import restore_checkpoint, save_checkpoint

PLUGINS = [str(Path(__file__).with_name("wide_methods.py"))]
TRAIN = {"steps": 8, "eval_every": 4, "batch_size": 32, "lr": 0.1}


@pytest.fixture
def wide(slab):
    return lambda name, **keys: slab(methods=[name], plugins=PLUGINS, train=TRAIN) | keys


def weights_of(store, record):
    return safetensors.torch.load(store.read_artifact(record, "weights"))


def test_a_batch_knows_its_examples_and_their_true_domains(loop_of, digits):
    loop = loop_of(digits(train={"domains_per_batch": 2, "batch_size": 5}))
    task, batches = loop.task, list(loop.batches.of_epoch(0))
    inputs = np.concatenate(list(task.embed(torch.nn.Identity())))
    for batch in batches:
        assert batch.by_domain(batch.y).shape == (2, 5)
        np.testing.assert_array_equal(batch.x, inputs[batch.index])
        np.testing.assert_array_equal(batch.y, task.labels()[batch.index])
        np.testing.assert_array_equal(batch.domain, task.train.domains[batch.index])
    assert {domain for batch in batches for domain in batch.domain.tolist()} == {0, 1, 2}


def test_named_terms_become_curves_and_survive_a_resume_after_a_restart(loop_of, wide, tmp_path):
    config, store = wide("wide_terms", train=TRAIN | {"optimizer": "adam"}), Store(tmp_path)
    whole = loop_of(config)
    for step, _ in enumerate(whole.run(), 1):
        if step == 7:
            save_checkpoint(store, whole)
    assert whole.record.history.terms == {"count": [1.5, 5.5], "late": [None, 1]}
    state = whole.method.optimizer.state_dict()
    assert (state["state"][0]["step"], state["param_groups"][0]["lr"]) == (3, 0.001)

    resumed = loop_of(config)
    restore_checkpoint(store, resumed)
    assert len(list(resumed.run())) == 1
    assert resumed.record.history == whole.record.history


def test_the_validation_loss_weights_the_domains_alike(loop_of, slab):
    loop = loop_of(slab())
    task, network = loop.task, loop.method.network
    chances = torch.tensor(np.concatenate(list(task.embed(network, "validation")))).softmax(1)
    domains = (task.validation.domains == domain for domain in (0, 1))
    losses = [log_loss(task.validation.labels[rows], chances[rows]) for rows in domains]
    assert task.validation_loss(network) == pytest.approx(np.mean(losses), rel=1e-5)


def test_a_preparation_can_be_another_method_and_stay_frozen(train, records, loop_of, wide):
    network = {"backbones": [{"name": "mlp", "dropout": 0.5}]}
    store = train(wide("wide_teacher", **network))
    (student,), (teacher,) = records(store), records(store, "preparation")
    (erm,) = records(alone := train(wide("erm", **network), out="erm"))
    torch.testing.assert_close(weights_of(store, teacher), weights_of(alone, erm))
    assert student.notes == [f"{max(erm.history.score):.6f}"]
    assert set(teacher.history.metrics["accuracy"]) == {"validation"}

    loop = loop_of(wide("wide_teacher", **network))
    list(loop.run())
    assert not any(part.training for part in loop.method.teacher.modules())
    assert len(loop.task.optimizers) == 1
    torch.testing.assert_close(loop.method.teacher.module.state_dict(), weights_of(alone, erm))


def test_a_prepared_network_is_not_given_inputs_of_another_form(train, records, wide):
    (record,) = records(train(wide("wide_trees", retries=0)))
    assert record.state == "failed" and "takes other inputs" in record.failure.message


def test_a_preparation_without_a_head_trains_throughout(loop_of, wide):
    trains = (TRAIN, TRAIN | {"head_first": 0.5})
    loops = [loop_of(wide("wide_shrunk", train=train), preparation=True) for train in trains]
    assert [len(list(loop.run())) for loop in loops] == [8, 8]
    assert loops[0].record.history.loss == loops[1].record.history.loss


def test_what_a_last_stage_leaves_is_kept_and_reported(train, records, wide):
    (record,) = records(store := train(wide("wide_stage")))
    history = record.history
    assert history.step == [4, 8, 8] and history.score[2] < min(history.score[:2])
    assert record.kept == history.best() == 2
    predictions = decode_predictions(store.read_artifact(record, "predictions"))
    assert (predictions.outputs.probabilities == 0.5).all()


def arrays_within(value, seen):
    """Every array that attributes, items and bound methods lead to."""
    if id(value) in seen or isinstance(value, type | str | torch.device):
        return
    seen[id(value)] = value
    if isinstance(value, np.ndarray | torch.Tensor | pd.DataFrame):
        yield np.asarray(value.detach() if torch.is_tensor(value) else value)
    inner = [getattr(value, name, None) for name in ("__self__", "base")]
    inner += getattr(value, "__dict__", {}).values()
    inner += value.values() if isinstance(value, dict) else value if type(value) is list else ()
    for item in inner:
        yield from arrays_within(item, seen)


def test_nothing_that_a_method_holds_leads_to_a_target(loop_of, tmp_path):
    frame = pd.DataFrame({"domain": list("abc") * 20, "label": [1.0, 2.0] * 30, "x": range(60)})
    frame.loc[frame["domain"] == "c", ["x", "label"]] = 424242
    frame.to_csv(tmp_path / "data.csv", index=False)
    table = {"name": "table", "path": str(tmp_path / "data.csv"), "standardize": False}
    datasets = [table | {"targets": ["c"], "task": "regression"}]
    loop = loop_of({"datasets": datasets, "backbones": ["mlp"], "methods": ["erm"]})

    assert any((array == 424242).any() for array in arrays_within(loop.scorer, {}))
    assert not any((array == 424242).any() for array in arrays_within(loop.method, {}))
    inputs = loop.task.inputs
    assert inputs.gather(np.arange(len(inputs))).max() < 60
    with pytest.raises(IndexError):
        inputs.gather(np.array([len(inputs)]))


def test_a_task_gives_the_rows_that_it_is_asked_for(loop_of, slab):
    task = loop_of(slab()).task
    for name, tags in (("train", task.train), ("validation", task.validation)):
        assert task.labels(tags).tolist() == task.labels(name).tolist() == tags.labels.tolist()
        by_tags, by_name = (next(task.embed(torch.nn.Identity(), one)) for one in (tags, name))
        assert len(by_tags) == len(tags) and (by_tags == by_name).all()
    for other in ("target", "val", task.train[:3]):
        with pytest.raises(InputError, match='"train" or "validation"'):
            task.embed(torch.nn.Identity(), other)
