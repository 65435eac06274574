"""No command destroys data, results, a model or a study."""

import os
import random
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from dgbench.harness import InputError, cli, export, run
from dgbench.harness.plugins.loader import Plugin

STUDY = """\
plugins: [spared_plugin.py]
datasets: [{name: table, path: "data/{domain}.csv", targets: [c]}]
backbones: [mlp]
methods: [erm]
train: {steps: 2, lr: {grid: [0.1, 0.2]}}
"""


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("project"), np.random.default_rng(0)
    for name in ("data/a", "data/b", "data/c", "new/rows"):
        table = pd.DataFrame({"x": rng.normal(size=40), "label": ["thé", "café"] * 20})
        (folder / name).parent.mkdir(exist_ok=True)
        table.to_csv(folder / f"{name}.csv", index=False)
    (folder / "spared_plugin.py").write_text("import spared_helper")
    (folder / "spared_helper.py").write_text("RATE = 1")
    (folder / "study.yaml").write_text(STUDY)
    run(folder / "study.yaml", out=folder / "out", in_process=True)
    export(folder / "out", method="erm", out=folder / "model")
    yield folder
    Plugin.read(folder / "spared_plugin.py").unload()


@pytest.fixture
def dgbench(project, monkeypatch):
    monkeypatch.chdir(project)

    def call(line, *more):
        monkeypatch.setattr(sys, "argv", ["dgbench", *line.split(), *map(str, more)])
        with pytest.raises(SystemExit) as end:
            cli.main()
        return end.value.code

    return call


def contents(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def other_names(file, scratch):
    link, twin, folder = (scratch / name for name in ("link.md", "twin.txt", "folder"))
    scratch.mkdir()
    link.symlink_to(file.absolute())
    os.link(file, twin)
    folder.symlink_to(file.absolute().parent)
    return [file, file.absolute(), Path("absent", "..", file), link, twin, folder / file.name]


def test_no_output_replaces_a_users_file_under_any_name(project, dgbench, tmp_path):
    assert dgbench("init data/a.csv data/b.csv data/c.csv -o written.yaml") == 0
    patterns = ["*.py", "study.yaml", "written.yaml", "data/*", "new/*", "model/*"]
    patterns += ["out/studies/*", "out/trials/*", "out/winners/*"]
    lines = ["predict model new", "report out --format csv", "export out --method erm"]
    lines += ["schema", "init data/a.csv data/b.csv"]
    before, rng = contents(project), random.Random(0)
    for number, pattern in enumerate(patterns):
        file = rng.choice(sorted(Path().glob(pattern)))
        names = other_names(file, tmp_path / str(number))
        for line, output in zip([*lines, lines[0]], rng.sample(names, 6), strict=True):
            assert dgbench(line, "-o", output) == 2, (line, output)
    assert contents(project) == before


@pytest.mark.parametrize("line", ["report out -o out/rows.json", "predict model new -o labels.csv"])
def test_an_earlier_output_is_replaced_until_it_is_edited(dgbench, line):
    assert (dgbench(line), dgbench(line)) == (0, 0)
    (file := Path(line.split()[-1])).write_text(edited := file.read_text() + "checked\n")
    assert dgbench(line) == 2 and file.read_text() == edited
    file.unlink()


def test_an_export_does_not_replace_the_data_of_its_study(project, tmp_path, train):
    export(project / "out", method="erm", out=tmp_path / "model")
    (data := tmp_path / "model" / "architecture").mkdir(exist_ok=True)
    for file in (project / "data").iterdir():
        (data / file.name).write_bytes(file.read_bytes())
    store = train(project / "study.yaml", overrides=[f"datasets.0.path={data}/{{domain}}.csv"])
    before = contents(tmp_path / "model")
    with pytest.raises(InputError, match="inputs"):
        export(store.location, method="erm", out=tmp_path / "model")
    assert contents(tmp_path / "model") == before


def test_a_file_of_winners_is_not_rewritten_by_its_own_run(project):
    file = project / "out" / "winners" / "study.yaml"
    file.write_text(edited := f"# My remark.\n{file.read_text()}")
    run(file, out=project / "out", in_process=True)
    assert file.read_text() == edited


@pytest.mark.parametrize("line", ["data check study.yaml", "predict model new"])
def test_an_ascii_terminal_takes_an_accent(dgbench, monkeypatch, tmp_path, line):
    with (tmp_path / "screen").open("w", encoding="ascii") as screen:
        monkeypatch.setattr(sys, "stdout", screen)
        assert dgbench(line) == 0
    shown = (tmp_path / "screen").read_text("utf-8")
    assert ("café" if "predict" in line else r"caf\xe9") in shown
