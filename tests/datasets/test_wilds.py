"""WILDS's six sets, against what the package `wilds` 2.0.0 gave on the same small folders."""

import numpy as np
import pytest

from dgbench.datasets import wilds_folders
from dgbench.harness.config.reading import read_study
from dgbench.harness.core import ImageFiles, InputError
from dgbench.harness.core.metric import ModelOutputs
from dgbench.harness.core.names import natural_order
from dgbench.harness.core.registry import DATASETS, METRICS
from dgbench.harness.data.check.report import inspect_data
from dgbench.harness.data.loading import load_examples
from dgbench.harness.data.splits import make_split
from dgbench.harness.metrics.domains import combine
from dgbench.harness.metrics.predictions import Predictions, places_in
from dgbench.harness.planning.scenarios import load_scenarios

from . import wilds_stand_ins as stand_ins

# The `summary` of each of the package's splits.
SPLITS = {
    "camelyon17": {
        "train": [75, 25999277],
        "id_val": [16, 4195098232],
        "test": [29, 3516463667],
        "val": [25, 965500168],
    },
    "iwildcam": {
        "train": [54, 3913411534],
        "val": [18, 1090701752],
        "test": [36, 3934815834],
        "id_val": [18, 3379222236],
        "id_test": [18, 1896147734],
    },
    "fmow": {
        "train": [16, 1825702927],
        "id_val": [16, 3957593267],
        "id_test": [16, 750833272],
        "val": [16, 1230998463],
        "test": [16, 1841020625],
    },
    "rxrx1": {
        "train": [28, 3661046135],
        "val": [32, 858314523],
        "test": [52, 4140425662],
        "id_test": [28, 2050750227],
    },
    "civilcomments": {
        "train": [120, 1006520242],
        "val": [120, 512419291],
        "test": [120, 3475852040],
    },
    "amazon": {
        "train": [42, 3671858712],
        "val": [28, 830902166],
        "id_val": [21, 3296889048],
        "test": [84, 1897967727],
        "id_test": [21, 3264617072],
    },
}
# The official figure that its `eval` gave for `guess`, in percent.
FIGURES = {
    "camelyon17": {"test": 93.1035, "val": 88.0},
    "iwildcam": {"val": 77.3077, "test": 70.3447},
    "fmow": {"val": 66.6667, "test": 50.0},
    "rxrx1": {"val": 81.25, "test": 76.9231},
    "civilcomments": {"val": 73.0769, "test": 71.4286},
    "amazon": {"val": 65.7143, "test": 58.5714},
}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    root = tmp_path_factory.mktemp("wilds")
    for name in SPLITS:
        getattr(stand_ins, name)(root / DATASETS[name].release)
    return root


@pytest.fixture(autouse=True)
def data_folder(data, monkeypatch):
    monkeypatch.setenv("DGBENCH_DATA", str(data))


def keys_and_classes(dataset):
    examples = load_examples(dataset, 0)
    inputs, labels = examples.inputs, examples.table["label"]
    if isinstance(inputs, ImageFiles):
        keys = [path.relative_to(dataset.folder).as_posix() for path in inputs.paths]
    else:
        keys = inputs.frame.iloc[:, 0].tolist()
    return np.array(keys, object), places_in(natural_order(labels), labels)


@pytest.mark.parametrize("name", SPLITS)
def test_the_splits_are_the_packages(name, data):
    dataset = DATASETS[name](root=data)
    keys, classes = keys_and_classes(dataset)
    domains = load_examples(dataset, 0).table["domain"]
    for split, expected in SPLITS[name].items():
        rows = domains.str.startswith(split).to_numpy()
        if (name, split) == ("civilcomments", "val"):  # only comments that are in a group
            assert 100 < len(set(keys[rows])) < expected[0]
        else:
            assert stand_ins.summary(zip(keys[rows], classes[rows], strict=True)) == expected


@pytest.mark.parametrize("name", SPLITS)
def test_the_study_trains_validates_and_scores_as_the_package_does(name):
    study = read_study(f"wilds_{name}", ["datasets.0.image_size=8"] * has_images(name))
    (scenario,), _ = load_scenarios(study)
    keys, classes = keys_and_classes(scenario.dataset)
    split = make_split(load_examples(scenario.dataset, 0).table, scenario.dataset, 0)
    trained = stand_ins.summary(zip(keys[split.train], classes[split.train], strict=True))
    assert trained == SPLITS[name]["train"]

    metric, how = METRICS[study.config.metrics[0]](), study.config.headline_over
    for part, official in {"validation": "val", "target": "test"}.items():
        rows = split.parts[part]
        guesses = [stand_ins.guess(keys[row], classes[row], classes.max() + 1) for row in rows]
        facts = rows, rows * 0, split.tags.domains[rows], rows, classes[rows]
        made = Predictions([], [], split.domains, *facts, ModelOutputs(np.array(guesses)))
        if how == "pooled":
            figure = made.pooled(metric)
        else:
            figure = combine(made.by_domain(metric).values(), how, higher_is_better=True)
        assert figure == pytest.approx(FIGURES[name][official], abs=1e-3)


def has_images(name):
    return "image_size" in DATASETS[name].model_fields


@pytest.mark.parametrize("name", SPLITS)
def test_the_study_runs_and_chooses_by_its_headline(name, train, records, request):
    if has_images(name):
        small = ["datasets.0.image_size=8", "backbones=[small_cnn]"]
    else:
        small = [f"backbones=[{request.getfixturevalue('tiny_text_encoder')}]"]
    config = read_study(f"wilds_{name}").config
    found = records(train(f"wilds_{name}", overrides=[*small, "train.steps=2", "seeds=1"]))
    assert [record.state for record in found] == ["done"] * len(config.methods)
    chosen_by = {
        (r.spec.train["validation_metric"], r.spec.train["validation_over"]) for r in found
    }
    assert chosen_by == {(config.metrics[0], config.headline_over)}


def test_the_oracle_is_scored_on_no_comment_that_it_tuned_on():
    [scenario], _ = load_scenarios(read_study("wilds_civilcomments"))
    table = load_examples(scenario.dataset, 0).table
    parts = make_split(table, scenario.dataset, 0).parts
    tuned, scored = (table["origin"].iloc[parts[part]] for part in ("target_20", "target_80"))
    assert tuned.duplicated().any() and not set(tuned) & set(scored)
    assert len(tuned) + len(scored) == len(parts["target"]) > 3 * len(tuned)


def test_other_splits_and_domains_are_chosen_by_name():
    entry = {"name": "camelyon17", "validation_domains": "id_val/*", "targets": "train/hospital 0"}
    study = read_study({"datasets": [entry], "backbones": ["lenet"], "methods": ["erm"]})
    (scenario,), _ = load_scenarios(study)
    assert scenario.sources == ["train/hospital 3", "train/hospital 4"]
    assert scenario.validation_domains == [f"id_val/hospital {n}" for n in (0, 3, 4)]
    (error,) = inspect_data(DATASETS["camelyon17"](targets="id_test/*")).errors
    assert "'id_test/*', which has no examples" in error


def test_reviews_keep_their_splits_across_blocks(monkeypatch):
    whole = DATASETS["amazon"]().load(0)
    monkeypatch.setattr(wilds_folders, "BLOCK", 500)
    in_blocks = DATASETS["amazon"]().load(0)
    assert in_blocks.table.equals(whole.table)
    assert in_blocks.inputs.frame.equals(whole.inputs.frame)


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("reviews.csv", None, "There is no .*reviews.csv. Unpack amazon_v2.1"),
        ("reviews.csv", "reviewerID,overall\nA,1\n", "Cannot read .*reviewText"),
        ("splits/user.csv", "split\n0\n", "231 rows, and its list of splits 1"),
        ("splits/user.csv", "split\n7\n" + "0\n" * 230, "row 1: the domain is missing"),
    ],
    ids=["absent", "no column", "short", "unknown split"],
)
def test_a_folder_that_is_not_the_release_is_refused(tmp_path, file, content, message):
    stand_ins.amazon(tmp_path)
    (tmp_path / file).unlink()
    if content:
        (tmp_path / file).write_text(content)
    with pytest.raises(InputError, match=message):
        load_examples(DATASETS["amazon"](root=tmp_path), 0)
