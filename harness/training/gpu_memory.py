"""Holds a trial that dgbench packed on a GPU to its share, so that it cannot starve the others."""

import torch

from dgbench.harness.core.jobs import Job

CONTEXT = 1e9  # bytes that each process takes outside torch's allocator, with cuDNN and cuBLAS


def keep_to_share(job: Job) -> None:
    """It lasts for the process, which Ray reuses only for jobs with the same share."""
    if job.packed and torch.cuda.is_available():
        total = torch.cuda.get_device_properties().total_memory
        torch.cuda.set_per_process_memory_fraction(max(job.gpus - CONTEXT / total, 0.0))
