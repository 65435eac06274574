"""The in-domain reference, on data where both parts of the drop are known."""

import numpy as np
import pandas as pd
import pytest

from dgbench.harness import InputError, export, render, report, run, status, trials
from dgbench.harness.config.reading import read_study
from dgbench.harness.core.records import CrossFit
from dgbench.harness.data.cross_fitting import cross_fit
from dgbench.harness.data.loading import forget_examples, load_examples
from dgbench.harness.data.splits import make_split
from dgbench.harness.planning.scenarios import load_scenarios
from dgbench.harness.reporting.report import read_reports

REFERENCE = "erm (in-domain)"


def write(folder, size=600, noise=0.0, turn=0.0, change=lambda table: table, **keys):
    """The target's boundary is turned by `turn` half circles, and `noise` of its labels flipped."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"domain": np.repeat(["a", "b", "t"], size)})
    table["x"], table["y"] = rng.normal(size=(2, len(table)))
    angle = np.pi * turn * (table["domain"] == "t")
    side = table["x"] * np.cos(angle) + table["y"] * np.sin(angle) > 0
    table["label"] = side ^ ((rng.random(len(table)) < noise) & (table["domain"] == "t"))
    change(table).to_csv(folder / "t.csv", index=False)
    forget_examples()
    return {
        "datasets": {"name": "table", "path": folder / "t.csv", "targets": "t"},
        "backbones": {"name": "mlp", "depth": 0},
        "methods": ["erm"],
        "train": {"steps": 40, "eval_every": 20, "batch_size": 128, "lr": 0.3},
        "in_domain": True,
    } | keys


def drop_of(folder):
    [reference] = read_reports([folder])[0].references.values()
    return reference.drop("accuracy", reference.targets("accuracy")), reference


@pytest.mark.parametrize(("noise", "turn"), [(0.2, 0), (0, 0.25), (0.1, 0.25)])
def test_both_parts_of_the_drop_are_found(train, tmp_path, noise, turn):
    store = train(write(tmp_path, 3000, noise, turn, methods=["erm", "linear"]))
    drop, reference = drop_of(store.location)
    assert drop.harder == pytest.approx(100 * noise, abs=2.5)
    assert drop.recoverable.mean == pytest.approx(100 * turn * (1 - 2 * noise), abs=2.5)
    assert reference.closed("accuracy") == pytest.approx({"linear": 0} if turn else {}, abs=0.1)
    text = " ".join(render(store.location).split())
    assert ("could be won back" in text) == ("Gap closed" in text) == bool(turn)


def test_folds_test_each_example_once_and_part_no_group(tmp_path):
    def linked(table):
        places = np.arange(len(table))
        table = table.assign(split_group=places // 3, object=places % 90 // 2)
        return pd.concat([table, table.tail(20).assign(split_group=None, object=None)])

    [scenario], _ = load_scenarios(read_study(write(tmp_path, 90, change=linked)))
    table = load_examples(scenario.dataset, 0).table
    split, tested = make_split(table, scenario.dataset, 0), []
    for fold, with_sources in np.ndindex(3, 2):
        own = cross_fit(
            table, scenario.dataset, split, CrossFit(fold=fold, with_sources=with_sources), 0
        )
        sides = [
            table.iloc[rows] for rows in (own.train, *map(own.parts.get, ("validation", "target")))
        ]
        for column in ("split_group", "object", "copy_of"):
            values = [set(side[column].dropna()) for side in sides]
            assert sum(map(len, values)) == len(set().union(*values))
        assert set(sides[0]["domain"]) == set("abt" if with_sources else "t")
        assert set(sides[1]["domain"]) == {"t"}
        tested += [*own.parts["target"]]
    assert sorted(tested) == sorted([*split.parts["target"]] * 2)


def test_it_is_marked_and_changes_no_other_row(train, tmp_path):
    study = write(tmp_path, 90, turn=1, methods=["erm", "linear"], seeds=2)
    study["train"] = {"steps": 10, "eval_every": 10, "lr": 0.3}
    folder = train(study | {"in_domain": False}).location
    before = report(folder).drop(columns=["finding", "gap_closed"])
    store = train(folder, overrides=["in_domain=true"])
    rows = report(train(folder).location)
    own = rows[rows["label"] == REFERENCE]
    assert own["mean"].min() > 80 > before.query("metric == 'accuracy'")["mean"].max()
    assert not own["best"].any() and own["verdict"].isna().all() and own["p"].isna().all()
    others = rows[rows["label"] != REFERENCE][list(before)].reset_index(drop=True)
    assert others.to_csv() == before.to_csv()

    assert REFERENCE in render(folder, format="latex")
    assert len(trials(folder)) == 4 and (status(folder).trials["label"] == REFERENCE).sum() == 12
    assert sum(name.endswith(".safetensors") for name in store.names("trials")) == 4
    with pytest.raises(InputError, match="is only a reference"):
        export(folder, method=REFERENCE, out=tmp_path / "model")
    train(study | {"in_domain": False}, overrides=["train.lr=0.2"])  # it is no longer erm's
    assert REFERENCE not in set(report(folder)["label"])


def test_it_needs_the_baseline_and_a_target_to_learn_from(tmp_path, caplog):
    with pytest.raises(InputError, match="Add erm"):
        run(write(tmp_path, methods=["linear"]), dry_run=True)
    for change, why in (
        (lambda table: table[:-590], "under 15 examples"),
        (lambda table: table.assign(split_group=table.index // 200), "under 6 objects"),
        (lambda table: table[table["label"] | (table["domain"] != "t")], "no two classes"),
    ):
        assert "1 trial:" in run(write(tmp_path, change=change), dry_run=True).text()
        assert why in caplog.text


def test_groups_of_every_class_and_a_generator_s_objects_are_no_obstacle(slab, tmp_path):
    def by_writer(table):
        table = table.sort_values(["domain", "label"], ignore_index=True)
        return table.assign(split_group=table["domain"] + (table.index % 8).astype(str))

    for study in (write(tmp_path, change=by_writer), slab(in_domain=True, seeds="auto")):
        rows = run(study, dry_run=True).plan.rows.set_index("method")["trials"]
        assert rows[REFERENCE] == 6 * rows["erm"]


def test_it_has_no_say_in_how_many_seeds_run(train, tmp_path):
    study = write(tmp_path, 60, turn=0.25, methods=["erm", "constant"], seeds={"auto": 5})
    study["train"] = {"steps": 2}
    plain = trials(train(study | {"in_domain": False}, out="plain").location)
    folder = train(study).location
    assert list(trials(folder)["id"]) == list(plain["id"])
    assert set(report(folder).query("label == @REFERENCE")["n"]) == {3}
