import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dgbench.harness.core import Dataset, InputError
from dgbench.harness.data.splits import make_split

HELD_OUT = Dataset(sources=["a", "b"], targets=["t"])


def table(n=300, **columns):
    empty = dict.fromkeys(["object", "split", "split_group", "content"])
    base = {"domain": np.repeat(["a", "b", "t"], n // 3), "label": np.resize(["x", "y"], n)}
    return pd.DataFrame(empty | base | columns)


@given(st.integers(0, 10**6))
def test_linked_examples_never_lie_on_both_sides(seed):
    rng = np.random.default_rng(seed)
    links = {
        column: np.where(rng.random(300) < 0.3, rng.integers(60, size=300).astype(str), None)
        for column in ("object", "split_group", "content")
    }
    examples = table(**links)
    split = make_split(examples, HELD_OUT, seed)
    train, validation = examples.iloc[split.train], examples.iloc[split.parts["validation"]]
    assert sorted([*train.index, *validation.index]) == list(range(200))
    for column in links:
        assert not set(train[column].dropna()) & set(validation[column].dropna())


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
