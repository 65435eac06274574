import functools
import math

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from dgbench.harness import run
from dgbench.harness.config.document import read_document
from dgbench.harness.config.reading import read_study
from dgbench.harness.config.spaces import Space
from dgbench.harness.core.registry import METHODS
from dgbench.harness.identity.trials import refit_spec
from dgbench.harness.planning.hardware import Hardware, Node
from dgbench.harness.planning.plan import make_plan
from dgbench.harness.planning.scenarios import load_scenarios
from dgbench.harness.results.store import Store
from dgbench.harness.scheduling.search_algorithms import Tpe

CPU, GPU = Hardware([Node(2, 0)], False), Hardware([Node(8, 2)], True)


def plan(config, *overrides, hardware=CPU):
    study = read_study(config, overrides)
    return make_plan(study, load_scenarios(study)[0], hardware)


def specs(config, *overrides, **options):
    return [draw.trial for cell in plan(config, *overrides, **options).cells for draw in cell.draws]


@pytest.mark.parametrize(
    "override",
    [
        *("methods.0.label=Mine", "datasets.0.label=Mine", "backbones.0.label=Mine"),
        *("resources.cpus=2", "retries=9", "train.momentum=0.9", "train.precision=float32"),
        *("keep_weights=none", "diagnostics=true", "metrics=[accuracy, ece]"),
        "train.domains_per_batch=2",
        *(
            "train={lr: 1e-1, batch_size: 128, epochs: 2}",
            "datasets.0.sources=[source_2, source_1]",
        ),
    ],
)
def test_what_cannot_change_a_result_keeps_the_id(slab, override):
    assert specs(slab(), override)[0].id == specs(slab())[0].id


@pytest.mark.parametrize(
    "override",
    [
        *("seeds=[1]", "train.lr=0.2", "train.precision=bf16", "backbones.0.width=7"),
        *("train.domains_per_batch=1", "train.sampling=pooled", "metrics=[ece]"),
        *("datasets.0.targets=source_1", "datasets.0.validation_share=0.3", "methods=[irm]"),
    ],
)
def test_what_can_change_a_result_changes_the_id(slab, override):
    assert specs(slab(), override)[0].id != specs(slab())[0].id


def test_a_gpu_is_the_default_where_there_is_one_and_settles_the_precision(slab, digits):
    [cell] = plan(digits(), hardware=GPU).cells
    assert (cell.gpus, cell.draws[0].trial.train["precision"]) == (1, "bfloat16")
    assert specs(digits(), "resources.gpus=0", hardware=GPU)[0].id == specs(digits())[0].id
    assert specs(slab(), hardware=GPU)[0].train["precision"] == "float32"
    assert GPU.slots(plan(slab(), "resources.gpus=0.3").cells[0].job(cell.draws[0].trial)) == 6


def test_each_domain_is_held_out_in_turn(slab):
    cells = [cell.cell for cell in plan(slab(), "datasets.0.targets=each").cells]
    assert [(cell.targets, len(cell.sources)) for cell in cells] == [
        ([name], 2) for name in ("source_1", "source_2", "target")
    ]


def test_every_method_gets_the_same_budget_and_the_same_draws(slab):
    study = slab(methods=["erm", "coral"], train={"weight_decay": 0}, search={"samples": 6})
    erm, coral = ([draw.candidate.values for draw in cell.draws] for cell in plan(study).cells)
    assert len(erm) == len(coral) == 6
    assert [values["train.lr"] for values in erm] == [values["train.lr"] for values in coral]
    assert set(erm[1]) == {"train.lr"} and set(coral[1]) == {"train.lr", "method.penalty"}
    assert specs(study)[0].id == specs(study, "search.samples=1")[0].id  # the defaults come first


def test_a_grid_is_crossed_with_each_sample(slab):
    study = slab(
        backbones=[{"name": "mlp", "width": {"grid": [4, 8]}}],
        train={"lr": {"uniform": [0.1, 1]}, "epochs": {"grid": [1, 2, 3]}},
        search={"samples": 2},
    )
    points = {(s.backbone["width"], s.train["epochs"], s.train["lr"]) for s in specs(study)}
    assert len(points) == 12 and len({lr for _, _, lr in points}) == 2


@given(st.integers(0, 2**32 - 1), st.integers(0, 1000))
def test_draws_stay_within_their_space(seed, sample):
    assert Space("randint", [3, 5]).draw(seed, "k", sample) in (3, 4)
    assert 0.1 <= Space("loguniform", [0.1, 7]).draw(seed, "k", sample) <= 7
    assert Space("choice", ["a", [1]]).draw(seed, "k", sample) in ("a", [1])


def test_loguniform_draws_are_uniform_in_the_logarithm():
    logs = [math.log10(Space("loguniform", [1e-4, 1]).draw(0, "k", i)) for i in range(500)]
    assert stats.kstest(logs, stats.uniform(-4, 4).cdf).pvalue > 0.01


def test_a_dry_run_counts_and_writes_nothing(slab, train, tmp_path):
    methods = ["erm", {"name": "matchdg", "penalty": {"grid": [1, 2]}, "phase1": {"epochs": 1}}]
    study = slab(methods=methods, seeds=2)
    assert "6 trials: 0 already done" in run(study, out=tmp_path / "out", dry_run=True).text()
    assert not (tmp_path / "out").exists()
    train(study, overrides=["seeds=1"])
    text = run(study, out=tmp_path / "out", dry_run=True).text()
    assert "6 trials: 3 already done, 3 to run" in text
    assert "2 shared preparations: 1 already done, 1 to run" in text


def test_published_figures_are_dropped_from_a_shrunken_run(slab, tmp_path):
    study = slab(published=[{"source": "A paper", "figures": {"erm": 57.6}}])
    assert plan(study, "seeds=2").index(Store(tmp_path)).published
    assert not plan(study, "train.epochs=1").index(Store(tmp_path)).published


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_yaml_as_people_save_it(tmp_path, encoding):
    text = "a: &a {lr: 1e-3, label: 1.10}\r\nb: {<<: *a, targets: [007, NA, é, no]}\r\n"
    (tmp_path / "s.yaml").write_bytes(text.encode(encoding))
    found = read_document(tmp_path / "s.yaml").data["b"]
    assert found == {"lr": 0.001, "label": "1.10", "targets": ["007", "NA", "é", "no"]}


def test_classes_and_columns_keep_their_spelling(tmp_path):
    (tmp_path / "s.yaml").write_text("label_map: {0: 007, 1: 1.10, 2: true}\nlabel_column: 01")
    found = read_document(tmp_path / "s.yaml").data
    assert found == {"label_map": {"0": "007", "1": "1.10", "2": "true"}, "label_column": "01"}


def test_validation_domains_keep_their_spelling(tmp_path):
    (tmp_path / "s.yaml").write_text("validation_domains: [007, 1.10]")
    assert read_document(tmp_path / "s.yaml").data == {"validation_domains": ["007", "1.10"]}


def test_a_method_can_turn_stable_features_off(slab):
    off, on = specs(slab(methods=[{"name": "erm", "stable_features": False}, "coral"]))
    assert off.stable_features is None and on.stable_features


def test_overrides_reach_into_lists_and_swap_the_budget(slab):
    document = read_document(slab(methods=["erm", {"name": "irm", "label": "IRM"}]))
    for assignment in ("methods.IRM.penalty=3", "methods.*.train.lr=1", "train.steps=5"):
        document.override(assignment)
    assert document.data["methods"] == [
        {"name": "erm", "train": {"lr": 1}},
        {"name": "irm", "label": "IRM", "penalty": 3, "train": {"lr": 1}},
    ]
    assert document.data["train"] == {"batch_size": 128, "lr": 0.1, "steps": 5}


@pytest.fixture
def wages(tmp_path):
    """`wages(**keys)` is a regression's entry: four domains of ten rows."""
    rows = (f"{i % 4},{i * 7 % 11},{i * i % 13 + i / 8}" for i in range(40))
    (tmp_path / "wages.csv").write_text("\n".join(["domain,x,label", *rows]))
    entry = {"name": "table", "path": tmp_path / "wages.csv", "task": "regression", "targets": "0"}
    return lambda **keys: entry | keys


@pytest.mark.parametrize(
    ("listed", "of_slab", "of_wages"),
    [
        ([], ["accuracy"], ["rmse"]),
        (["auroc"], ["auroc"], ["rmse"]),
        (["mae", "ece", "r2", "accuracy"], ["ece", "accuracy"], ["mae", "r2"]),
    ],
)
def test_each_dataset_takes_the_metrics_that_suit_it(slab, wages, listed, of_slab, of_wages):
    cells = plan(slab(datasets=["slab", wages()], metrics=listed)).cells
    for cell, expected in zip(cells, (of_slab, of_wages), strict=True):
        spec = cell.draws[0].trial
        assert cell.cell.metrics == spec.metrics == expected
        assert spec.train["validation_metric"] == expected[0]


def test_the_metric_that_selects_is_in_the_id_however_it_was_chosen(slab):
    def trial(*overrides):
        return specs(slab(), *overrides)[0].id

    assert trial("metrics=[auroc]") == trial("train.validation_metric=auroc") != trial()
    assert trial("metrics=[auroc]", "train.validation_metric=accuracy") == trial()


def test_validation_domains_change_the_id_and_the_cell(slab, wages):
    entries = [wages(sources=["1"], validation_domains=names) for names in (None, ["2"], ["3"])]
    cells = [plan(slab(datasets=[entry])).cells[0] for entry in entries]
    assert len({c.cell.key for c in cells}) == len({c.draws[0].trial.id for c in cells}) == 3
    assert [cell.cell.validation_domains for cell in cells] == [[], ["2"], ["3"]]


def test_a_fit_without_steps_is_not_searched_over_training_settings(slab):
    study = slab(methods=["erm", "constant", "linear"], search={"samples": 3})
    spaces = ["train.lr={uniform: [0.1, 1]}", "backbones.0.width={choice: [4, 8]}"]
    erm, constant, linear = plan(study, *spaces, "train.optimizer=adam").cells
    assert [cell.cell.size for cell in (erm, constant, linear)] == [3, 1, 1]
    assert erm.cell.backbone_key == linear.cell.backbone_key  # so they share a table
    for searched, plain in zip((constant, linear), plan(study).cells[1:], strict=True):
        assert [d.trial.id for d in searched.draws] == [d.trial.id for d in plain.draws]
        assert searched.cell.settings_key == plain.cell.settings_key


def test_phase_1_is_shared_by_a_search_and_takes_domains_per_batch(digits):
    train = {"lr": {"grid": [1, 2]}, "optimizer": {"grid": ["sgd", "adam"]}, "domains_per_batch": 2}
    first, *others = specs(digits(methods=["matchdg"], train=train))
    assert len(others) == 3 and all(spec.preparation == first.preparation for spec in others)
    assert first.preparation.train["domains_per_batch"] == 2


@pytest.mark.parametrize("mode", ["per_seed", "once"])
def test_a_merge_waits_for_a_search_of_its_own_seed(slab, monkeypatch, mode):
    soup = type("Soup", (METHODS["erm"],), {"merge_trials": lambda self, trials: None})
    monkeypatch.setitem(METHODS.classes, "soup", soup)
    cells = plan(slab(methods=["soup"], seeds=2, search={"samples": 2, "mode": mode})).cells
    assert [(c.cell.role, c.cell.merges, c.cell.seed) for c in cells] == [
        (role, role == "rerun", seed) for seed in (0, 1) for role in ("search", "rerun")
    ]
    search, merge = cells[:2]
    ids, values = [draw.trial.id for draw in search.draws], search.draws[0].candidate.values
    both, one = (merge.merge(members, values, "source-val").trial for members in (ids, ids[:1]))
    assert search.reruns == [merge] and both.members == ids
    assert len({both.id, one.id, *ids}) == 4
    assert refit_spec(both).members == [refit_spec(draw.trial).id for draw in search.draws]


def test_a_refit_has_the_same_settings_under_new_ids(slab):
    [spec] = specs(slab(methods=["matchdg"]))
    refit = refit_spec(spec)
    for before, after in ((spec, refit), (spec.preparation, refit.preparation)):
        assert after.refit and after.id != before.id and after.stable_features is None
        assert (after.train, after.method, after.seed) == (before.train, before.method, before.seed)


def test_tpe_is_the_same_whatever_optunas_defaults_are(monkeypatch):
    import optuna

    spaces = {key: Space("uniform", [0, 1]) for key in "ab"}
    tpe = Tpe(spaces, 0)
    for i in range(9):
        tpe.tell({"a": i / 9, "b": i * 4 % 9 / 9}, i % 5)
    expected = tpe.suggest(9)
    of_version_4 = {"multivariate": False, "constant_liar": False}
    defaults = functools.partial(optuna.samplers.TPESampler, **of_version_4)
    monkeypatch.setattr(optuna.samplers, "TPESampler", defaults)
    assert tpe.suggest(9) == expected
