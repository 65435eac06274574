"""Group distributionally robust optimisation (Sagawa, Koh, Hashimoto and Liang, 2019)."""

from typing import Any, Literal

import torch
from torch import Tensor

from dgbench.harness.core import Batch, Method, Needs, register_method, setting
from dgbench.harness.core.settings import TaskKind


@register_method("groupdro")
class GroupDRO(Method):
    """Shifts weight towards the groups with the highest loss."""

    class Settings(Method.Settings):
        step_size: float = setting(0.01, ge=0, search={"loguniform": [0.001, 0.1]})
        groups: Literal["auto", "domain", "domain_and_label"] = "auto"

    settings: Settings
    disclosures = ("group_labels",)
    log_weights: Tensor  # as logarithms, so that a group's weight can return from near zero

    @classmethod
    def needs(cls, settings: Any) -> Needs:
        if settings.groups == "domain_and_label":
            return Needs()
        tasks: tuple[TaskKind, ...] = "classification", "regression"
        return Needs(sources=2, domains_per_batch=0, mixes_domains=True, tasks=tasks)

    def setup(self) -> None:
        groups = self.settings.groups
        self.by_label = self.task.grouped if groups == "auto" else groups == "domain_and_label"
        self.by_label &= not self.task.regression
        n_groups = self.task.n_domains * (self.task.n_classes if self.by_label else 1)
        self.register_buffer("log_weights", torch.zeros(n_groups).log_softmax(0))

    def loss(self, batch: Batch) -> Tensor:
        losses = self.task.loss(self.network(batch.x), batch.y)
        group = batch.domain * self.task.n_classes + batch.y if self.by_label else batch.domain
        listed, first = self.listed_groups(group)
        once = first == torch.arange(len(listed), device=group.device)
        members = ((listed[:, None] == group) & once[:, None]).float()
        sizes = members.sum(1)
        risks = members @ losses / sizes.clamp(min=1)
        self.task.log(risk=losses.mean(), worst_risk=risks.max())

        # Weight moves only among the groups present. To count an absent group's loss as zero
        # would drain the rare groups, which are the ones to protect.
        absent, stored = sizes == 0, self.log_weights[listed]
        before = stored.masked_fill(absent, -torch.inf)
        after = (before + self.settings.step_size * risks.detach()).log_softmax(0)
        self.log_weights[listed] = stored.where(absent, after + before.logsumexp(0))[first]
        return after.exp() @ risks

    def listed_groups(self, group: Tensor) -> tuple[Tensor, Tensor]:
        """A list with all of the batch's groups in it, and the place where each first occurs.

        It is never longer than the batch. `unique` would give the shortest, but waits for a GPU.
        """
        if len(self.log_weights) <= len(group):
            every = torch.arange(len(self.log_weights), device=group.device)
            return every, every
        listed = group.sort().values
        return listed, torch.searchsorted(listed, listed)
