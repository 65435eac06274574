from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dgbench.harness.core import Dataset, InputError
from dgbench.harness.data.splits import make_split

HELD_OUT = Dataset(sources=["a", "b"], targets=["t"])


def table(n=300, **columns):
    empty = dict.fromkeys(["object", "split", "split_group"])
    base = {"domain": np.repeat(["a", "b", "t"], n // 3), "label": np.resize(["x", "y"], n)}
    return pd.DataFrame(empty | base | columns)


def tied_to(examples, rows):
    """By brute force: all that shares a split group or an original with these, and so on."""
    while True:
        known = examples.loc[sorted(rows)]
        shares = [examples[c].isin(known[c].dropna()) for c in ("split_group", "copy_of")]
        if (more := {*rows, *examples.index[shares[0] | shares[1]]}) == set(rows):
            return more
        rows = more


@pytest.mark.parametrize("given_split", [False, True])
@pytest.mark.parametrize(
    ("roles", "left_out"),
    [
        ({"sources": ["a", "b"], "targets": ["t"]}, None),
        ({"sources": ["a", "b"], "targets": ["t"]}, "a"),
        ({"sources": ["a"], "validation_domains": ["b"], "targets": ["t"]}, None),
        ({"sources": ["a", "b", "t"], "targets": "none"}, None),
    ],
)
@settings(max_examples=8)
@given(seed=st.integers(0, 10**6))
def test_copies_and_split_groups_never_lie_on_two_sides(roles, left_out, given_split, seed):
    rng = np.random.default_rng(seed)
    examples = table(
        split_group=np.where(rng.random(300) < 0.3, rng.integers(60, size=300).astype(str), None),
        copy_of=np.where(rng.random(300) < 0.15, rng.integers(300, size=300), np.arange(300)),
        split=rng.choice(["train"] * 3 + ["validation", "test"], 300) if given_split else None,
    )
    split = make_split(examples, Dataset(**roles), seed, left_out)
    sides = [split.train, *(rows for part, rows in split.parts.items() if part != "target")]
    for one, other in combinations(sides, 2):
        assert not tied_to(examples, one) & set(other)
    # No example is lost but those that would leak, and a source's test rows beside a target.
    held_out = np.concatenate(sides[1:])
    assert set(split.withheld) <= tied_to(examples, held_out)
    unused = set(range(300)) - {*split.train, *held_out, *split.withheld}
    assert set(examples["split"][sorted(unused)]) <= {"test"}


@given(st.integers(0, 10**6))
def test_an_object_never_both_trains_and_validates_and_may_be_in_a_target(seed):
    examples = table(object=np.random.default_rng(seed).integers(60, size=300).astype(str))
    split = make_split(examples, HELD_OUT, seed)
    train, validation = examples.iloc[split.train], examples.iloc[split.parts["validation"]]
    assert sorted([*train.index, *validation.index]) == list(range(200))
    assert not set(train["object"]) & set(validation["object"])


def test_a_target_that_shows_the_training_objects_is_scored_on_its_test_alone():
    marks = np.resize(["train"] * 7 + ["validation", "test", "test"], 300)
    split = make_split(table(object=np.resize(range(100), 300), split=marks), HELD_OUT, 0)
    assert split.parts["target"].tolist() == [i for i in range(200, 300) if i % 10 >= 8]


def test_a_fifth_of_each_domain_and_class_validates_and_the_seed_picks_it():
    examples = table()
    first, again, other = (make_split(examples, HELD_OUT, seed) for seed in (0, 0, 1))
    held = examples.iloc[first.parts["validation"]]
    assert held.groupby(["domain", "label"]).size().tolist() == [10] * 4
    assert first.train.tolist() == again.train.tolist() != other.train.tolist()
    parts = first.parts
    assert (len(parts["target_20"]), len(parts["target_80"])) == (20, 80)
    assert sorted([*parts["target_20"], *parts["target_80"]]) == list(range(200, 300))


def test_a_given_split_is_kept_and_a_held_out_domain_is_used_whole():
    examples = table(split=np.resize(["train", "train", "train", "validation", "test"], 300))
    split = make_split(examples, HELD_OUT, 0)
    assert split.train.tolist() == [i for i in range(200) if i % 5 < 3]
    assert split.parts["validation"].tolist() == list(range(3, 200, 5))
    assert split.parts["target"].tolist() == list(range(200, 300))
    on_test = make_split(examples, Dataset(sources=["a", "b", "t"], targets="none"), 0)
    assert on_test.parts["target"].tolist() == list(range(4, 300, 5))


def test_leaving_a_source_out_keeps_the_split_of_the_others():
    whole, without = (make_split(table(), HELD_OUT, 0, left_out) for left_out in (None, "a"))
    assert without.train.tolist() == [i for i in whole.train if i >= 100]
    assert without.parts["left_out"].tolist() == list(range(100))
    assert (without.domains, without.n_sources) == (["b", "a", "t"], 1)


def test_renaming_classes_changes_nothing_and_one_only_in_the_target_has_no_number():
    plain = make_split(table(), HELD_OUT, 0)
    renamed = make_split(table(label=[*np.resize(["9", "1"], 299), "new"]), HELD_OUT, 0)
    assert renamed.train.tolist() == plain.train.tolist()
    assert renamed.tags.labels.tolist() == [*plain.tags.labels[:-1], -1]


def test_a_domain_that_cannot_be_split_says_what_to_change():
    with pytest.raises(InputError, match=r"'a' has 100 training and 0 validation.*`split` column"):
        make_split(table(split_group=["one"] * 100 + [None] * 200), HELD_OUT, 0)


def rows_of(split):
    return {"train": split.train.tolist()} | {k: rows.tolist() for k, rows in split.parts.items()}


def test_a_seed_gives_the_split_that_stored_results_were_trained_on():
    rng = np.random.default_rng(0)
    examples = table(
        60,
        domain=rng.choice(["a", "b", "t"], 60),
        label=rng.choice(["x", "y", "z"], 60),
        object=np.where(rng.random(60) < 0.4, rng.integers(12, size=60).astype(str), None),
    )
    parts = rows_of(make_split(examples, HELD_OUT, 7))
    assert parts["validation"] == [8, 12, 17, 18, 34, 42, 43, 47, 48, 59]
    assert parts["target_20"] == [28, 53, 57, 58]


def test_validation_domains_alone_validate_and_the_sources_train_on_the_rest():
    examples = table(split=np.resize(["train", "validation", "test"], 300))
    split = make_split(examples, Dataset(sources=["a"], validation_domains="b", targets="t"), 0)
    assert split.train.tolist() == [i for i in range(100) if i % 3 < 2]
    assert split.parts["validation"].tolist() == list(range(100, 200))
    assert (split.domains, split.n_sources) == (["a", "b", "t"], 1)


def test_a_class_that_only_validates_has_no_number():
    examples = table(label=[*"xy" * 50, "new", *"xy" * 99, "x"])
    split = make_split(examples, Dataset(sources=["a"], validation_domains="b", targets="t"), 0)
    assert split.classes == ["x", "y"] and split.tags.labels[100] == -1


def test_a_drawn_test_share_is_the_same_for_every_seed_and_any_labels():
    dataset = Dataset(sources=["a", "b", "t"], targets="none")
    first = make_split(table(), dataset, 0)
    tested = first.parts["target"]
    assert np.bincount(first.tags.domains[tested]).tolist() == [20, 20, 20]
    assert sorted([*first.train, *first.parts["validation"], *tested]) == list(range(300))
    other = make_split(table(label=np.resize(list("xyzzy"), 300)), dataset, 1)
    assert other.parts["target"].tolist() == tested.tolist()
    fewer = make_split(table(), Dataset(sources=["b"], targets="none", validation_share=0.5), 0)
    assert fewer.parts["target"].tolist() == tested[20:40].tolist()


def test_a_drawn_test_share_keeps_linked_examples_together():
    examples = table(object=np.resize(np.arange(50), 300).astype(str))
    split = make_split(examples, Dataset(sources=["a", "b", "t"], targets="none"), 0)
    tested = set(examples["object"][split.parts["target"]])
    assert len(tested) == 10 and not tested & set(examples["object"][split.train])


@pytest.mark.parametrize("task", ["classification", "regression"])
@pytest.mark.parametrize(
    "roles",
    [
        {"sources": ["a", "b"], "targets": ["t"]},
        {"sources": ["a"], "validation_domains": ["b"], "targets": ["t"]},
        {"sources": ["a", "b", "t"], "targets": "none"},
        {"sources": ["a", "t"], "validation_domains": ["b"], "targets": "none"},
    ],
)
@given(seed=st.integers(0, 10**6))
def test_the_labels_that_are_tested_on_change_no_part(roles, task, seed):
    rng, dataset = np.random.default_rng(seed), Dataset(**roles, task=task)
    order, labels = rng.permutation(90), rng.integers(3, size=90).astype(float)

    def split():
        named = labels if task == "regression" else labels.astype(str)
        return make_split(
            table(90, domain=np.resize(list("abt"), 90)[order], label=named), dataset, seed
        )

    before = split()
    tested = before.parts["target"]
    labels = labels.copy()
    labels[tested] = rng.integers(5, size=len(tested))
    after = split()
    assert rows_of(after) == rows_of(before) and after.classes == before.classes
    assert np.array_equal(
        np.delete(after.tags.labels, tested), np.delete(before.tags.labels, tested)
    )


def test_a_regression_is_split_by_domain_and_keeps_its_values():
    values = np.linspace(-1, 1, 300)
    split = make_split(table(label=values), HELD_OUT.model_copy(update={"task": "regression"}), 0)
    assert np.bincount(split.tags.domains[split.parts["validation"]]).tolist() == [20, 20]
    assert split.classes == [] and not split.tags.labels.any()
    assert np.array_equal(split.values, values)


def test_a_refit_trains_and_validates_on_every_domain_and_on_test_rows():
    marks = [*np.resize(["train", "validation", "test", "test"], 100), *["validation"] * 100]
    dataset = Dataset(sources=["a"], validation_domains=["b"], targets=["t"])
    split = make_split(table(split=[*marks, *["test"] * 100]), dataset, 0, refit=True)
    assert (split.domains, split.n_sources, list(split.parts)) == (list("abt"), 3, ["validation"])
    assert sorted([*split.train, *split.parts["validation"]]) == list(range(300))
    assert np.bincount(split.tags.domains[split.train]).tolist() == [25 + 40, 80, 80]
    assert set(range(1, 100, 4)) <= set(split.parts["validation"])


def test_a_domain_of_one_example_trains_as_a_source_and_is_scored_as_a_target():
    examples = table(domain=["a"] * 298 + ["b", "t"])
    parts = rows_of(make_split(examples, HELD_OUT, 0))
    assert 298 in parts["train"]
    assert (parts["target"], parts["target_20"], parts["target_80"]) == ([299], [], [299])


def test_a_lone_example_trains_though_its_object_was_drawn_to_validate():
    objects = [*np.resize(np.arange(5), 298).astype(str), "0", None]
    examples = table(domain=["a"] * 298 + ["b", "t"], label="x", object=objects)
    examples.loc[examples["object"] == "4", "label"] = "y"
    examples.loc[:100, "object"] = None
    examples.loc[0, "object"] = "0"
    for seed in range(20):
        split = make_split(examples, HELD_OUT, seed)
        assert {0, 298} <= set(split.train)


def test_sources_that_spare_no_example_are_told_of_validation_domains():
    names = [str(i) for i in range(300)]
    with pytest.raises(InputError, match=r"0 validation.*`validation_domains`") as error:
        make_split(table(domain=names), Dataset(sources=names[1:], targets=["0"]), 0)
    assert "\n" not in str(error.value)
