"""Damage, and torch's global state."""

import textwrap
from itertools import islice

import pytest
import torch

from dgbench.harness import InputError
from dgbench.harness.core.jobs import Job
from dgbench.harness.matching.bank import RepresentationBank
from dgbench.harness.results.store import Store, checkpoint_file
from dgbench.harness.training.assembly import build_loop
from dgbench.harness.training.callbacks.checkpoints import restore_checkpoint, save_checkpoint
from dgbench.harness.training.trial import new_record
from dgbench.harness.training.worker import work


@pytest.fixture
def probing(slab, tmp_path):
    """`probing(code)` is a study of an ERM that runs the code at each step."""

    def study(code, **train):
        name = f"probe_{abs(hash((code, str(tmp_path))))}"
        source = f"""
            import sys, torch
            from dgbench.harness.core import register_method
            from dgbench.methods.erm import ERM

            @register_method("{name}")
            class Probe(ERM):
                def loss(self, batch):
                    {code}
                    return super().loss(batch)
        """
        (plugin := tmp_path / f"{name}.py").write_text(textwrap.dedent(source))
        return slab(plugins=[str(plugin)], methods=[name], train={"steps": 2, **train}, retries=0)

    return study


@pytest.mark.parametrize("place", [0, 0.5, 1], ids=["header", "tensor", "index"])
def test_a_checkpoint_with_a_zeroed_block_is_not_resumed(place, loop_of, slab, tmp_path):
    store, whole = Store(tmp_path / "out"), loop_of(slab())
    steps = whole.run()
    list(islice(steps, 9))
    save_checkpoint(store, whole)
    list(steps)
    name = checkpoint_file(whole.record.spec.id)
    content = bytearray(store.read(name))
    start = int(place * (len(content) - 4096))
    content[start : start + 4096] = bytes(4096)
    store.write(name, bytes(content))

    again = loop_of(slab())
    restore_checkpoint(store, again)
    list(again.run())
    assert again.record.resumed_at == []
    assert again.record.history == whole.record.history


def test_a_method_that_exits_fails_its_trial(probing, train, records):
    (record,) = records(train(probing("sys.exit(0)")))
    assert record.state == "failed" and "sys.exit(0)" in record.failure.message


SWITCHES = (
    "torch.backends.cudnn.allow_tf32, torch.backends.cudnn.benchmark,"
    "torch.backends.cudnn.deterministic, torch.are_deterministic_algorithms_enabled()"
)


@pytest.mark.parametrize("deterministic", [False, True])
def test_torchs_switches_hold_in_a_trial_and_are_put_back(deterministic, probing, train, records):
    before = eval(SWITCHES)
    keys = {"deterministic": True} if deterministic else {}
    (record,) = records(train(probing(f"self.notes = [str(({SWITCHES}))]", **keys)))
    assert record.notes == [str((False, not deterministic, deterministic, deterministic))]
    assert eval(SWITCHES) == before == (True, False, False, False)


@pytest.mark.parametrize("precision", ["float32", "tf32", "bfloat16"])
def test_tf32_is_on_only_where_it_is_the_precision(precision, probing, train, records):
    both = "torch.backends.cudnn.allow_tf32, torch.backends.cuda.matmul.allow_tf32"
    (record,) = records(train(probing(f"self.notes = [str(({both}))]", precision=precision)))
    assert record.notes == [str((precision == "tf32",) * 2)]
    assert eval(both) == (True, False)


def test_adam_on_the_cpu_leaves_a_gpu_alone(slab, train, records, monkeypatch):
    def touched(*arguments):
        raise AssertionError("CUDA was started")

    train(slab(), out="warm")  # torch imports its compiler at the first optimiser
    monkeypatch.setattr(torch.accelerator, "current_accelerator", lambda **_: torch.device("cuda"))
    monkeypatch.setattr(torch.accelerator, "current_stream", touched)
    (record,) = records(train(slab(train={"steps": 2, "optimizer": "adam"}, resources={"gpus": 0})))
    assert record.state == "done"


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU")
def test_a_job_that_asks_for_a_gpu_does_not_train_on_the_cpu(loop_of, slab, tmp_path):
    job = Job(loop_of(slab()).record.spec, gpus=1)
    with pytest.raises(InputError, match=r"resources\.gpus: 0"):
        build_loop(job, new_record(job), Store(tmp_path), RepresentationBank())


def test_a_cuda_fault_is_reported_as_itself(loop_of, probing, tmp_path, monkeypatch):
    fault = "CUDA error: device-side assert triggered"

    def fails_again():
        raise RuntimeError(fault)

    job = Job(loop_of(probing(f"raise RuntimeError({fault!r})")).record.spec, gpus=1)
    monkeypatch.setattr(torch.accelerator, "current_accelerator", lambda **_: torch.device("cpu"))
    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: True)
    monkeypatch.setattr(torch.cuda, "empty_cache", fails_again)
    (outcome,) = work(job, Store(tmp_path), RepresentationBank())
    assert fault in outcome.failure.message and "memory" not in outcome.failure.advice


def test_cudas_own_lack_of_memory_gets_the_advice(loop_of, probing, tmp_path):
    job = Job(loop_of(probing("raise RuntimeError('CUDA error: out of memory')")).record.spec)
    (outcome,) = work(job, Store(tmp_path), RepresentationBank())
    assert "train.batch_size" in outcome.failure.advice
