import numpy as np
import pandas as pd
import pytest

from dgbench.harness.data.spelling import merge_spellings


def merged(labels, domains=("p", "q")):
    """Each of the domains has each of the labels ten times."""
    table = pd.DataFrame(
        {"domain": np.repeat(domains, 10 * len(labels)), "label": list(labels) * 10 * len(domains)}
    )
    return table, merge_spellings(table)


@pytest.mark.parametrize(
    ("usual", "other"),
    [
        ("dog", "Dog"),
        ("dog", " DOG\xa0"),
        ("caf\xe9", "cafe\u0301"),
        ("Real World", "real_world"),
        (">50K", ">50K."),
        ("y", "Y"),
    ],
)
def test_the_commonest_spelling_is_kept(usual, other):
    table, (message,) = merged([other, usual, usual, "elk"])
    assert table["label"].value_counts().to_dict() == {usual: 60, "elk": 20}
    assert f"in 20 examples: '{other}' as '{usual}'" in message
    table, _ = merged(["cat", "elk"], [other, usual, usual])
    assert set(table["domain"]) == {usual}


@pytest.mark.parametrize(
    "names", [("a", "A", "y", "Y", "delta", "Delta"), ("A", "A-", "A+"), ("1", "01"), ("e", "é")]
)
def test_classes_that_only_look_alike_stay_apart(names):
    table, messages = merged(names)
    assert set(table["label"]) == set(names) and messages == []


def test_letters_are_one_class_where_each_domain_has_its_own_case():
    table = pd.DataFrame({"domain": list("ppppqq"), "label": ["a", "b", "a", "b", "A", None]})
    merge_spellings(table)
    assert table["label"].fillna("gap").tolist() == ["a", "b", "a", "b", "a", "gap"]
