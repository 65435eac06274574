"""Other labels in a target change that target's figures and nothing else."""

import numpy as np
import pandas as pd
import pytest

from dgbench.harness.results.store.predictions import decode_predictions

DOMAINS = [f"site {number}" for number in range(6)]
REGRESSION = {"task": "regression"}
OPTIONS = {
    "pooled": ({}, {"sampling": "pooled"}, {}),
    "class_balanced": ({}, {"sampling": "class_balanced", "schedule": "cosine"}, {}),
    "group_balanced": ({}, {"sampling": "group_balanced", "warmup": 0.2, "head_first": 0.5}, {}),
    "few domains": ({}, {"domains_per_batch": 2}, {"methods": ["coral", "randmatch"]}),
    "auroc": ({}, {"validation_over": "pooled"}, {"metrics": ["auroc", "log_loss"]}),
    "validation domains": ({"validation_domains": [DOMAINS[1]]}, {}, {}),
    "folds": ({"targets": {"folds": 3}}, {}, {}),
    "baselines": ({}, {}, {"methods": ["constant", "linear", "boosted_trees"]}),
    "regression": (REGRESSION, {}, {"methods": ["erm", "constant", "linear", "boosted_trees"]}),
    "search": (
        REGRESSION,
        {"lr": {"loguniform": [0.001, 0.1]}},
        {"search": {"samples": 7, "algorithm": "optuna", "scheduler": "asha"}},
    ),
}


@pytest.mark.parametrize(("data", "keys", "more"), OPTIONS.values(), ids=list(OPTIONS))
def test_swapping_a_targets_labels_changes_only_its_figures(
    data, keys, more, train, records, tmp_path
):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"domain": DOMAINS * 40, "x": rng.normal(size=240), "z": rng.random(240)})
    frame["label"] = (frame["x"] + rng.normal(0, 0.5, 240) > 0).astype(int)

    def results(name, table):
        table.to_csv(tmp_path / f"{name}.csv", index=False)
        dataset = {"name": "table", "path": str(tmp_path / f"{name}.csv"), "targets": DOMAINS[:1]}
        study = {"datasets": [dataset | data], "backbones": ["mlp"], "methods": ["erm"]}
        store = train(study | {"train": {"steps": 9, "eval_every": 1, **keys}} | more, out=name)
        held_out = [r for r in records(store) if DOMAINS[0] in r.spec.dataset.settings["targets"]]
        assert held_out and {record.state for record in held_out} <= {"done", "stopped"}
        for record in sorted(held_out, key=lambda record: record.started_at):
            content = store.read_artifact(record, "predictions")
            outputs = content and decode_predictions(content).outputs.prediction.tolist()
            history = record.history
            blind = record.spec.train, history.loss, history.score, record.digests.get("weights")
            yield (*blind, outputs), history.metrics

    swapped = frame.assign(
        label=frame["label"].mask(frame["domain"] == DOMAINS[0], 1 - frame["label"])
    )
    before, after = list(results("plain", frame)), list(results("swapped", swapped))
    assert [blind for blind, _ in before] == [blind for blind, _ in after]
    assert [figures for _, figures in before] != [figures for _, figures in after]
