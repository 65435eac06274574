"""`methods: all`."""

import pytest

from dgbench.harness import InputError, run
from dgbench.harness.config.reading import read_study
from dgbench.harness.core import Method
from dgbench.harness.core.registry import METHODS
from dgbench.harness.planning.hardware import Hardware, Node
from dgbench.harness.planning.plan import make_plan
from dgbench.harness.planning.scenarios import load_scenarios
from dgbench.harness.plugins.loader import Plugin

FEW = ["erm", "linear", "coral", "irm"]
BUILT_IN = {n for n in METHODS.names() if METHODS[n].__module__.startswith(METHODS.package)}
JUST_A_FEW = {"name": "all", "except": sorted(set(METHODS.names()) - set(FEW))}


def plan_of(config, *overrides):
    study = read_study(config, overrides)
    return make_plan(study, load_scenarios(study)[0], Hardware([Node(1, 0)], False))


def test_a_method_is_planned_or_left_out_for_the_reason_that_it_would_be_refused(slab):
    study = slab(backbones=[{"name": "mlp", "depth": 0}], train={"sampling": "pooled"})
    plan = plan_of(study | {"methods": "all"})
    planned = {cell.cell.method for cell in plan.cells}
    assert plan.cells[0].cell.method == "erm" and "coral" not in planned
    for name in BUILT_IN - planned:
        (note,) = (
            note for note in plan.notes if name in note.split(": ")[1].split(".")[0].split(", ")
        )
        with pytest.raises(InputError) as refusal:
            plan_of(study | {"methods": [name]})
        assert f"'{name}' {note.split('. ', 1)[1].split(' ', 1)[1]}" in str(refusal.value)
    assert plan_of(study | {"methods": sorted(planned)}).notes == []


def test_each_table_has_the_methods_that_suit_it_also_when_its_folder_is_run(slab, train):
    backbones = ["mlp", {"name": "mlp", "label": "probe", "depth": 0}]
    store = train(slab(methods=[JUST_A_FEW], backbones=backbones, train={"steps": 2}))
    (index,) = store.studies()
    rows = {(cell.backbone, cell.method) for cell in index.cells}
    assert rows == {(b, name) for b in ("mlp", "probe") for name in FEW} - {("probe", "coral")}
    assert any(
        note.startswith("Left out of slab on probe: coral. It shapes") for note in index.notes
    )
    trials = store.ids()
    run(store.location, in_process=True)
    before, after = (  # a rerun spells out its seeds, and so has a key of its own
        [cell.model_dump(exclude={"run"}) for cell in one.cells]
        for one in (index, store.study(index.name))
    )
    assert after == before and store.ids() == trials


def test_a_named_method_takes_its_place_in_all_and_must_suit(slab):
    every = JUST_A_FEW | {"train": {"lr": 0.5}}
    study = slab(methods=[every, {"name": "coral", "label": "CORAL", "penalty": 3}])
    plan = plan_of(study, "methods.irm.penalty=7", "methods.irm.train.lr=0.2")
    specs = {cell.cell.label: cell.draws[0].trial for cell in plan.cells}
    assert list(specs) == ["erm", "linear", "CORAL", "irm"]
    assert [specs[label].method.settings["penalty"] for label in ("CORAL", "irm")] == [3, 7]
    assert [specs[label].train["lr"] for label in ("erm", "CORAL", "irm")] == [0.5, 0.1, 0.2]
    with pytest.raises(InputError, match="'coral' shapes features"):
        plan_of(study, "backbones.mlp.depth=0")


def test_a_bare_all_takes_overrides(slab):
    study = read_study(slab(methods="all"), ["methods.all.except=[icp]", "methods.irm.penalty=7"])
    entries = {entry.name: entry for entry in study.config.methods}
    assert BUILT_IN - entries.keys() == {"icp"}
    assert entries["irm"].settings == {"penalty": 7}


@pytest.mark.parametrize(
    ("methods", "message"),
    [
        ("- all\n- {name: irm, penalty: -1}", r"yaml:5: 'penalty' is -1"),
        ("- erm\n- {name: all, except: corall}", r"yaml:5: Unknown method 'corall'. Did you"),
        ("- {name: all, penalty: 1}", r"yaml:4: `all` has no key 'penalty'"),
        ("- {name: all, train: {lr: -1}}", r"^[^\n]*yaml:4: 'lr' is -1[^\n]*$"),
        ("- {name: miro_or_so, if_suitable: true}", "Unknown method"),
        ("- {name: matchdg_hybrid, if_suitable: true}", "No method suits this study. Left out"),
    ],
)
def test_mistakes_keep_their_lines(methods, message, tmp_path):
    (path := tmp_path / "s.yaml").write_text(f"datasets: slab\nbackbones: mlp\nmethods:\n{methods}")
    with pytest.raises(InputError, match=message):
        plan_of(path)


def test_a_plugin_without_defaults_is_named(slab, monkeypatch):
    class Demanding(Method):
        class Settings(Method.Settings):
            size: int

    monkeypatch.setitem(METHODS.classes, "demanding", Demanding)
    with pytest.raises(InputError, match="'demanding', which has no default for 'size'"):
        read_study(slab(methods="all"))


def test_all_has_this_studys_plugins_and_not_an_earlier_ones(slab, tmp_path):
    (path := tmp_path / "passing_plugin.py").write_text(
        "from dgbench.harness.core import Method, register_method\n"
        "@register_method('passing')\nclass Passing(Method): ...\n"
    )
    own, later = (read_study(slab(methods="all", plugins=files)) for files in ([str(path)], []))
    Plugin.read(path).unload()
    names = [{entry.name for entry in study.config.methods} for study in (own, later)]
    assert names[0] - names[1] == {"passing"}
