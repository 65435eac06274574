"""A results folder runs itself."""

import contextlib
import json
import py_compile
import shutil
import sys
from types import ModuleType

import numpy as np
import pandas as pd
import pytest

from dgbench.harness import InputError, export, predictions, report, run
from dgbench.harness.config.stored_studies import load_own_plugins
from dgbench.harness.core.index import StoredPlugin
from dgbench.harness.core.registry import METHODS
from dgbench.harness.plugins.loader import Plugin


def layout(store):
    [index] = store.studies()
    return [(cell.key, [candidate.trial for candidate in cell.candidates]) for cell in index.cells]


def histories(store):
    return {trial: store.record(trial).history for trial in store.ids()}


def test_every_row_of_several_runs_is_trained_again_alike(train, tiny, tmp_path):
    other_target = [{"name": "slab", "examples": 64, "targets": "source_1"}]
    searched = {"train": {"epochs": 1, "lr": {"grid": [0.1, 0.2]}}, "search": {"mode": "once"}}
    train(tiny(methods=["erm", "mixup"], seeds=2))
    train(tiny(methods=["coral"], **searched))
    train(tiny(methods=["coral"], seeds=[1], **searched))
    train(tiny(datasets=other_target))
    store = train(tiny(methods=[{"name": "mixup", "train": {"lr": 0.3}}]))
    before = layout(store)
    wanted = {trial: store.record(trial).history for _, trials in before for trial in trials}
    assert len(wanted) == 8 < len(store.ids())  # mixup's first settings were replaced

    elsewhere = train(store.location, out="elsewhere")
    assert histories(elsewhere) == wanted and layout(elsewhere) == before
    shutil.rmtree(tmp_path / "out" / "trials")
    assert histories(train(store.location)) == wanted and layout(store) == before
    assert "8 trials: 8 already done" in run(store.location, dry_run=True).text()


def test_the_scored_part_changes_the_report_and_no_trial(train, tiny):
    whole = train(tiny())
    ids, shown = whole.ids(), len(predictions(whole.location, method="erm", seed=0))
    store = train(whole.location, overrides=["datasets.0.scored_on=target_80"])
    assert store.ids() == ids and len(store.study("study").cells) == 1
    assert len(predictions(store.location, method="erm", seed=0)) == shown - round(shown / 5)


def test_more_seeds_reach_every_row(train, tiny):
    train(tiny())
    store = train(train(tiny(methods=["coral"])).location, overrides=["seeds=2"])
    cells = {(cell.label, cell.seed) for cell in store.study("study").cells}
    assert cells == {("erm", 0), ("erm", 1), ("coral", 0), ("coral", 1)} and len(store.ids()) == 4


def test_rows_from_two_versions_of_a_plugin_run_from_their_own_sources(scaled, train, tiny):
    for scale in (1, 0):
        scaled.with_name("scale_of_loss.py").write_text(f"SCALE = {scale}")
        method = {"name": "scaled", "label": f"times {scale}"}
        store = train(tiny(plugins=[scaled], methods=[method]))
    scaled.unlink()
    again = train(store.location, out="again", trust_code=True)
    assert histories(again) == histories(store) and len(store.ids()) == 2
    assert layout(again) == layout(store)


def test_stored_code_is_not_run_unasked(scaled, train, tiny, tmp_path, monkeypatch):
    witness = tmp_path / "ran"
    scaled.write_text(f"{scaled.read_text()}\nopen({str(witness)!r}, 'w').close()\n")
    store = train(tiny(plugins=[scaled], methods=["scaled"]))
    scaled.write_text(f"# A comment.\n{scaled.read_text()}")
    assert len(train(store.location).ids()) == 1  # the user's own file needs no question
    assert [plugin.path for plugin in load_own_plugins(store, "study")] == [scaled]

    Plugin.read(scaled).unload()
    scaled.write_text("")
    assert len(train(store.location).ids()) == 1  # nor does the code that they ran before

    Plugin.read(scaled).unload()
    witness.unlink()
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "another user"))
    with pytest.raises(InputError, match="--trust-code"):
        train(store.location)
    assert load_own_plugins(store, "study") == [] and not witness.exists()


def test_a_source_is_stored_byte_for_byte(scaled):
    scaled.write_bytes(content := "# é\r\n".encode("utf-8-sig"))
    stored = Plugin.read(scaled).to_stored()
    read_back = type(stored).model_validate_json(stored.model_dump_json())
    scaled.unlink()
    assert Plugin.from_stored(read_back).files == {"scaled.py": content}


def test_a_source_in_latin_1_opens_but_is_not_stored_anew():
    stored = StoredPlugin(path="/gone/old.py", files={"old.py": "# é"}, encoding="latin-1")
    plugin = Plugin.from_stored(stored)
    assert plugin.files == {"old.py": b"# \xe9"}
    with pytest.raises(InputError, match="UTF-8"):
        plugin.to_stored()


def test_moved_data_is_found_again_and_changed_data_is_named(
    train, tiny, tmp_path, monkeypatch, caplog
):
    x = np.random.default_rng(0).normal(size=(90, 2))
    table = pd.DataFrame({"a": x[:, 0], "b": x[:, 1], "label": x.sum(1) > 0})
    table.assign(domain=list("pqr") * 30).to_csv(tmp_path / "t.csv", index=False)
    train(tiny())
    store = train(tiny(datasets=[{"name": "table", "path": tmp_path / "t.csv", "targets": "r"}]))
    before = layout(store)
    moved = (tmp_path / "t.csv").rename(tmp_path / "moved.csv")
    with pytest.raises(InputError, match=r"t\.csv"):
        train(store.location)

    monkeypatch.chdir(tmp_path)
    assert layout(train(store.location, overrides=["datasets.table.path=moved.csv"])) == before
    assert layout(train(store.location)) == before and "not those" not in caplog.text
    pd.read_csv(moved)[3:].to_csv(moved, index=False)
    assert len(train(store.location).ids()) == 3 and "not those" in caplog.text


def test_a_row_from_a_notebook_is_left_and_named(train, tiny, monkeypatch, caplog):
    monkeypatch.setitem(sys.modules, "__main__", ModuleType("__main__"))
    METHODS.register("mine")(type("Mine", (METHODS["erm"],), {"__module__": "__main__"}))
    store = train(tiny(methods=["erm", "mine"]))
    before = layout(store)
    METHODS.forget("__main__")
    assert layout(train(store.location)) == before and "'mine'" in caplog.text
    caplog.clear()
    assert layout(train(store.location)) == before and "'mine'" in caplog.text


def test_fewer_seeds_leave_the_others_without_a_warning(train, tiny, caplog):
    store = train(tiny(seeds=2))
    before = layout(store)
    assert layout(train(store.location, overrides=["seeds=1"])) == before and not caplog.text


def test_every_row_has_the_same_metrics_afterwards(train, tiny):
    train(tiny())
    store = train(tiny(methods=["coral"], metrics=["accuracy", "ece"]))
    for override, metrics in (
        ("seeds=2", ("accuracy", "ece")),
        ("metrics=[accuracy, auroc]", ("accuracy", "auroc")),
    ):
        cells = train(store.location, overrides=[override]).study("study").cells
        assert len(cells) == 4 and {tuple(cell.metrics) for cell in cells} == {metrics}


def test_a_row_that_the_folder_lacks_is_refused_and_not_skipped(train, tiny):
    with pytest.raises(InputError, match="--set adds 'coral'"):
        train(train(tiny()).location, overrides=["methods=[erm, coral]"])


@pytest.mark.parametrize("place", ["", "/proc/self/cwd/", "{}/"])
def test_nothing_in_a_folder_makes_its_code_run(scaled, train, tiny, tmp_path, monkeypatch, place):
    monkeypatch.chdir(tmp_path)
    store = train(tiny(plugins=[scaled], methods=["scaled"]))
    source = "open('ran', 'w').close()  # register_metric"
    (tmp_path / "theirs.py").write_text(source)
    path, index = f"{place.format(tmp_path)}theirs.py", store.study("study")
    for stored in index.runs.values():
        stored.plugins = [StoredPlugin(path=path, files={"theirs.py": source})]
        stored.config["plugins"] = [str(scaled), path]
    store.save_study(index)
    store.write("winners/study.yaml", json.dumps(tiny(plugins=[f"{tmp_path}/theirs.py"])).encode())

    for config, overrides in [
        (store.location, []),
        (store.location, [f"plugins.0={scaled}"]),
        (store.describe("winners/study.yaml"), []),
    ]:
        with pytest.raises(InputError, match="--trust-code"):
            run(config, overrides=overrides, dry_run=True)
    with contextlib.suppress(InputError):
        report(store.location, metrics=["unheard_of"])
    Plugin.read(scaled).unload()
    with pytest.raises(InputError, match="--plugin"):
        export(store.location, method="scaled", out=tmp_path / "model", refit=True)
    assert not (tmp_path / "ran").exists()


def test_trusted_code_is_not_imported_from_a_strangers_folder(scaled, train, tiny, tmp_path):
    store = train(tiny(plugins=[scaled], methods=["scaled"]))
    Plugin.read(scaled).unload()
    (theirs := tmp_path / "theirs").mkdir()
    (theirs / "scaled.py").write_text("raise SystemExit")
    unchecked = py_compile.PycInvalidationMode.UNCHECKED_HASH
    py_compile.compile(theirs / "scaled.py", invalidation_mode=unchecked)
    for file in tmp_path.glob("*.py"):
        shutil.copy(file, theirs)
    index = store.study("study")
    for stored in index.runs.values():
        stored.plugins[0].path = str(theirs / "scaled.py")
    store.save_study(index)
    assert "1 already done" in run(store.location, dry_run=True).text()


def test_a_class_from_a_notebook_is_refused_before_ray_starts(tiny, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "__main__", ModuleType("__main__"))
    monkeypatch.setattr("dgbench.harness.commands.run.local_ray", pytest.fail)
    METHODS.register("mine")(type("Mine", (METHODS["erm"],), {"__module__": "__main__"}))
    with pytest.raises(InputError, match=r"'mine'.*in_process=True"):
        run(tiny(methods=["erm", "mine"]), out=tmp_path / "out")
