"""Runs one job after another, in this process or inside a Ray Tune trial."""

import contextlib
import errno
import gc
import traceback
from collections.abc import Generator

import torch

from dgbench.harness.core.errors import ChangedInput, InputError
from dgbench.harness.core.jobs import Job, JobOutcome
from dgbench.harness.core.matches import Bank
from dgbench.harness.core.records import Failure
from dgbench.harness.results.store import Store, StoreError, running_file
from dgbench.harness.training.gpu_memory import keep_to_share
from dgbench.harness.training.trial import new_record, run_trial

# Outside its own CUDA allocator, torch raises a plain RuntimeError when memory runs out.
ALLOCATION_FAULTS = ("can't allocate memory", "CUDA error: out of memory", "_STATUS_ALLOC_FAILED")


def work(job: Job, store: Store, bank: Bank) -> Generator[JobOutcome, None, None]:
    """An outcome at each rung, then the final one. A failure is an outcome, not an exception."""
    marker, failure = running_file(job.spec.id), None
    try:
        store.save(marker, new_record(job))
        keep_to_share(job)
        for record in run_trial(job, store, bank):
            if record.state == "running":
                # The driver makes this the final record if the scheduler stops the trial here.
                store.save(marker, record)
            else:
                store.delete(marker)
            yield job.outcome(record)
    except (Exception, SystemExit) as error:
        failure = Failure(
            message=_message(error),
            advice=_advice(error),
            traceback=traceback.format_exc(),
            fatal=isinstance(error, ChangedInput) or _cannot_write(error),
        )
    finally:
        if job.gpus and torch.cuda.is_initialized():
            gc.collect()
            # After a device-side fault every CUDA call raises, and would hide the fault itself.
            with contextlib.suppress(RuntimeError):
                torch.cuda.empty_cache()
    if failure:  # not in `except`, where the traceback keeps the trial's tensors alive
        yield JobOutcome(state="failed", failure=failure)


def _message(error: BaseException) -> str:
    if isinstance(error, SystemExit):
        return f"The trial's code called sys.exit({error.code!r}). Raise an exception instead."
    return (
        str(error)
        if isinstance(error, InputError | StoreError)
        else f"{type(error).__name__}: {error}"
    )


def _cannot_write(error: BaseException) -> bool:
    causes = (cause for cause in (error, error.__cause__) if isinstance(cause, OSError))
    is_full = any(cause.errno in (errno.ENOSPC, errno.EDQUOT) for cause in causes)
    return is_full or isinstance(error, StoreError)


def _advice(error: BaseException) -> str:
    out_of_memory = isinstance(error, MemoryError | torch.OutOfMemoryError)
    if out_of_memory or any(words in str(error) for words in ALLOCATION_FAULTS):
        return (
            "Out of memory. Lower train.batch_size or the image size, or raise resources.gpus or "
            "resources.cpus so that fewer trials share a device."
        )
    if _cannot_write(error):
        return "Free some space or check access to the output folder, then run the study again."
    if "CUDA error" in str(error):
        return (
            "Set CUDA_LAUNCH_BLOCKING=1 to find the line. Under --in-process, the error may be an "
            "earlier trial's: only Ray replaces a process whose GPU has failed."
        )
    return ""
