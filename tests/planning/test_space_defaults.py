import numpy as np
import pytest

from dgbench.harness.config.reading import read_study
from dgbench.harness.config.spaces import Space
from dgbench.harness.core import InputError
from dgbench.harness.scheduling.search_algorithms import Tpe

TRAIN = {
    "lr": {"default": 0.1, "loguniform": [1e-5, 1e-4]},
    "batch_size": {"lograndint": [8, 46], "default": 128},
    "weight_decay": 0,
}


def test_lograndint_gives_each_number_its_logarithmic_share():
    space = Space("lograndint", [1, 4])
    counts = np.bincount([space.draw(0, "key", sample) for sample in range(2000)])
    assert counts / 2000 == pytest.approx([0, *np.diff(np.log([1, 2, 3, 4])) / np.log(4)], abs=0.03)
    assert Tpe({"key": space}, 0).suggest(5)["key"] in (1, 2, 3)


def test_spaces_with_defaults_join_each_methods_own(slab):
    methods = ["coral", {"name": "mmd", "train": {"lr": {"uniform": [1, 2]}}}, "constant"]
    study = read_study(slab(methods=methods, train=TRAIN, search={"samples": 3}))
    coral, mmd, constant = (recipe.planned_values(0) for recipe in study.recipes)
    assert coral[0] == {"method.penalty": 1, "train.lr": 0.1, "train.batch_size": 128}
    assert all(point["train.lr"] < 1e-4 and point["train.batch_size"] < 46 for point in coral[1:])
    assert [sorted(point) for point in mmd] == [["train.batch_size", "train.lr"]] * 3
    assert all(point["train.lr"] > 1 for point in mmd)
    assert constant == [{}]


def test_with_one_sample_the_defaults_are_the_settings(slab):
    study = read_study(slab(train=TRAIN))
    assert study.recipes[0].tree["train"] == {"lr": 0.1, "batch_size": 128, "weight_decay": 0}
    assert not study.recipes[0].spaces and not study.warnings()


@pytest.mark.parametrize(
    ("space", "message"),
    [
        ({"default": 0, "randint": [1, 4]}, "'batch_size' is 0"),
        ({"defualt": 2, "randint": [1, 4]}, "Did you mean 'default'"),
        ({"default": 2, "grid": [1, 4]}, "Remove `default`"),
        ({"lograndint": [0, 4]}, "low end above 0"),
    ],
)
def test_a_wrong_space_is_refused(slab, space, message):
    with pytest.raises(InputError, match=message):
        read_study(slab(train={"batch_size": space}, search={"samples": 2}))
