"""Figures of the training examples that a study may ask for at each evaluation."""

from statistics import fmean

import numpy as np
import torch
from torch import nn

from dgbench.harness.core.hashing import random_stream
from dgbench.harness.core.match_tables import has_true_matches, perfect_matches, random_matches
from dgbench.harness.matching.penalties import irm_penalty
from dgbench.harness.training.loop import Callback, Loop
from dgbench.harness.training.task import SourceTask


class Diagnostics(Callback):
    def on_evaluation(self, loop: Loop, network: nn.Module) -> None:
        history = loop.record.history
        for name, figure in diagnose(network, loop.task, loop.trial.spec.diagnostics).items():
            history.extend(history.diagnostics, name, figure)


def diagnose(network: nn.Module, task: SourceTask, names: list[str]) -> dict[str, float | None]:
    """The named diagnostics, over the sources' training examples without augmentation."""
    logits = np.concatenate(list(task.embed(network)))
    labels = task.y
    domains = [task.train.domains == domain for domain in range(task.n_domains)]

    def training_error() -> float | None:
        errors = ((logits[rows].argmax(1) != labels[rows]).mean() for rows in domains)
        return None if task.regression else 100 * fmean(errors)

    def irm() -> float:
        parts = (
            (torch.tensor(logits[None, rows]), torch.tensor(labels[None, rows])) for rows in domains
        )
        return fmean(irm_penalty(*part).item() for part in parts)

    def match_distance() -> float | None:
        rng = random_stream(task.seed, "diagnostics")
        table = (perfect_matches if has_true_matches(task.train) else random_matches)(
            task.train, rng
        )
        cells = table.draw(np.arange(len(table.anchors)), rng)
        present = (cells >= 0)[:, :, None]
        sizes, values = present.sum(1, keepdims=True), np.where(present, logits[cells], 0)
        # Over the pairs of m cells, the squared gaps add up to m times those from their mean.
        from_mean = (values - values.sum(1, float, keepdims=True) / sizes) * present
        pairs = (sizes * (sizes - 1)).sum() / 2
        return float((sizes * from_mean**2).sum() / pairs) if pairs else None

    known = {"training_error": training_error, "irm_penalty": irm, "match_distance": match_distance}
    return {name: known[name]() for name in names}
