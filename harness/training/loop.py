"""The training loop, for every method and every preparation."""

import math
from collections.abc import Iterator
from itertools import islice
from typing import Any

import torch
from torch import Tensor

from dgbench.harness.core.matches import MatchTable
from dgbench.harness.core.method import Method, Network
from dgbench.harness.core.records import TrialRecord
from dgbench.harness.core.settings import Augmentation
from dgbench.harness.training.averaging import WeightAverage, batch_norms
from dgbench.harness.training.batches import Batches
from dgbench.harness.training.evaluation import Diverged, Evaluator, diagnose
from dgbench.harness.training.task import SourceTask

NORM_BATCHES = 50  # that an averaged network's batch norms are measured on


class Loop:
    """Trains a method, and writes what it measures into the record."""

    def __init__(
        self,
        method: Method,
        task: SourceTask,
        evaluator: Evaluator,
        augmentation: Augmentation,
        record: TrialRecord,
    ) -> None:
        self.method = method
        self.task = task
        self.evaluator = evaluator
        self.augmentation = augmentation
        self.record = record
        self.batches = Batches(task, augmentation)
        self.kept_weights: dict[str, Tensor] = {}
        self.loss_sum = torch.zeros((), device=task.device)
        self.average = None

        method.to(task.device).train()
        if task.training.freeze_batch_norm:
            for norm in batch_norms(method.network):
                norm.eval()
        claimed = {id(p) for o in task.optimizers for g in o.param_groups for p in g["params"]}
        unclaimed = [p for p in method.parameters() if p.requires_grad and id(p) not in claimed]
        if unclaimed and task.steps:
            method.optimizer = task.optimizer(unclaimed)
        if task.training.weight_averaging:
            start = int(task.training.averaging_start * task.steps)
            self.average = WeightAverage(method.network, start)
        if task.training.compile:
            torch.compiler.reset()  # a reused worker would otherwise reach the recompile limit
            method.network.features.compile()

    def run(self) -> Iterator[bool]:
        """Train to the end of the budget, and leave the kept weights in the network.

        Yields after each step, when `state_dict` is whole: whether that step was evaluated.
        """
        method, task, cost = self.method, self.task, self.record.cost
        evaluations = task.evaluation_steps()
        while task.step < task.steps:
            epoch, skip = divmod(task.step, task.steps_per_epoch)
            if epoch and not skip:
                method.between_epochs(epoch)
            batches = self.batches.of_epoch(epoch, method.batches, method.matches, skip)
            for batch in islice(batches, task.steps - task.step):
                self.loss_sum += method.step(batch).detach()
                task.step += 1
                cost.examples_seen += len(batch.y) + (
                    len(batch.ordinary.y) if batch.ordinary else 0
                )
                if self.average:
                    self.average.update(task.step)
                if task.step in evaluations:
                    self._evaluate()
                yield task.step in evaluations
        if not task.steps:
            self._evaluate()
        method.network.load_state_dict(self.kept_weights)

    def _evaluate(self) -> None:
        task, history = self.task, self.record.history
        steps = task.step - (history.step[-1] if history.step else 0)
        loss = self.loss_sum.item() / steps if steps else None
        self.loss_sum.zero_()
        if loss is not None and not math.isfinite(loss):
            raise Diverged

        network = self._evaluated_network()
        best = max(history.score, default=-math.inf)
        if self.record.spec.role == "preparation":
            score = self.method.score()
            improved = score >= best
        else:
            for metric, part, values in self.evaluator.measure(network):
                curves = history.metrics.setdefault(metric, {}).setdefault(part, {})
                for domain, value in values.items():
                    curves.setdefault(domain, []).append(value)
                if (metric, part) == (task.training.validation_metric, "validation"):
                    score = self.evaluator.score(values)
            improved = score > best
        for name, figure in diagnose(network, task, self.record.spec.diagnostics).items():
            history.diagnostics.setdefault(name, []).append(figure)

        if improved:
            self.record.kept = len(history.step)
            self.kept_weights = {key: t.clone() for key, t in network.state_dict().items()}
        history.step.append(task.step)
        history.epoch.append(task.step / task.steps_per_epoch)
        history.loss.append(loss)
        history.score.append(score)

    def _evaluated_network(self) -> Network:
        if self.average is None or self.task.step <= self.average.start:
            return self.method.network
        # Batches of their own, so that averaging leaves the course of training as it was.
        batches = Batches(self.task, self.augmentation, "norms").of_epoch(0)
        return self.average.refresh(batch.x for batch in islice(batches, NORM_BATCHES))

    def state_dict(self) -> dict[str, Any]:
        task, matches = self.task, self.method.matches
        return {
            "step": task.step,
            "method": self.method.state_dict(),
            "optimizers": [optimizer.state_dict() for optimizer in task.optimizers],
            "matches": matches and {k: torch.tensor(v) for k, v in matches.arrays().items()},
            "average": self.average and self.average.network.state_dict(),
            "kept_weights": self.kept_weights,
            "loss_sum": self.loss_sum,
            "augmentation_rng": self.batches.generator.get_state(),
            "cpu_rng": torch.get_rng_state(),
            "gpu_rng": torch.cuda.get_rng_state() if task.device.type == "cuda" else None,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.task.step = state["step"]
        self.method.load_state_dict(state["method"])
        for optimizer, saved in zip(self.task.optimizers, state["optimizers"], strict=True):
            optimizer.load_state_dict(saved)
        if state["matches"]:
            self.method.matches = MatchTable(**{k: v.numpy() for k, v in state["matches"].items()})
        if self.average:
            self.average.network.load_state_dict(state["average"])
        self.kept_weights = state["kept_weights"]
        self.loss_sum.copy_(state["loss_sum"])
        self.batches.generator.set_state(state["augmentation_rng"])
        torch.set_rng_state(state["cpu_rng"])
        if state["gpu_rng"] is not None and self.task.device.type == "cuda":
            torch.cuda.set_rng_state(state["gpu_rng"])
