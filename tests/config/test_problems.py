"""Each mistake is refused, with its place and its fix, before anything is written."""

import pytest

from dgbench.harness import InputError, run

STUDY = """\
datasets:
  - name: slab
backbones: [mlp]
methods:
  - erm
  - name: matchdg
    penalty: 0.5
train:
  epochs: 1
"""
BOMB = "a: &a [x, x, x, x, x, x, x, x, x]\n" + "".join(
    f"{new}: &{new} [{', '.join([f'*{old}'] * 9)}]\n"
    for old, new in zip("abcdefgh", "bcdefghi", strict=True)
)
HUNDREDS = f"{{grid: {list(range(1, 1001))}}}"


@pytest.fixture
def refusal(tmp_path):
    def attempt(text, *overrides):
        (tmp_path / "s.yaml").write_text(text)
        with pytest.raises(InputError) as error:
            run(tmp_path / "s.yaml", out=tmp_path / "out", overrides=overrides)
        assert not list(tmp_path.glob("out/*.*l")) and not (tmp_path / "out/studies").exists()
        return str(error.value)

    return attempt


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("train:", "trian:", "s.yaml:8: Unknown key 'trian'. Did you mean 'train'?"),
        ("epochs", "epocs", "s.yaml:9: Unknown key 'epocs'. Did you mean 'epochs'?"),
        ("penalty", "penalti", "s.yaml:7: Unknown key 'penalti'. Did you mean 'penalty'?"),
        ("penalty: 0.5", "lable: x", "s.yaml:7: Unknown key 'lable'. Did you mean 'label'?"),
        (
            "penalty: 0.5",
            "phase1: {epoch: 1}",
            "s.yaml:7: Unknown key 'epoch'. Did you mean 'epochs'",
        ),
        ("- erm", "- ERM", "s.yaml:5: Unknown method 'ERM'. Did you mean 'erm'?"),
        ("slab", "slap", "s.yaml:2: Unknown dataset 'slap'. Did you mean 'slab'?"),
        ("[mlp]", "[resnet81]", "s.yaml:3: Unknown backbone 'resnet81'. Did you mean 'resnet"),
        ("[mlp]", "[resnet18]", "s.yaml:3: Backbone 'resnet18' takes images, and this is a table"),
        ("[mlp]", "[{name: mlp, pretrained: true}]", "s.yaml:3: Backbone 'mlp' has no pretrained"),
        (
            "epochs: 1",
            "optimizer: adamm",
            "s.yaml:9: 'optimizer' cannot be 'adamm'. Did you mean 'adam'",
        ),
        ("epochs: 1", "lr: -1", "s.yaml:9: 'lr' is -1, but should be greater than 0"),
        ("epochs: 1", "lr: .nan", "s.yaml:9: 'lr' is nan, but should be a finite number"),
        ("epochs: 1", "epochs: 1\n  steps: 5", "s.yaml:10: Give `epochs` or `steps`, not both"),
        ("epochs: 1", "epochs: 1\n  epochs: 2", "s.yaml:10: 'epochs' is given twice"),
        ("  epochs", "\tepochs", "s.yaml:9: this is not valid YAML"),
        ("0.5", "{loguniform: [0, 1]}", "s.yaml:7: `loguniform` needs a low end above 0"),
        ("0.5", "{uniform: [-1, 1]}", "s.yaml:7: 'penalty' is -1, but should be greater"),
        ("0.5", "{uniform: [2, 1]}", "s.yaml:7: `uniform` takes two numbers, the lower first"),
        ("0.5", "{logunifrom: [1, 2]}", "Did you mean 'loguniform'?"),
        ("epochs: 1", "epochs: {uniform: [1, 5]}", "s.yaml:9: 'epochs' is 4.99"),
        ("penalty: 0.5", "label: erm", "s.yaml:6: Two methods are titled 'erm'"),
        ("matchdg", "matchdg_hybrid", "s.yaml:6: Method 'matchdg_hybrid' works on images"),
        (
            "slab",
            "slab\n    sources: [source_1]",
            "needs at least 2 source domains, and 'slab' has 1",
        ),
        ("slab", "slab\n    sources: [source_1, target]", "'target' is also among the sources"),
        ("slab", "slab\n    targets: [targte]", "Did you mean 'target'?"),
        ("backbones: [mlp]\n", "", "The key 'backbones' is missing"),
        ("train:", "seeds: 0\ntrain:", "s.yaml:8: seeds: give a number of seeds from 1"),
        ("train:", "selection: [leave-one-out]\ntrain:", "has 1 once leave-one-out holds one out"),
        ("train:", "resources: {cpus: 9999}\ntrain:", "9999 CPUs and 0 GPUs, and no node can meet"),
        ("train:", "plugins: [absent.py]\ntrain:", "s.yaml:8: The plugin"),
        ("epochs: 1", "epochs: 0", "nothing would be trained"),
        ("epochs: 1", f"epochs: {{randint: [1, {10**30}]}}", "takes ends within"),
        ("slab", "slab\n    augment: {flip: true}", "`augment` is for images"),
        ("slab", "slab\n    examples: {grid: [8, 9]}", "'examples' cannot be searched"),
        ("penalty: 0.5", "phase1: {start: perfct}", "give random, perfect, inputs, or"),
        ("penalty: 0.5", "phase1: {epochs: 0, start: perfect}", "`start` has no effect"),
        ("penalty: 0.5", "phase1: {epochs: 3, steps: 5}", "not both"),
        ("train:", "search: {mode: once}\nselection: oracle\ntrain:", "examples that it chose by"),
        (
            "train:",
            "winners: [{dataset: slab, backbone: mlp, label: erm, targets: [target], seed: 0,\n"
            "  values: {trian.lr: 1}}]\ntrain:",
            "Its winner has values for ['trian.lr']",
        ),
        ("train:", "metrics: [aurco]\ntrain:", "8: Unknown metric 'aurco'. Did you mean 'auroc'"),
        ("train:", "metrics: [rmse]\ntrain:", "s.yaml:8: The metric 'rmse' is for regression"),
        ("epochs: 1", "validation_metric: acuracy", "s.yaml:9: Unknown metric 'acuracy'. Did"),
        ("epochs: 1", "validation_metric: mae", "s.yaml:9: The metric 'mae' is for regression"),
        ("epochs: 1", "sampling: pooled", "6: Method 'matchdg' compares the domains of a batch"),
        ("epochs: 1", "domains_per_batch: 1", "needs a train.domains_per_batch of at least 2"),
        ("epochs: 1", "steps: 1000000000\n  eval_every: 1", "train.eval_every to at least 10,000"),
        ("epochs: 1", "epochs: 1000000000", "the limit is 100,000"),
        ("penalty: 0.5", "phase1: {epochs: 1000000000}", "the limit is 100,000"),
        ("train:", f"{BOMB}train:", "passes the limit of 200,000 values"),
        ("train:", "loop: &loop [*loop]\ntrain:", "or 50 levels"),
        (
            "epochs: 1",
            f"epochs: {HUNDREDS}\n  batch_size: {HUNDREDS}\n  lr: {HUNDREDS}",
            "2,000,000,000 trials, and the limit is 200,000",
        ),
    ],
    ids=lambda text: text[:24],
)
def test_a_mistake_in_the_file(refusal, old, new, expected):
    assert expected in refusal(STUDY.replace(old, new))


def test_every_mistake_is_listed_at_once(refusal):
    message = refusal(STUDY.replace("slab", "slap").replace("penalty", "penalti"))
    assert "s.yaml:2" in message and "s.yaml:7" in message


@pytest.mark.parametrize(
    ("override", "expected"),
    [
        ("train.epoch=2", "--set train.epoch=2: Unknown key 'epoch'. Did you mean 'epochs'?"),
        ("train.epochs", "write KEY=VALUE"),
        ("methods.matchgd.penalty=1", "Did you mean 'matchdg'?"),
        ("train.epochs.x=1", "'epochs' is 1, which has no keys"),
    ],
)
def test_a_mistake_in_an_override(refusal, override, expected):
    assert expected in refusal(STUDY, override)


@pytest.mark.parametrize("method", ["perfmatch", "{name: matchdg, phase1: {start: perfect}}"])
def test_perfect_matches_need_objects(refusal, method):
    message = refusal(STUDY, "datasets=[counterexample]", f"methods=[{method}]")
    assert "needs objects" in message


@pytest.mark.parametrize(
    ("override", "expected"),
    [
        ("methods=[matchdg]", "is for classification, and 'table' is a regression"),
        ("train.sampling=class_balanced", "needs classes"),
        ("metrics=[auroc]", "choose from: mae, pearson, r2, rmse"),
    ],
)
def test_what_a_regression_cannot_have(refusal, tmp_path, override, expected):
    rows = (f"d{i % 4},{i * 7 % 11},{i * i % 13 + i / 8}" for i in range(40))
    (tmp_path / "t.csv").write_text("\n".join(["domain,x,label", *rows]))
    table = "datasets=[{name: table, path: t.csv, task: regression}]"
    message = refusal(STUDY, table, "methods=[erm]", override)
    assert message.count(expected) == 1  # though each of four domains is held out


@pytest.mark.parametrize(
    ("backbone", "method", "expected"),
    [
        ("{name: small_cnn, frozen: true}", "matchdg_hybrid", "`views: 1`"),
        ("{name: small_cnn, frozen: true, depth: 0}", "coral", "only the classifier trains"),
        ("small_cnn", "linear", "`frozen: true`"),
    ],
)
def test_a_backbone_that_cannot_serve_a_method(refusal, backbone, method, expected):
    digits = "datasets=[{name: rotated_digits, objects: 100, image_size: 8}]"
    assert expected in refusal(STUDY, digits, f"backbones=[{backbone}]", f"methods=[{method}]")


@pytest.mark.parametrize(
    "mistake",
    [f"lr: {{grid: {list(range(-500, 0))}}}", f"optimizer: {'x' * 5000}"],
    ids=["many", "long"],
)
def test_mistakes_fit_a_screen(refusal, mistake):
    lines = refusal(STUDY.replace("epochs: 1", mistake)).splitlines()
    assert "s.yaml:9" in lines[0] and sum(1 + len(line) // 80 for line in lines) < 24


def test_a_misspelt_study_name():
    with pytest.raises(InputError, match="Did you mean 'quickstart'"):
        run("quikstart")
