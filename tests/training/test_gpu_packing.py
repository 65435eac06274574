"""Trials that share a real GPU, on a Ray of their own."""

import pytest
import torch

from dgbench.harness import run
from dgbench.harness.config.reading import read_study
from dgbench.harness.planning.hardware import this_machine
from dgbench.harness.planning.memory import largest_footprint
from dgbench.harness.planning.packing import HEADROOM
from dgbench.harness.planning.plan import make_plan
from dgbench.harness.planning.scenarios import load_scenarios
from dgbench.harness.results.store import Store

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device"),
]
GREEDY = """
import torch
from dgbench.harness.core import register_method
from dgbench.methods.erm import ERM

@register_method("greedy")
class Greedy(ERM):
    def setup(self):
        if self.task.seed == 0:
            total = torch.cuda.get_device_properties().total_memory
            torch.empty(int(0.55 * total), dtype=torch.uint8, device="cuda")
"""


@pytest.mark.ray
def test_small_trials_share_the_gpu_and_a_greedy_one_runs_alone(digits, records, tmp_path):
    (node,) = this_machine().nodes
    if node.cpus < 2 * node.gpus:
        pytest.skip("needs two cores for each GPU")
    (plugin := tmp_path / "greedy.py").write_text(GREEDY)
    study = digits(methods=["greedy"], plugins=[str(plugin)], seeds=2 * int(node.gpus), retries=0)
    assert run(study, out=tmp_path / "out").failed == 0
    shares = {record.spec.seed: record.cost.gpus for record in records(Store(tmp_path / "out"))}
    assert shares[0] == 1 and shares[1] == 0.5


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_a_resnet_fits_the_share_that_is_planned_for_it(digits, train, precision):
    config = digits(
        datasets=[{"name": "rotated_digits", "objects": 200, "image_size": 224}],
        backbones=[{"name": "resnet50", "pretrained": False}],
        # cuDNN's search for algorithms takes whatever memory is free.
        train={"steps": 4, "batch_size": 16, "precision": precision, "deterministic": True},
    )
    study, hardware = read_study(config), this_machine()
    need = largest_footprint(make_plan(study, load_scenarios(study)[0], hardware).cells, hardware)
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    train(config)
    peak = torch.cuda.max_memory_allocated() - before
    assert need.gpu_memory / 4 < peak < HEADROOM * need.gpu_memory
