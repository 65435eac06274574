"""The device that a job runs on, and torch's switches for the length of a trial."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import torch
from torch import Tensor

from dgbench.harness.core.errors import InputError


def device_for(gpus: float) -> torch.device:
    """Never the CPU in place of a GPU that was asked for."""
    if not gpus:
        return torch.device("cpu")
    device = torch.accelerator.current_accelerator(check_available=True)
    if device is None:
        raise InputError(
            "This asks for a GPU, and torch finds none that it can use. Check the NVIDIA driver "
            "and that torch was built for it, or set resources.gpus: 0."
        )
    return device


def device_name(device: torch.device) -> str:
    return "cpu" if device.type == "cpu" else str(torch.get_device_module(device).get_device_name())


def pinned(tensor: Tensor, device: torch.device) -> Tensor:
    """From any other memory, a copy to a GPU may first wait for the work that is queued there."""
    return tensor.pin_memory() if device.type == "cuda" else tensor


def send(tensor: Tensor, device: torch.device) -> Tensor:
    return pinned(tensor, device).to(device, non_blocking=True)


@contextmanager
def torch_switches(
    threads: int, deterministic: bool = False, precision: str = "float32"
) -> Iterator[None]:
    """They are global, so the caller's own are put back."""
    cudnn = torch.backends.cudnn
    switches = [
        (cudnn, "benchmark", not deterministic),
        (cudnn, "deterministic", deterministic),
        # Left to itself, cuDNN rounds float32 to TF32's ten bits.
        (cudnn, "allow_tf32", precision == "tf32"),
        (torch.backends.cuda.matmul, "allow_tf32", precision == "tf32"),
    ]
    with ExitStack() as undo:
        for owner, name, value in switches:
            undo.callback(setattr, owner, name, getattr(owner, name))
            setattr(owner, name, value)
        undo.callback(torch.set_num_threads, torch.get_num_threads())
        torch.set_num_threads(threads)
        if deterministic and not torch.are_deterministic_algorithms_enabled():
            os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
            undo.callback(torch.use_deterministic_algorithms, False)
            torch.use_deterministic_algorithms(True)
        yield
