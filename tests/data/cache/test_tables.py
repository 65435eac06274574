import os
import subprocess
import sys
import time

import numpy as np
import pandas as pd
import pytest

from dgbench.datasets.embeddings import Embeddings
from dgbench.datasets.own_data import FeatureTable, TextTable
from dgbench.harness.core import Dataset, Examples, Rows
from dgbench.harness.core.errors import ChangedInput
from dgbench.harness.data.cache import tables
from dgbench.harness.data.loading import fingerprint, forget_examples, load_examples, load_verified

WORKER = """
import sys
from dgbench.datasets.own_data import FeatureTable
from dgbench.harness.data.loading import load_verified
file, opened = sys.argv[1], []
sys.addaudithook(lambda event, args: event == "open" and str(args[0]) == file and opened.append(1))
examples = load_verified(FeatureTable(path=file), 0, sys.argv[2])
print(len(opened), len(examples.table))
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("DGBENCH_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(tables, "FEWEST_BYTES", 0)
    return tmp_path / "cache" / "tables"


def write(file, rows=200, seed=0):
    """With gaps, copies, dates, split groups and a column that is left out."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(rows, 4))).add_prefix("x")
    table["x0"] = table["x0"].mask(table["x1"] > 1)
    table["when"] = np.datetime64("2020-01-01") + rng.integers(900, size=rows)
    table["note"] = rng.choice(["très bien", "", "NA"], rows)
    table["split_group"] = rng.choice(["", "", "", "p1", "p2"], rows)
    table["domain"], table["label"] = rng.choice(["007", "b"], rows), rng.integers(2, size=rows)
    pd.concat([table, table[:20]]).to_csv(file)
    return file


def as_worker(dataset, expected=None):
    forget_examples()
    expected = expected or fingerprint(dataset)
    forget_examples()
    return load_verified(dataset, 0, expected)


def test_workers_that_start_together_read_the_file_once(tmp_path, folder):
    file = write(tmp_path / "t.csv", 12_000)
    command = [sys.executable, "-c", WORKER, file, fingerprint(FeatureTable(path=file))]
    workers = [subprocess.Popen(command, stdout=subprocess.PIPE, text=True) for _ in range(3)]
    said = sorted(worker.communicate()[0].strip() for worker in workers)
    assert said == ["0 12020", "0 12020", "1 12020"]
    assert [place.stat().st_mode & 0o077 for place in (folder, *folder.iterdir())] == [0, 0]


@pytest.mark.parametrize("kind", ["classes", "regression", "text column", "text", "embeddings"])
def test_what_is_mapped_is_what_was_read(tmp_path, monkeypatch, kind):
    file = write(tmp_path / "t.csv")
    np.save(tmp_path / "v.npy", np.random.default_rng(0).random((220, 8), np.float32))
    dataset = {
        "classes": FeatureTable(path=file),
        "regression": FeatureTable(path=file, task="regression", label_column="x3"),
        "text column": FeatureTable(path=file, text_columns="note", standardize=False),
        "text": TextTable(path=file, text_columns="note", max_tokens=9),
        "embeddings": Embeddings(path=file, vectors=tmp_path / "v.npy"),
    }[kind]
    expected = fingerprint(dataset)
    read = as_worker(dataset, expected)
    monkeypatch.setattr(type(dataset), "load", None)
    mapped = as_worker(dataset, expected)
    assert kind != "classes" or "copy_of" in read.table
    pd.testing.assert_frame_equal(mapped.table, read.table, check_exact=True)
    pd.testing.assert_frame_equal(mapped.inputs.frame, read.inputs.frame, check_exact=True)
    options = [
        {
            k: list(v) if isinstance(v, tuple) else v
            for k, v in vars(e.inputs).items()
            if k != "frame"
        }
        for e in (mapped, read)
    ]
    assert (options[0], mapped.warnings) == (options[1], read.warnings)


@pytest.mark.parametrize(
    "column",
    [
        pd.cut([1, 2, 3, 4], 2),
        [2**70, 1, 2, 3],
        [1, "a", 2.0, None],
        np.array([3, 1, 7, 2], object),
    ],
    ids=["bins", "long numbers", "mixed", "numbers as categories"],
)
def test_a_column_that_arrow_does_not_give_back_is_read_by_each_worker(tmp_path, column):
    frame = pd.DataFrame({"x": column})

    class Own(Dataset):
        def table_files(self):
            return [tmp_path]

        def load(self, seed):
            return Examples(pd.DataFrame({"domain": [*"aabb"], "label": [*"xyxy"]}), Rows(frame))

    for _ in range(2):
        pd.testing.assert_frame_equal(as_worker(Own()).inputs.frame, frame)


def test_a_changed_file_or_setting_never_gets_the_stored_rows(tmp_path):
    dataset = FeatureTable(path=(file := write(tmp_path / "t.csv")))
    as_worker(dataset, planned := fingerprint(dataset))
    with pytest.raises(ChangedInput):
        as_worker(FeatureTable(path=file, drop_columns=["x1"]), planned)
    write(file, seed=1)
    with pytest.raises(ChangedInput):
        as_worker(dataset, planned)
    assert np.allclose(as_worker(dataset).inputs.frame["x1"], pd.read_csv(file)["x1"])


@pytest.mark.parametrize("fault", ["empty", "cut", "a byte", "other rows, with their checksum"])
def test_a_wrong_copy_is_replaced(tmp_path, folder, fault):
    dataset = FeatureTable(path=write(tmp_path / "t.csv"))
    read = as_worker(dataset)
    (file,) = folder.iterdir()
    whole = file.read_bytes()
    if fault.startswith("other"):
        other = load_examples(FeatureTable(path=write(tmp_path / "u.csv", seed=1)), 0)
        tables.CachedTable(file).store(Examples(read.table, other.inputs))
    else:
        changed = whole.replace(b"line 2", b"line 3", 1)
        file.write_bytes({"empty": b"", "cut": whole[:-9], "a byte": changed}[fault])
    assert file.read_bytes() != whole
    assert as_worker(dataset).inputs.frame.equals(read.inputs.frame)
    assert file.read_bytes() == whole


def test_the_cache_keeps_to_its_limit_and_drops_what_is_long_unused(tmp_path, folder, monkeypatch):
    def store(seed):
        as_worker(FeatureTable(path=write(tmp_path / "t.csv", seed=seed)))
        return sorted(folder.iterdir(), key=lambda file: file.stat().st_mtime)

    (first,) = store(0)
    os.utime(first, (0, time.time() - 8 * 86_400))
    (second,) = store(1)
    assert second != first
    monkeypatch.setenv("DGBENCH_CACHE_GB", str(25 * second.stat().st_size / 1e9))
    _, third = store(2)
    assert store(3)[:-1] == [third]
    monkeypatch.setenv("DGBENCH_CACHE_GB", "0")
    assert store(4) == []


def test_a_cache_that_cannot_be_written_costs_only_time(tmp_path, folder):
    folder.parent.write_text("a file in the folder's place")
    assert len(as_worker(FeatureTable(path=write(tmp_path / "t.csv"))).table) == 220
