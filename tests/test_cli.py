import io
import json
import logging
import math
import os
import resource
import subprocess
import sys
from functools import partial

import pandas as pd
import pytest

from dgbench.datasets.slab import Slab
from dgbench.harness import InputError, cli, list_available
from dgbench.harness.config.reading import read_study
from dgbench.harness.plugins.loader import Plugin

STUDY = """\
datasets: [slab]
backbones: [mlp]
methods: [{name: erm, label: "[red]ERM"}, perfmatch]
train: {epochs: 1, batch_size: 128}
"""


@pytest.fixture
def dgbench(monkeypatch, capsys, tmp_path):
    """Runs the command in this process, and gives its status, stdout and stderr."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(cli.signal, "signal", lambda *_: None)
    monkeypatch.setattr(cli, "keep_freed_memory", lambda: None)  # it would outlast the test
    (tmp_path / "my study.yaml").write_text(STUDY)

    def call(*arguments):
        monkeypatch.setattr(sys, "argv", ["dgbench", *arguments])
        with pytest.raises(SystemExit) as end:
            cli.main()
        return end.value.code, *capsys.readouterr()

    return call


def test_run_status_and_report(dgbench, tmp_path):
    code, tables, progress = dgbench("run", "my study.yaml", "--in-process", "--set", "seeds=2")
    assert code == 0 and "4/4" in progress
    assert "Held-out accuracy" in tables and "dgbench " in tables and "[red]ERM" in tables
    again = dgbench("run", "my study.yaml", "--set", "seeds=2")
    assert again == (0, tables, "[0:00:00] Loading PyTorch\n")

    trials = json.loads(dgbench("status", "results/my study", "--json")[1])["trials"]
    assert [(t["method"], t["state"]) for t in trials] == [("erm", "done")] * 2 + [
        ("perfmatch", "done")
    ] * 2
    assert all(t["id"] and t["finished_at"] for t in trials)
    assert "Trials: 4 done" in dgbench("status", "results/my study")[1]

    assert dgbench("report", "results/my study", "-o", "out/rows.json")[:2] == (0, "")
    rows = json.loads((tmp_path / "out/rows.json").read_text())
    metrics = {row["metric"] for row in rows if row["domain"] == "average"}
    of_matches = {"overlap", "top10_overlap", "mean_rank", "true_matches", "examples_used"}
    assert metrics == {"accuracy", "source_accuracy", *of_matches}

    reader = (
        "import sys\nfrom dgbench.harness.cli import app\n"
        "for words in (['--help'], ['status', sys.argv[1]], ['report', sys.argv[1]]):\n"
        "    app(words, standalone_mode=False)\n"
        "sys.exit(bool({'torch', 'ray'} & set(sys.modules)))"
    )
    subprocess.run([sys.executable, "-c", reader, "results/my study"], check=True)


@pytest.mark.parametrize(
    "arguments",
    [
        ("run", "absent.yaml"),
        ("run", "my study.yaml", "--set", "seed=1"),
        ("run", "my study.yaml", "--in-process", "--address", "auto"),
        ("run", "my study.yaml", "--out", "my study.yaml"),
        ("status", "nowhere"),
        ("report", "nowhere"),
        ("list", "method"),
    ],
)
def test_bad_input_exits_with_2_and_a_message(dgbench, arguments):
    code, out, error = dgbench(*arguments)
    assert (code, out) == (2, "") and "Error" in error and "Traceback" not in error


def test_data_check_counts_domains_and_classes(dgbench):
    code, out, _ = dgbench("data", "check", "my study.yaml")
    assert code == 0 and ["(all)", "1250", "1250", "1000"] in [
        line.split() for line in out.split("\n")
    ]


@pytest.mark.parametrize(
    ("kind", "name"),
    [("methods", "matchdg"), ("datasets", "pacs"), ("backbones", "resnet50"), ("configs", "slab")],
)
def test_list(dgbench, kind, name):
    code, out, error = dgbench("list", kind)
    assert (code, error) == (0, "")
    assert dict(line.split(maxsplit=1) for line in out.splitlines())[name]


@pytest.mark.parametrize("name", list_available("configs")["name"])
def test_every_shipped_study_is_valid_and_cites_only_its_own_rows(name):
    config = read_study(name).config
    cited = {label for entry in config.published for label in entry.figures}
    assert cited <= {method.title for method in config.methods}


def test_a_log_that_a_plugin_leaves_open_is_written(tmp_path):
    (tmp_path / "study.yaml").write_text(STUDY)
    (tmp_path / "chatty.py").write_text(
        "from dgbench.harness.core import register_method\n"
        "from dgbench.methods.erm import ERM\n"
        "LOG = open('steps.log', 'w')\n"
        "@register_method('chatty')\n"
        "class Chatty(ERM):\n"
        "    def setup(self):\n"
        "        LOG.write('set up')\n"
    )
    command = [sys.executable, "-c", "from dgbench.harness.cli import main; main()", "run"]
    changes = ["--set", "plugins=[chatty.py]", "--set", "methods=[chatty]", "--set", "seeds=1"]
    subprocess.run([*command, "study.yaml", "--in-process", *changes], cwd=tmp_path, check=True)
    assert (tmp_path / "steps.log").read_text() == "set up"


@pytest.fixture
def results(dgbench):
    assert dgbench("run", "my study.yaml", "--in-process", "--out", "results")[0] == 0


def test_one_table_and_figures_for_a_paper(dgbench, results, tmp_path):
    code, table, _ = dgbench("report", "results", "--table", "held-out", "--format", "latex")
    assert code == 0 and table.count(r"\begin{table}") == table.count(r"\label{tab:held-out") == 1
    assert dgbench("report", "results", "--figure", "training loss", "-o", "loss.pdf")[0] == 0
    assert (tmp_path / "loss.pdf").read_bytes().startswith(b"%PDF")
    code, listed, _ = dgbench("report", "results", "--format", "svg", "-o", "figures")
    written = {f"figures/{path.name}" for path in (tmp_path / "figures").iterdir()}
    assert code == 0 and set(listed.splitlines()) == written and len(written) > 3
    for options, fix in {
        "--figure loss": "-o FILE.pdf",
        "--format pdf": "-o FOLDER",
        "--table cost -o cost.pdf": "FILE.tex",
        "--table cost -o cost.html": "--format",
        "--figure pie -o pie.svg": "curves-training-loss",
    }.items():
        code, _, error = dgbench("report", "results", *options.split())
        assert code == 2 and fix in error


def test_a_report_is_written_as_its_suffix_says_or_not_at_all(dgbench, results, tmp_path):
    code, _, error = dgbench("report", "results", "-o", "fig.pdf")
    assert code == 2 and ".html" in error and not (tmp_path / "fig.pdf").exists()
    assert dgbench("report", "results", "-o", "rows.dat", "--format", "json")[0] == 0
    assert json.loads((tmp_path / "rows.dat").read_text())
    for name in ("table.txt", "table.log", "table"):
        assert dgbench("report", "results", "-o", name)[0] == 0
        assert (tmp_path / name).read_text() == dgbench("report", "results")[1]


def test_a_full_disk_leaves_the_earlier_report_whole(dgbench, results, tmp_path):
    page = tmp_path / "pages" / "page.html"
    page.parent.mkdir()
    page.write_text("earlier")
    (tmp_path / "link.html").symlink_to(page)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (4096, limits[1]))
    try:
        code, _, error = dgbench("report", "results", "-o", "link.html")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert code == 2 and "Cannot write link.html" in error
    assert list(page.parent.iterdir()) == [page] and page.read_text() == "earlier"
    assert dgbench("report", "results", "-o", "link.html")[0] == 0
    assert "Held-out accuracy" in page.read_text()


def test_predictions_are_written_as_the_suffix_says(dgbench, results, tmp_path):
    Slab(examples=16).load(0).inputs.frame.to_csv("new.csv", index=False)
    assert dgbench("export", "results", "--method", "erm", "-o", "model")[0] == 0
    printed = pd.read_csv(io.StringIO(dgbench("predict", "model", "new.csv")[1]))
    readers = {
        "out.json": lambda name: pd.DataFrame(json.loads((tmp_path / name).read_text())),
        "out.jsonl": partial(pd.read_json, lines=True),
        "out.tsv": partial(pd.read_csv, sep="\t"),
        "out.CSV": pd.read_csv,
        "out.parquet": pd.read_parquet,
    }
    for name, read in readers.items():
        assert dgbench("predict", "model", "new.csv", "-o", name)[0] == 0
        written = read(name).astype({"label": int})
        pd.testing.assert_frame_equal(written, printed, check_dtype=False)
    assert dgbench("predict", "model", "new.csv", "-o", "out.txt")[0] == 0
    assert (tmp_path / "out.txt").read_text() == dgbench("predict", "model", "new.csv")[1]
    assert dgbench("predict", "model", "new.csv", "-o", "out.xlsx")[0] == 2
    assert not (tmp_path / "out.xlsx").exists()


@pytest.mark.parametrize("command", [("run", "--in-process"), ("data", "check")], ids=" ".join)
def test_a_plugin_that_exits_never_passes_for_success(dgbench, tmp_path, command):
    (tmp_path / "script.py").write_text("import sys\nsys.exit(0)\n")
    code, _, error = dgbench(*command, "my study.yaml", "--set", "plugins=[script.py]")
    assert code == 2 and "script.py:2" in error


@pytest.mark.parametrize("task", ["classification", "regression"])
def test_a_thousand_small_domains_fit_a_screen(dgbench, tmp_path, task):
    kind = "kind " * (task == "classification")
    rows = [f"{math.sin(n)},{kind}{n // 5 % 40},school {n // 10}" for n in range(10_000)]
    (tmp_path / "rows.csv").write_text("\n".join(["x,label,domain", *rows]))
    table = f"datasets=[{{name: table, path: rows.csv, targets: [school 1], task: {task}}}]"
    study = ("my study.yaml", "--set", table, "--set", "methods=[erm]")
    code, out, _ = dgbench("data", "check", *study)
    counts, problems = out.split("\n\n")
    assert code == 0 and "of 1,000 domains" in counts and "10,000 examples" in counts
    assert max(rows_taken(counts), rows_taken(problems)) <= 24
    assert "school 999" in dgbench("data", "check", *study, "--all")[1]
    assert rows_taken(dgbench("run", *study, "--dry-run")[2]) <= 24


def rows_taken(text):
    return sum(max(1, math.ceil(len(line) / 100)) for line in text.splitlines())


def test_a_long_error_keeps_its_cause_and_its_fix(dgbench, monkeypatch):
    def refuse(folder):
        for number in range(500):
            logging.getLogger("dgbench").warning("Warning %d", number)
        raise InputError(f"The cause: {'name, ' * 900}the fix." + "\n  a row" * 900)

    monkeypatch.setattr("dgbench.harness.results.status.status", refuse)
    warnings, error = dgbench("status", "folder")[2].split("Error: ")
    assert rows_taken(warnings) <= 25 and "476 more warnings" in warnings
    assert rows_taken(error) <= 24 and error.startswith("The cause") and "the fix." in error


@pytest.fixture
def folder_with_code(dgbench, tmp_path):
    """Its plugin signs in when it is imported. One trial is left to run."""
    (tmp_path / "signing.py").write_text(
        "from dgbench.harness.core import register_method\n"
        "from dgbench.methods.erm import ERM\n"
        "open('imported', 'w').close()\n"
        "register_method('signing')(type('Signing', (ERM,), {'__module__': __name__}))\n"
    )
    changes = ["--set", "plugins=[signing.py]", "--set", "methods=[signing]"]
    assert dgbench("run", "my study.yaml", "--in-process", "--out", "kept", *changes)[0] == 0
    (plugin := Plugin.read(tmp_path / "signing.py")).unload()
    for file in [
        tmp_path / "imported",
        tmp_path / "my study.yaml",
        *tmp_path.glob("kept/trials/*"),
    ]:
        file.unlink()
    yield plugin.path
    plugin.unload()


def test_a_folder_runs_its_users_own_plugin_unasked(dgbench, folder_with_code):
    code, tables, _ = dgbench("run", "kept", "--in-process")
    assert code == 0 and "signing" in tables and tables.endswith("kept/report.html\n")


def test_stored_code_runs_only_when_trusted(dgbench, folder_with_code, tmp_path, monkeypatch):
    folder_with_code.unlink()
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "another user"))
    for option in ("--in-process", "--dry-run"):
        code, _, error = dgbench("run", "kept", option)
        assert code == 2 and "signing.py" in error and "--trust-code" in error
    assert not (tmp_path / "imported").exists()
    assert dgbench("run", "kept", "--in-process", "--trust-code")[0] == 0
    assert "Trials: 1 done" in dgbench("status", "kept")[1]


@pytest.mark.parametrize(("answer", "status"), [("y\n", 0), ("\n", 2)])
def test_a_terminal_is_asked(dgbench, folder_with_code, tmp_path, monkeypatch, answer, status):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "another user"))
    keyboard, terminal = os.openpty()
    with os.fdopen(keyboard, "w") as keys, os.fdopen(terminal) as typed:
        keys.write(answer)
        keys.flush()
        monkeypatch.setattr(sys, "stdin", typed)
        monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
        code, _, shown = dgbench("run", "kept", "--dry-run")
    assert code == status and "Run it? [y/N]" in shown
    assert (tmp_path / "imported").exists() == (status == 0)


def test_a_shipped_study_is_not_taken_for_a_folder_of_its_name(dgbench, tmp_path):
    (tmp_path / "counterexample").mkdir()
    assert dgbench("run", "counterexample", "--dry-run")[0] == 0
    assert "holds no study" in dgbench("run", "./counterexample", "--dry-run")[2]
