"""`init` drops ids and keeps their rows together, and loses no measurement or category."""

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from dgbench.harness.starter.datasets import survey

N = 480


@pytest.fixture(params=range(2))
def rng(request):
    return np.random.default_rng(request.param)


@pytest.fixture
def entry(tmp_path):
    def go(frame):
        frame.to_csv(tmp_path / "t.csv", index=False)
        settings = survey([tmp_path / "t.csv"], "label", "domain").settings
        return {key: value for key, value in settings.items() if key not in ("name", "path")}

    return go


def people(rng, visits=1):
    """Each has nearly the same row at every visit, in one of four domains."""
    who = np.arange(N) // visits
    traits = rng.normal(size=(N, 4))[who] + rng.normal(0, 0.1, (N, 4))
    frame = pd.DataFrame(traits, columns=[*"abcd"])
    return who, frame.assign(label=rng.integers(2, size=N)[who], domain=who % 4)


def test_ids_go_whatever_they_are_called(rng, entry):
    who, frame = people(rng)
    ids = {
        "PatientID": rng.choice(10**9, N, replace=False),
        "blocks": frame["domain"] * 10**8 + rng.choice(10**7, N, replace=False),
        "shuffled": rng.permutation(N) + 5000,
        "anew": who // 4,
        "hash": [f"{n:x}-{n % 7}" for n in rng.choice(10**9, N)],
    }
    assert sorted(entry(frame.assign(**ids))["drop_columns"]) == sorted(map(str.lower, ids))


def test_measurements_and_categories_stay(rng, entry):
    _, frame = people(rng)
    age, town, rank = rng.integers(18, 90, N), rng.integers(40, size=N), rng.permutation(N)
    frame = frame.assign(
        age=age,
        born=2020 - age,
        income=rng.lognormal(11, 1, N).round(),
        paid=rng.integers(500, size=N),
        rank=rank,
        timestamp=1.6e9 + frame["domain"] * 1e7 + np.arange(N),
        town=[f"t{n}" for n in town],
        store_id=rng.integers(30, size=N),
        label=rank / N + town % 2 + rng.normal(0, 0.2, N) > 1,
    )
    for rows in (frame, pd.concat([frame, frame[:200]])):
        assert entry(rows) == {"categorical_columns": ["store_id"]}


def test_counts_and_kinds_of_things_stay(rng, entry):
    _, frame = people(rng)
    product, area = rng.integers(60, size=N), 4 * rng.integers(8, size=N) + frame["domain"]
    frame = frame.assign(
        family_num=rng.poisson(2, N),
        customer_num=rng.integers(200, size=N),
        employee_number=rng.lognormal(9, 2, N).round(),
        product=[f"P{n}" for n in product],
        finish=["".join(chr(97 + int(digit)) for digit in f"{n:02}") for n in product],
        area=[f"A{n}" for n in area],
    )
    for label in (product % 2, frame["customer_num"] > 100):
        assert entry(frame.assign(label=label)) in ({}, {"drop_columns": []})


@pytest.mark.parametrize("form", ["%Y%m%d", "%s", "%G-W%V", "%b-%y", "le %d du %m, %Y"])
def test_days_are_no_groups_however_they_are_written(form, entry):
    who, frame = people(np.random.default_rng(0), visits=4)
    days = pd.Timestamp("2018-01-01") + pd.to_timedelta(who % 4 * 365 + who // 4 * 11, "D")
    assert entry(frame.assign(seen=[day.strftime(form) for day in days])).keys() <= {
        "categorical_columns"
    }


@pytest.mark.parametrize("visits", [1, 4, 40])
def test_a_number_that_says_which_is_no_count(visits, rng, entry):
    who, frame = people(rng, visits)
    found = entry(frame.assign(patient_num=rng.permutation(10**5)[who]))
    assert found in ({"split_group_column": "patient_num"}, {"drop_columns": ["patient_num"]})


@pytest.mark.parametrize("spelt", [lambda n: 7 * n + 100, "K{}".format])
@pytest.mark.parametrize("travels", [False, True])
def test_an_id_that_repeats_is_the_split_group(spelt, travels, rng, entry):
    who, frame = people(rng, visits=4)
    frame["domain"] = (frame["domain"] + travels * (frame.index % 2)) % 4
    frame = frame.assign(age=rng.integers(18, 90, N)[who], pay=rng.integers(10**5, size=N)[who])
    frame = frame.assign(visit_id=range(N), ref=[spelt(n) for n in who]).sample(
        frac=1, random_state=rng
    )
    assert entry(frame) == {"split_group_column": "ref", "drop_columns": ["visit_id"]}


def test_an_id_repeats_though_each_visit_spells_it_anew(rng, entry):
    who, frame = people(rng, visits=2)
    ids = [f"P{n:04}" if row % 2 else f"p{n}" for row, n in enumerate(who)]
    assert entry(frame.assign(ref=ids)) == {"split_group_column": "ref"}


def test_the_widest_of_nested_ids_is_the_group(rng, entry):
    who, frame = people(rng, visits=2)
    found = entry(frame.assign(patient_id=who, family_id=who % 80))
    assert found == {"split_group_column": "family_id", "drop_columns": ["patient_id"]}


def test_domains_may_number_their_patients_anew(rng, entry):
    who, frame = people(rng, visits=3)
    found = entry(frame.assign(patient=who // 4))
    assert found == {"split_group_column": "patient", "groups_per_domain": True}


def test_a_measurement_that_tells_people_apart_stays_a_feature(rng, entry):
    who, frame = people(rng, visits=2)
    pay = rng.integers(10**6, size=N)[who]
    found = entry(frame.assign(pay=pay, label=pay + rng.normal(0, 2e5, N) > 5e5))
    assert found == {"split_group_column": "pay", "feature_columns": [*"abcd", "pay"]}


def test_texts_and_images_have_groups_too(rng, entry, tmp_path):
    who, frame = people(rng, visits=4)
    frame = frame[["label", "domain"]].assign(by=who)
    Image.new("L", (8, 8)).save(tmp_path / "0.png")
    for inputs in ("this is what was said on day {}", "{}.png"):
        found = entry(frame.assign(input=[inputs.format(n) for n in range(N)]))
        assert found["split_group_column"] == "by"


def test_a_translated_sentence_is_an_object(real_data):
    found = survey([real_data("sib200") / "sib200.csv"], "topic", "language").settings
    assert (found["name"], found["object_column"]) == ("text", "sentence")


def test_a_title_that_some_reviews_share_is_no_group(real_data):
    found = survey([real_data("amazon_reviews") / "amazon_reviews.csv.gz"], "label", "category")
    assert found.settings["text_columns"] == ["title", "text"]
    assert "split_group_column" not in found.settings


def test_a_school_is_a_group_and_an_occupation_or_a_neighbourhood_is_not(real_data):
    schools = survey([real_data("chem97") / "chem97.csv.gz"], "score", "lea").settings
    assert schools["task"] == "regression"
    assert schools["split_group_column"] == "school" and "drop_columns" not in schools
    wages = survey([real_data("gss_wages") / "gss_wages.csv.gz"], "realrinc", "year").settings
    stops = survey(
        [real_data("mpls_stops") / "mpls_stops.csv.gz"], "personSearch", "policePrecinct"
    )
    assert not {"split_group_column", "drop_columns"} & {*wages, *stops.settings}
