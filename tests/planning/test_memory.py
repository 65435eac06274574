"""What cannot fit is refused before it is allocated."""

import resource

import psutil
import pytest

from dgbench.harness import InputError, run
from dgbench.harness.planning import hardware, memory
from dgbench.harness.planning.hardware import Footprint, Hardware, Node

MLP = {"name": "mlp"}
DIGITS = {"name": "rotated_digits", "objects": 20}


@pytest.fixture(autouse=True)
def small_machine(monkeypatch):
    """Of 8 GB. Should a refusal be missed, the allocation fails and harms nothing else."""
    monkeypatch.setattr(hardware, "usable_memory", lambda: 8e9)
    monkeypatch.setattr(hardware, "usable_cpus", lambda: 16)
    monkeypatch.setattr(hardware, "usable_gpus", lambda: 0)
    before = resource.getrlimit(resource.RLIMIT_AS)
    limit = psutil.Process().memory_info().vms + 2**31
    resource.setrlimit(resource.RLIMIT_AS, (limit, before[1]))
    yield
    resource.setrlimit(resource.RLIMIT_AS, before)


@pytest.mark.parametrize(
    ("keys", "fix"),
    [
        ({"train": {"batch_size": 10**9}}, "batch_size"),
        ({"train": {"batch_size": {"grid": [16, 10**9]}}}, "batch_size"),
        ({"methods": [{"name": "matchdg", "phase1": {"batch_size": 10**9}}]}, "batch_size"),
        ({"backbones": [MLP | {"width": 10**9}]}, "width"),
        ({"backbones": [MLP | {"width": 10**30}]}, "width"),
        ({"backbones": [MLP | {"depth": 10**7, "width": 1}]}, "depth"),
        ({"backbones": [MLP | {"width": 100_000, "depth": 2}]}, "width"),
        (
            {
                "backbones": [
                    MLP | {"width": {"randint": [8, 3000]}, "depth": {"choice": [1, 99]}}
                ],
                "search": {"algorithm": "optuna", "samples": 5},
            },
            "width",
        ),
        ({"methods": [{"name": "dann", "adversary_width": 10**9}]}, "method's own"),
        ({"methods": [{"name": "csd", "rank": 10**9}]}, "method's own"),
        (
            {
                "datasets": [DIGITS | {"image_size": 1024}],
                "backbones": ["mnist_cnn"],
                "train": {"batch_size": 16},
            },
            "image_size",
        ),
    ],
)
def test_a_dry_run_refuses_it_and_names_the_setting(slab, tmp_path, keys, fix):
    with pytest.raises(InputError, match=f"A trial of.*Most of it.*{fix}"):
        run(slab(**keys), out=tmp_path, dry_run=True)


def test_the_size_of_a_network_is_as_worked_by_hand():
    size = memory._network_size('{"name": "mlp", "width": 10, "depth": 1}', "rows", (3,), 2)
    assert size.trained == 4 * ((3 * 10 + 10) + (10 * 10 + 10) + (10 * 2 + 2))
    assert size.saved == 4 * (3 + 10 + 10)  # the input of each layer


def test_there_is_room_for_as_many_as_the_memory_holds(slab, tmp_path):
    wide = slab(backbones=[MLP | {"width": 7000}])  # 0.2 GB of weights, held six times
    assert "room for 2 at a time" in run(wide, out=tmp_path, dry_run=True).text()
    shared_gpus = Hardware([Node(16, 2, 64e9, 16e9)], False)
    assert shared_gpus.room(Footprint(1e9, 5e9)) == 6
    assert "GPU" in shared_gpus.shortfall(Footprint(1e9, 17e9))
