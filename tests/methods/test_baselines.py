import lightgbm
import numpy as np
import pandas as pd
import pytest
import safetensors.torch
import torch
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import log_loss, mean_squared_error
from torch.nn.functional import cross_entropy, mse_loss

from dgbench.harness import export, predict
from dgbench.harness.core import Network
from dgbench.harness.core.method import NetworkShape
from dgbench.harness.core.registry import METHODS
from dgbench.methods.fits.baselines import design_matrix

RNG = np.random.default_rng(0)
X = RNG.normal(size=(300, 3)).astype(np.float32)
NUMBER = (X @ [1, -2, 0] + 3 + RNG.normal(size=300)).astype(np.float32)
LABELS = {
    "two classes": (NUMBER > 4).astype(int),
    "three classes": np.digitize(NUMBER, [2, 5]),
    "a number": NUMBER,
}


class Sources:
    """The part of `Task` that a fit without steps uses. The last third of the rows validate."""

    seed = 0
    categorical = (False,) * 3

    def __init__(self, y, n_classes=None):
        self.regression = y.dtype.kind == "f"
        self.n_classes = 1 if self.regression else n_classes or int(y.max()) + 1
        self.splits = {"train": (X[:200], y[:200]), "validation": (X[200:], y[200:])}

    def labels(self, split="train"):
        return torch.tensor(self.splits[split][1])

    def embed(self, module, split="train"):
        return [module(x).numpy() for x in torch.tensor(self.splits[split][0]).split(64)]

    def validation_loss(self, network):
        x, y = map(torch.tensor, self.splits["validation"])
        outputs = network(x).detach()
        return float(mse_loss(outputs[:, 0], y) if self.regression else cross_entropy(outputs, y))


def outputs_of(name, y, n_classes=None, **settings):
    """For X, from a new network that was given the fitted one's stored state."""
    cls, task = METHODS[name], Sources(y, n_classes)
    settings = cls.Settings(**settings)
    shape = NetworkShape("rows", [3], task.n_classes, task.regression)
    fitted, rebuilt = (cls.adapt_network(Network(None, None, 0), settings, shape) for _ in "ab")
    cls(fitted, settings, task).after_training()
    rebuilt.load_state_dict(safetensors.torch.load(safetensors.torch.save(fitted.state_dict())))
    outputs = rebuilt(torch.tensor(X)).detach()
    return (outputs[:, 0] if task.regression else outputs.softmax(1)).numpy()


def predictions_of(model, y):
    return model.predict(X) if y.dtype.kind == "f" else model.predict_proba(X)


@pytest.mark.parametrize("y", LABELS.values(), ids=LABELS)
def test_the_constant_is_the_training_mean(y):
    mean = y[:200].mean() if y is NUMBER else np.bincount(y[:200]) / 200
    found = outputs_of("constant", y)
    np.testing.assert_allclose(found, np.broadcast_to(mean, found.shape), rtol=1e-5)


@pytest.mark.parametrize("y", LABELS.values(), ids=LABELS)
def test_linear_is_scikit_learns(y):
    model = Ridge(alpha=20) if y is NUMBER else LogisticRegression(C=1 / 20)
    expected = predictions_of(model.fit(X[:200], y[:200]), y)
    np.testing.assert_allclose(outputs_of("linear", y, penalty=20), expected, atol=1e-3)


@pytest.mark.parametrize("y", LABELS.values(), ids=LABELS)
def test_linear_takes_the_penalty_with_the_lowest_validation_loss(y):
    y = np.append(y[:240], np.roll(y[240:], 7))  # much of validation is noise, so a penalty helps
    penalties = np.logspace(5, -3, 17)
    if y.dtype.kind == "f":
        models = [Ridge(alpha=penalty).fit(X[:200], y[:200]) for penalty in penalties]
        losses = [mean_squared_error(y[200:], model.predict(X[200:])) for model in models]
    else:
        models = [LogisticRegression(C=1 / penalty).fit(X[:200], y[:200]) for penalty in penalties]
        losses = [log_loss(y[200:], model.predict_proba(X[200:])) for model in models]
    expected = predictions_of(models[np.argmin(losses)], y)
    np.testing.assert_allclose(outputs_of("linear", y), expected, atol=2e-3)
    assert abs(outputs_of("linear", y, penalty=1) - expected).max() > 0.01


def test_a_table_of_many_categories_stays_sparse():
    one_hot = np.eye(100, dtype=np.float32)
    matrix = design_matrix([one_hot, one_hot[:7]])
    assert matrix.nnz == 107
    np.testing.assert_array_equal(matrix.toarray(), np.vstack([one_hot, one_hot[:7]]))


@pytest.mark.filterwarnings("ignore:The argument 'eval_set'")  # older releases have no other
@pytest.mark.parametrize("patience", [0, 3])
@pytest.mark.parametrize("y", LABELS.values(), ids=LABELS)
def test_the_trees_are_lightgbms(y, patience):
    kind = lightgbm.LGBMRegressor if y is NUMBER else lightgbm.LGBMClassifier
    model = kind(n_estimators=60, learning_rate=0.3, num_leaves=4, n_jobs=1, verbosity=-1)
    stopping = [lightgbm.early_stopping(patience, verbose=False)] if patience else []
    model.fit(X[:200], y[:200], eval_set=[(X[200:], y[200:])], callbacks=stopping)
    assert (model.n_estimators_ < 60) == bool(patience)
    found = outputs_of("boosted_trees", y, rounds=60, shrinkage=0.3, leaves=4, patience=patience)
    np.testing.assert_allclose(found, predictions_of(model, y), atol=1e-5)


@pytest.mark.parametrize("name", ["constant", "linear", "boosted_trees"])
@pytest.mark.parametrize("seen", [[0, 2], [2, 2]])
def test_a_class_with_no_training_example_gets_no_chance(name, seen):
    chances = outputs_of(name, np.array(seen)[LABELS["two classes"]], n_classes=3)
    assert chances[:, sorted(set(seen))].sum(1) == pytest.approx(1, abs=1e-6)
    assert chances[:200, 2].mean() == pytest.approx(
        np.mean(np.array(seen)[LABELS["two classes"][:200]] == 2), abs=0.03
    )


def test_trees_take_gaps_and_categories_as_they_are(train, records, tmp_path):
    """Only a gap tells one class, and only a scattered set of categories tells the others."""
    rng = np.random.default_rng(1)
    shop, price = rng.integers(8, size=3000), rng.normal(size=3000)
    gap = (rng.random(3000) < 0.2) & (np.arange(3000) > 10)
    frame = pd.DataFrame({"shop": [f"shop {n}" for n in shop], "price": price})
    frame.loc[gap, "price"] = np.nan
    labels = np.where(gap, "absent", np.where(shop % 2, "odd", "even"))
    frame.assign(label=labels, domain=rng.integers(3, size=3000)).to_csv(
        tmp_path / "data.csv", index=False
    )
    stumps = {"name": "boosted_trees", "leaves": 3, "rounds": 1, "shrinkage": 1}
    study = {
        "datasets": [{"name": "table", "path": str(tmp_path / "data.csv"), "targets": ["2"]}],
        "backbones": ["mlp"],
        "methods": [stumps, "constant"],
    }
    store = train(study)
    for name, expected in (("boosted_trees", labels), ("constant", None)):
        export(store.location, method=name, out=tmp_path / name)
        found = predict(tmp_path / name, tmp_path / "data.csv")
        if expected is None:
            assert found["p(absent)"].to_numpy() == pytest.approx(0.2, abs=0.03)
        else:
            assert found["label"].tolist() == expected.tolist()
    assert [record.cost.examples_seen for record in records(store)] == [0, 0]


def test_trees_use_the_categories_of_a_small_table(train, records, tmp_path):
    shop = np.random.default_rng(0).integers(6, size=300)
    frame = pd.DataFrame({"shop": [f"shop {n}" for n in shop], "label": shop % 2})
    frame.assign(domain=list("abc") * 100).to_csv(file := tmp_path / "data.csv", index=False)
    data = {"name": "table", "path": str(file), "targets": ["c"]}
    study = {"datasets": [data], "backbones": ["mlp"], "methods": ["boosted_trees"]}
    assert records(train(study))[0].history.score == [100]


def test_the_constant_takes_images(train, digits, records):
    (record,) = records(train(digits(methods=["constant"], stable_features=False)))
    assert record.state == "done"
    assert 0 < record.history.score[0] < 25
