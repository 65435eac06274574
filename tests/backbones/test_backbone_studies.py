"""Backbones as a user meets them: in a study's file, run from another folder."""

import http.server
import json
import os
import shutil
import subprocess
import sys
import threading

import numpy as np
import pandas as pd
import pytest
import safetensors.torch
import timm
import torch
from PIL import Image

from dgbench.harness import InputError, check_data, export, predict
from dgbench.harness.backbones.hub import PICKLED
from dgbench.harness.results.store import weights_file

WAYS_TO_NAME_A_FILE = {
    "weights": {"weights": "own.pth"},
    "overlay": {"pretrained": True, "options": {"pretrained_cfg_overlay": {"file": "own.pth"}}},
    "checkpoint_path": {"options": {"checkpoint_path": "own.pth"}},
}


@pytest.fixture
def study(tmp_path, digits):
    def write(backbone, dataset=None, **train):
        keys = digits(backbones=[backbone], train={"steps": 1, "lr": 1e-9, **train})
        keys["datasets"][0] |= {"objects": 50, **(dataset or {})}
        (tmp_path / "study.yaml").write_text(json.dumps(keys))
        return tmp_path / "study.yaml"

    return write


@pytest.fixture
def text_study(tmp_path):
    def write(encoder, **columns):
        rows = pd.DataFrame({"domain": list("xxyy") * 10, "label": list("pq") * 20, **columns})
        rows.to_csv(tmp_path / "texts.csv", index=False)
        data = {"name": "text", "path": str(tmp_path / "texts.csv"), "text_columns": list(columns)}
        return {
            "datasets": [data | {"targets": ["y"]}],
            "backbones": [encoder if isinstance(encoder, dict) else str(encoder)],
            "methods": ["erm"],
            "train": {"steps": 1},
        }

    return write


def save_weights(file, name="test_resnet", prefix=""):
    state = timm.create_model(name, in_chans=1).state_dict()
    torch.save({"state_dict": {prefix + key: value for key, value in state.items()}}, file)
    return state


def first_layers(store):
    states = (safetensors.torch.load(store.read(weights_file(id))) for id in store.ids("trial"))
    return [state["features.body.1.layer1.0.conv1.weight"] for state in states]


@pytest.mark.parametrize("way", WAYS_TO_NAME_A_FILE)
def test_a_wrapped_checkpoint_beside_the_study_is_loaded(study, train, tmp_path, way):
    state = save_weights(tmp_path / "own.pth", prefix="module.base_encoder.")
    store = train(study({"name": "test_resnet", **WAYS_TO_NAME_A_FILE[way]}))
    torch.testing.assert_close(first_layers(store), [state["layer1.0.conv1.weight"]])


def test_a_replaced_checkpoint_is_trained_from(study, train, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    file = study({"name": "test_resnet", **WAYS_TO_NAME_A_FILE["overlay"]})
    for _ in range(2):
        torch.save(state := timm.create_model("test_resnet").state_dict(), "own.pth")
        loaded = first_layers(train(file))
        assert any(torch.allclose(w, state["layer1.0.conv1.weight"], atol=1e-6) for w in loaded)


@pytest.mark.parametrize("way", WAYS_TO_NAME_A_FILE)
def test_a_missing_or_foreign_checkpoint_is_named(study, train, tmp_path, monkeypatch, way):
    monkeypatch.chdir(tmp_path)
    file = study({"name": "test_resnet", **WAYS_TO_NAME_A_FILE[way]})
    with pytest.raises(InputError, match=r"own\.pth: No such file"):
        train(file)
    save_weights("own.pth", "test_vit")
    with pytest.raises(InputError, match=r"own\.pth fits 0 of the backbone's"):
        train(file)


@pytest.mark.parametrize(
    ("sources", "settings"),
    [([30], {}), ([30, 60], {"domains_per_batch": 1}), ([30, 60], {"sampling": "pooled"})],
)
def test_batches_of_one_are_refused_for_batch_norm(study, train, sources, settings):
    domains = {"sources": sources, "targets": [0]}
    with pytest.raises(InputError, match=r"train\.batch_size"):
        train(study("small_cnn", domains, batch_size=1, **settings))


@pytest.mark.parametrize(
    ("dataset", "settings"),
    [({"sources": [30, 60]}, {}), ({"image_size": 16}, {}), ({}, {"freeze_batch_norm": True})],
)
def test_batches_of_one_train_where_they_can(study, train, records, dataset, settings):
    domains = {"sources": [30], "targets": [0]} | dataset
    (record,) = records(train(study("small_cnn", domains, batch_size=1, **settings)))
    assert record.state == "done"


def test_an_unknown_backbone_gets_one_line(study, train):
    with pytest.raises(InputError, match="dgbench list backbones") as refusal:
        train(study("zzzzqq"))
    assert len(str(refusal.value).partition("Unknown")[2]) < 80


def test_crossvit_takes_a_size_that_its_patches_do_not_tile(study, train, records):
    small = {"objects": 10, "image_size": 64, "sources": [30], "targets": [0]}
    options = {"embed_dim": [6, 12], "depth": [[1, 1, 0]]}
    backbone = {"name": "crossvit_tiny_240", "pretrained": False, "options": options}
    (record,) = records(train(study(backbone, small, batch_size=2)))
    assert record.state == "done"


def test_a_far_smaller_image_reaches_the_notes(study, tiny_vision, tmp_path):
    from dgbench.harness import run

    result = run(study(str(tiny_vision("dinov2")[1])), out=tmp_path / "out", in_process=True)
    assert "expects images of 32 px and gets 8 px" in " ".join(result.text().split())


def test_gpt2_tells_a_pairs_texts_apart(text_study, tiny_gpt2, train, records):
    """The two classes differ only in where the first text ends."""
    study = text_study(tiny_gpt2, first=["b", "bb"] * 20, second=["bb", "b"] * 20)
    study["train"] = {"steps": 40, "optimizer": "adam", "lr": 0.02}
    (record,) = records(train(study))
    assert record.history.metrics["accuracy"]["target"]["y"][record.kept] == 100


def test_a_frozen_encoder_learns_from_a_texts_end_and_its_export_too(
    text_study, tiny_text_encoder, train, tmp_path
):
    texts = [
        "the film was " * (20 + row // 2) + ["good ", "bad "][row % 2] * 30 for row in range(40)
    ]
    study = text_study({"name": str(tiny_text_encoder), "frozen": True}, text=texts)
    study["train"] = {"steps": 60, "optimizer": "adam", "lr": 0.02}
    export(train(study).location, method="erm", out=tmp_path / "model")
    assert predict(tmp_path / "model", texts)["label"].tolist() == list("pq") * 20


def test_cut_texts_are_named_by_the_check_and_beside_the_figure(
    text_study, tiny_text_encoder, train
):
    texts = [f"good w{n} " * (20 if n % 4 == 2 else 1) for n in range(40)]
    study = text_study(tiny_text_encoder, text=texts)
    (cell,) = next(train(study).studies()).cells
    for found in (check_data(study)["text"].warnings, [f.message for f in cell.findings]):
        assert any("texts are cut at 16 tokens: 50% in y. " in message for message in found)


def test_what_a_frozen_model_crops_away_is_unseen_by_its_export(
    transformers, tiny_vision, train, records, tmp_path
):
    """The centre's colour is the label, and the sides have either colour."""
    folder, rng = tiny_vision("resnet")[1], np.random.default_rng(0)
    processor = transformers.MobileViTImageProcessor(size={"shortest_edge": 36}, crop_size=32)
    processor.save_pretrained(folder)
    for row in range(60):
        pixels = rng.integers(0, 50, (36, 144, 3), np.uint8)
        pixels[:, np.r_[:50, 94:144], 2 * rng.integers(2)] += rng.integers(200, dtype=np.uint8)
        pixels[:, 50:94, 2 * (row % 2)] += 40
        (place := tmp_path / "images" / "xyz"[row % 3] / "pq"[row % 2]).mkdir(0o755, True, True)
        Image.fromarray(pixels).save(place / f"{row}.png")
    store = train(
        {
            "datasets": [
                {"name": "image_folder", "root": str(tmp_path / "images"), "targets": "z"}
            ],
            "backbones": [{"name": str(folder), "frozen": True}],
            "methods": ["erm"],
            "train": {"steps": 30, "optimizer": "adam", "lr": 0.02},
        }
    )
    (record,) = records(store)
    assert record.history.metrics["accuracy"]["target"]["z"][record.kept] == 100
    export(store.location, method="erm", out=tmp_path / "model")
    labelled = predict(tmp_path / "model", tmp_path / "images" / "z")
    assert labelled["label"].tolist() == labelled["input"].str[0].tolist()


def test_a_cached_model_with_only_bin_weights_asks_the_hub_nothing(
    tiny_text_encoder, publish, tmp_path
):
    folder, asked = shutil.copytree(tiny_text_encoder, tmp_path / "bert"), []
    torch.save(safetensors.torch.load_file(folder / "model.safetensors"), folder / PICKLED)
    (folder / "model.safetensors").unlink()
    publish(folder, "lab/bert", "a")

    class Hub(http.server.BaseHTTPRequestHandler):
        def log_message(self, *_):  # it has no methods, so refuses and logs every request
            asked.append(self.path)

    check = "from dgbench.harness import check_backbone; check_backbone('lab/bert', kind='text')"
    with http.server.HTTPServer(("127.0.0.1", 0), Hub) as hub:
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        env = os.environ | {
            "HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}",
            "HF_HUB_CACHE": str(tmp_path / "hub"),
            "HF_HUB_OFFLINE": "0",
        }
        subprocess.run([sys.executable, "-c", check], env=env, check=True)
        hub.shutdown()
    assert asked == []


def test_a_text_encoder_that_cannot_read_the_texts_is_refused(
    transformers, text_study, tiny_text_encoder, train, tmp_path
):
    folder = tmp_path / "few_words"
    config = transformers.AutoConfig.from_pretrained(tiny_text_encoder, vocab_size=8)
    transformers.BertModel(config).save_pretrained(folder)
    transformers.AutoTokenizer.from_pretrained(tiny_text_encoder).save_pretrained(folder)
    with pytest.raises(InputError, match="its tokenizer is its own"):
        train(text_study(folder, text=["good"] * 39 + ["long"]))
