"""On the test nodes, the CPU stands in for the GPUs that Ray counts, which are only logical.

dgbench itself refuses such a node. A gate named `no-gpu-on-NODE` lets it see the truth.
Their size is known, and so trials are packed, only with the gate `sized-gpus`.
"""

import os
import sys
from importlib.machinery import PathFinder
from pathlib import Path


def is_standing_in():
    return not Path(os.environ["TEST_GATES"], f"no-gpu-on-{os.environ['TEST_NODE']}").exists()


def count_a_gpu(hardware):
    hardware.usable_gpus = lambda: int(is_standing_in())
    hardware.gpus_have_bfloat16 = lambda: False
    hardware.smallest_gpu = lambda: 16e9 * Path(os.environ["TEST_GATES"], "sized-gpus").exists()


def train_on_the_cpu(devices):
    device_for = devices.device_for
    devices.device_for = lambda gpus: device_for(0 if is_standing_in() else gpus)


class PatchOnImport:
    """Importing the modules here would make each of Ray's own processes import torch."""

    def find_spec(self, name, path, target=None):
        if name not in PATCHES:
            return None
        spec = PathFinder.find_spec(name, path)
        execute = spec.loader.exec_module
        spec.loader.exec_module = lambda module: (execute(module), PATCHES[name](module))
        return spec


PATCHES = {
    "dgbench.harness.planning.hardware": count_a_gpu,
    "dgbench.harness.training.devices": train_on_the_cpu,
}
sys.meta_path.insert(0, PatchOnImport())
