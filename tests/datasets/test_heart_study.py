import re
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from sklearn.linear_model import LogisticRegression

from dgbench.datasets.own_data import FeatureTable
from dgbench.harness import run
from dgbench.harness.core import Backbone
from dgbench.harness.data.loading import load_examples
from dgbench.harness.data.splits import make_split
from dgbench.harness.results.store import Store
from dgbench.harness.training.inputs import open_inputs

PAGE = Path(__file__).parents[2] / "docs" / "guides" / "own-data.md"


def logistic_regression(spec):
    """Its held-out accuracy on a trial's own split and inputs."""
    dataset = FeatureTable(**spec.dataset.settings)
    examples = load_examples(dataset, spec.seed)
    split = make_split(examples.table, dataset, spec.seed)
    inputs = open_inputs(examples.inputs, split.train, Backbone(name="mlp"), torch.device("cpu"))
    x = next(inputs.chunks(np.arange(len(inputs)))).numpy()
    y, target = examples.table["label"].to_numpy(), split.parts["target"]
    model = LogisticRegression().fit(x[split.train], y[split.train])
    return dataset.targets[0], 100 * model.score(x[target], y[target])


def test_erm_in_the_documented_study_is_near_logistic_regression(real_data, tmp_path):
    (tmp_path / "heart").symlink_to(real_data("heart"))
    study = re.search(r"```yaml\n(.*?)```", PAGE.read_text(encoding="utf-8"), re.S)[1]
    (tmp_path / "heart.yaml").write_text(study)
    result = run(
        tmp_path / "heart.yaml", out=tmp_path / "out", overrides=["methods=[erm]"], in_process=True
    )
    store = Store(result.out)
    scores = pd.DataFrame(logistic_regression(store.record(trial).spec) for trial in store.ids())
    reference = scores.groupby(0)[1].mean()
    print(reference.round(1).to_dict())
    erm = result.table.query("metric == 'accuracy' and domain == 'average'")["mean"].item()
    assert abs(erm - reference.mean()) < 4
