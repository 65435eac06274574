"""Empirical risk minimisation."""

from torch import Tensor

from dgbench.harness.core import Batch, Method, Needs, register_method


@register_method("erm")
class ERM(Method):
    """The mean loss over all source domains."""

    needs = Needs(tasks=("classification", "regression"))

    def loss(self, batch: Batch) -> Tensor:
        return self.task.loss(self.network(batch.x), batch.y).mean()
