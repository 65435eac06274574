"""`train.head_first`: for a share of the budget, only the head trains."""

from dgbench.harness.core.method import Network
from dgbench.harness.training.batch_norms import batch_norms
from dgbench.harness.training.loop import Callback, Loop


class HeadFirst(Callback):
    def __init__(self, network: Network, steps: float) -> None:
        self.steps = steps
        self._weights = [weight for weight in network.features.parameters() if weight.requires_grad]
        self._norms = [norm for norm in batch_norms(network.features) if norm.training]
        self._trunk_trains = True

    def before_step(self, loop: Loop) -> None:
        self._let_trunk_train(loop.task.step >= self.steps)

    def after_training(self, loop: Loop) -> None:
        self._let_trunk_train(True)

    def _let_trunk_train(self, trains: bool) -> None:
        if trains != self._trunk_trains:
            self._trunk_trains = trains
            for weight in self._weights:
                weight.requires_grad_(trains)
            for norm in self._norms:
                norm.train(trains)
