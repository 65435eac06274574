import json
import shutil

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image

from dgbench.harness import export, load_model, predict, run
from dgbench.harness.core import InputError
from dgbench.harness.core.registry import DATASETS
from dgbench.harness.results.store import Store

CLASSES = ["size 10", "size 2", "=1+1"]  # met in this order, which is not the natural one


def train(folder, dataset, backbone, **more):
    """Runs a study, and returns the held-out accuracy in its table by method and domain."""
    study = {
        "datasets": [dataset],
        "backbones": [backbone],
        "methods": ["erm"],
        "train": {"epochs": 4, "optimizer": "adam", "lr": 0.01},
        "seeds": 1,
    }
    result = run(study | more, out=folder / "results", in_process=True)
    assert not result.failed
    return result.table.query("metric == 'accuracy'").set_index(["label", "domain"])["mean"]


def noisy_labels(size):
    """What the inputs show, and labels of which a fifth are random: no model scores 100."""
    rng = np.random.default_rng(0)
    shown = np.arange(size) % 3
    labels = np.where(
        (rng.random(size) < 0.2) & (np.arange(size) > 2), rng.integers(3, size=size), shown
    )
    domains = np.repeat(["a", "b", "c"], size // 3)
    return shown, pd.DataFrame({"label": np.array(CLASSES)[labels], "domain": domains})


def accuracy(predictions, labels):
    return pytest.approx(100 * np.mean(predictions["label"].to_numpy() == np.asarray(labels)))


@pytest.fixture(scope="module")
def tabular(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tabular")
    shown, frame = noisy_labels(300)
    frame["Dose"] = pd.Series(shown + np.random.default_rng(1).normal(0, 0.3, 300))
    frame["Dose"] = frame["Dose"].mask(frame.index % 17 == 0)
    frame["ward"] = np.where(frame.index % 7, shown, 100 + frame.index // 100)
    frame.to_csv(folder / "data.csv", index=False)
    dataset = {"name": "table", "path": str(folder / "data.csv"), "categorical_columns": ["ward"]}
    methods = [{"name": "erm", "label": "Plain", "train": {"lr": {"grid": [1e-6, 0.01]}}}, "csd"]
    table = train(folder, dataset, "mlp", methods=methods, seeds=[5])
    (folder / "data.csv").unlink()
    return folder / "results", frame[frame["domain"] == "c"], table


@pytest.fixture
def table_model(tabular, tmp_path):
    export(tabular[0], method="Plain", target="c", out=tmp_path / "model")
    return tmp_path / "model"


@pytest.mark.parametrize("method", ["Plain", "csd"])
def test_predicting_a_held_out_table_gives_the_reported_accuracy(tabular, tmp_path, method):
    results, target, table = tabular
    origin = export(results, method=method, target="c", out=tmp_path / "model")
    target[["ward", "Dose"]].to_csv(tmp_path / "new.csv", sep=";", decimal=",", index=False)
    predictions = predict(tmp_path / "model", tmp_path / "new.csv")
    assert table[method, "c"] == origin["target_accuracy"]["c"]
    assert 50 < table[method, "c"] == accuracy(predictions, target["label"])
    assert list(predictions) == ["input", "label", "p(=1+1)", "p(size 2)", "p(size 10)", "unusual"]
    assert list(predictions["unusual"] == "ward unseen") == list(
        target["ward"].astype(str) == "102"
    )
    assert predictions["input"][0] == "new.csv, line 2"


def test_the_search_winner_is_exported_under_the_registry_name_too(tabular, tmp_path):
    origin = export(tabular[0], method="erm", target="a", out=tmp_path)
    assert (origin["method"], origin["seed"], origin["values"]) == ("Plain", 5, {"train.lr": 0.01})


def test_a_folder_of_tables_and_its_problems(tabular, table_model, tmp_path):
    (tmp_path / "new").mkdir()
    tabular[1].to_parquet(tmp_path / "new" / "a.parquet")
    tabular[1].to_csv(tmp_path / "new" / "b.csv")
    predictions = predict(table_model, tmp_path / "new").drop(columns="input")
    pd.testing.assert_frame_equal(predictions[:100], predictions[100:].reset_index(drop=True))
    (tmp_path / "new" / "c.csv").write_text("dose,ward\nhigh,1\n")
    (tmp_path / "new" / "d.csv").write_text("dose,wart\n1,1\n")
    with pytest.raises(InputError, match=r"(?s)'high'.*d\.csv has no column 'ward'"):
        predict(table_model, tmp_path / "new")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "Plain"}, "--target: 'a', 'b', 'c'"),
        ({"method": "Plian"}, "Did you mean 'Plain'"),
        ({"method": "csd", "target": "c", "seed": 0}, "no seed '0'. Choose from: 5"),
    ],
)
def test_an_unclear_request_lists_the_choices(tabular, tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        export(tabular[0], out=tmp_path, **options)


def test_unfinished_or_absent_results_are_refused(tabular, tmp_path):
    with pytest.raises(InputError, match="holds no results"):
        export(tmp_path, method="csd", out=tmp_path / "model")
    shutil.copytree(tabular[0] / "studies", tmp_path / "studies")
    with pytest.raises(InputError, match="'csd' has no model for seed 5"):
        export(tmp_path, method="csd", target="a", out=tmp_path / "model")


def test_only_an_earlier_export_is_replaced(tabular, table_model, tmp_path):
    export(tabular[0], method="csd", target="a", out=table_model)
    assert json.loads((table_model / "model.json").read_text())["origin"]["method"] == "csd"
    (tmp_path / "model.safetensors").write_text("someone's work")
    with pytest.raises(InputError, match=r"already has model\.safetensors"):
        export(tabular[0], method="csd", target="a", out=tmp_path)
    assert (tmp_path / "model.safetensors").read_text() == "someone's work"


@pytest.mark.parametrize("name", ["model.json", "model.safetensors"])
def test_a_damaged_model_is_named(table_model, name):
    (table_model / name).write_bytes((table_model / name).read_bytes()[:50])
    with pytest.raises(InputError, match=f"{name} is damaged"):
        load_model(table_model)


@pytest.mark.parametrize("backbone", ["small_cnn", {"name": "test_resnet", "pretrained": False}])
def test_predicting_held_out_images_gives_the_reported_accuracy(tmp_path, backbone):
    shown, frame = noisy_labels(150)
    pixels = np.random.default_rng(1).integers(0, 150, (150, 20, 24, 3), np.uint8)
    pixels[np.arange(150), :, :, shown] += 100
    for row, (label, domain) in enumerate(frame.to_numpy()):
        (tmp_path / "images" / domain / label).mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels[row]).save(tmp_path / "images" / domain / label / f"{row}.jpg")
    dataset = {"name": "image_folder", "root": str(tmp_path / "images"), "image_size": 16}
    table = train(tmp_path, dataset | {"targets": ["c"]}, backbone)
    export(tmp_path / "results", method="erm", out=tmp_path / "model")

    predictions = predict(tmp_path / "model", tmp_path / "images" / "c")
    assert table["erm", "c"] == accuracy(predictions, predictions["input"].str.split("/").str[0])
    model = load_model(tmp_path / "model")
    assert model.classes == ["=1+1", "size 2", "size 10"]
    assert model(torch.rand(2, 3, 16, 16)).shape == (2, 3)
    for name in ("x.png", "y.png"):
        (tmp_path / "images" / "c" / name).touch()
    with pytest.raises(InputError, match=r"(?s)x\.png: the file is empty.*y\.png"):
        predict(tmp_path / "model", tmp_path / "images" / "c")


def test_a_model_of_grey_arrays_reads_image_files(tmp_path):
    settings = {"sources": ["30", "45"], "targets": ["15"], "objects": 200}
    table = train(tmp_path, {"name": "rotated_digits", **settings}, "lenet")
    origin = export(tmp_path / "results", method="erm", out=tmp_path / "model")
    spec = Store(tmp_path / "results").record(origin["trial"]).spec
    examples = DATASETS["rotated_digits"](**spec.dataset.settings).load(spec.seed)
    held_out = (examples.table["domain"] == "15").to_numpy()
    (tmp_path / "new").mkdir()
    for row, image in enumerate(examples.inputs.pixels[held_out]):
        Image.fromarray(image[0]).save(tmp_path / "new" / f"{row:04}.png")
    predictions = predict(tmp_path / "model", tmp_path / "new")
    assert table["erm", "15"] == accuracy(
        predictions, examples.table["label"][held_out].astype(str)
    )


def test_a_text_model_needs_nothing_but_its_folder(tmp_path, tiny_text_encoder):
    shown, frame = noisy_labels(300)
    words = np.array(["good", "bad", "dull"])[shown]
    frame["text"] = [f"the film was {'very ' * (row % 5)}{word}" for row, word in enumerate(words)]
    frame.to_csv(tmp_path / "data.csv", index=False)
    encoder = shutil.copytree(tiny_text_encoder, tmp_path / "encoder")
    dataset = {"name": "text", "path": str(tmp_path / "data.csv"), "targets": ["c"]}
    table = train(tmp_path, dataset, str(encoder))
    export(tmp_path / "results", method="erm", out=tmp_path / "model")
    shutil.rmtree(encoder)
    predictions = predict((tmp_path / "model").rename(tmp_path / "moved"), tmp_path / "data.csv")
    assert 50 < table["erm", "c"] == accuracy(predictions[200:], frame["label"][200:])


def test_unseen_categories_and_wrong_options_are_named(table_model, tmp_path, caplog):
    (tmp_path / "new.csv").write_text("dose,ward\n1,attic\n")
    assert len(predict(table_model, tmp_path / "new.csv")) == 1
    assert "'attic'" in caplog.text
    description = json.loads((table_model / "model.json").read_text())
    description["preprocessing"]["read_options"] = {"decimal": "comma"}
    (table_model / "model.json").write_text(json.dumps(description))
    with pytest.raises(InputError, match=r"`read_options`.*decimal"):
        predict(table_model, tmp_path / "new.csv")


def test_an_export_quotes_its_row_on_the_part_that_the_report_scores(slab, tmp_path):
    study = slab(datasets=[{"name": "slab", "examples": 100, "scored_on": "target_80"}], seeds=3)
    rows = run(study, out=tmp_path / "results", in_process=True).table
    row = rows.query("metric == 'accuracy' and domain == 'average'").iloc[0]
    origin = export(tmp_path / "results", method="erm", out=tmp_path / "model")
    assert (origin["row"]["mean"], origin["row"]["std"]) == (row["mean"], row["std"])
    assert origin["target_accuracy"]["target"] == json.loads(row["by_seed"])["0"]
    assert origin["verified_on"] == 64
    refit = export(tmp_path / "results", method="erm", refit=True, out=tmp_path / "model")
    assert refit["target_accuracy"]["target"] == row["mean"]


def test_a_row_that_lost_a_seed_is_exported_only_by_naming_another(slab, tmp_path):
    store = Store(run(slab(seeds=2), out=tmp_path / "results", in_process=True).out)
    lost = next(r for r in map(store.record, store.ids()) if r.spec.seed == 1)
    store.save_record(lost.model_copy(update={"state": "diverged"}))
    with pytest.raises(InputError, match=r"diverged.*--seed"):
        export(store.location, method="erm", out=tmp_path / "model")
    origin = export(store.location, method="erm", seed=0, out=tmp_path / "model")
    assert "flatter" in origin["notes"][0]


def test_a_model_that_differs_from_its_trial_replaces_nothing(slab, tmp_path):
    study = slab(train={"epochs": 5, "lr": 0.1})
    store = Store(run(study, out=tmp_path / "results", in_process=True).out)
    record = store.record(export(store.location, method="erm", out=tmp_path / "model")["trial"])
    before = (tmp_path / "model" / "model.safetensors").read_bytes()
    record.model.classes.reverse()
    store.save_record(record)
    with pytest.raises(InputError, match="differs from its trial"):
        export(store.location, method="erm", out=tmp_path / "model")
    assert (tmp_path / "model" / "model.safetensors").read_bytes() == before
