import os
from types import SimpleNamespace

import pytest
import torch

from dgbench.harness.planning.hardware import this_machine

CARD = SimpleNamespace(total_memory=16e9)
CUDA_13 = ["sm_75", "sm_80", "sm_86", "sm_90", "sm_100", "sm_120", "compute_120"]


@pytest.mark.parametrize(
    ("built", "capabilities", "usable"),
    [
        (CUDA_13, [(7, 0)], 0),  # V100
        (CUDA_13, [(6, 0)], 0),  # P100
        (CUDA_13, [(7, 0), (8, 0)], 0),
        (CUDA_13, [(7, 5), (8, 9), (10, 3), (13, 0)], 4),
        (["sm_60", "sm_70", "sm_90a"], [(7, 0), (6, 1), (9, 0)], 3),
        (["sm_80", "sm_90"], [(12, 0)], 0),
        (["gfx90a", "gfx942"], [(9, 0)], 1),
    ],
)
def test_a_gpu_counts_only_if_torch_has_kernels_for_it(monkeypatch, built, capabilities, usable):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: len(capabilities))
    monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: built)
    monkeypatch.setattr(torch.cuda, "get_device_capability", capabilities.__getitem__)
    monkeypatch.setattr(torch.cuda, "get_device_name", "GPU {}".format)
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda _: CARD)
    hardware = this_machine()
    assert hardware.nodes[0].gpus == usable
    assert usable or "no kernels for GPU 0," in hardware.gpu_warnings()[0]


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs CPU affinity")
def test_only_the_cores_that_the_process_may_use_count():
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(allowed)})
    try:
        assert this_machine().nodes[0].cpus == 1
    finally:
        os.sched_setaffinity(0, allowed)
