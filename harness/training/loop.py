"""The training loop, for every method and every preparation."""

import math
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

import torch
from torch import Tensor

from dgbench.harness.backbones.networks import load_trained_state, trained_state
from dgbench.harness.core.errors import InputError
from dgbench.harness.core.matches import MatchTable
from dgbench.harness.core.method import Batch, FinishedTrial, Method, Network
from dgbench.harness.core.records import TrialRecord
from dgbench.harness.core.registry import PREPARATIONS
from dgbench.harness.core.settings import Augmentation
from dgbench.harness.training.averaging import WeightAverage, batch_norms
from dgbench.harness.training.batches import Batches
from dgbench.harness.training.dense_averaging import ValleyAverage
from dgbench.harness.training.diagnostics import diagnose
from dgbench.harness.training.evaluation import Diverged, Evaluation, Evaluator
from dgbench.harness.training.optimizers import set_rate
from dgbench.harness.training.task import SourceTask
from dgbench.harness.training.warmup import ends_in_warmup, warmup_steps


class Loop:
    """Trains a method, and writes what it measures into the record."""

    def __init__(
        self,
        method: Method,
        task: SourceTask,
        evaluator: Evaluator,
        augmentation: Augmentation,
        record: TrialRecord,
        members: Sequence[FinishedTrial] = (),
    ) -> None:
        self.method = method
        self.task = task
        self.evaluator = evaluator
        self.augmentation = augmentation
        self.record = record
        self.members = members
        self.batches = Batches(task, augmentation)
        self.kept_weights: dict[str, Tensor] = {}
        self.kept_evaluation: Evaluation | None = None  # None after resuming, until a better one
        self.loss_sum = torch.zeros((), device=task.device)
        self.average: WeightAverage | None = None
        self.valley: ValleyAverage | None = None
        spec = record.spec
        self.scores_itself = spec.role == "preparation" and spec.method.name in PREPARATIONS.names()

        method.to(task.device).train()
        if task.training.freeze_batch_norm:
            for norm in batch_norms(method.network):
                norm.eval()
        claimed = {id(p) for o in task.optimizers for g in o.param_groups for p in g["params"]}
        unclaimed = [p for p in method.parameters() if p.requires_grad and id(p) not in claimed]
        if unclaimed and task.steps:
            method.optimizer = task.optimizer(unclaimed)
        self.warmup = record.steps_before_penalty = (
            0 if self.scores_itself else warmup_steps(method, task.training)
        )
        if self.warmup >= task.steps > 0:
            reason, fix = ends_in_warmup(self.warmup, task.steps)
            raise InputError(f"Method '{spec.method.name}' {reason}. {fix}")
        if task.training.weight_averaging and task.steps:
            start = max(int(task.training.averaging_start * task.steps), self.warmup)
            self.average = WeightAverage(method.network, start)
        # A preparation of its own may have no validation loss.
        if (dense := task.training.dense_averaging) and task.steps and not self.scores_itself:
            self.valley = ValleyAverage(
                method.network.parameters(), dense, task.steps - self.warmup
            )
        if task.training.compile and task.steps:
            torch.compiler.reset()  # a reused worker would otherwise reach the recompile limit
            method.network.features.compile()
        features = method.network.features
        self._trunk_weights = [weight for weight in features.parameters() if weight.requires_grad]
        self._trunk_norms = [norm for norm in batch_norms(features) if norm.training]
        self._trunk_trains = True
        # The loss of a preparation of its own may never reach the head.
        self._head_steps = 0 if self.scores_itself else task.training.head_first * task.steps

    def run(self) -> Iterator[bool]:
        """Train to the end of the budget, and leave the kept weights in the network.

        Yields after each step, when `state_dict` is whole: whether that step was evaluated.
        """
        method, task = self.method, self.task
        if not self.scores_itself:
            task.validation_set.check_defined()
        while task.step < task.steps:
            epoch, skip = divmod(task.step, task.steps_per_epoch)
            if epoch and not skip:
                method.between_epochs(epoch)
            batches = self.batches.of_epoch(epoch, method.batches, method.matches, skip)
            for batch in islice(batches, task.steps - task.step):
                self._step(batch)
                if evaluated := task.is_evaluated():
                    self._evaluate(self._evaluated_network())
                yield evaluated
        self._let_trunk_train(True)
        if self.valley:
            method.notes += self.valley.finish()
            task.measure_batch_norms(method.network)
        elif task.steps:
            load_trained_state(method.network, self.kept_weights)
        if self.valley or method.defines("after_training") or not task.steps:
            self._last_stage()

    def _step(self, batch: Batch) -> None:
        task, training = self.task, self.task.training
        self._let_trunk_train(task.step >= self._head_steps)
        if training.warmup or training.schedule != "constant":  # or a method's own rates stand
            for optimizer in task.optimizers:
                set_rate(optimizer, task.rate_share)
        self.loss_sum += self.method.step(batch).detach()
        task.step += 1
        self.record.cost.examples_seen += len(batch.y)
        if batch.ordinary:
            self.record.cost.examples_seen += len(batch.ordinary.y)
        if self.average:
            self.average.update(task.step)
        if self.valley and (active := task.step - self.warmup) > 0:
            self.valley.update(active, lambda: task.validation_loss(self.method.network))

    def _let_trunk_train(self, trains: bool) -> None:
        if trains != self._trunk_trains:
            self._trunk_trains = trains
            for weight in self._trunk_weights:
                weight.requires_grad_(trains)
            for norm in self._trunk_norms:
                norm.train(trains)

    def _last_stage(self) -> None:
        """What the method makes here is kept, however an earlier checkpoint scored."""
        if self.members:
            self.method.merge_trials(self.members)
        else:
            self.method.after_training()
        self.record.history.choosable_from = len(self.record.history.step)
        self._evaluate(self.method.network)

    def _evaluate(self, network: Network) -> None:
        task, history = self.task, self.record.history
        self._note_losses()
        best = max(history.score[history.choosable_from :], default=-math.inf)
        if self.scores_itself:
            evaluation, score = None, self.method.score()
            improved = score >= best
        else:
            evaluation = self.evaluator.predict(network)
            self.evaluator.note(evaluation, history)
            score = task.validation_set.score(evaluation["validation"])
            # A last stage is better served by more training than by the first of equal scores.
            improved = score >= best if self.method.defines("after_training") else score > best
        for name, figure in diagnose(network, task, self.record.spec.diagnostics).items():
            history.extend(history.diagnostics, name, figure)

        if 0 < task.step <= self.warmup:
            history.choosable_from = len(history.step) + 1
        elif improved:
            self.record.kept, self.kept_evaluation = len(history.step), evaluation
            self.kept_weights = {key: t.clone() for key, t in trained_state(network).items()}
        history.step.append(task.step)
        history.epoch.append(task.step / task.steps_per_epoch)
        history.score.append(score)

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

    def _evaluated_network(self) -> Network:
        if self.average is None or self.task.step <= self.average.start:
            return self.method.network_to_evaluate()
        return self.average.refresh(self.task)

    def state_dict(self) -> dict[str, Any]:
        task, matches = self.task, self.method.matches
        on_cpu = task.device.type == "cpu"
        return {
            "step": task.step,
            "method": self.method.state_dict(),
            "optimizers": [optimizer.state_dict() for optimizer in task.optimizers],
            "matches": matches and {k: torch.tensor(v) for k, v in matches.arrays().items()},
            "average": self.average and self.average.network.state_dict(),
            "valley": self.valley and self.valley.state_dict(),
            "kept_weights": self.kept_weights,
            "loss_sum": self.loss_sum,
            "terms": task.terms,
            "notes": self.method.notes,
            "augmentation_rng": self.batches.generator.get_state(),
            "cpu_rng": torch.get_rng_state(),
            "gpu_rng": None if on_cpu else torch.get_device_module(task.device).get_rng_state(),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        task = self.task
        task.step = state["step"]
        self.method.load_state_dict(state["method"])
        for optimizer, saved in zip(task.optimizers, state["optimizers"], strict=True):
            optimizer.load_state_dict(saved)
        if state["matches"]:
            self.method.matches = MatchTable(**{k: v.numpy() for k, v in state["matches"].items()})
        if self.average:
            self.average.network.load_state_dict(state["average"])
        if self.valley:
            self.valley.load_state_dict(state["valley"])
        self.kept_weights = state["kept_weights"]
        self.loss_sum.copy_(state["loss_sum"])
        for name, (total, count) in state.get("terms", {}).items():
            task.terms[name] = total.to(task.device), count
        self.method.notes = state.get("notes", self.method.notes)
        self.batches.generator.set_state(state["augmentation_rng"])
        torch.set_rng_state(state["cpu_rng"])
        if state["gpu_rng"] is not None and task.device.type != "cpu":
            torch.get_device_module(task.device).set_rng_state(state["gpu_rng"])
