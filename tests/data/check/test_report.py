import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from dgbench.datasets.image_folder import ImageFolder
from dgbench.datasets.own_data import FeatureTable
from dgbench.harness.core import Dataset, Examples, ImageArray, InputError, Rows, Texts
from dgbench.harness.data.check.report import inspect_data

INPUTS = {
    "rows": lambda values: Rows(values.to_frame()),
    "text": lambda values: Texts(values.astype(str).to_frame()),
    "images": lambda values: ImageArray(values.to_numpy("u1").reshape(-1, 1, 1, 1)),
}


@pytest.fixture
def table():
    """Rows 0 to 29 are domain a, 30 to 59 b and 60 to 89 c."""
    columns = {"domain": np.repeat(list("abc"), 30), "label": ["cat", "dog", "elk"] * 30}
    return pd.DataFrame({**columns, "value": range(90), "origin": [f"row {i}" for i in range(90)]})


def inspect(table, kind="rows", **settings):
    class Given(Dataset):
        def load(self, seed):
            return Examples(table, INPUTS[kind](table["value"]))

    return inspect_data(Given(**settings))


def only(messages):
    assert len(messages) == 1, messages
    return messages[0]


@pytest.mark.parametrize("kind", INPUTS)
def test_clean_data_gets_counts_and_no_complaint(table, kind):
    report = inspect(table[1:], kind)
    assert report.counts.loc["a"].to_dict() == {"cat": 9, "dog": 10, "elk": 10}
    assert report.warnings == report.errors == []


def test_a_class_missing_from_a_domain(table):
    table.loc[table.eval("domain == 'b' and label == 'dog'"), "label"] = "cat"
    assert only(inspect(table).warnings) == "Domain 'b' has no example of the class 'dog'."


@pytest.mark.parametrize(("targets", "named"), [("each", True), (["c"], True), (["a"], False)])
def test_a_class_only_in_a_target(table, targets, named):
    table.loc[70:79, "label"] = "yak"
    text = "\n".join(inspect(table, targets=targets).warnings)
    assert ("Only the target 'c' has the class 'yak'" in text and "row 70" in text) == named


def test_a_target_with_labels_of_its_own_is_refused(table):
    table.loc[60:, "label"] = ["0", "1", "2"] * 10
    assert "'c' has the classes '0', '1', '2' and its sources" in only(inspect(table).errors)


def test_splits_are_neither_classes_nor_domains_that_take_turns(table):
    splits = np.repeat(["train", "val", "test"], 30)
    assert "are splits" in only(inspect(table.assign(domain=splits)).errors)
    assert inspect(table.assign(domain=splits), targets=["test"]).errors == []
    assert "are splits" in only(inspect(table.assign(label=["train", "test"] * 45)).errors)


def test_tiny_domains_and_classes(table):
    table.loc[5, "label"] = "yak"
    text = "\n".join(inspect(table[:63]).warnings)
    assert "Domain 'c' has very few examples (3)" in text
    assert "under 5 examples of the class 'yak' (such as row 5)" in text


@pytest.mark.parametrize(
    ("columns", "settings", "message"),
    [
        ({}, {"targets": ["C"]}, "Did you mean 'c'"),
        ({}, {"sources": ["a", "b"], "targets": ["b"]}, "both a source and a target: 'b'"),
        ({}, {"targets": ["a", "b", "c"]}, "No source domain is left"),
        ({"domain": "a"}, {}, "No source domain is left"),
        ({"split": "train"}, {"targets": "none"}, "no example is marked as test"),
        ({"label": "cat"}, {}, "only the class 'cat'"),
        ({"split": ["train"] * 60 + ["test"] * 30}, {}, "no training example in 'c'"),
    ],
)
def test_studies_that_cannot_run(table, columns, settings, message):
    assert message in only(inspect(table.assign(**columns), **settings).errors)


def test_bad_rows_hide_neither_counts_nor_other_problems(table):
    table.loc[0, "label"] = None
    table.loc[33, "value"] = -9999
    report = inspect(table)
    assert "row 0: the label is missing" in only(report.errors)
    assert "-9999 in 1 row (row 33)" in only(report.warnings)
    assert report.counts.to_numpy().sum() == 89


def test_a_refusal_to_load_is_reported():
    class Absent(Dataset):
        def load(self, seed):
            raise InputError("Not there.")

    assert inspect_data(Absent()).errors == ["Not there."]


@given(
    st.lists(
        st.tuples(
            st.sampled_from(["a", "A", "b", None]),
            st.sampled_from(["x", "x ", "y", None]),
            st.sampled_from(["train", "dev", "test", None]),
            st.integers(0, 3),
        ),
        max_size=12,
    ),
    st.sampled_from(["each", "none", ["a"], ["a", "b"]]),
    st.sampled_from(list(INPUTS)),
)
def test_any_table_gets_a_report_that_counts_its_whole_rows(rows, targets, kind):
    table = pd.DataFrame(rows, columns=["domain", "label", "split", "value"])
    whole = sum(bool(domain and label) for domain, label, *_ in rows)
    report = inspect(table, kind, targets=targets)
    assert report.counts.to_numpy().sum() == whole
    assert report.errors or 0 < whole == len(rows)


def twins(table, column, names, sizes=None):
    table = table.iloc[np.arange(1200) % 90].assign(value=range(1200))
    shares = np.array(sizes or [1] * len(names))
    table[column] = np.random.default_rng(0).choice(names, 1200, p=shares / shares.sum())
    report = inspect(table)
    return [line for line in report.errors + report.warnings if "nearly the same" in line]


@pytest.mark.parametrize("column", ["label", "domain"])
@pytest.mark.parametrize(
    "names",
    [
        ("Real World", "RealWorld"),
        ("St. Mary's", "St Marys"),
        ("Zürich", "Zurich"),
        ("dog", "dogs"),
        ("puppy", "Puppies"),
        ("site 01", "site1"),
        ("1", "01"),
        ("R&D", "R and D"),
        ("positive", "postive"),
        ("Cleveland", "Clevelnad"),
    ],
    ids="/".join,
)
def test_two_spellings_of_one_name(table, column, names):
    warning = only(twins(table, column, [*names, "other"]))
    assert all(f"'{name}' (row" in warning for name in names)


@pytest.mark.parametrize(
    "names",
    [
        ("site1", "site2", "site12", "site1_2"),
        ("horse", "house", "mouse"),
        ("male", "female"),
        ("Iceland", "Ireland", "Austria", "Australia"),
        ("A", "A+", "A-", "AB+"),
        ("<=50K", ">50K"),
        ("-1", "1", "1.5", "15"),
        ("+90%", "-90%"),
        ("C", "C++", "C#"),
        ("type I", "type II", "wardA", "wardB"),
        ("かき", "かぎ", "कल", "काल"),
    ],
    ids="/".join,
)
def test_names_that_are_merely_alike(table, names):
    assert twins(table, "label", names) == twins(table, "domain", names) == []


def test_one_letter_makes_a_twin_of_a_name_that_is_rare_or_in_a_domain_of_its_own(table):
    assert "'hoarse' (" in only(twins(table, "label", ["horse", "hoarse", "cat"], [30, 1, 30]))
    table["label"] = table["label"].replace("cat", "horse")
    table.loc[table.eval("domain == 'b' and label == 'horse'"), "label"] = "horce"
    assert "'horse' (row 0) and 'horce' (row 30)" in only(inspect(table).errors)


def test_a_target_that_is_a_source_by_another_spelling_is_refused(table):
    table["domain"] = np.repeat(["Zürich", "Zurich", "Bern"], 30)
    assert "Spell them alike" in only(inspect(table, targets=["Zurich"]).errors)
    assert inspect(table, targets=["Bern"]).errors == []


def test_amounts_taken_as_classes_are_told_of_regression(table):
    table["label"] = np.random.default_rng(0).normal(50, 9, 90).round(1)
    assert "`task: regression`" in only(inspect(table).errors)
    report = inspect(table, task="regression")
    assert report.warnings == [] and report.counts["examples"].tolist() == [30] * 3


def test_numbered_classes_are_not_amounts():
    table = pd.DataFrame({"domain": list("ab") * 1000, "label": np.arange(2000) // 2 % 200})
    assert inspect(table.assign(value=range(2000)), "text").warnings == []


@pytest.mark.parametrize(
    ("task", "feature", "named"),
    [
        ("classification", lambda y, noise: np.where(y > 0, 4, 1) + (noise > 0), True),
        ("classification", lambda y, noise: y, True),
        ("classification", lambda y, noise: np.where(y > 0, "kept", "returned"), True),
        ("classification", lambda y, noise: np.where(y > 0, noise, np.nan), True),
        ("classification", lambda y, noise: y + 0.3 * noise, False),
        ("classification", lambda y, noise: np.where(y > -0.5, noise, 0), False),
        ("classification", lambda y, noise: noise > 0, False),
        ("regression", lambda y, noise: -np.exp(y), True),
        ("regression", lambda y, noise: y + 0.3 * noise, False),
        ("regression", lambda y, noise: np.where(y > 0, "high", "low"), False),
    ],
)
def test_a_feature_that_gives_the_label_away(task, feature, named):
    y, noise = np.random.default_rng(0).normal(size=(2, 300))
    y.sort()  # a file that is sorted by label gives nothing away by that
    label = y if task == "regression" else y > 0
    table = pd.DataFrame({"domain": list("abc") * 100, "label": label, "value": feature(y, noise)})
    warnings = inspect(table, task=task).warnings
    assert any("gives the label away: 'value'" in line for line in warnings) == named


def test_the_stars_of_real_reviews_give_their_label_away(real_data):
    path = real_data("amazon_reviews") / "amazon_reviews.csv.gz"
    dataset = FeatureTable(path=path, domain_column="category", drop_columns=["title", "text"])
    assert "gives the label away: 'rating'" in inspect_data(dataset).warnings[0]


def test_a_thousand_small_domains_get_a_few_lines():
    rng = np.random.default_rng(0)
    domains = np.repeat([f"school {i}" for i in range(1000)], rng.integers(1, 6, 1000))
    table = pd.DataFrame({"domain": domains, "label": rng.integers(3, size=len(domains))})
    lacking, small = inspect(table.assign(value=rng.random(len(domains)))).warnings
    whole = table.groupby("domain")["label"].nunique().eq(3).sum()
    assert lacking.startswith(f"{1000 - whole} of 1,000 domains lack some class")
    assert small.startswith("1,000 of 1,000 domains have under 20 examples")
    assert len(lacking + small) < 300


def test_two_spellings_of_a_class_or_a_domain_are_one_and_counted(table):
    clean = inspect(table).counts
    table.loc[60:, "label"] = table["label"].str.title()
    table.loc[3, "domain"] = "A "
    report = inspect(table)
    assert report.counts.equals(clean) and report.errors == []
    assert "'A ' as 'a'" in report.warnings[0] and "in 30 examples" in report.warnings[1]


def test_a_cache_that_cannot_be_written_is_no_fault_of_the_data(tmp_path, monkeypatch):
    for folder in ("a/cat", "a/dog", "b/cat", "b/dog"):
        (tmp_path / "root" / folder).mkdir(parents=True)
        Image.new("RGB", (8, 8)).save(tmp_path / "root" / folder / "1.png")
    (tmp_path / "file").touch()
    monkeypatch.setenv("DGBENCH_CACHE", str(tmp_path / "file"))
    with pytest.raises(OSError, match="DGBENCH_CACHE"):
        inspect_data(ImageFolder(root=tmp_path / "root", image_size=8))
