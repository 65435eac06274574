"""The stages that a trial goes through, and which of them it has."""

from collections.abc import Iterable
from dataclasses import dataclass

import safetensors.torch

from dgbench.harness.core.errors import ChangedInput
from dgbench.harness.core.method import FinishedTrial, overrides
from dgbench.harness.core.records import Role, TrialRecord
from dgbench.harness.core.settings import Backbone
from dgbench.harness.core.trial import Trial
from dgbench.harness.identity.backbones import start_identity
from dgbench.harness.results.store import Store, weights_file
from dgbench.harness.training.loop import Loop, Stage


def stages_of(trial: Trial, store: Store) -> list[Stage]:
    if trial.spec.members:
        return [Merge(store)]
    if not trial.takes_steps:
        return [Fit()]
    if overrides(trial.method, "after_training") or trial.dense_averaging:
        return [Train(), Fit()]
    return [Train()]


class Train:
    """Gradient steps, of which the best evaluated one is kept."""

    def run(self, loop: Loop) -> Iterable[bool]:
        yield from loop.train()
        loop.method.network.load_state_dict(loop.kept_weights)


class Fit:
    """The method's `after_training`: its whole fit, or a last one on the weights it finds."""

    def run(self, loop: Loop) -> Iterable[bool]:
        loop.method.after_training()
        loop.conclude()
        return ()


@dataclass
class Merge:
    """The method's `merge_trials`, on the finished trials of a search."""

    store: Store

    def run(self, loop: Loop) -> Iterable[bool]:
        members = [self._member(one, loop.trial.backbone) for one in loop.trial.spec.members]
        loop.method.merge_trials(sorted(members, key=lambda member: -member.score))
        loop.conclude()
        return ()

    def _member(self, trial: str, backbone: Backbone) -> FinishedTrial:
        record, _ = stored_weights(self.store, trial, "trial")
        return FinishedTrial(
            score=record.history.score[record.history.best()],
            weights=lambda: safetensors.torch.load(stored_weights(self.store, trial, "trial")[1]),
            same_start=start_identity(Backbone(**record.spec.backbone)) == start_identity(backbone),
        )


def stored_weights(store: Store, trial: str, role: Role) -> tuple[TrialRecord, bytes]:
    record = store.record(trial, role)
    content = store.read_artifact(record, "weights") if record else None
    if record is None or content is None:
        name = store.describe(weights_file(trial, role))
        raise ChangedInput(f"{name} is gone or damaged. Run the study again to make it anew.")
    return record, content
