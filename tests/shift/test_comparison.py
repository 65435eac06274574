import numpy as np
import pandas as pd
import pytest
from scipy.stats import fisher_exact

from dgbench.harness.core import Dataset, Examples, ImageArray, Rows, Texts
from dgbench.harness.core.names import natural_order
from dgbench.harness.data.loading import forget_examples, load_examples
from dgbench.harness.data.shares import chance_of_excess
from dgbench.harness.shift.comparison import compare_domains

ROLES = ["domain", "label", "object", "split_group"]


def compare(table, inputs=None, **settings):
    class Given(Dataset):
        def load(self, seed):
            roles = table[table.columns.intersection(ROLES)]
            return Examples(roles, inputs or Rows(table.drop(columns=roles.columns)))

    forget_examples()
    examples = load_examples(Given(**settings), 0)
    return compare_domains(examples, natural_order(examples.table["domain"]))


def alike(rng, rows, domains, width=2):
    """Skewed, discrete, gappy and categorical columns, in domains of unequal size."""
    draws = {
        "level": lambda: rng.normal(size=rows),
        "income": lambda: np.where(rng.random(rows) < 0.3, np.nan, rng.lognormal(size=rows)),
        "visits": lambda: rng.poisson(0.5, rows).astype(float),
        "job": lambda: (rng.zipf(1.7, rows) % 50).astype(str),
    }
    columns = {f"{name}{i or ''}": draw() for i in range(width) for name, draw in draws.items()}
    places = (domains * np.linspace(0, 0.999, rows) ** 1.5).astype(int).astype(str)
    return pd.DataFrame({"domain": places, "label": rng.integers(2, size=rows), **columns})


def linked(rng, link, domains):
    """Each unit has ten like rows. A patient stays in one domain, and most objects are in many."""
    table = alike(rng, 200, domains).assign(**{link: range(200)})
    table = table.loc[table.index.repeat(10)].reset_index(drop=True)
    table["level"] += rng.normal(0, 0.05, len(table))
    if link == "object":
        moved = table["domain"] != "0"
        table.loc[moved, "domain"] = rng.integers(1, domains, moved.sum()).astype(str)
    return table


@pytest.fixture
def table():
    """Rows 400 to 599 are domain c."""
    return alike(np.random.default_rng(0), 600, 1).assign(domain=np.repeat(list("abc"), 200))


def of(shift, domain):
    return {(one.kind, one.column): one for one in shift.differences if one.domain == domain}


@pytest.mark.parametrize(
    "counts", [(3, 4, 1, 9), (1, 1, 0, 700), (90, 200, 150, 600), (1, 9, 5, 9)]
)
def test_the_chance_of_an_excess_is_just_above_fishers(counts):
    a, n, c, m = counts
    exact = fisher_exact([[a, n - a], [c, m - c]], alternative="greater").pvalue
    assert exact * (1 - 1e-9) <= chance_of_excess(*counts) <= 1.1 * exact


@pytest.mark.parametrize(
    ("rows", "domains", "width"), [(2, 2, 1), (300, 2, 25), (3000, 5, 2), (3000, 400, 1)]
)
def test_domains_from_one_distribution_give_no_finding(rows, domains, width):
    for seed in range(3):
        shift = compare(alike(np.random.default_rng(seed), rows, domains, width))
        assert shift.differences == shift.findings == []


@pytest.mark.parametrize("link", ["split_group", "object"])
def test_linked_examples_are_no_evidence_of_a_shift_and_do_not_hide_one(link):
    for seed in range(3):
        table = linked(np.random.default_rng(seed), link, 6)
        assert compare(table).differences == []
    table.loc[table["domain"] == "1", "level"] += 3
    assert ("column", "level") in of(compare(table), "1")


def test_sizes_are_gaps_between_shares_and_the_largest_comes_first(table):
    table.loc[400:, "level"] = -50.0
    table.loc[400:499, "visits"] = np.nan
    table["label"] = [*[0, 1] * 200, *[0, *[1] * 9] * 20]
    shift = compare(table)
    found = of(shift, "c")
    sizes = {key: one.size for key, one in found.items() if key[0] != "inputs"}
    assert sizes == {("column", "level"): 1, ("missing", "visits"): 0.5, ("label", None): 0.4}
    assert list(sizes.values()) == [1, 0.5, 0.4] and shift.domains[0].name == "c"
    assert found["inputs", None].size > 0.9
    said = "'level' is -50 in all 200 examples of 'c', against 0% elsewhere. If that stands for no"
    assert shift.findings[0].startswith(said)


def test_the_classifier_finds_what_no_column_shows_alone():
    rng = np.random.default_rng(0)
    table = alike(rng, 3000, 1, width=1).assign(domain=np.repeat(list("abc"), 1000))
    table["other"] = np.repeat([1, 1, -1], 1000) * table["level"] + rng.normal(0, 0.3, 3000)
    assert list(of(compare(table), "c")) == [("inputs", None)]


def test_the_classifier_comes_near_the_best_accuracy():
    table = alike(np.random.default_rng(0), 4000, 1).assign(domain=np.repeat(["a", "b"], 2000))
    table.loc[2000:, "level"] += 2  # one deviation from the midpoint: 84.1%
    assert compare(table).domains[0].told_apart == pytest.approx(0.84, abs=0.025)


def test_a_drift_along_numbered_domains_is_named_and_one_odd_year_is_not():
    rng = np.random.default_rng(0)
    table = alike(rng, 4000, 1).assign(domain=np.repeat(range(2000, 2008), 500))
    table["level"] += (table["domain"] - 2000) / 5
    table.loc[3500:, "level1"] += 1
    table["label"] = rng.normal(size=4000)
    text = " ".join(compare(table, task="regression").findings)
    assert "'level' drifts" in text and "of '2000' and" in text and "'level1' is above" in text
    sites = compare(table.assign(domain=table["domain"] - 2000), task="regression")
    assert "forward" in text and "forward" not in " ".join(sites.findings)


def test_a_large_table_is_sampled_and_its_shares_are_the_whole_tables(monkeypatch):
    monkeypatch.setattr("dgbench.harness.shift.comparison.MOST_ROWS", 4000)
    domains = np.repeat(list("abc"), [18_000, 2000, 100])
    table = alike(np.random.default_rng(0), len(domains), 1, width=1).assign(domain=domains)
    table.loc[18_000:, "level"] = np.nan
    note = of(compare(table), "c")["missing", "level"].note
    assert note == "'level' is missing in all 100 examples of 'c', against 10% elsewhere."


def test_images_and_texts_need_no_backbone_and_show_their_least_typical(table):
    rng, roles = np.random.default_rng(0), table[["domain", "label"]]
    pixels = rng.integers(128, size=(600, 3, 8, 8), dtype=np.uint8)
    texts = pd.Series([" ".join(rng.choice(["good", "bad", "film", "the"], 12)) for _ in pixels])
    for inputs in ImageArray(pixels), Texts(texts.to_frame("text")):
        assert compare(roles, inputs).differences == []
    pixels[400:, 0] += 30
    pixels[500] = 255
    texts[400:] += " sehr gut"
    texts[500] = "これは素晴らしい"
    for inputs in ImageArray(pixels), Texts(texts.to_frame("text")):
        shift = compare(roles, inputs)
        assert of(shift, "c")["inputs", None].size > 0.9
        odd = next(one for one in shift.least_typical if one.domain == "c")
        assert odd.name == "example 500" and (odd.picture or odd.text == texts[500])
        centres = {one.domain: one.x for one in shift.map if one.is_centre}
        assert abs(centres["c"] - centres["a"]) > 5 * abs(centres["b"] - centres["a"])


def test_a_tables_texts_count_by_their_words_and_are_no_categories(table):
    rng = np.random.default_rng(0)
    table["note"] = [" ".join(rng.choice(["good", "bad", "film", "the"], 12)) for _ in range(600)]
    table.loc[400:, "note"] += " sehr gut"
    shift = compare(table[["domain", "label"]], Rows(table[["level", "note"]], texts=["note"]))
    assert list(of(shift, "c")) == [("inputs", None)]
