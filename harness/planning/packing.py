"""How many trials share a GPU, and how many cores feed each, where the study does not say."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from dgbench.harness.core.jobs import Job
from dgbench.harness.core.records import Failure
from dgbench.harness.planning.hardware import Footprint, Hardware
from dgbench.harness.planning.plan import CellPlan
from dgbench.harness.training.gpu_memory import CONTEXT

MOST_ON_A_GPU = 8  # they take turns on it, so more would only start more processes
MOST_CORES = 8  # of a trial, to decode its images
HEADROOM = 2  # for inputs that stay on the GPU, cuDNN's workspace and what a loss adds
# Short of memory, CUDA's libraries fail under many names. So does a GPU in exclusive mode.
CROWDED = re.compile(r"out of memory|cuda|cudnn|cublas|cusolver|find an engine", re.IGNORECASE)


@dataclass
class Packing:
    """All jobs get the same share, since Ray reuses a worker only for an identical request."""

    per_gpu: int = 1
    cores: int = 0  # for each GPU, which its jobs divide. With none, a job keeps its own
    _alone: dict[str, int] = field(default_factory=dict)  # jobs that failed as one of so many

    def place(self, job: Job) -> Job:
        if not job.gpus:
            return job
        if self.per_gpu > 1 and job.spec.id not in self._alone:
            # Ray counts in ten-thousandths, and six of 0.1667 would not fit.
            job = replace(job, gpus=10_000 // self.per_gpu / 10_000, packed=True)
        cores = self.cores // max(int(1 / job.gpus), 1)
        return replace(job, cpus=max(job.cpus, min(cores, MOST_CORES)))

    def gives_more_room(self, job: Job, failure: Failure, is_last_attempt: bool) -> bool:
        """Whether sharing may be to blame. If so, the job gets a whole GPU from now on."""
        # A process that the system ends for want of memory looks like a lost node.
        lacked_memory = is_last_attempt and "memory" in failure.advice
        if not (job.packed and (lacked_memory or CROWDED.search(failure.message))):
            return False
        self._alone[job.spec.id] = int(1 / job.gpus)
        return True

    def note_success(self, job: Job) -> None:
        """A job that only runs alone shows the shares to be too small. One that fails does not."""
        if crowd := self._alone.pop(job.spec.id, 0):
            self.per_gpu = min(self.per_gpu, crowd // 2)


def plan_packing(
    cells: Sequence[CellPlan], hardware: Hardware, need: Footprint, at_once: int | None
) -> Packing:
    """`need` is the largest trial's. `at_once` trials could start together: None without Ray."""
    cells = [cell for cell in cells if cell.gpus]
    requests = [cell.study.config.resources for cell in cells]
    nodes = [node for node in hardware.nodes if node.gpus and node.cpus]
    # Nodes that are yet to come, or actors that are reserved beside a trial, may leave no room.
    if not (cells and nodes) or any(r.autoscale or r.bank.cpus or r.bank.gpus for r in requests):
        return Packing()
    if at_once is None:
        nodes, at_once = [replace(nodes[0], gpus=1)], 1
    gpus = sum(node.gpus for node in nodes)
    cores = min(node.cpus / node.gpus for node in nodes)
    # cuDNN chooses among its algorithms by the memory that is free.
    is_exact = any(draw.trial.train.get("deterministic") for c in cells for draw in c.draws)
    limits = (
        MOST_ON_A_GPU if not is_exact and all(r.gpus is None for r in requests) else 1,
        hardware.smallest_gpu / (CONTEXT + HEADROOM * need.gpu_memory),
        # Ray fills one GPU before the next, so past any of these some would stand idle.
        cores / max(request.cpus for request in requests),
        hardware.room(need) / gpus,
        math.ceil(at_once / gpus),
    )
    decodes = any(
        cell.maker.scenario.kind == "images" and not draw.trial.backbone.get("frozen")
        for cell in cells
        for draw in cell.draws[:1]
    )
    takes_cores = decodes and not any("cpus" in r.model_fields_set for r in requests)
    return Packing(max(int(min(limits)), 1), int(cores) if takes_cores else 0)
