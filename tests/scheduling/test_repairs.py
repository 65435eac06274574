"""What is damaged or deleted is found, named and trained again, and nothing else is."""

import json
import shutil
from pathlib import Path

import pytest

from dgbench.harness import run, status

FORMAT_1 = Path(__file__).parents[1] / "release" / "format_1"
MATCHDG = {"name": "matchdg", "phase1": {"epochs": 1}}


def zero_the_tail(file):
    """The header and the length stay valid."""
    content = file.read_bytes()
    file.write_bytes(content[:-64] + bytes(64))


def cut(file):
    file.write_bytes(file.read_bytes()[:-5])


def finish_times(out):
    files = [*out.glob("trials/*.json"), *out.glob("preparations/*.json")]
    return {file.stem: json.loads(file.read_text())["finished_at"] for file in files}


def trained_since(before, out):
    return {trial for trial, time in finish_times(out).items() if before.get(trial) != time}


@pytest.fixture
def study(slab):
    return slab(datasets=[{"name": "slab", "examples": 64}], methods=["erm", MATCHDG])


@pytest.mark.parametrize("harm", [zero_the_tail, Path.unlink])
@pytest.mark.parametrize(
    "pattern", ["trials/*.safetensors", "trials/*.parquet", "preparations/*.safetensors"]
)
def test_a_harmed_file_is_named_and_made_again(train, study, tmp_path, caplog, harm, pattern):
    train(study)
    out = tmp_path / "out"
    file = min(out.glob(pattern))
    content, before = file.read_bytes(), finish_times(out)
    harm(file)

    found = status(out)
    assert found.damaged == [str(file)]
    assert [*found.trials["state"], *found.preparations["state"]].count("pending") == 1
    plan = run(study, out=out, dry_run=True).plan
    assert plan.counts["trial", True] + plan.counts["shared preparation", True] == 2

    caplog.clear()
    train(study)
    assert f"{file} is damaged" in caplog.text
    assert file.read_bytes() == content and status(out).damaged == []
    assert trained_since(before, out) == {file.stem}


def test_format_1_weights_are_checked_as_far_as_they_can_be(train, tmp_path):
    out = shutil.copytree(FORMAT_1, tmp_path / "out")
    before = finish_times(out)
    first, second, *_ = sorted(out.glob("trials/*.safetensors"))
    cut(first)
    second.unlink()
    assert sorted(status(out).damaged) == [str(first), str(second)]
    train(FORMAT_1.with_suffix(".yaml"))
    assert trained_since(before, out) == {first.stem, second.stem}
    assert status(out).damaged == [] and finish_times(out).keys() == before.keys()


def test_repairs_leave_a_search_as_it_was(train, slab, records, tmp_path):
    searched = {"epochs": 3, "batch_size": 500, "lr": {"loguniform": [1e-4, 1]}}
    study = slab(train=searched, search={"samples": 7, "algorithm": "optuna", "scheduler": "asha"})
    before = records(train(study | {"seeds": 2}))
    for file in (tmp_path / "out").glob("trials/*.parquet"):
        file.unlink()
    after = records(train(study | {"seeds": 2}))
    assert [(r.spec.id, r.state, r.history, r.digests) for r in after] == [
        (r.spec.id, r.state, r.history, r.digests) for r in before
    ]


def test_many_damaged_files_take_few_lines(train, study, tmp_path, caplog):
    study |= {"methods": ["erm"], "seeds": 8}
    train(study)
    for file in (tmp_path / "out").glob("trials/*.safetensors"):
        file.unlink()
    caplog.clear()
    train(study)
    assert len(caplog.messages) == 5 and "dgbench status" in caplog.messages[-1]


def test_a_repair_that_fails_is_counted_and_costs_no_figure(train, study, tmp_path, monkeypatch):
    study |= {"methods": ["erm"]}
    train(study)
    (record,) = (tmp_path / "out").glob("trials/*.json")
    content = record.read_bytes()
    record.with_suffix(".safetensors").unlink()
    monkeypatch.setattr("dgbench.methods.erm.ERM.loss", lambda self, batch: 1 / 0)
    assert run(study, out=tmp_path / "out", in_process=True).failed == 1
    assert record.read_bytes() == content


def test_a_damaged_index_is_named_and_costs_no_trial(train, study, tmp_path, caplog):
    train(study)
    before = finish_times(tmp_path / "out")
    cut(index := tmp_path / "out" / "studies" / "study.json")
    train(study)
    assert f"{index} is damaged" in caplog.text and finish_times(tmp_path / "out") == before
