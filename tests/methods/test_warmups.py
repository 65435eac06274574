"""Only a step at which a method acts can stand for it."""

import pytest
import torch

from dgbench.harness.core import InputError
from dgbench.harness.results.selection.rules import assess

from .reference import untrained_loop

LATE = """
from dgbench.harness.core import register_method
from dgbench.methods.erm import ERM

@register_method("late_starter")
class Late(ERM):
    def steps_before_penalty(self):
        return 2 * self.task.steps_per_epoch
"""


@pytest.mark.parametrize(
    ("method", "train", "steps"),
    [
        ("erm", {"head_first": 0.5}, 0),
        ("coral", {"head_first": 0.25}, 3),
        ("irm", {}, 0),  # its default weight holds from the start
        ({"name": "irm", "penalty": 2, "warmup": 0.25}, {}, 3),
        ({"name": "ib_irm", "penalty": 2, "bottleneck_warmup": 0.4}, {}, 4),
        ({"name": "fishr", "warmup": 0.85}, {}, 9),
        ({"name": "rdm", "warmup": 0}, {}, 0),
        ("eqrm", {}, 5),
        ("trm", {}, 1),
    ],
)
def test_the_steps_before_a_penalty_are_recorded(method, train, steps):
    assert untrained_loop(method, {"steps": 10, **train}).record.steps_before_penalty == steps


def test_no_rule_or_rung_takes_a_step_of_the_warm_up(slab, train):
    # The late rate wrecks the network, so the warm-up has the best scores.
    wrecked = {"name": "eqrm", "late_lr": {"grid": [2, 3]}}
    budget = {"steps": 20, "eval_every": 2, "batch_size": 32, "lr": 0.1}
    rules = ["source-val", "leave-one-out", "oracle"]
    data = [{"name": "rotated_digits", "objects": 100, "image_size": 8}]
    keys = {"methods": [wrecked], "train": budget, "selection": rules, "datasets": data}
    store = train(slab(**keys, search={"scheduler": "asha"}))
    (cell,) = next(store.studies()).cells
    records = [store.record(candidate.trial) for candidate in cell.candidates]
    assert any(max(r.history.score[:5]) > max(r.history.score[5:]) for r in records)
    assert all(record.history.step[record.kept] > 10 for record in records)
    for rule in rules:
        choice = assess(rule, cell.candidates[0], store.record)
        assert choice.record.history.step[choice.evaluation] > 10


@pytest.mark.parametrize(
    "average",
    [{"weight_averaging": True}, {"dense_averaging": {"checks": 1}}],
)
def test_an_average_holds_no_weights_of_the_warm_up(average):
    budget = {"steps": 10, "eval_every": 10, **average}
    loop = untrained_loop({"name": "eqrm", "late_lr_share": 1}, budget)
    weight = loop.method.network.head.weight
    each_step = [weight.detach().clone() for _ in loop.run()]
    torch.testing.assert_close(weight, torch.stack(each_step[5:]).mean(0))


@pytest.mark.parametrize(
    ("method", "budget"),
    [
        ({"name": "fishr", "warmup": 0.95}, {"steps": 10}),
        ("eqrm", {"epochs": 1, "batch_size": 1000}),
        ("coral", {"steps": 10, "head_first": 0.99}),
        ("late_starter", {"epochs": 2}),
    ],
)
def test_a_budget_that_ends_in_the_warm_up_is_refused(slab, train, tmp_path, method, budget):
    (tmp_path / "late.py").write_text(LATE)
    plugins = [str(tmp_path / "late.py")] if method == "late_starter" else []
    with pytest.raises(InputError, match=r"would never act.*Train for longer"):
        train(slab(methods=[method], train=budget, plugins=plugins))
    assert not list(tmp_path.glob("out/trials/*"))
