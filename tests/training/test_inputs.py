import queue

import numpy as np
import pytest
import torch
from PIL import Image

from dgbench.harness.results.store import Store
from dgbench.harness.training import inputs
from dgbench.harness.training.batches import Batches
from dgbench.harness.training.callbacks.checkpoints import restore_checkpoint, save_checkpoint
from dgbench.harness.training.inputs import AHEAD, DeviceInputs, ahead


def test_batches_are_loaded_before_they_are_asked_for_and_only_a_few():
    loaded, numbers = queue.SimpleQueue(), iter(range(100))
    batches = ahead(lambda number: loaded.put(number) or -number, numbers)
    assert next(batches) == 0
    assert {loaded.get(timeout=60) for _ in range(AHEAD + 1)} == set(range(AHEAD + 1))
    assert next(numbers) == AHEAD + 1
    assert list(batches) == [-number for number in range(1, 100) if number != AHEAD + 1]


def test_a_fault_in_loading_comes_with_its_own_batch():
    batches = ahead(lambda number: 2 // number, [2, 1, 0, 1])
    assert (next(batches), next(batches)) == (1, 2)
    with pytest.raises(ZeroDivisionError):
        next(batches)


@pytest.mark.parametrize(("room", "is_held"), [(2400, False), (2401, True)])
def test_inputs_that_fit_are_held_with_their_views_and_gathered_in_pieces(
    room, is_held, monkeypatch
):
    monkeypatch.setattr(inputs, "PIECE", 100)
    stored, asked = np.arange(600, dtype=np.float32).reshape(200, 3), []
    whole = DeviceInputs(
        shape=[3],
        gather=lambda index: asked.append(len(index)) or stored[index],
        preprocessing={},
        bytes_each=12,
        kind="rows",
        device=torch.device("cpu"),
        count=100,
        views=1,
        room=room,
    )
    odd = whole.subset(np.arange(1, 100, 2))
    assert (odd.resident is not None) == is_held
    first, second = odd.stream(np.array([49, 0, 50, 99, 7]), [2, 3])
    assert np.array_equal(first, stored[[99, 1]]) and np.array_equal(second, stored[[101, 199, 15]])
    assert max(asked) <= 9


def test_images_that_are_not_cached_train_and_resume_as_cached_ones(loop_of, tmp_path, monkeypatch):
    rng = np.random.default_rng(0)
    for number in range(90):
        folder = tmp_path / "images" / "abc"[number % 3] / "xy"[number % 2]
        folder.mkdir(parents=True, exist_ok=True)
        Image.fromarray(rng.integers(256, size=(9, 9, 3), dtype=np.uint8)).save(
            folder / f"{number}.png"
        )
    dataset = {"name": "image_folder", "root": str(tmp_path / "images"), "image_size": 8}
    study = {
        "datasets": [dataset | {"targets": ["c"], "augment": {"crop": 0.7, "jitter": 0.3}}],
        "backbones": ["small_cnn"],
        "methods": ["erm"],
        "train": {"steps": 7, "batch_size": 8},
        "resources": {"cpus": 2},
    }
    monkeypatch.setattr(torch, "get_num_threads", lambda: 2)  # as in a trial of two CPUs
    monkeypatch.setenv("DGBENCH_CACHE", str(tmp_path / "cache"))
    list((cached := loop_of(study)).run())

    monkeypatch.setenv("DGBENCH_CACHE", str(tmp_path / "no cache"))
    monkeypatch.setenv("DGBENCH_CACHE_GB", "0")
    steps, store = (stopped := loop_of(study)).run(), Store(tmp_path / "out")
    while stopped.task.step < 4:
        next(steps)
    save_checkpoint(store, stopped)
    restore_checkpoint(store, resumed := loop_of(study))
    assert len(list(resumed.run())) == 3
    assert cached.task.inputs.bytes_each and not resumed.task.inputs.bytes_each
    assert resumed.record.history == cached.record.history
    torch.testing.assert_close(resumed.kept_weights, cached.kept_weights, rtol=0, atol=0)


@pytest.mark.parametrize("classes_of_b", ["xy", "xx"])
def test_a_matched_batch_masks_just_the_cells_that_have_no_match(loop_of, tmp_path, classes_of_b):
    classes = {"a": "xy", "b": classes_of_b, "c": "xy"}
    rows = [f"{d},{own[i % 2]},{i}.{ord(d)}" for d, own in classes.items() for i in range(30)]
    (file := tmp_path / "t.csv").write_text("\n".join(["domain,label,x", *rows]))
    dataset = {"name": "table", "path": str(file), "targets": ["c"]}
    study = {"datasets": [dataset], "backbones": ["mlp"], "methods": ["randmatch"]}
    loop = loop_of(study | {"train": {"batch_size": 4}})
    batches = list(Batches(loop.task).of_epoch(0, "matches", loop.method.matches))
    assert any(batch.cells is not None for batch in batches) == (classes_of_b == "xx")
    for batch in batches:
        of_a, of_b = batch.by_domain(batch.y)
        is_masked = torch.zeros(4, dtype=bool) if batch.cells is None else batch.cells[1] < 0
        assert torch.equal(is_masked, (of_a == 1) & (classes_of_b == "xx"))
        assert torch.equal(of_a[~is_masked], of_b[~is_masked])
