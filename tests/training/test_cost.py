from types import SimpleNamespace

from dgbench.harness import run
from dgbench.harness.core import Method
from dgbench.harness.matching.bank import RepresentationBank
from dgbench.harness.training import assembly
from dgbench.harness.training.loop import Loop


def fill_after_a_slow_start(bank, *arguments, fill=RepresentationBank.fill):
    bank.starting_seconds += 10
    fill(bank, *arguments)


def test_a_method_is_charged_for_its_setup_and_evaluations_and_not_for_loading(
    monkeypatch, slab, tmp_path
):
    clock = SimpleNamespace(now=0)

    def taking(seconds, work):
        def slowed(*arguments):
            clock.now += seconds
            return work(*arguments)

        return slowed

    monkeypatch.setattr(assembly, "time", SimpleNamespace(monotonic=lambda: clock.now))
    monkeypatch.setattr(assembly, "load_verified", taking(1000, assembly.load_verified))
    monkeypatch.setattr(assembly, "build_network", taking(100, assembly.build_network))
    monkeypatch.setattr(Method, "setup", taking(0.5, Method.setup))
    monkeypatch.setattr(Loop, "evaluate", taking(1, Loop.evaluate))
    monkeypatch.setattr(RepresentationBank, "fill", taking(10, fill_after_a_slow_start))
    study = {**slab(), "train": {"epochs": 3}, "seeds": 1, "stable_features": True}
    assert set(run(study, out=tmp_path, in_process=True).table["device_seconds"]) == {3.5}
