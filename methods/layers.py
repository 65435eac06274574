"""Small networks that several methods build, and the parts of a head."""

from collections.abc import Callable
from itertools import pairwise

from torch import nn


def perceptron(
    *sizes: int, activation: Callable[[], nn.Module] = nn.ReLU, dropout: float = 0.0
) -> nn.Sequential:
    """Linear layers from each size to the next, with nothing after the last."""
    layers = nn.Sequential()
    for pair in pairwise(sizes[:-1]):
        layers.extend([nn.Linear(*pair), activation(), *([nn.Dropout(dropout)] if dropout else [])])
    return layers.append(nn.Linear(sizes[-2], sizes[-1]))


def split_head(head: nn.Module) -> tuple[nn.Sequential, nn.Module]:
    """Its hidden layers, which may be none, and its last one."""
    *hidden, last = head if isinstance(head, nn.Sequential) else [head]
    return nn.Sequential(*hidden), last
