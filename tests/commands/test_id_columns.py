"""`init` drops ids and keeps their rows together, and loses no measurement or category."""

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from dgbench.harness.starter.datasets import survey

N = 480


@pytest.fixture(params=range(3))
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


def test_a_school_is_a_group_and_an_occupation_is_not(real_data):
    schools = survey([real_data("chem97") / "chem97.csv.gz"], "score", "lea").settings
    assert schools["split_group_column"] == "school" and "drop_columns" not in schools
    wages = survey([real_data("gss_wages") / "gss_wages.csv.gz"], "realrinc", "year").settings
    assert not {"split_group_column", "drop_columns"} & wages.keys()
