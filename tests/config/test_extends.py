import pytest

from dgbench.harness.config.reading import read_study
from dgbench.harness.core import InputError


def test_a_study_takes_what_it_does_not_give_from_the_one_that_it_extends(tmp_path):
    file = tmp_path / "mine.yaml"
    file.write_text("extends: domainbed_colored_mnist\nmethods: [erm]\ntrain: {epochs: 2, lr: 1}")
    study = read_study(file)
    train = study.config.train
    assert (study.name, len(study.recipes), study.config.search.samples) == ("mine", 1, 20)
    assert (train["epochs"], train["lr"], train["optimizer"]) == (2, 1, "adam")
    assert "steps" not in train and "extends" not in study.portable_config()
    assert study.document.where(("train", "lr")).endswith("mine.yaml:3")
    assert "method_defaults" not in study.portable_config()
    assert "domainbed_pacs.yaml" in study.document.where(("train", "optimizer"))


def test_method_defaults_give_way_to_an_entry(slab):
    defaults = {"coral": {"penalty": 3, "train": {"lr": 1, "momentum": 0}}}
    own = {"name": "coral", "label": "own", "penalty": 5, "train": {"lr": 2}}
    recipes = read_study(slab(methods=["coral", own, "mmd"], method_defaults=defaults)).recipes
    found = [
        (r.tree["method"], r.tree["train"]["lr"], "momentum" in r.tree["train"]) for r in recipes
    ]
    assert found == [({"penalty": 3}, 1, True), ({"penalty": 5}, 2, True), ({}, 0.1, False)]


def test_a_folder_reruns_with_the_defaults_that_it_ran_with(train, slab):
    store = train(slab(methods=["coral"], method_defaults={"coral": {"penalty": 3}}))
    assert train(store.location, out="again").ids() == store.ids()
    with pytest.raises(InputError, match=r"methods\.NAME\.KEY"):
        train(store.location, overrides=["method_defaults.coral.penalty=4"])


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"extends": "domainbed_pac"}, "shipped study. Did you mean 'domainbed_pacs'"),
        ({"method_defaults": {"corall": {}}}, "Did you mean 'coral'"),
        ({"method_defaults": {"erm": {"penalty": 1}}}, "Unknown key 'penalty'"),
        ({"method_defaults": {"erm": {"train": 3}}}, "train.* is 3"),
    ],
)
def test_mistakes_are_named(slab, keys, message):
    with pytest.raises(InputError, match=message):
        read_study(slab(**keys))
