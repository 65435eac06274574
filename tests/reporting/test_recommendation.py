"""The first lines of a report, and the screen that a run ends with."""

import html
import json
import re
import shlex
import subprocess
from pathlib import Path

import pytest
from typer.testing import CliRunner

from dgbench.harness import InputError, export, render, report, run
from dgbench.harness.cli import app
from dgbench.harness.core.records import ModelCard
from dgbench.harness.reporting.api import write_outputs

LEVELS = {"a": 60.1, "b": 64.1, "c": 68.1, "d": 72.1}


def add(study, label, gains, **fields):
    """Three seeds that agree closely, with a gain in each domain."""
    noise = [0, 0.2, -0.2] if any(gains) else [0.2, -0.2, 0]
    pairs = zip(LEVELS.items(), gains, strict=False)
    figures = {name: [round(level + gain + n, 1) for n in noise] for (name, level), gain in pairs}
    return study.row(label, figures, **fields)


def text(*folders, **options):
    return " ".join(render(*folders, width=300, **options).split())


def recommended(*folders, **options):
    return report(*folders, **options).query("recommended")


@pytest.mark.parametrize("format", ["terminal", "markdown", "latex", "html", "csv", "json"])
def test_every_format_opens_with_the_row_its_range_and_its_command(study, format):
    add(add(study, "ERM", [0] * 4), "New", [10, 11, 9, 10])
    shown = html.unescape(text(study.folder, format=format)).replace("\\%", "%")
    choice = "Use New. It beats ERM on these 4 domains, and should on average on new ones."
    (row,) = recommended(study.folder).itertuples()
    span = f"{row.expected:.1f}% accuracy (80% range: {row.expected_low:.1f} to "
    claims = "On a new domain like these: New is better than ERM.", "On these 4 domains: New has"
    places = [shown.index(part) for part in (choice, span, "dgbench export", *claims)]
    assert places == sorted(places) and "It won on 4 of 4." in shown
    assert row.expected_low < 70.1 and row.expected <= row.mean and row.expected_high > 82.1


def test_a_lead_that_one_domain_makes_is_not_claimed_for_the_next(study):
    add(add(study, "ERM", [0] * 4), "New", [30, -1, -2, -0.5])
    shown = text(study.folder)
    assert "Use ERM. It is simpler than New, whose lead of 6.6 points may not hold." in shown
    assert "On a new domain like these: no row is shown to beat ERM." in shown
    assert "It won on 1 of 4, and its worst loss is 2.0 points, on c." in shown
    assert "New can't tell better +6.6" in shown
    row = (
        report(study.folder)
        .set_index(["label", "metric", "domain"])
        .T["New", "accuracy", "average"]
    )
    keys = ["verdict", "verdict_new_domains", "domains_won", "worst_loss_domain", "recommended"]
    assert list(row[keys]) == ["better", "can't tell", 1, "c", False]
    assert row["p_holm"] < 0.05 < row["p_new_domains"]


def test_a_row_that_is_worse_than_the_baseline_is_not_saved_by_a_noisy_leader(study):
    add(study, "Simple", [-20], method="erm")
    add(study, "Base", [0]).row("Noisy", {"a": [45.1, 62.1, 80.1]})
    assert list(recommended(study.folder, baseline="Base")["label"]) == ["Base"]


def test_one_target_says_nothing_of_others(study):
    shown = text(add(add(study, "ERM", [0]), "New", [20]).folder)
    assert "accuracy on a is 80.1%. With one domain held out, nothing is known of others." in shown
    assert "On a new domain" not in shown and "--refit" not in shown


def test_seeds_are_advised_only_while_they_could_change_the_choice(study):
    study.row("ERM", {"a": [60.1]}).row("New", {"a": [70.1]})
    assert "on one seed that may be luck" in text(study.folder)
    assert f"dgbench run {study.folder} --set seeds=auto" in text(study.folder)
    study.row("ERM", {"a": [60.2, 60.3]}, first_seed=1).row("New", {"a": [70.3] * 2}, first_seed=1)
    study.row("Middling", {"a": [60.1, 66.1, 62.1]})
    assert "seeds=" not in text(study.folder)


def test_seeds_are_advised_by_the_gap_between_the_choice_and_the_leader(study):
    study.row("ERM", {"a": [40.1, 40.2, 40.3]}).row("Simple", {"a": [70.1, 70.3, 70.2]})
    shown = text(study.row("New", {"a": [74.1, 82.1, 78.1]}).folder)
    assert "Use Simple. It beats ERM on a" in shown and "--set seeds=auto" in shown


def test_a_row_that_is_passed_over_is_accounted_for(study):
    study.row("ERM", {"a": [60.1, 60.2, 60.3]}).row("Simple", {"a": [56.1, 76.1, 66.1]})
    shown = text(study.row("New", {"a": [70.1, 70.3, 70.2]}).folder)
    assert "Use Simple." in shown and "Simpler still, but behind New: ERM." in shown


def test_the_choice_does_not_claim_what_the_table_denies(study):
    study.row("Simple", {"a": [60.1, 60.1, 60.1]}).row("New", {"a": [78.6, 82.1, 85.6]})
    shown = text(study.row("Noisy", {"a": [50.1, 90.1, 70.1]}).folder, baseline="Noisy")
    assert "can't tell it from any of the other 2" in shown
    assert "Use New. It probably beats Simple on a" in shown


def test_the_command_is_one_that_export_takes(new_study):
    dropped = add(new_study("dropped"), "ERM", [0], record={"weights_kept": False})
    assert "--method ERM --refit" in text(dropped.folder)
    card = ModelCard(classes=[*"wxyz"], kind="rows", shape=[1], exportable=False)
    shown = text(add(new_study("pickle"), "Forest", [0], record={"model": card}).folder)
    assert "fit it yourself" in shown and "dgbench export" not in shown


def test_a_backbone_does_not_win_by_having_run_only_the_easy_target(study):
    add(study, "ERM", [0] * 4).row("ERM", {"d": [71.1, 71.3]}, backbone="b2", backbone_key="b2")
    assert list(recommended(study.folder)["backbone"]) == ["net"]
    assert "backbones" not in text(study.folder)


def test_a_shell_reads_the_command_as_it_is_shown(new_study):
    study, label = new_study("my results;  " + "long " * 20), "-it's  `x` $HOME_1 <b>"
    add(study, label, [0, 0])
    commands = [
        re.search("(?m)^ +(dgbench export.*)", render(study.folder, format=format, width=60))[1]
        for format in ("terminal", "markdown")
    ]
    page = render(study.folder, format="html")
    commands.append(html.unescape(re.search("<code>(dgbench export.*?)</code>", page)[1]))
    for command in commands:
        words = subprocess.check_output(["sh", "-c", f"printf '%s\\n' {command}"], text=True)
        expected = [study.folder, "--method", label, "--refit", "-o", "model"]
        assert words.splitlines() == ["dgbench", "export", *expected]


def test_a_dataset_has_one_recommendation_which_names_its_own_folder(new_study):
    first, second = new_study("first"), new_study("second")
    add(first, "ERM", [0])
    add(second, "ERM", [0], dataset="other", data_key="o")
    add(second, "ERM", [9], backbone="big", backbone_key="big")
    found = recommended(first.folder, second.folder)
    assert [shlex.split(command)[2:] for command in found["export_command"]] == [
        [second.folder, "--method", "ERM", "--dataset", name, "--backbone", net, "-o", out]
        for name, net, out in (("other", "net", "model-other"), ("toy", "big", "model-toy"))
    ]
    assert text(first.folder, second.folder).count("Use ERM.") == 2


def test_the_oracle_and_a_failed_study_recommend_nothing(study, new_study, tmp_path):
    assert recommended(add(study, "ERM", [0]).folder, select="oracle").empty
    failed = add(new_study("failed"), "ERM", [0], record={"state": "diverged"})
    assert text(failed.folder).startswith("toy, net: No row can be recommended yet")
    with pytest.raises(InputError, match="name it with --method: ERM"):
        export(failed.folder, out=tmp_path / "model")


def test_export_takes_the_recommendation_as_the_pasted_command_does(slab, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    methods = ["constant", {"name": "linear", "label": "A line"}]
    study = slab(datasets=[{"name": "slab", "targets": "each"}], methods=methods, seeds=1)
    result = run(study, out="my results", in_process=True)
    command = re.search("dgbench export.*", result.text())[0]
    assert command == "dgbench export 'my results' --method 'A line' --refit -o model"
    assert CliRunner().invoke(app, shlex.split(command)[1:]).exit_code == 0
    origin = export("my results", out="bare")
    assert origin["refit"] and origin == json.loads(Path("model/model.json").read_text())["origin"]


def test_a_run_of_fifty_methods_on_many_domains_ends_in_one_screen(study):
    study.index.notes = [f"Remark {i} " + "goes on " * 20 for i in range(9)]
    study.store.save_study, save = (lambda _: None), study.store.save_study
    for i in range(50):
        study.row(f"m{i}" if i else "ERM", {f"hospital {d}": [20.1 + i + d] for d in range(8)})
    save(study.index)
    shown = write_outputs(study.folder).text(80)
    assert sum(1 + len(line) // 81 for line in shown.splitlines()) <= 21
    assert shown.startswith("toy, net: Use m49.") and "Average" in shown
    labels = re.findall(r"(?m)^(ERM|m\d+) ", shown)
    assert labels[0] == "m49" and labels[-1] == "ERM"
    assert re.search(f"The report has . more columns, {50 - len(labels)} more rows and", shown)
