"""Refits, regression, baselines and plugins through export, and every form of input."""

import io
import shutil
import textwrap
from pathlib import Path, PurePath
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from sklearn.metrics import root_mean_squared_error

from dgbench.datasets.slab import Slab
from dgbench.harness import InputError, export, load_model, predict, run
from dgbench.harness.core.registry import METHODS
from dgbench.harness.plugins.loader import Plugin

WIDE_METHODS = Path(__file__).parents[1] / "training" / "wide_methods.py"
ADAM = {"epochs": 6, "optimizer": "adam", "lr": 0.01}


def trained(folder, dataset, backbone="mlp", methods=("erm",), **more):
    study = {"datasets": [dataset], "backbones": [backbone], "methods": list(methods)}
    result = run(study | {"train": ADAM} | more, out=folder / "results", in_process=True)
    assert not result.failed
    return folder / "results"


@pytest.fixture(scope="module")
def wages(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("wages"), np.random.default_rng(0)
    frame = pd.DataFrame({"domain": list("abc") * 100, "age": rng.integers(20, 60, 300)})
    frame["job"] = rng.choice(["cook", "nurse", "pilot"], 300)
    frame["label"] = (
        500.0 * frame["age"] + 9000 * (frame["job"] == "pilot") + rng.normal(0, 99, 300)
    )
    frame.loc[frame["domain"] == "c", "label"] += 3000
    frame.to_csv(folder / "wages.csv", index=False)
    dataset = {"name": "table", "path": str(folder / "wages.csv"), "task": "regression"}
    methods = [{"name": "erm", "train": {"lr": {"grid": [1e-6, 0.01]}}}]
    methods += ["constant", "linear", "boosted_trees"]
    return SimpleNamespace(results=trained(folder, dataset, methods=methods), frame=frame)


@pytest.fixture(scope="module")
def wage_model(wages):
    export(wages.results, method="linear", target="c", out=wages.results.parent / "model")
    return wages.results.parent / "model"


@pytest.mark.parametrize("method", ["erm", "constant", "linear", "boosted_trees"])
def test_an_exported_regression_gives_the_recorded_error(wages, method, tmp_path):
    origin = export(wages.results, method=method, target="c", out=tmp_path)
    held_out = wages.frame[wages.frame["domain"] == "c"]
    labels = predict(tmp_path, held_out)
    assert list(labels) == ["input", "label"] and labels["input"].tolist() == list(held_out.index)
    error = root_mean_squared_error(held_out["label"], labels["label"])
    assert error == pytest.approx(origin["target_scores"]["c"], rel=1e-5)
    assert (error < 4000) == (method != "constant")
    assert origin["metric"] == "rmse" and origin["validation_score"] > 0
    assert {file.name for file in tmp_path.iterdir()} == {"model.json", "model.safetensors"}


def test_a_refit_learns_from_every_domain_and_says_whose_score_it_has(wages, tmp_path, caplog):
    before = sorted(wages.results.rglob("*"))
    origin = export(wages.results, method="erm", refit=True, out=tmp_path)
    assert (origin["sources"], origin["targets"]) == (["a", "b", "c"], [])
    assert origin["values"] == {"train.lr": 0.01}
    average = np.mean(list(origin["target_scores"].values()))
    assert "study's estimate" in caplog.text and f"{average:,.6g}" in origin["notes"][-1]
    # A third of the rows earn 3,000 more, which no model that held them out could know.
    labels = predict(tmp_path, wages.frame)["label"]
    assert (labels - wages.frame["label"]).mean() == pytest.approx(0, abs=500)
    assert {file.name for file in tmp_path.iterdir()} == {"model.json", "model.safetensors"}
    assert sorted(wages.results.rglob("*")) == before


def test_a_refit_needs_no_stored_weights_and_refuses_other_data(wages, tmp_path):
    wages.frame.to_csv(file := tmp_path / "data.csv", index=False)
    dataset = {"name": "table", "path": str(file), "task": "regression", "targets": ["c"]}
    results = trained(tmp_path, dataset, keep_weights="none")
    with pytest.raises(InputError, match="keep_weights"):
        export(results, method="erm", out=tmp_path / "model")
    file = file.rename(tmp_path / "moved.csv")
    run(results, overrides=[f"datasets.table.path={file}"], in_process=True)
    assert export(results, method="erm", refit=True, out=tmp_path / "model")["refit"]
    wages.frame[1:].to_csv(file, index=False)
    with pytest.raises((InputError, OSError), match="changed"):
        export(results, method="erm", refit=True, out=tmp_path / "model")
    assert len(predict(tmp_path / "model", file)) == 299


def test_an_unfinished_search_is_said_to_be(wages, tmp_path, caplog):
    results = shutil.copytree(wages.results, tmp_path / "results")
    chosen = export(results, method="erm", target="c", out=tmp_path / "model")
    assert chosen["notes"] == []
    (results / "trials" / f"{chosen['trial']}.json").unlink()
    assert export(results, method="erm", target="c", out=tmp_path / "model")["notes"]
    assert "search is unfinished" in caplog.text


def zero_the_end(file):
    file.write_bytes(file.read_bytes()[:-8] + bytes(8))


def test_weights_that_are_damaged_inside_are_neither_exported_nor_loaded(wages, tmp_path):
    results = shutil.copytree(wages.results, tmp_path / "results")
    origin = export(results, method="erm", target="c", out=tmp_path / "model")
    zero_the_end(tmp_path / "model" / "model.safetensors")
    with pytest.raises(InputError, match="damaged"):
        load_model(tmp_path / "model")
    zero_the_end(results / "trials" / f"{origin['trial']}.safetensors")
    with pytest.raises(InputError, match="damaged"):
        export(results, method="erm", target="c", out=tmp_path / "model")


def test_ids_are_carried_through_as_written(wage_model, tmp_path, monkeypatch):
    text = "ID,age,job,case\n007,30,cook,x\n1.50,40,pilot,y\n"
    (tmp_path / "new.csv").write_text(text)
    from_file = predict(wage_model, tmp_path / "new.csv")
    assert from_file["id"].tolist() == ["007", "1.50"]
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(text.encode())))
    piped = predict(wage_model, "-", id_column="case")
    assert piped["case"].tolist() == ["x", "y"] and piped["label"].equals(from_file["label"])
    assert piped["input"][0] == "standard input, line 2"
    with pytest.raises(InputError, match="no column 'cases'"):
        predict(wage_model, tmp_path / "new.csv", id_column="cases")


def test_a_data_frames_ids_keep_their_type_and_an_empty_row_its_place(wage_model):
    rows = {"age": [30, None, 50], "job": ["cook", None, "pilot"]}
    frame = pd.DataFrame(rows | {"ID": [7, 2**60 + 1, 5]}, index=[2, 0, 1])
    labels = predict(wage_model, frame)
    assert labels["id"].tolist() == [7, 2**60 + 1, 5] and labels["input"].tolist() == [2, 0, 1]
    assert predict(wage_model, pd.DataFrame(rows))["label"].equals(labels["label"])


def test_what_is_no_table_is_refused_in_words(wages, wage_model):
    with pytest.raises(InputError, match="nothing to label"):
        predict(wage_model, wages.frame[:0])
    with pytest.raises(InputError, match="Give a DataFrame"):
        predict(wage_model, wages.frame[["age", "job"]].to_numpy())


def test_any_path_like_names_a_file(wage_model, tmp_path):
    (tmp_path / "new.csv").write_text("age,job\n30,cook\n")
    assert predict(wage_model, PurePath(tmp_path, "new.csv"))["input"][0] == "new.csv, line 2"


def test_a_data_frame_is_checked_as_a_file_is(wage_model, tmp_path, caplog):
    with pytest.raises(InputError, match="'old'"):
        predict(wage_model, pd.DataFrame({"age": [30, "old"], "job": "cook"}))
    (tmp_path / "new.csv").write_text("age,job\n,cook\n,pilot\n")
    assert len(predict(wage_model, tmp_path / "new.csv")) == 2
    assert "wholly empty" in caplog.text and "age" in caplog.text


@pytest.mark.parametrize("labelled", [True, False])
def test_a_headerless_file_needs_no_label(wages, labelled, tmp_path):
    names = ["domain", "label", "age", "job"]
    wages.frame[names].to_csv(tmp_path / "data.csv", index=False, header=False)
    dataset = {"name": "table", "path": str(tmp_path / "data.csv"), "columns": names}
    results = trained(
        tmp_path, dataset | {"task": "regression", "targets": "c"}, methods=["linear"]
    )
    export(results, method="linear", out=tmp_path / "model")
    new = wages.frame[names].drop(columns=[] if labelled else "label")
    new.to_csv(tmp_path / "new.csv", index=False, header=False)
    from_file, from_frame = (predict(tmp_path / "model", x) for x in (tmp_path / "new.csv", new))
    assert from_file["label"].equals(from_frame["label"])


def test_lists_of_texts_are_labelled_and_an_empty_one_is_named(tmp_path, tiny_text_encoder, caplog):
    texts = ["the film was good", "the film was very bad"]
    frame = pd.DataFrame({"domain": list("abc") * 20, "text": texts * 30, "label": [9.0, 1.0] * 30})
    frame.to_csv(tmp_path / "data.csv", index=False)
    dataset = {"name": "text", "path": str(tmp_path / "data.csv"), "task": "regression"}
    results = trained(
        tmp_path, dataset | {"targets": "c"}, str(tiny_text_encoder), train=ADAM | {"epochs": 20}
    )
    export(results, method="erm", out=tmp_path / "model")
    assert predict(tmp_path / "model", texts)["label"].tolist() == pytest.approx([9, 1], abs=1)
    assert "empty" not in caplog.text
    assert len(predict(tmp_path / "model", ["good", " "])) == 2
    assert "'text' is empty in 1 of 2 rows" in caplog.text
    with pytest.raises(InputError, match="takes text for each input"):
        predict(tmp_path / "model", [("good", "bad")])


@pytest.mark.parametrize("frozen", [False, True])
def test_lists_of_images_give_what_their_files_give(frozen, tmp_path, caplog):
    shades = np.random.default_rng(0).integers(0, 200, 60)
    pixels = [np.full((12, 10, 3), shade, np.uint8) for shade in shades]
    paths = [tmp_path / f"{row}.png" for row in range(60)]
    for path, image in zip(paths, pixels, strict=True):
        Image.fromarray(image).save(path)
    frame = pd.DataFrame({"path": paths, "label": shades, "domain": list("abc") * 20})
    frame.drop_duplicates("label").to_csv(tmp_path / "data.csv", index=False)
    dataset = {"name": "manifest", "path": str(tmp_path / "data.csv"), "task": "regression"}
    backbone = {"name": "lenet", "frozen": frozen}
    results = trained(tmp_path, dataset | {"targets": "c", "image_size": 8}, backbone)
    origin = export(results, method="erm", out=tmp_path / "model")

    held_out = frame.drop_duplicates("label").query("domain == 'c'")
    labels = predict(tmp_path / "model", held_out["path"])["label"]
    error = root_mean_squared_error(held_out["label"], labels)
    assert error == pytest.approx(origin["target_scores"]["c"], rel=1e-3)
    arrays = [pixels[row] for row in held_out.index]
    for images in (arrays, map(Image.fromarray, arrays)):
        assert predict(tmp_path / "model", images)["label"].equals(labels)
    for one in (arrays[0], arrays[0][:, :, 0], Image.fromarray(arrays[0])):
        assert predict(tmp_path / "model", one)["label"].tolist() == pytest.approx([labels[0]])
    Image.fromarray(np.linspace(100, 3900, 64, dtype=np.float32).reshape(8, 8)).save(
        tmp_path / "x.tif"
    )
    with pytest.raises(InputError, match=r"x\.tif.*pixel_range"):
        predict(tmp_path / "model", tmp_path / "x.tif")
    predict(tmp_path / "model", [np.arange(4096, dtype=np.uint16).reshape(64, 64)])
    assert "pixel_range: [0, 4095]" in caplog.text
    with pytest.raises(InputError, match=r"pixel_range: \[0, 4095\]"):
        predict(tmp_path / "model", [np.arange(4096, dtype=np.uint16).reshape(64, 64)] * 11)


def test_a_plugins_own_network_is_exported_and_asks_for_its_code(slab, tmp_path, monkeypatch):
    run(
        slab(methods=["wide_network"], plugins=[WIDE_METHODS]),
        out=tmp_path / "out",
        in_process=True,
    )
    origin = export(tmp_path / "out", method="wide_network", out=tmp_path / "model")
    examples = Slab().load(0)
    target = (examples.table["domain"] == "target").to_numpy()
    labels = predict(tmp_path / "model", examples.inputs.frame[target])["label"].astype(int)
    right = labels.to_numpy() == examples.table["label"][target].to_numpy()
    assert 100 * right.mean() == pytest.approx(origin["target_accuracy"]["target"])
    assert (tmp_path / "model/plugins/wide_methods.py").read_bytes() == WIDE_METHODS.read_bytes()

    (users := tmp_path / "project/plugins/wide_methods.py").parent.mkdir(parents=True)
    users.write_text("# my draft")
    with pytest.raises(InputError, match="would be replaced"):
        export(tmp_path / "out", method="wide_network", out=tmp_path / "project")
    assert users.read_text() == "# my draft"

    monkeypatch.delitem(METHODS.classes, "wide_network")
    with pytest.raises(InputError, match="--plugin"):
        load_model(tmp_path / "model")
    with pytest.raises(InputError, match="--plugin"):
        export(tmp_path / "out", method="wide_network", out=tmp_path / "model")


def test_a_plugin_that_does_not_build_the_network_is_not_run(slab, tmp_path, monkeypatch):
    source = """
        import os
        from dgbench.harness.core import register_method
        from dgbench.methods.erm import ERM

        os.environ["ONLY_WHERE_IT_TRAINS"]
        register_method("fussy")(type("Fussy", (ERM,), {"__module__": __name__}))
    """
    (file := tmp_path / "fussy.py").write_text(textwrap.dedent(source))
    monkeypatch.setenv("ONLY_WHERE_IT_TRAINS", "1")
    run(slab(methods=["fussy"], plugins=[file]), out=tmp_path / "out", in_process=True)
    Plugin.read(file).unload()
    monkeypatch.delenv("ONLY_WHERE_IT_TRAINS")
    export(tmp_path / "out", method="fussy", out=tmp_path / "model")
    assert load_model(tmp_path / "model").classes == ["0", "1"]


def test_a_backbone_whose_plugin_has_moved_asks_for_it(slab, tmp_path):
    source = """
        from dgbench.harness.core import register_backbone
        from dgbench.harness.core.registry import BACKBONES

        @register_backbone("wandering")
        class Wandering(BACKBONES["mlp"]):
            pass
    """
    (file := tmp_path / "wandering.py").write_text(textwrap.dedent(source))
    run(slab(backbones=["wandering"], plugins=[file]), out=tmp_path / "out", in_process=True)
    Plugin.read(file).unload()
    export(tmp_path / "out", method="erm", out=tmp_path / "model")
    Plugin.read(file).unload()
    file = file.rename(tmp_path / "wandered.py")
    with pytest.raises(InputError, match=r"backbone 'wandering'.*--plugin"):
        export(tmp_path / "out", method="erm", out=tmp_path / "model")
    export(tmp_path / "out", method="erm", out=tmp_path / "model", plugins=[file])
    assert load_model(tmp_path / "model").description.from_plugins == {"backbone": "wandering"}
    Plugin.read(file).unload()
