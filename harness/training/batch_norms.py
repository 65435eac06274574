"""A network's batch norms, and measuring their statistics anew."""

from contextlib import ExitStack
from itertools import islice

from torch import nn
from torch.nn.modules.batchnorm import _BatchNorm

from dgbench.harness.core.batch_mean import batch_means
from dgbench.harness.training.batches import Batches
from dgbench.harness.training.outputs import evaluating
from dgbench.harness.training.task import SourceTask

NORM_BATCHES = 50  # that an averaged network's batch norms are measured on


def batch_norms(module: nn.Module) -> list[_BatchNorm]:
    return [part for part in module.modules() if isinstance(part, _BatchNorm)]


def measure_batch_norms(task: SourceTask, network: nn.Module) -> None:
    """Those that are in training mode. Frozen ones keep their statistics."""
    momenta = {norm: norm.momentum for norm in batch_norms(network) if norm.training}
    if not momenta:
        return
    with evaluating(network):
        for norm in momenta:
            norm.reset_running_stats()
            norm.momentum = None  # an even mean over the batches
            norm.train()
        # Batches of their own, so that averaging leaves the course of training as it was.
        for batch in islice(Batches(task, "norms").of_epoch(0), NORM_BATCHES):
            with ExitStack() as stack:
                for mean in batch_means(network):
                    stack.enter_context(mean.over_each_of(max(batch.n_domains, 1)))
                network(batch.x)
    for norm, momentum in momenta.items():
        norm.momentum = momentum
