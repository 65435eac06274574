"""What there is to run on, and whether a job fits."""

import contextlib
import math
import os
import re
import resource
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import torch

from dgbench.harness.core.errors import InputError
from dgbench.harness.core.jobs import Job
from dgbench.harness.readers.cpus import usable_cpus

DRIVER = 2e9  # bytes, with a local Ray


class Footprint(NamedTuple):
    """The bytes that one trial takes."""

    memory: float = 0
    gpu_memory: float = 0


@dataclass(frozen=True)
class Node:
    cpus: float
    gpus: float
    memory: float = math.inf
    gpu_memory: float = 512e9  # of each GPU. Where it is not known, more than any has


@dataclass(frozen=True)
class Hardware:
    nodes: list[Node]  # with those that an autoscaler could add
    bfloat16: bool  # whether every GPU has it
    autoscales: bool = False
    unusable_gpus: tuple[str, ...] = ()  # by name
    smallest_gpu: float = 0  # its bytes, where they are known

    @property
    def has_gpus(self) -> bool:
        return any(node.gpus for node in self.nodes)

    def gpu_warnings(self) -> list[str]:
        if not self.unusable_gpus:
            return []
        return [
            f"This build of torch has no kernels for {', '.join(self.unusable_gpus)}, so no GPU "
            "here is used. Install a build that has them, or leave such GPUs out of "
            "CUDA_VISIBLE_DEVICES."
        ]

    def slots(self, job: Job) -> int:
        """How many such jobs run at once."""
        per_gpu = int(1 / job.gpus) if 0 < job.gpus < 1 else 1 / (job.gpus or 1)
        return sum(
            int(
                min(node.cpus / job.cpus, node.gpus * per_gpu if job.gpus else node.cpus / job.cpus)
            )
            for node in self.nodes
        )

    def room(self, need: Footprint) -> float:
        """How many such trials the memory holds at once."""
        room = 0
        for node in (node for node in self.nodes if node.cpus and 0 < need.memory <= node.memory):
            on_gpus = node.gpus * (node.gpu_memory // need.gpu_memory) if need.gpu_memory else 1e9
            room += int(min(max((node.memory - DRIVER) / need.memory, 1), on_gpus))
        return room or math.inf

    def shortfall(self, need: Footprint) -> str | None:
        """Why no node can hold it, if none can."""
        on_gpus = [node.gpu_memory for node in self.nodes if node.gpus]
        limits = {
            "memory": (need.memory, max(node.memory for node in self.nodes)),
            "a GPU's memory": (need.gpu_memory, max(on_gpus, default=Node.gpu_memory)),
        }
        for noun, (needed, most) in limits.items():
            if math.isinf(needed):
                return "has too many layers or weights to be built"
            if needed > most:
                return f"needs about {gigabytes(needed)} of {noun}, and there are {gigabytes(most)}"
        return None

    def check_fits(self, job: Job) -> None:
        free = [[node.cpus, node.gpus] for node in self.nodes]
        for cpus, gpus in job.bundles:
            fitting = [room for room in free if room[0] >= cpus - 1e-9 and room[1] >= gpus - 1e-9]
            if not fitting:
                wanted = " plus ".join(f"{c:g} CPUs and {g:g} GPUs" for c, g in job.bundles)
                sizes = dict.fromkeys(f"{n.cpus:g} CPUs and {n.gpus:g} GPUs" for n in self.nodes)
                raise InputError(
                    f"A {job.spec.role} asks for {wanted}, and no node can meet that: they have "
                    f"{'; '.join(sizes)}. Lower `resources`, or on a cluster that will grow, set "
                    "resources.autoscale: true."
                )
            room = min(fitting, key=lambda room: room[::-1])
            room[:] = room[0] - cpus, room[1] - gpus


def usable_gpus() -> int:
    """Zero if torch cannot run on one of them: a trial could be given any."""
    # The bare count includes GPUs whose driver is too old for this torch.
    is_usable = torch.cuda.is_available() and not gpus_without_kernels()
    return torch.cuda.device_count() if is_usable else 0


def gpus_without_kernels() -> list[str]:
    """The GPUs that this build of torch was not compiled for. It only warns, and fails later."""
    if not torch.cuda.is_available():
        return []
    # AMD's architectures have other names, and torch does not judge those either.
    built = re.findall(r"(sm|compute)_(\d+)(\d)", " ".join(torch.cuda.get_arch_list()))

    def has_kernels(major: int, minor: int) -> bool:
        # A binary runs within its major version, and `compute` code is compiled for any later GPU.
        return any(
            (int(high), int(low)) <= (major, minor) and (form == "compute" or int(high) == major)
            for form, high, low in built
        )

    devices = range(torch.cuda.device_count() if built else 0)
    lacking = (d for d in devices if not has_kernels(*torch.cuda.get_device_capability(d)))
    return list(dict.fromkeys(map(torch.cuda.get_device_name, lacking)))


def gpus_have_bfloat16() -> bool:
    devices = range(usable_gpus())
    return bool(devices) and all(torch.cuda.get_device_capability(d)[0] >= 8 for d in devices)


def cpu_has_bfloat16() -> bool:
    capabilities = torch.cpu.get_capabilities()
    return any(capabilities.get(name) for name in ("avx512_bf16", "amx_bf16", "bf16"))


def usable_memory() -> int:
    """The machine's, or less under `ulimit -v` or the control group of a container or of Slurm."""
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    limits.append(resource.getrlimit(resource.RLIMIT_AS)[0])
    groups = Path("/proc/self/cgroup")
    for line in groups.read_text().splitlines() if groups.exists() else ():
        _, controllers, name = line.split(":", 2)
        group = Path("/sys/fs/cgroup", controllers, name.lstrip("/"))
        file = "memory.limit_in_bytes" if controllers else "memory.max"
        for folder in (group, *group.parents):
            with contextlib.suppress(OSError, ValueError):  # no limit here
                limits.append(int((folder / file).read_text()))
    return min(limit for limit in limits if limit > 0)


def gigabytes(size: float) -> str:
    return f"{size / 1e9:,.1f} GB"


def smallest_gpu() -> float:
    """Its bytes, or 0 if there is none."""
    devices = range(usable_gpus() if torch.cuda.is_available() else 0)
    return min((torch.cuda.get_device_properties(d).total_memory for d in devices), default=0)


def this_machine() -> Hardware:
    size, unusable = smallest_gpu(), tuple(gpus_without_kernels())
    node = Node(usable_cpus(), usable_gpus(), usable_memory(), size or Node.gpu_memory)
    return Hardware([node], gpus_have_bfloat16(), unusable_gpus=unusable, smallest_gpu=size)
