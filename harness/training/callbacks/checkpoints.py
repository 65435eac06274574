"""A running trial's state, stored so that another worker can take over."""

import io
import logging
import zipfile
from collections.abc import Callable

import torch

from dgbench.harness.core.records import TrialRecord
from dgbench.harness.results.store import Store, checkpoint_file
from dgbench.harness.training.loop import Callback, Loop

log = logging.getLogger("dgbench")


class Checkpoints(Callback):
    """Saves one every so many seconds. `elapsed` gives the trial's own, over all of its runs."""

    def __init__(self, store: Store, every: float, elapsed: Callable[[], float]) -> None:
        self.store, self.every, self.elapsed = store, every, elapsed
        self._saved_at = elapsed()

    def between_steps(self, loop: Loop) -> None:
        if (now := self.elapsed()) - self._saved_at >= self.every:
            loop.record.cost.seconds = now
            save_checkpoint(self.store, loop)
            self._saved_at = self.elapsed()


def save_checkpoint(store: Store, loop: Loop) -> None:
    buffer = io.BytesIO()
    torch.save({"loop": loop.state_dict(), "record": loop.record.model_dump_json()}, buffer)
    store.write(checkpoint_file(loop.record.spec.id), buffer.getvalue())


def restore_checkpoint(store: Store, loop: Loop) -> None:
    """Carry on from the stored state. With none, or a damaged one, the trial starts afresh."""
    name = checkpoint_file(loop.record.spec.id)
    if (content := store.read(name)) is None:
        return
    try:
        # torch writes a checksum of every tensor, and reads none of them.
        if damaged := zipfile.ZipFile(io.BytesIO(content)).testzip():
            raise zipfile.BadZipFile(damaged)
        state = torch.load(io.BytesIO(content), map_location="cpu", weights_only=True)
    except Exception:  # damage to an archive's index raises half a dozen kinds
        log.warning("%s is damaged, so its trial starts afresh.", store.describe(name))
        return
    saved, record = TrialRecord.model_validate_json(state["record"]), loop.record
    loop.load_state_dict(state["loop"])
    # The study may have stopped asking for some curves, which are no part of the id.
    for name in set(saved.spec.diagnostics) - set(record.spec.diagnostics):
        saved.history.diagnostics.pop(name, None)
    for name in saved.metric_facts.keys() - record.metric_facts.keys():
        saved.history.metrics.pop(name, None)
        saved.history.pooled.pop(name, None)
    record.history, record.kept, record.started_at = saved.history, saved.kept, saved.started_at
    record.cost.seconds, record.cost.examples_seen = saved.cost.seconds, saved.cost.examples_seen
    record.resumed_at = [*saved.resumed_at, loop.task.step]
