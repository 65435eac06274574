"""The training loop, for every method and every preparation."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

import torch
from torch import Tensor

from dgbench.harness.core.errors import EndsInWarmup
from dgbench.harness.core.matches import MatchTable
from dgbench.harness.core.method import Batch, FinishedTrial, Method, Network, overrides
from dgbench.harness.core.records import TrialRecord
from dgbench.harness.core.trial import Trial
from dgbench.harness.training.batch_norms import batch_norms
from dgbench.harness.training.batches import Batches
from dgbench.harness.training.evaluation import Diverged, Evaluator, OwnScorer
from dgbench.harness.training.optimizers import set_rate
from dgbench.harness.training.task import SourceTask


class Callback:
    """The hooks are in the order in which the loop calls them."""

    def before_step(self, loop: "Loop") -> None: ...

    def after_step(self, loop: "Loop") -> None: ...

    def network_to_evaluate(self, loop: "Loop") -> Network | None:
        """One that takes the place of the method's."""
        return None

    def on_evaluation(self, loop: "Loop", network: Network) -> None: ...

    def between_steps(self, loop: "Loop") -> None:
        """Only here is the loop's `state_dict` whole."""

    def after_training(self, loop: "Loop") -> None: ...

    def state_dict(self) -> dict[str, Any]:
        """Its keys join the loop's own."""
        return {}

    def load_state_dict(self, state: dict[str, Any]) -> None: ...


@dataclass(eq=False)
class Loop:
    """Trains, fits or merges a method's network, and writes what it measures into the record."""

    trial: Trial
    method: Method
    task: SourceTask
    scorer: Evaluator | OwnScorer
    record: TrialRecord
    members: list[FinishedTrial]  # that it merges, the best first

    def __post_init__(self) -> None:
        trial, method, task = self.trial, self.method, self.task
        self.callbacks: list[Callback] = []
        self.batches = Batches(task)
        self.kept_weights: dict[str, Tensor] = {}
        self.loss_sum = torch.zeros((), device=task.device)
        # What builds on the weights is better served by more training than by the first of equals.
        self._later_wins_ties = trial.scores_itself or overrides(trial.method, "after_training")

        method.to(task.device).train()
        if trial.train.freeze_batch_norm:
            for norm in batch_norms(method.network):
                norm.eval()
        claimed = {id(p) for o in task.optimizers for g in o.param_groups for p in g["params"]}
        unclaimed = [p for p in method.parameters() if p.requires_grad and id(p) not in claimed]
        if unclaimed and task.steps:
            method.optimizer = task.optimizer(unclaimed)
        self.warmup = self.record.steps_before_penalty = trial.warmup(method)
        if self.warmup >= task.steps > 0:
            raise EndsInWarmup(trial.spec.method.name, self.warmup, task.steps)

    def run(self) -> Iterator[bool]:
        """Leaves the kept weights in the network. Yields as `train` does."""
        trial, method = self.trial, self.method
        if trial.takes_steps:
            yield from self.train()
            method.network.load_state_dict(self.kept_weights)
            if not (overrides(trial.method, "after_training") or trial.dense_averaging):
                return
        if self.members:
            method.merge_trials(self.members)
        else:
            method.after_training()
        # What they leave is kept, however an earlier evaluation scored.
        self.record.history.choosable_from = len(self.record.history.step)
        self.evaluate(method.network)

    def train(self) -> Iterator[bool]:
        """To the end of the budget. Yields after each step whether it was evaluated."""
        method, task = self.method, self.task
        while task.step < task.steps:
            epoch, skip = divmod(task.step, task.steps_per_epoch)
            if epoch and not skip:
                method.between_epochs(epoch)
            batches = self.batches.of_epoch(epoch, method.batches, method.matches, skip)
            for batch in islice(batches, task.steps - task.step):
                self.step(batch)
                if evaluated := task.is_evaluated():
                    offered = (callback.network_to_evaluate(self) for callback in self.callbacks)
                    self.evaluate(next(filter(None, offered), None) or method.network_to_evaluate())
                for callback in self.callbacks:
                    callback.between_steps(self)
                yield evaluated
        for callback in self.callbacks:
            callback.after_training(self)

    def step(self, batch: Batch) -> None:
        task, train = self.task, self.trial.train
        for callback in self.callbacks:
            callback.before_step(self)
        if train.warmup or train.schedule != "constant":  # or a method's own rates stand
            for optimizer in task.optimizers:
                set_rate(optimizer, task.rate_share)
        self.loss_sum += self.method.step(batch).detach()
        task.step += 1
        self.record.cost.examples_seen += len(batch.y)
        if batch.ordinary:
            self.record.cost.examples_seen += len(batch.ordinary.y)
        for callback in self.callbacks:
            callback.after_step(self)

    def evaluate(self, network: Network) -> None:
        """Add a point to every curve, and keep the weights if they are the best so far."""
        task, history = self.task, self.record.history
        self._note_losses()
        score = self.scorer.score(network)
        for callback in self.callbacks:
            callback.on_evaluation(self, network)

        best = max(history.score[history.choosable_from :], default=-math.inf)
        if 0 < task.step <= self.warmup:
            history.choosable_from = len(history.step) + 1
        elif score > best or (score == best and self._later_wins_ties):
            self.record.kept = len(history.step)
            self.scorer.keep()
            self.keep_weights(network)
        history.step.append(task.step)
        history.epoch.append(task.step / task.steps_per_epoch)
        history.score.append(score)

    def keep_weights(self, network: Network) -> None:
        self.kept_weights = {key: tensor.clone() for key, tensor in network.state_dict().items()}

    def _note_losses(self) -> None:
        task, history = self.task, self.record.history
        steps = task.step - (history.step[-1] if history.step else 0)
        loss = self.loss_sum.item() / steps if steps else None
        self.loss_sum.zero_()
        if loss is not None and not math.isfinite(loss):
            raise Diverged
        history.loss.append(loss)
        means = {name: total.item() / count for name, (total, count) in task.terms.items()}
        task.terms.clear()
        for name in {**history.terms, **means}:
            history.extend(history.terms, name, means.get(name))

    def state_dict(self) -> dict[str, Any]:
        task, matches = self.task, self.method.matches
        on_cpu = task.device.type == "cpu"
        return {
            "step": task.step,
            "method": self.method.state_dict(),
            "optimizers": [optimizer.state_dict() for optimizer in task.optimizers],
            "matches": matches and {k: torch.tensor(v) for k, v in matches.arrays().items()},
            "kept_weights": self.kept_weights,
            "loss_sum": self.loss_sum,
            "terms": task.terms,
            "notes": self.method.notes,
            "augmentation_rng": self.batches.generator.get_state(),
            "cpu_rng": torch.get_rng_state(),
            "gpu_rng": None if on_cpu else torch.get_device_module(task.device).get_rng_state(),
            **{k: v for callback in self.callbacks for k, v in callback.state_dict().items()},
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        task = self.task
        task.step = state["step"]
        self.method.load_state_dict(state["method"])
        for optimizer, saved in zip(task.optimizers, state["optimizers"], strict=True):
            optimizer.load_state_dict(saved)
        if state["matches"]:
            self.method.matches = MatchTable(**{k: v.numpy() for k, v in state["matches"].items()})
        self.kept_weights = state["kept_weights"]
        self.loss_sum.copy_(state["loss_sum"])
        for name, (total, count) in state.get("terms", {}).items():
            task.terms[name] = total.to(task.device), count
        self.method.notes = state.get("notes", self.method.notes)
        self.batches.generator.set_state(state["augmentation_rng"])
        torch.set_rng_state(state["cpu_rng"])
        if state["gpu_rng"] is not None and task.device.type != "cpu":
            torch.get_device_module(task.device).set_rng_state(state["gpu_rng"])
        for callback in self.callbacks:
            callback.load_state_dict(state)
