"""Empirical risk minimisation."""

from torch import Tensor
from torch.nn import functional as F

from dgbench.harness.core import Batch, Method, register_method


@register_method("erm")
class ERM(Method):
    """Cross-entropy over all source domains."""

    def loss(self, batch: Batch) -> Tensor:
        return F.cross_entropy(self.network(batch.x), batch.y)
