"""Forward passes whose gradients can be differentiated again."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.overrides import TorchFunctionMode

from dgbench.harness.core.errors import InputError


class _PlainHardSigmoid(TorchFunctionMode):
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is F.hardsigmoid:
            return F.relu6(args[0] + 3) / 6
        return func(*args, **kwargs or {})


@contextmanager
def twice_differentiable() -> Iterator[None]:
    """Fused attention, compiled code and torch's hard sigmoid have no second derivative."""
    eager = torch.compiler.set_stance("force_eager")
    with sdpa_kernel(SDPBackend.MATH), eager, _PlainHardSigmoid():
        yield


def check_second_derivative(features: nn.Module, batch: Tensor, backbone: str, method: str) -> None:
    weights = [weight for weight in features.parameters() if weight.requires_grad]
    if not weights:
        return
    try:
        with torch.enable_grad():
            with twice_differentiable():
                size = features(batch).square().sum()
            slopes = torch.autograd.grad(size, weights, create_graph=True, materialize_grads=True)
            torch.stack([slope.square().sum() for slope in slopes]).sum().backward()
    except RuntimeError as error:
        raise InputError(
            f"Method '{method}' needs second derivatives, which backbone '{backbone}' lacks "
            f"({str(error).splitlines()[0]}). Freeze the backbone, or remove one of them."
        ) from error
