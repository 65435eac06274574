import itertools
import json
import shutil

import pytest

from dgbench.harness.core.errors import InputError
from dgbench.harness.reporting.api import render, report
from dgbench.harness.reporting.dataframes import trials

PUBLISHED = {
    "source-val": "98.0 ± 0.2 | 64.2 ± 0.8 | 74.1 ± 0.4 | 77.1 ± 0.2 | 78.3",
    "leave-one-out": "96.9 ± 1.0 | 64.4 ± 0.9 | 70.5 ± 0.5 | 76.7 ± 0.1 | 77.1",
    "oracle": "96.9 ± 1.0 | 65.9 ± 0.5 | 71.6 ± 1.3 | 76.9 ± 0.3 | 77.8",
}


@pytest.mark.parametrize("rule", PUBLISHED)
def test_a_real_sweep_gives_domainbeds_table(real_data, rule):
    text = render(real_data("domainbed_sweep"), format="markdown", select=rule, spread="sem")
    assert f"| ERM | {PUBLISHED[rule]} ±" in text


def write_run(folder, test_envs, steps, draw=0, seed=0, drawn=None, **args):
    """`steps` has, for each step, the (in, out) accuracy of each environment."""
    args = {"algorithm": "ERM", "dataset": "Toy", "test_envs": test_envs} | args
    args |= {"trial_seed": seed, "hparams_seed": draw}
    folder.mkdir(parents=True)
    with (folder / "results.jsonl").open("w") as file:
        for step, environments in enumerate(steps):
            line = {"args": args, "hparams": drawn or {"lr": draw}, "step": step}
            line["loss"] = float("nan")
            for i, (inside, outside) in enumerate(environments):
                line |= {f"env{i}_in_acc": inside / 100, f"env{i}_out_acc": outside / 100}
            print(json.dumps(line), file=file)
    (folder / "done").touch()
    return folder / "results.jsonl"


@pytest.fixture
def sweep(tmp_path):
    """Source validation peaks at step 0, leave-one-out at step 1, and the oracle takes step 2."""
    folder = tmp_path / "sweep"
    sources = [90, 80, 70]
    write_run(folder / "a", [0], [[(10 + i, 50), (0, v), (0, v)] for i, v in enumerate(sources)])
    write_run(folder / "b", [0, 1], [[(0, 0), (v, 0), (0, 0)] for v in (1, 9, 2)])
    write_run(folder / "c", [0, 2], [[(0, 0), (0, 0), (v, 0)] for v in (1, 9, 2)])
    return folder


def accuracy(*folders, **options):
    return report(*folders, **options).query("metric == 'accuracy' and domain == 'average'")


def under_each_rule(folder):
    return [round(accuracy(folder, select=rule)["mean"].item(), 6) for rule in PUBLISHED]


def test_a_sweep_is_offered_no_command_that_cannot_run_on_it(tmp_path):
    for name, figure in (("ERM", 80.1), ("IRM", 80.3)):
        write_run(tmp_path / name, [0], [[(figure, 50), (90, 90)]], seed=0, algorithm=name)
    text = render(tmp_path, format="markdown")
    assert "no model to export" in text and "    dgbench" not in text


def test_each_rule_by_hand(sweep):
    assert under_each_rule(sweep) == [10, 11, 12]


@pytest.mark.parametrize(
    "resave",
    [
        lambda content: b"\xef\xbb\xbf" + content,
        lambda content: content.replace(b"\n", b"\r\n\r\n"),
        lambda content: content.rstrip(),
        lambda content: content.splitlines(keepends=True)[0] + content,  # a restarted run
    ],
)
def test_files_as_they_get_saved(sweep, resave, caplog):
    for path in sweep.glob("*/results.jsonl"):
        path.write_bytes(resave(path.read_bytes()))
    (sweep / ".DS_Store").write_bytes(b"\0")
    (sweep / "not started").mkdir()
    assert under_each_rule(sweep) == [10, 11, 12]
    assert not caplog.records


def test_a_half_written_last_line_is_skipped_with_a_warning(sweep, caplog):
    path = sweep / "b" / "results.jsonl"
    path.write_bytes(path.read_bytes()[:-40])
    (sweep / "b" / "done").unlink()
    assert under_each_rule(sweep) == [10, 11, 12]
    assert str(path) in caplog.text and "line 3: half-written" in caplog.text
    text = render(sweep, width=500)
    assert "line 3: half-written" in text and "no `done` file: 1" in text


@pytest.mark.parametrize("line", ["[]", "null", '{"step": 4}', "\xff"])
def test_a_line_of_something_else_is_named(sweep, line, caplog):
    with (sweep / "a" / "results.jsonl").open("a", encoding="latin-1") as file:
        print(line, file=file)
    assert under_each_rule(sweep) == [10, 11, 12]
    assert "line 4" in caplog.text


def test_leave_one_out_says_what_it_lacks(sweep):
    shutil.rmtree(sweep / "b")
    assert accuracy(sweep, select="leave-one-out")["reason"].item() == "not run"
    shutil.rmtree(sweep / "c")
    assert "--single_test_envs" in render(sweep, select="leave-one-out")


def test_two_halves_of_a_search_are_one_search(sweep, tmp_path):
    write_run(tmp_path / "more" / "d", [0], [[(33, 0), (0, 95), (0, 95)]], draw=1)
    row = accuracy(sweep, tmp_path / "more")
    assert (row["mean"].item(), row["trials"].item()) == (33, 4)


def test_runs_with_other_settings_are_not_pooled(sweep):
    write_run(sweep / "d", [0], [[(33, 0), (0, 95), (0, 95)]], draw=1, hparams='{"resnet18": 1}')
    rows = accuracy(sweep)
    assert sorted(rows["mean"]) == [10, 33] and rows["label"].is_unique


def flat(figure):
    return [[(figure, 0), (0, 90), (0, 90)]] * 2


def means(*folders):
    """They must not depend on the order of the folders."""
    rows = accuracy(*folders)
    assert rows.equals(accuracy(*reversed(folders)))
    return dict(zip(rows["label"], rows["mean"].round(6), strict=True))


@pytest.mark.parametrize(
    ("difference", "why"),
    [
        ({}, "different figures"),
        ({"seed": 1, "a_forks_option": 2}, "differ in a_forks_option"),
        ({"seed": 1, "drawn": {"lr": 0, "resnet18": True}}, "differ in resnet18"),
    ],
)
def test_whatever_tells_two_runs_apart_gives_two_rows(tmp_path, difference, why):
    before, after = tmp_path / "before", tmp_path / "after"
    write_run(before / "a", [0], flat(60), output_dir="a")
    write_run(after / "b", [0], flat(80), output_dir="b", **difference)
    assert means(before, after) == {"ERM (before)": 60, "ERM (after)": 80}
    assert why in render(before, after, width=500)
    shutil.move(after / "b", before)
    assert sorted(means(before).values()) == [60, 80]


def test_a_second_run_into_one_file_is_a_second_row(tmp_path):
    first = write_run(tmp_path / "sweep" / "a", [0], flat(60))
    first.write_text(first.read_text() + write_run(tmp_path / "b", [0], flat(80)).read_text())
    assert sorted(means(tmp_path / "sweep").values()) == [60, 80]


def test_a_sweep_that_is_split_or_copied_is_one_row(sweep, tmp_path):
    early = shutil.copytree(sweep, tmp_path / "early") / "a" / "results.jsonl"
    early.write_text(early.read_text().splitlines()[0])
    rest = shutil.move(sweep / "b", tmp_path / "rest")
    assert means(sweep, tmp_path / "early", sweep) == {"ERM": 10}
    for folders in ((sweep, rest), (tmp_path / "early", sweep)):
        figures = [accuracy(*folders, select=rule)["mean"].item() for rule in PUBLISHED]
        assert figures == pytest.approx([10, 11, 12])


def test_swads_form_is_read(tmp_path, caplog):
    for seed in (0, 1):
        (folder := tmp_path / f"run{seed}").mkdir()
        args = {"algorithm": "ERM", "dataset": "PACS", "trial_seed": seed, "seed": 0}
        args |= {"name": folder.name, "out_dir": str(folder), "test_envs": [[0], [1], [2]]}
        with (folder / "results.jsonl").open("w") as file:
            for target, step in itertools.product(range(3), repeat=2):
                line = {f"env{i}_out": 0.9 if step == 1 else 0.5 for i in range(3)}
                line |= {f"env{target}_in": (50 + 10 * target + step + 2 * seed) / 100}
                line |= {"args": args | {"real_test_envs": [target]}, "step": step}
                print(json.dumps(line | {"hparams": {"swad": "LossValley"}}), file=file)
    assert means(tmp_path) == {"ERM": 62}
    text = render(tmp_path, width=500)
    assert "averaged model" in text and "`done`" not in text and not caplog.records


def test_runs_that_share_a_file_are_told_apart(sweep, tmp_path):
    content = b"".join(path.read_bytes() for path in sweep.glob("*/results.jsonl"))
    (tmp_path / "results.jsonl").write_bytes(content)
    assert under_each_rule(tmp_path) == [10, 11, 12]


def test_one_run_is_a_sweep(sweep):
    assert accuracy(sweep / "a")["mean"].item() == 10


def test_a_sweep_with_nothing_readable_names_the_file(tmp_path):
    write_run(tmp_path / "a", [7], [[(1, 1), (1, 1)]])
    with pytest.raises(InputError, match=r"a/results\.jsonl is damaged .*test_envs"):
        report(tmp_path)


def test_a_sweeps_trials_are_listed(sweep):
    own = trials(sweep).query("chosen")
    assert own[["accuracy", "source_accuracy"]].values.tolist() == [pytest.approx([10, 90])]
