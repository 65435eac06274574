"""A setting that always fails costs a bounded number of attempts, and ends no study."""

from collections import Counter

import pytest

from dgbench.harness import status
from dgbench.methods.erm import ERM

TINY = {"datasets": [{"name": "slab", "examples": 16}], "stable_features": False}


@pytest.fixture
def attempts(monkeypatch):
    """The batch size of each trial that begins. One of 3 always fails."""
    begun = []

    def setup(method):
        begun.append(method.task.training.batch_size)
        if begun[-1] == 3:
            raise ValueError("an odd batch")

    monkeypatch.setattr(ERM, "setup", setup)
    return begun


def test_a_later_run_tries_a_failure_once_more_and_last(train, slab, records, attempts):
    study = slab(**TINY, train={"steps": 1, "batch_size": {"grid": [3, 4]}})
    train(study)
    assert attempts == [3, 3, 3, 4]
    store = train(study, overrides=["train.batch_size={grid: [3, 4, 6]}"])
    assert attempts[4:] == [6, 3]
    assert [record.failure.attempts for record in records(store) if record.failure] == [4]


def test_optuna_does_not_train_a_failed_setting_again(train, slab, attempts):
    search = {"samples": 20, "algorithm": "optuna"}
    study = slab(**TINY, train={"steps": 1, "batch_size": {"choice": [3, 4]}}, search=search)
    train(study)
    assert Counter(attempts) == {3: 3, 4: 1}
    train(study, overrides=["search.samples=40"])
    assert Counter(attempts) == {3: 4, 4: 1}


def test_optuna_turns_away_from_what_fails(train, slab, attempts):
    searched = {"steps": 1, "batch_size": {"choice": [3, 4]}, "lr": {"loguniform": [0.01, 0.1]}}
    search = {"samples": 40, "algorithm": "optuna"}
    store = train(slab(**TINY, train=searched, search=search, retries=0))
    states = Counter(status(store.location).trials["state"])
    assert states.total() == 40 and 0 < states["failed"] < 14  # random draws give about 20


def test_optuna_draws_the_same_after_a_resume_that_retries_failures(train, slab, attempts):
    searched = {"steps": 1, "batch_size": {"choice": [3, 4]}, "lr": {"loguniform": [0.01, 0.1]}}
    study = slab(**TINY, train=searched, search={"samples": 60, "algorithm": "optuna"}, retries=0)
    # Past 25 scores, TPE weighs them by their order.
    train(study, overrides=["search.samples=40"])
    assert 3 in attempts
    assert train(study).ids() == train(study, out="undisturbed").ids()
