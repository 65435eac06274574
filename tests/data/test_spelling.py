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


@pytest.mark.parametrize("column", ["split_group", "object"])
def test_an_id_is_one_however_it_is_spelt(column):
    ids = ["P007", "p007", "P007 ", "P-7", "00007", "7", "70", "1-23", "12-3", "1.05", "1.5", None]
    table = pd.DataFrame({"domain": "p", "label": "a", column: pd.Series(ids, dtype=object)})
    (message,) = merge_spellings(table)
    assert table[column].tolist() == [*["P007"] * 4, "00007", "00007", *ids[6:]]
    assert "in 4 examples: 'p007' as 'P007'" in message


def test_letters_are_one_class_where_each_domain_has_its_own_case():
    table = pd.DataFrame({"domain": list("ppppqq"), "label": ["a", "b", "a", "b", "A", None]})
    merge_spellings(table)
    assert table["label"].fillna("gap").tolist() == ["a", "b", "a", "b", "a", "gap"]
