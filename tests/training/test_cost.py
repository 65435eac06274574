from types import SimpleNamespace

from dgbench.harness import run
from dgbench.harness.matching.bank import RepresentationBank
from dgbench.harness.training import trial
from dgbench.harness.training.loop import Loop


def fill_after_a_slow_start(bank, *arguments, fill=RepresentationBank.fill):
    bank.starting_seconds += 10
    fill(bank, *arguments)


def test_a_method_is_charged_for_its_evaluations_and_not_for_set_up(monkeypatch, slab, tmp_path):
    clock = SimpleNamespace(now=0)

    def taking(seconds, work):
        def slowed(*arguments):
            clock.now += seconds
            return work(*arguments)

        return slowed

    monkeypatch.setattr(trial, "time", SimpleNamespace(monotonic=lambda: clock.now))
    monkeypatch.setattr(trial, "load_examples", taking(1000, trial.load_examples))
    monkeypatch.setattr(trial, "build_network", taking(100, trial.build_network))
    monkeypatch.setattr(Loop, "_evaluate", taking(1, Loop._evaluate))
    monkeypatch.setattr(RepresentationBank, "fill", taking(10, fill_after_a_slow_start))
    study = {**slab(), "train": {"epochs": 3}, "seeds": 1, "stable_features": True}
    assert set(run(study, out=tmp_path, in_process=True).table["device_seconds"]) == {3}
