from dataclasses import dataclass, field
from itertools import chain

import numpy as np
import pytest

from dgbench.harness.core.hashing import digest
from dgbench.harness.core.index import Candidate, Cell, StudyIndex
from dgbench.harness.core.metric import ModelOutputs
from dgbench.harness.core.records import Component, Cost, History, TrialRecord, TrialSpec
from dgbench.harness.metrics.predictions import Predictions
from dgbench.harness.results.store import Store
from dgbench.harness.results.store.predictions import encode_predictions

HOSTILE = [
    "<script>document.title='hacked'</script>",
    "=1+1",
    "a_b & 50%",
    "x|y",
    "[red]",
    "*{{ 7*7 }}* $x^2$ #1 ~ \\end{table}",
    "\"'><img src=//127.0.0.1:9/x>",
    "../../up",
    "Zürich λ 東京 🙂",
]


@dataclass
class Study:
    """Writes a results folder with chosen figures, through the real store."""

    store: Store
    index: StudyIndex
    cell_defaults: dict = field(default_factory=dict)

    @property
    def folder(self):
        return self.store.location

    def record(self, trial, held_out, validation=90.0, role="trial", sources=("s", "t"), **fields):
        """Two evaluations, of which the first validates better. The second is a point higher."""
        curves = {domain: [value, value + 1] for domain, value in held_out.items()}
        scores = [validation, validation - 1]
        parts = {"target": curves, "target_20": curves}
        parts["target_80"] = {domain: [v + 0.5 for v in curve] for domain, curve in curves.items()}
        parts["validation"] = dict.fromkeys(sources, scores)
        history = History(
            step=[10, 200],
            epoch=[1, 20],
            loss=[0.5, None],
            score=scores,
            metrics={"accuracy": parts},
        )
        part = Component(name="any", version="1", settings={})
        spec = TrialSpec(
            id=trial,
            role=role,
            dataset=part,
            fingerprint="",
            backbone={},
            method=part,
            train={},
            seed=0,
        )
        fields = {"state": "done", "cost": Cost(seconds=2, examples_seen=100)} | fields
        record = TrialRecord(spec=spec, history=history, **fields)
        self.store.save_record(record)
        return record

    def cell(self, label, seed, candidates, targets=("a",), **fields):
        defaults = {"dataset": "toy", "backbone": "net", "method": label.lower()}
        defaults |= {"data_key": "d", "backbone_key": "b", "settings_key": label}
        defaults |= {"sources": ["s", "t"], "size": max(1, len(candidates))}
        fields = defaults | self.cell_defaults | fields
        key = digest([fields["dataset"], label, seed, targets, fields.get("role")])
        self.index.cells.append(
            Cell(key=key, label=label, seed=seed, targets=targets, candidates=candidates, **fields)
        )
        self.store.save_study(self.index)

    def row(self, label, by_target, first_seed=0, record=None, **fields):
        """One trial for each target and seed. A value of None is a trial that has not run."""
        for target, values in by_target.items():
            for seed, value in enumerate(values, first_seed):
                trial = digest([label, target, seed, fields, self.cell_defaults])
                if value is not None:
                    self.record(trial, {target: value}, **(record or {}))
                self.cell(label, seed, [Candidate(trial=trial)], [target], **fields)
        return self

    def fit(self, label, seed, labels, outputs, steps=10, **fields):
        """One regression trial with predictions. Both arguments are lists by held-out domain."""
        trial, targets = digest([label, seed, list(labels)]), list(labels)
        record = self.record(trial, {}, kept=0)
        record.history = History(step=[steps], epoch=[steps], loss=[None], score=[0])
        record.spec.train["validation_metric"] = "rmse"
        domain = np.repeat(np.arange(len(targets)), [len(one) for one in labels.values()])
        places = np.arange(len(domain))
        predictions = Predictions(
            *([], [], targets, places, np.full(len(domain), 2), domain, places),
            labels=np.concatenate(list(labels.values()), dtype=float),
            outputs=ModelOutputs(np.concatenate(list(outputs.values()), dtype=float)),
        )
        self.store.write_artifact(record, "predictions", encode_predictions(predictions))
        self.store.save_record(record)
        fields = {"task": "regression", "metrics": ["rmse"]} | fields
        self.cell(label, seed, [Candidate(trial=trial)], targets, **fields)
        return record

    def classify(self, label, seed, answers, classes=("cat", "dog", "eel"), **fields):
        """One trial with predictions: (label, prediction, confidence) by held-out domain."""
        trial, targets = digest([label, seed, list(answers)]), list(answers)
        right = {d: 100 * np.mean([a == b for a, b, _ in own]) for d, own in answers.items()}
        record = self.record(trial, right, kept=0)
        domain = np.repeat(np.arange(len(targets)), [len(own) for own in answers.values()])
        labels, said, sure = map(np.array, zip(*chain(*answers.values()), strict=True))
        places, sure = np.arange(len(domain)), sure.astype(np.float32)
        predictions = Predictions(
            *(list(classes), [], targets, places, np.full(len(domain), 2), domain, places),
            labels=labels,
            outputs=ModelOutputs(said, sure, np.where(labels == said, sure, 1 - sure)),
        )
        self.store.write_artifact(record, "predictions", encode_predictions(predictions))
        self.store.save_record(record)
        self.cell(label, seed, [Candidate(trial=trial)], targets, **fields)
        return record

    def search(self, label, seed, draws, **fields):
        """One cell of (validation, held-out accuracy) draws."""
        candidates = []
        for i, draw in enumerate(draws):
            candidates.append(
                Candidate(trial=digest([label, seed, i]), values={"train.lr": i / 10})
            )
            if draw:
                self.record(candidates[-1].trial, {"a": draw[1]}, draw[0])
        self.cell(label, seed, candidates, **{"algorithm": "random"} | fields)


@pytest.fixture
def new_study(tmp_path):
    def make(folder="out", name="study", **cell_defaults):
        index = StudyIndex(name=name, config={"seeds": 3}, selection=["source-val"], cells=[])
        return Study(Store(tmp_path / folder), index, cell_defaults)

    return make


@pytest.fixture
def study(new_study):
    return new_study()


@pytest.fixture
def hostile(study):
    """Awkward text as every label, domain and title, and in the notes."""
    study.index.name = study.cell_defaults["dataset"] = HOSTILE[0]
    study.index.notes = [*HOSTILE, "bell\a and \x1b[2J"]
    for i, label in enumerate(HOSTILE):
        study.row(label, {HOSTILE[1]: [50 + i, 52 + i], HOSTILE[4]: [9 + i, 7]}, method="erm")
    study.labels = HOSTILE
    return study
