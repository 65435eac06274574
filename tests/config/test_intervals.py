import pytest

from dgbench.harness.config.reading import read_study
from dgbench.harness.core import InputError

STEPS = {"steps": 500, "eval_every": 5}
EPOCHS = {"epochs": 20}


def erm(**train):
    return [{"name": "erm", "train": train}]


@pytest.mark.parametrize(
    ("keys", "overrides", "interval"),
    [
        ({"train": STEPS}, ["train.epochs=20"], None),
        ({"train": STEPS}, ["train.steps=20"], 5),
        ({"train": STEPS}, ["train.eval_every=2", "train.epochs=20"], 2),
        ({"train": STEPS}, ["train.epochs=20", "train.eval_every=2"], 2),
        ({"train": STEPS}, ["methods.erm.train.epochs=20"], None),
        ({"train": {"eval_every": 5}}, ["train.steps=20"], None),
        ({"train": {"eval_every": 5}}, ["train.epochs=2"], None),
        ({"train": STEPS, "methods": erm(**EPOCHS)}, [], None),
        ({"train": STEPS, "methods": erm(steps=20)}, [], 5),
        ({"train": STEPS, "methods": erm(epochs={"grid": [10, 20]})}, [], None),
        ({"train": STEPS, "methods": erm(eval_every=7)}, ["train.epochs=20"], None),
        ({"train": STEPS, "method_defaults": {"erm": {"train": EPOCHS}}}, [], None),
        ({"methods": erm(**EPOCHS), "method_defaults": {"erm": {"train": STEPS}}}, [], None),
        ({"methods": erm(lr=1), "method_defaults": {"erm": {"train": STEPS}}}, [], 5),
        ({"extends": "pacs_cpu", "train": {"epochs": 100}}, [], None),
        ({"extends": "pacs_cpu", "train": {"epochs": 100, "eval_every": 4}}, [], 4),
        ({"extends": "pacs_cpu", "train": {"steps": 900}}, [], 50),
    ],
)
def test_eval_every_stays_only_with_its_unit(slab, keys, overrides, interval):
    (recipe,) = read_study(slab(**keys), overrides).recipes
    assert recipe.tree["train"].get("eval_every") == interval


def test_a_preparations_interval_follows_its_own_unit(slab):
    study = slab(methods=[{"name": "matchdg", "phase1": STEPS}])
    (recipe,) = read_study(study, ["methods.matchdg.phase1.epochs=20"]).recipes
    assert recipe.tree["method"]["phase1"] == EPOCHS


@pytest.mark.parametrize(
    ("train", "message"),
    [
        ({"epochs": 10, "eval_every": 50}, "50 is more epochs than the 10"),
        ({"steps": {"grid": [None, 500]}, "eval_every": 5}, "in epochs and in steps"),
    ],
)
def test_an_interval_of_another_budget_is_refused(slab, train, message):
    with pytest.raises(InputError, match=message):
        read_study(slab(train=train))
