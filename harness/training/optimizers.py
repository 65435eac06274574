"""The study's optimiser, and its learning rate at each step."""

import math
from collections.abc import Iterable

import torch
from torch import nn
from torch.optim import Optimizer

from dgbench.harness.core.settings import Training

# Adam asks at each step whether a CUDA graph is being captured. That starts CUDA, and takes
# memory on a GPU that the trial did not reserve. torch has had two names for the question.
CAPTURE_CHECKS = ("_accelerator_graph_capture_health_check", "_cuda_graph_capture_health_check")


class _QuickToClear(Optimizer):
    def zero_grad(self, set_to_none: bool = True) -> None:
        """Without torch's hooks for its compiler and profiler, a twentieth of a small step."""
        if not set_to_none:
            return super().zero_grad(False)
        for group in self.param_groups:
            for weight in group["params"]:
                weight.grad = None


class SGD(_QuickToClear, torch.optim.SGD): ...


class Adam(_QuickToClear, torch.optim.Adam): ...


class AdamW(_QuickToClear, torch.optim.AdamW): ...


def make_optimizer(
    parameters: Iterable[nn.Parameter], train: Training, device: torch.device
) -> Optimizer:
    assert train.lr is not None
    optimizer: Optimizer
    if train.optimizer == "sgd":
        optimizer = SGD(
            parameters,
            train.lr,
            train.momentum,
            weight_decay=train.weight_decay,
            nesterov=train.momentum > 0,
            fused=True,
        )
        optimizer.register_step_pre_hook(lambda own, *_: _start_momentum(own))
    else:
        kind = Adam if train.optimizer == "adam" else AdamW
        optimizer = kind(parameters, train.lr, weight_decay=train.weight_decay, fused=True)
    if device.type == "cpu":
        vars(optimizer).update(dict.fromkeys(CAPTURE_CHECKS, lambda: None))
    for group in optimizer.param_groups:
        group["initial_lr"] = group["lr"]
    return optimizer


def rate_share(train: Training, step: int, steps: int) -> float:
    """The share of the full rate for the step that follows `step` finished ones.

    It depends on the step alone, so a resumed trial and a restarted optimiser need no state.
    """
    warm = math.ceil(train.warmup * steps)
    if step < warm:
        return (step + 1) / warm
    if train.schedule == "constant" or step >= steps:
        return 1.0
    progress = (step - warm) / (steps - warm)
    return 1 - progress if train.schedule == "linear" else (1 + math.cos(math.pi * progress)) / 2


def set_rate(optimizer: Optimizer, share: float) -> None:
    for group in optimizer.param_groups:
        group["lr"] = share * group.setdefault("initial_lr", group["lr"])


def _start_momentum(optimizer: Optimizer) -> None:
    """Fused SGD makes its buffers at its first step only, and fails on a later first gradient."""
    state = optimizer.state
    for group in optimizer.param_groups:
        for weight in group["params"] if group["momentum"] else ():
            if weight not in state and weight.grad is not None:
                state[weight]["momentum_buffer"] = torch.zeros_like(weight)
