import csv
import html
import io
import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from rich.cells import cell_len
from ruamel.yaml import YAML
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from dgbench.harness.core.index import Candidate, Published
from dgbench.harness.reporting import escaping
from dgbench.harness.reporting.api import render, write_outputs

MARKDOWN = MarkdownIt("commonmark").enable(["table", "strikethrough"])


@pytest.fixture
def wide(study):
    for label in ("ERM", "A method with a very long name that goes on and on " * 2):
        study.row(label, {f"hospital_number_{i}": [10 + i, 12 + i] for i in range(14)})
    return study


def test_the_terminal_shows_labels_as_they_are(hostile):
    text = render(hostile.folder, width=200)
    assert "\nHeld-out accuracy" in text
    assert all(f"\n{label} " in text for label in hostile.labels)
    assert "\x1b" not in text and "\a" not in text
    coloured = render(hostile.folder, width=200, colour=True)
    assert coloured != text
    assert re.sub(r"\x1b\[\d+m", "", coloured).split() == text.split()


@pytest.mark.parametrize("width", [40, 80])
def test_a_wide_table_fits_and_loses_no_figure(wide, width):
    text = render(wide.folder, width=width)
    lines = (line for line in text.splitlines() if not line.startswith("  dgbench"))  # a command
    assert max(map(cell_len, lines)) <= width
    assert all(text.count(f"{11 + i}.0 ± 1.4") >= 2 for i in range(14))


def test_markdown_renders_labels_as_text(hostile):
    page = MARKDOWN.render(render(hostile.folder, format="markdown"))
    cells = re.findall(r'<td style="text-align:left">([^<]*)</td>', page)
    assert set(hostile.labels) <= set(map(html.unescape, cells))
    assert "<script" not in page and "<img" not in page


@given(st.text("ab1 _*-+.)\\`[]()<>&|~#!=\n", max_size=12).filter(str.strip))
def test_any_text_survives_markdown(text):
    for markup in ("- {}", "| {} |\n|-|"):
        page = MARKDOWN.render(markup.format(escaping.markdown(text)))
        assert html.unescape(re.sub("<.*?>", "", page)).strip() == " ".join(text.split())


def test_csv_has_the_json_rows_and_no_formula(hostile):
    as_json = json.loads(render(hostile.folder, format="json"))
    as_csv = list(csv.DictReader(io.StringIO(render(hostile.folder, format="csv"))))
    assert {row["label"] for row in as_json} == set(hostile.labels)
    assert [list(row) for row in as_csv] == [list(row) for row in as_json]
    assert [row["label"] for row in as_csv] == [r["label"].replace("=1", "'=1") for r in as_json]
    assert [float(row["mean"]) for row in as_csv] == [row["mean"] for row in as_json]


def test_csv_defuses_headings_and_leaves_numbers():
    frame = pd.DataFrame({"@x": ["-1+2", "-15", " =A1", "007"], "y": [-1.5, 2, 3, None]})
    assert escaping.to_csv(frame) == "'@x,y\n'-1+2,-1.5\n-15,2.0\n' =A1,3.0\n007,\n"


def compile_latex(fragment, folder):
    if not shutil.which("pdflatex"):
        pytest.skip("needs pdflatex")
    start = r"\documentclass{article}\usepackage{booktabs}\textwidth=5.5in\begin{document}"
    (folder / "paper.tex").write_text(f"{start}\n{fragment}\n\\end{{document}}", "utf-8")
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "paper.tex"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stdout
    return done.stdout


def test_latex_compiles_with_any_label(hostile, tmp_path):
    fragment = render(hostile.folder, format="latex")
    assert r"a\_b \& 50\%" in fragment and r"Zürich $\lambda$ {[}U+6771{]}" in fragment
    alphabet = " ".join(map(chr, [*range(0x500), *range(0x2000, 0x2200)]))
    compile_latex(fragment + escaping.latex(alphabet), tmp_path)


def test_wide_and_long_latex_tables_fit_the_page(wide, tmp_path):
    for seed in range(70):
        wide.search("ERM", seed, [(1, 1)] * (seed % 2) + [(2, 2)], dataset="searched")
    log = compile_latex(render(wide.folder, format="latex"), tmp_path)
    assert "Overfull" not in log and "too large" not in log


def test_the_winners_config_holds_what_was_chosen(study):
    study.search("ERM", 0, [(80, 70), (90, 50)])
    write_outputs(study.folder)
    winner = {"dataset": "toy", "backbone": "net", "label": "ERM", "targets": ["a"], "seed": 0}
    assert YAML().load(Path(study.folder, "winners", "study.yaml")) == {
        "seeds": 3,
        "winners": [winner | {"values": {"train.lr": 0.1}}],
    }


def test_tensorboard_reads_the_curves(study):
    write_outputs(study.row("ERM", {"a": [50]}).folder)
    (run,) = Path(study.folder, "tensorboard").iterdir()
    events = EventAccumulator(str(run)).Reload()
    curves = {
        tag: [(e.step, e.value) for e in events.Scalars(tag)] for tag in events.Tags()["scalars"]
    }
    assert curves == {
        "train/loss": [(10, 0.5)],
        "target_accuracy/a": [(10, 50), (200, 51)],
        "validation_accuracy/s": [(10, 90), (200, 89)],
        "validation_accuracy/t": [(10, 90), (200, 89)],
    }


def test_loss_terms_are_drawn_and_many_domains_are_one_curve(study):
    record = study.record("only", {f"d{i}": i for i in range(31)})
    record.history.terms = {"<penalty>": [0.25, None]}
    study.store.save_record(record)
    study.cell("ERM", 0, [Candidate(trial="only")], targets=[f"d{i}" for i in range(31)])
    page = Path(write_outputs(study.folder).html).read_text("utf-8")
    assert "<figcaption>&lt;penalty&gt;</figcaption>" in page
    (run,) = Path(study.folder, "tensorboard").iterdir()
    events = EventAccumulator(str(run)).Reload()
    assert [e.value for e in events.Scalars("loss_terms/<penalty>")] == [0.25]
    assert [e.value for e in events.Scalars("average_accuracy/target")] == [15, 16]
    assert len(events.Tags()["scalars"]) == 5


def test_outputs_stay_in_the_folder_and_are_the_same_the_next_time(hostile, tmp_path):
    def event_files():
        return {path: path.stat().st_ino for path in tmp_path.rglob("events.out.*")}

    first, files = write_outputs(hostile.folder), event_files()
    assert [path.relative_to(hostile.folder).parts[0] for path in files] == ["tensorboard"] * 36
    assert write_outputs(hostile.folder).text(80) == first.text(80)
    assert event_files() == files
    assert Path(first.html).read_text("utf-8") == render(hostile.folder, format="html")
    assert not Path(hostile.folder, "winners").exists()


def test_reporting_imports_neither_torch_nor_ray(study):
    script = (
        "import sys; from dgbench.harness.reporting.api import write_outputs;"
        "write_outputs(sys.argv[1]).text(); print({'torch', 'ray'} & set(sys.modules))"
    )
    folder = study.row("ERM", {"a": [50]}).folder
    assert subprocess.check_output([sys.executable, "-c", script, folder]).strip() == b"set()"


def test_each_table_of_four_domains_is_one_float_with_a_short_label(new_study, tmp_path):
    study = new_study(dataset="pacs", backbone="facebook/dinov2-small")
    study.index.published = [Published(source="Doe 2020", figures={"ERM": 85.5})]
    domains = "art_painting", "cartoon", "photo", "sketch"
    for i, label in enumerate(
        ["ERM", "MatchDG (assignment)", "A longer name (penalty=0.01, lr=1)"]
    ):
        study.row(label, {d: [70.1 + 9 * (i + j) % 13, 90.1] for j, d in enumerate(domains)})
    fragment = render(study.folder, format="latex") + render(
        study.folder, format="latex", table="each"
    )
    labels = re.findall(r"\\label\{tab:(.*?)\}", fragment)
    assert labels[0] == "held-out-accuracy-pacs" and len({*labels}) == fragment.count(
        "begin{table}"
    )
    assert "Overfull" not in compile_latex(fragment, tmp_path)
