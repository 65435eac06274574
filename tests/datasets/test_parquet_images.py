import io
import json
import shutil

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

from dgbench.datasets.own_data import FeatureTable, Manifest
from dgbench.datasets.parquet_images import ParquetImages
from dgbench.harness import export, init, predict, predictions
from dgbench.harness.config.reading import read_study
from dgbench.harness.core import InputError
from dgbench.harness.data.cache.images import open_images
from dgbench.harness.data.check.report import inspect_data
from dgbench.harness.data.loading import fingerprint, forget_examples, load_examples

FEATURES = {
    "image": {"_type": "Image"},
    "domain": {"dtype": "string", "_type": "Value"},
    "label": {"names": ["night", "day"], "_type": "ClassLabel"},
}
TRAIN, TEST = "train-00000-of-00001.parquet", "test-00000-of-00001.parquet"


def png(shade):
    buffer = io.BytesIO()
    Image.new("L", (9, 7), shade).save(buffer, "PNG")
    return buffer.getvalue()


def row(shade, domain="a", **cells):
    image = {"bytes": png(shade), "path": "../same.png"}
    return {"image": image, "domain": domain, "label": int(shade > 127)} | cells


def write(file, rows):
    file.parent.mkdir(parents=True, exist_ok=True)
    metadata = {"huggingface": json.dumps({"info": {"features": FEATURES}})}
    pq.write_table(pa.Table.from_pylist(rows).replace_schema_metadata(metadata), file, 2)
    return file


def shades(dataset):
    return open_images(load_examples(dataset, 0).inputs, 1)[:][:, 0, 0, 0].tolist()


def test_shards_give_their_pixels_splits_and_class_names(tmp_path):
    write(tmp_path / "data" / TRAIN, [row(10), row(200, "b"), row(30)])
    write(tmp_path / "data" / TEST, [row(220), row(40, label=-1)])
    with pytest.raises(InputError, match=r'`path: ".*/data/\{split\}-\*\.parquet"`'):
        ParquetImages(path=tmp_path).load(0)
    settings = {"path": tmp_path / "data/{split}-*.parquet", "image_size": 8}
    with pytest.raises(InputError, match=rf"skip_unlabelled(?s:.*){TEST}, row 2"):
        load_examples(ParquetImages(**settings), 0)
    dataset = ParquetImages(**settings, skip_unlabelled=True)
    table = load_examples(dataset, 0).table
    assert table["label"].tolist() == ["day", "night", "day", "night"]
    assert table["split"].tolist() == ["test", "train", "train", "train"]
    assert shades(dataset) == [220, 10, 200, 30]


def test_the_fingerprint_survives_a_move_but_not_an_edit(tmp_path):
    dataset = ParquetImages(path=write(tmp_path / TRAIN, [row(1), row(2)]), image_size=8)
    copy = ParquetImages(path=shutil.copy(dataset.path, tmp_path / "b.parquet"), image_size=8)
    assert fingerprint(copy) == fingerprint(dataset)
    write(dataset.path, [row(1), row(3)])
    forget_examples()
    assert shades(dataset) == [1, 3] and fingerprint(copy) != fingerprint(dataset)


def test_a_broken_image_is_named_by_its_row_and_a_path_is_followed(tmp_path):
    (tmp_path / "beside.png").write_bytes(png(77))
    broken, linked = {"bytes": b"<html>", "path": None}, {"bytes": None, "path": "beside.png"}
    rows = [row(1), row(2, image=broken), row(3, image=None), row(4, image=linked)]
    settings = {"path": write(tmp_path / TRAIN, rows), "image_size": 8}
    _, damaged, empty = inspect_data(ParquetImages(**settings)).errors[0].splitlines()
    assert damaged.startswith(f"  {tmp_path / TRAIN}, row 2: it is damaged")
    assert empty.endswith("row 3: the file is empty")
    assert shades(ParquetImages(**settings, skip_unreadable=True)) == [1, 77]


def test_each_refusal_names_what_reads_the_file(tmp_path):
    path = write(tmp_path / TRAIN, [row(1)])
    for dataset, message in [
        (Manifest(path=path), "`parquet_images`"),
        (FeatureTable(path=path), "`parquet_images`"),
        (ParquetImages(path=path, image_column="img"), "'image'.*`image_column`"),
        (ParquetImages(path=path, label_column="y"), "`label_column`"),
    ]:
        with pytest.raises(InputError, match=message):
            dataset.load(0)


def test_from_init_to_predictions_on_a_parquet_file(tmp_path, train):
    rows = [row(n + 200 * (n % 2), "abc"[n % 3]) for n in range(48)]
    file = write(tmp_path / "hub/data" / TRAIN, rows)
    study = init(tmp_path / "hub", out=tmp_path / "study.yaml")
    assert read_study(study).datasets[0].path == file
    quick = ["backbones=[mlp]", "methods=[erm]", "seeds=1", "train={steps: 30, lr: 0.01}"]
    store = train(study, overrides=[*quick, "datasets.0.targets=c", "datasets.0.image_size=8"])
    held_out = predictions(store.location, method="erm", seed=0)
    assert held_out["example"].tolist() == [f"{TRAIN}, row {n}" for n in range(3, 49, 3)]

    export(store.location, method="erm", out=tmp_path / "model")
    for source in (file, file.parent):
        labelled = predict(tmp_path / "model", source)
        assert labelled["input"][2] == f"{TRAIN}, row 3"
        assert np.array_equal(labelled["label"], ["night", "day"] * 24)
