"""What only a CUDA device can show. `make test-gpu` runs these."""

import subprocess
import sys
from contextlib import contextmanager
from itertools import islice

import numpy as np
import pytest
import torch
from PIL import Image

from dgbench.harness import run
from dgbench.harness.core.matches import Tags
from dgbench.harness.core.registry import METHODS
from dgbench.harness.matching.bank import RepresentationBank
from dgbench.harness.planning.hardware import gpus_have_bfloat16
from dgbench.harness.results.store import Store
from dgbench.harness.training import inputs
from dgbench.harness.training.callbacks.checkpoints import restore_checkpoint, save_checkpoint
from dgbench.harness.training.devices import torch_switches

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device"),
]
AUGMENT = {"crop": 0.7, "flip": True, "jitter": 0.3, "greyscale": 0.1}


def steps_on_a_plain_cnn(method):
    """Less those that check their validation loss between evaluations, which is a wait."""
    needs, keys = method.needs(method.Settings()), method.train_keys(method.Settings())
    takes_it = "images" in needs.inputs and not (needs.pretrained or keys.get("head"))
    return method.takes_steps and takes_it and not keys.get("dense_averaging")


IMAGE_METHODS = [name for name in METHODS.names() if steps_on_a_plain_cnn(METHODS[name])]


@pytest.fixture(autouse=True)
def exact_convolutions(monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "deterministic", True)
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)


def study(method="erm", *, gpus=1, augment=AUGMENT, objects=160, dropout=0.0, **train):
    """Ten steps an epoch."""
    return {
        "datasets": [{"name": "rotated_digits", "objects": objects, "augment": augment}],
        "backbones": [{"name": "small_cnn", "dropout": dropout}],
        "methods": [method],
        "train": {"epochs": 2, "batch_size": 16, **train},
        "resources": {"gpus": gpus},
    }


def record_of(config, out):
    assert run(config, out=out, in_process=True).failed == 0
    store = Store(out)
    (trial,) = store.ids()
    return store.record(trial)


def advance(steps, count=None):
    for _ in islice(steps, count):
        pass


@contextmanager
def syncs_forbidden():
    torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    finally:
        torch.cuda.set_sync_debug_mode("default")


def test_by_default_a_study_takes_the_gpu_and_bfloat16_where_there_is_one(tmp_path):
    record = record_of(study(gpus=None), tmp_path)
    assert record.state == "done"
    assert record.cost.device == torch.cuda.get_device_name()
    assert record.spec.train["precision"] == ("bfloat16" if gpus_have_bfloat16() else "float32")


def test_bfloat16_runs_the_convolutions_and_leaves_features_and_logits_in_float32(loop_of):
    loop = loop_of(study(precision="bfloat16"))
    network, seen = loop.method.network, []
    for module in (network.features.body[0], network.features, network.head):
        module.register_forward_hook(lambda _, inputs, output: seen.append(output.dtype))
    next(loop.run())
    assert seen == [torch.bfloat16, torch.float32, torch.float32]


@pytest.mark.parametrize("precision", ["tf32", "bfloat16"])
def test_fewer_bits_learn_as_well_as_float32(precision, tmp_path):
    full, half = (
        record_of(study(augment={}, objects=1000, epochs=3, precision=name), tmp_path / name)
        for name in ("float32", precision)
    )
    assert max(full.history.score) > 85
    assert max(half.history.score) == pytest.approx(max(full.history.score), abs=3)


def test_resident_streamed_and_cpu_batches_agree(loop_of, monkeypatch):
    monkeypatch.setattr(inputs, "PIECE", 1000)
    on_cpu, resident = loop_of(study(gpus=0)), loop_of(study())
    monkeypatch.setattr(inputs, "RESIDENT_SHARE", 0)
    streamed = loop_of(study())
    assert resident.task.inputs.resident.is_cuda
    assert streamed.task.inputs.resident is None

    epochs = [list(loop.batches.of_epoch(0)) for loop in (on_cpu, resident, streamed)]
    assert len(epochs[0]) == 10
    for expected, held, sent in zip(*epochs, strict=True):
        assert torch.equal(held.x, sent.x)
        assert held.y.tolist() == sent.y.tolist() == expected.y.tolist()
        torch.testing.assert_close(held.x.cpu(), expected.x, atol=1e-4, rtol=0)


def test_uncached_files_reach_the_gpu_as_cached_ones_do_and_with_no_wait(
    loop_of, tmp_path, monkeypatch
):
    rng = np.random.default_rng(0)
    for number in range(600):
        folder = tmp_path / "images" / "abc"[number % 3] / "xy"[number % 2]
        folder.mkdir(parents=True, exist_ok=True)
        pixels = rng.integers(256, size=(16, 16, 3), dtype=np.uint8)
        Image.fromarray(pixels).save(folder / f"{number}.png")
    files = {"name": "image_folder", "root": str(tmp_path / "images"), "image_size": 16}
    config = study() | {"datasets": [files | {"targets": ["c"], "augment": AUGMENT}]}
    with torch_switches(threads=2):
        monkeypatch.setenv("DGBENCH_CACHE", str(tmp_path / "cache"))
        cached = loop_of(config)
        monkeypatch.setenv("DGBENCH_CACHE", str(tmp_path / "no cache"))
        monkeypatch.setenv("DGBENCH_CACHE_GB", "0")
        decoded = loop_of(config)
    assert cached.task.inputs.resident.is_cuda and decoded.task.inputs.resident is None

    held = list(cached.batches.of_epoch(0))
    with syncs_forbidden():
        torch.cuda._sleep(10**9)  # so that a pinned batch that was reused too soon would show
        sent = list(decoded.batches.of_epoch(0))
    assert len(held) > inputs.AHEAD
    assert all(torch.equal(one.x, other.x) for one, other in zip(held, sent, strict=True))


@pytest.mark.parametrize("precision", ["float32", "tf32"])
def test_only_tf32_rounds_a_product_to_ten_bits(precision):
    x = torch.randn(512, 512, generator=torch.Generator().manual_seed(0)).cuda()
    with torch_switches(1, precision=precision):
        error = (x @ x - x.double() @ x.double()).abs().mean().item()
    assert (error > 1e-3) == (precision == "tf32" and gpus_have_bfloat16())


def test_a_sync_is_noticed():
    value = torch.ones(1, device="cuda")
    with syncs_forbidden(), pytest.raises(RuntimeError, match="synchroniz"):
        value.item()


@pytest.mark.parametrize("resident_share", [0.2, 0], ids=["resident", "streamed"])
@pytest.mark.parametrize("name", IMAGE_METHODS)
def test_no_step_waits_for_the_device(name, resident_share, loop_of, tmp_path, monkeypatch):
    monkeypatch.setattr(inputs, "RESIDENT_SHARE", resident_share)
    prepared = "phase1" in METHODS[name].Settings.model_fields
    method = {"name": name, "phase1": {"epochs": 1}} if prepared else name
    config = study(method, eval_every=2, precision="bfloat16", weight_averaging=True)
    if METHODS[name].preparation(METHODS[name].Settings()):
        record_of(config, tmp_path / "out")
    loop = loop_of(config)
    steps = loop.run()
    advance(steps, 2)  # cuDNN times its algorithms in the first
    with syncs_forbidden():
        advance(steps, 13)  # into the next epoch
    assert loop.task.step == 15
    assert loop.loss_sum.isfinite()


@pytest.mark.parametrize("tied", [False, True])
def test_the_bank_answers_as_on_the_cpu(tied):
    rng = np.random.default_rng(0)
    objects = np.tile(np.arange(200), 3)
    tags = Tags(objects % 4, np.repeat([0, 1, 2], 200), objects)
    # Whole numbers, so that every distance is exact on both devices.
    embeddings = rng.integers(2 if tied else 500, size=(600, 8)).astype(np.float32)
    on_cpu, on_gpu = RepresentationBank("cpu"), RepresentationBank("cuda")
    for bank in (on_cpu, on_gpu):
        bank.fill(tags, np.array_split(embeddings, 7))
    for neighbours in [1] if tied else [1, 3]:
        np.testing.assert_equal(*(bank.nearest(neighbours).arrays() for bank in (on_gpu, on_cpu)))
    np.testing.assert_array_equal(on_gpu.ranks(), on_cpu.ranks())


@pytest.mark.parametrize("optimizer", ["sgd", "adam"])
def test_a_resumed_trial_ends_like_an_undisturbed_one(optimizer, loop_of, tmp_path):
    config, store = study(dropout=0.3, optimizer=optimizer), Store(tmp_path / "out")
    whole = loop_of(config)
    steps = whole.run()
    advance(steps, 13)
    save_checkpoint(store, whole)
    advance(steps)

    resumed = loop_of(config)
    restore_checkpoint(store, resumed)
    advance(resumed.run())
    assert resumed.record.resumed_at == [13]
    assert resumed.record.history.loss == pytest.approx(whole.record.history.loss, rel=1e-5)
    torch.testing.assert_close(resumed.method.state_dict(), whole.method.state_dict())


def test_a_deterministic_trial_repeats_exactly(tmp_path):
    first, second = (record_of(study("cdann", deterministic=True), tmp_path / out) for out in "ab")
    assert first.history == second.history and first.digests == second.digests


def test_a_cpu_trial_with_adam_starts_no_cuda(tmp_path):
    config = study(gpus=0, optimizer="adam")
    code = f"""if True:
        import torch
        from dgbench.harness import run
        assert not run({config!r}, out={str(tmp_path)!r}, in_process=True).failed
        assert not torch._C._cuda_hasPrimaryContext(0)
    """
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_compiled_network_trains_like_the_plain_one(loop_of):
    graphs = torch._dynamo.utils.counters["stats"]
    before = graphs["unique_graphs"]
    plain, compiled = loop_of(study(epochs=1)), loop_of(study(epochs=1, compile=True))
    for loop in (plain, compiled):
        advance(loop.run())
    assert graphs["unique_graphs"] > before
    assert compiled.record.history.loss == pytest.approx(plain.record.history.loss, rel=0.01)
    assert compiled.kept_weights.keys() == plain.kept_weights.keys()
