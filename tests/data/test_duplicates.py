import numpy as np
import pandas as pd
import pytest
from PIL import Image

from dgbench.harness.core import Dataset, Examples, ImageArray, ImageFiles, Rows, Texts
from dgbench.harness.data.duplicates.near import pairs_within
from dgbench.harness.data.duplicates.search import find_copies
from dgbench.harness.data.inputs.kinds import modality_of
from dgbench.harness.data.loading import forget_examples, load_examples

N = 1500
SEEDS = pytest.mark.parametrize("seed", range(3))


def copies(inputs, labels, **columns):
    domains = np.resize(list("abc"), len(labels))
    absent = dict.fromkeys(("object", "split", "split_group"))
    table = pd.DataFrame({"domain": domains, "label": labels} | absent | columns)
    return find_copies(table, modality_of(inputs))


def planted(rng, count, n=N):
    """For each of n examples, the one that it is made from. The last `count` are copies."""
    return np.concatenate([np.arange(n - count), rng.choice(n - count, count)])


def assert_found(found, origin, share=1.0):
    """That share of the copies is with its original, and few others are joined by mistake."""
    is_copy = origin != np.arange(len(origin))
    assert (found == found[origin])[is_copy].mean() >= share
    assert (origin[found] != origin).mean() <= max(0.002, 2 * (1 - share))


def one_hot(rng, variables, levels):
    return pd.get_dummies(pd.DataFrame(rng.integers(levels, size=(N, variables))).astype(str))


def towns(rng):
    return pd.DataFrame(rng.normal(size=(300, 5))[rng.integers(300, size=N)]).assign(
        sex=rng.integers(2, size=N)
    )


INDEPENDENT_ROWS = {
    "a few categories": lambda rng: rng.integers(4, size=(N, 3)).astype(str),
    "many categories": lambda rng: rng.zipf(1.6, size=(N, 6)).clip(0, 30),
    "one-hot": lambda rng: one_hot(rng, 3, 6).astype(int),
    "one variable, one-hot": lambda rng: one_hot(rng, 1, 40).astype(int),
    "one rounded number": lambda rng: rng.normal(size=(N, 1)).round(3),
    "two rounded numbers": lambda rng: rng.normal(size=(N, 2)).round(2),
    "three numbers": lambda rng: rng.normal(size=(N, 3)),
    "heavy tails": lambda rng: rng.standard_cauchy(size=(N, 5)),
    "one number in four units": lambda rng: rng.normal(size=(N, 1)) * [1, 2.54, 12, -3],
    "a plane in ten columns": lambda rng: rng.normal(size=(N, 2)) @ rng.normal(size=(2, 10)),
    "tight clusters": lambda rng: (
        rng.normal(size=(10, 8))[rng.integers(10, size=N)] + rng.normal(0, 0.01, (N, 8))
    ),
    "mostly nothing recorded": lambda rng: rng.normal(size=(N, 6)) * (rng.random((N, 1)) < 0.5),
    "mostly zero cells": lambda rng: rng.normal(size=(N, 6)) * (rng.random((N, 6)) < 0.3),
}


@SEEDS
@pytest.mark.parametrize("kind", INDEPENDENT_ROWS)
def test_independent_rows_are_no_copies_though_their_labels_follow_from_them(kind, seed):
    frame = pd.DataFrame(INDEPENDENT_ROWS[kind](np.random.default_rng(seed)))
    labels = frame.iloc[:, 0].rank() > N / 2
    assert copies(Rows(frame), labels).tolist() == list(range(N))


@SEEDS
def test_rows_that_share_only_their_town_are_no_copies(seed):
    rng = np.random.default_rng(seed)
    assert copies(Rows(towns(rng)), rng.integers(2, size=N)).tolist() == list(range(N))


@SEEDS
@pytest.mark.parametrize("count", [1, 60, 900])
@pytest.mark.parametrize("change", ["none", "rounded", "noise", "a cell", "a new id"])
def test_copies_of_rows_are_found_however_many_there_are(change, count, seed):
    rng = np.random.default_rng(seed)
    origin = planted(rng, count)
    values = rng.normal(size=(N, 8))[origin]
    if change == "rounded":
        values[-count:] = values[-count:].round(2)
    elif change == "noise":
        values[-count:] += rng.normal(0, 0.02, (count, 8))
    elif change == "a cell":
        values[np.arange(N - count, N), rng.integers(8, size=count)] = rng.normal(size=count)
    elif change == "a new id":
        values[:, 3] = np.arange(N)
    frame = pd.DataFrame(values * 10.0 ** rng.integers(-3, 6, 8)).assign(sex=origin % 2)
    found = copies(Rows(frame), rng.integers(2, size=N)[origin])
    assert_found(found, origin, 0.99 if change == "noise" else 1)


@SEEDS
def test_copies_are_found_among_categories_that_also_meet_by_chance(seed):
    rng = np.random.default_rng(seed)
    origin = planted(rng, 600)
    frame = pd.DataFrame(rng.integers(3, size=(N, 9))[origin]).astype(str)
    assert_found(copies(Rows(frame), rng.integers(2, size=N)[origin]), origin, 0.95)


@pytest.mark.parametrize("visits", [9, 25])
def test_the_many_visits_of_a_patient_stay_together(visits):
    rng = np.random.default_rng(0)
    origin = np.arange(N) // visits * visits
    frame = pd.DataFrame(rng.normal(size=(N, 8))[origin] + rng.normal(0, 0.05, (N, 8)))
    assert_found(copies(Rows(frame), rng.integers(2, size=N)[origin]), origin, 0.99)


@pytest.mark.parametrize("change", ["blank cells", "other units", "rounded", "labelled again"])
def test_copies_are_found_among_numbers_and_categories(change):
    rng = np.random.default_rng(0)
    origin, is_copy = planted(rng, 200), np.arange(N) >= N - 200
    numbers = rng.normal(size=(N, 2 if change == "rounded" else 8))[origin]
    labels = rng.integers(2, size=N)[origin]
    if change == "blank cells":
        numbers[is_copy[:, None] & (rng.random(numbers.shape) < 0.2)] = np.nan
    elif change == "other units":
        numbers[np.ix_(is_copy, [0, 7])] *= 2.54
    elif change == "rounded":
        numbers[is_copy] = numbers[is_copy].round(2)
    else:
        labels ^= is_copy & (rng.random(N) < 0.3)
    categories = pd.DataFrame(rng.choice(list("pqrs"), (N, 6))[origin]).add_prefix("c")
    assert_found(copies(Rows(pd.DataFrame(numbers).join(categories)), labels), origin, 0.95)


def test_near_copies_of_a_small_target_are_found_in_a_large_and_wide_table(monkeypatch):
    monkeypatch.setattr("dgbench.harness.data.duplicates.rows.SLICE", 1000)
    monkeypatch.setattr("dgbench.harness.data.duplicates.rows.PROBE", 200)
    rng, n = np.random.default_rng(0), 6000
    origin = planted(rng, 30, n)
    frame = pd.DataFrame(rng.normal(size=(n, 24))[origin] + rng.normal(0, 0.01, (n, 24)))
    domain = np.where(np.arange(n) < n - 100, "source", "target")
    assert_found(copies(Rows(frame), origin % 2, domain=domain), origin)


def test_one_object_may_look_alike_in_two_domains_but_not_be_the_same():
    rng = np.random.default_rng(0)
    origin = planted(rng, 100)
    values = rng.normal(size=(N, 8))[origin] + rng.normal(0, 0.01, (N, 8))
    values[-1] = values[origin[-1]]
    found = copies(Rows(pd.DataFrame(values)), origin % 2, object=origin)
    assert np.flatnonzero(found != np.arange(N)).tolist() == [N - 1]


@pytest.mark.parametrize(("letters", "space"), [(range(97, 123), " "), (range(19968, 20400), "")])
def test_copies_of_texts_are_found_in_any_script(letters, space):
    rng = np.random.default_rng(0)
    words = ["".join(map(chr, rng.choice(letters, 4))) for _ in range(500)]
    origin = planted(rng, 90, 600)
    texts = rng.choice(words, (600, 40))[origin]
    texts[-60:-30, 17] = "new"
    joined = [space.join(text) for text in texts]
    joined[-30:] = [f" {text.upper()}!" for text in joined[-30:]]
    assert_found(copies(Texts(pd.DataFrame({"text": joined})), origin % 2), origin)


def test_texts_from_a_template_are_equal_by_chance():
    rng = np.random.default_rng(0)
    things, verdicts = rng.choice(list("ABCDEFGH"), 400), rng.choice(["good", "bad", "dull"], 400)
    texts = [
        f"The film {one} was very {other}" for one, other in zip(things, verdicts, strict=True)
    ]
    assert copies(Texts(pd.DataFrame({"text": texts})), verdicts).tolist() == list(range(400))


def scene(rng):
    return Image.fromarray(rng.integers(256, size=(6, 6, 3), dtype=np.uint8)).resize((96, 80))


class Pictures(Dataset):
    paths: list

    def load(self, seed):
        table = pd.DataFrame({"domain": "a", "label": np.resize(["x", "y"], len(self.paths))})
        return Examples(table, ImageFiles(self.paths, 64))


def test_a_picture_that_was_resized_or_saved_again_is_a_copy(tmp_path, monkeypatch):
    rng = np.random.default_rng(0)
    paths = [tmp_path / f"{number}.png" for number in range(40)]
    for path in paths:
        scene(rng).save(path)
    for number, (size, quality) in enumerate([((96, 80), 40), ((40, 40), 90), ((200, 150), 75)]):
        paths.append(tmp_path / f"{number}.jpg")
        Image.open(paths[number]).resize(size).save(paths[-1], quality=quality)
    monkeypatch.setenv("DGBENCH_CACHE", str(tmp_path / "cache"))
    for state in ("decoding", "remembered", "damaged"):
        if state == "damaged":
            next((tmp_path / "cache" / "copies").iterdir()).write_bytes(b"PK\x03\x04")
        forget_examples()
        assert load_examples(Pictures(paths=paths), 0).table["copy_of"].tolist() == [
            *range(40),
            0,
            1,
            2,
        ]


def test_pictures_of_one_pattern_are_no_copies():
    rng = np.random.default_rng(0)
    patterns = np.stack([np.asarray(scene(rng)) for _ in range(2)]).transpose(0, 3, 1, 2)
    labels = np.resize([0, 1], 100)
    pixels = (patterns[labels] + rng.normal(0, 8, (100, 3, 80, 96))).clip(0, 255).astype(np.uint8)
    assert copies(ImageArray(pixels), labels).tolist() == list(range(100))


def test_a_crowd_of_equal_vectors_is_no_set_of_near_copies_and_hides_none():
    vectors = np.random.default_rng(0).normal(size=(500, 40)).astype(np.float32)
    vectors[:100], vectors[101:103], vectors[104] = vectors[0], vectors[100], vectors[103] + 0.01
    pairs = {tuple(sorted(pair)) for pair in pairs_within(vectors, np.ones(500)).T.tolist()}
    assert pairs == {(100, 101), (100, 102), (101, 102), (103, 104)}
