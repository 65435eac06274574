"""Learning curves as TensorBoard event files."""

import functools
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from types import ModuleType

from dgbench.harness.core.records import History, TrialRecord
from dgbench.harness.metrics.domains import combine
from dgbench.harness.results.scores.layout import MOST_DOMAINS
from dgbench.harness.results.selection.trial_summaries import Trial
from dgbench.harness.results.store import Store

FOLDER = "tensorboard"


def write_events(store: Store, trials: Iterable[Trial]) -> None:
    """One TensorBoard run for each trial that has none."""
    written = {name.rpartition(",")[2] for name in store.names(FOLDER)}
    for trial in trials:
        # A failed trial is run again, and gets its curves then.
        if trial.id in written or trial.state == "failed":
            continue
        written.add(trial.id)
        if (record := trial.stored.record(trial.id)) and record.history.step:
            titles = (*trial.stored.row, trial.cell.target_title)
            names = [re.sub(r"[^\w+-]", "_", title[:40], flags=re.ASCII) for title in titles]
            run = ",".join([*names, f"seed{trial.cell.seed}", trial.id])
            store.write(f"{FOLDER}/{run}/events.out.tfevents.0.dgbench", _event_file(record))


def _event_file(record: TrialRecord) -> bytes:
    library = _tensorboardx()
    event = functools.partial(
        library.proto.event_pb2.Event,
        wall_time=record.finished_at.timestamp() if record.finished_at else 0,
    )
    curves = dict(named_curves(record.history))
    # The library writes only to paths that it can open itself, and a store may be elsewhere.
    with TemporaryDirectory() as folder:
        writer = library.RecordWriter(str(path := Path(folder, "events")))
        writer.write(event(file_version="brain.Event:2").SerializeToString())
        for i, step in enumerate(record.history.step):
            values = [
                {"tag": tag, "simple_value": curve[i]}
                for tag, curve in curves.items()
                if i < len(curve) and curve[i] is not None
            ]
            writer.write(event(step=step, summary={"value": values}).SerializeToString())
        writer.close()
        return path.read_bytes()


def named_curves(history: History) -> Iterator[tuple[str, Sequence[float | None]]]:
    yield "train/loss", history.loss
    yield from ((f"loss_terms/{name}", curve) for name, curve in history.terms.items())
    yield from ((f"train/{name}", curve) for name, curve in history.diagnostics.items())
    for metric, parts in history.metrics.items():
        for part in sorted(parts.keys() - {"target_20", "target_80"}):
            by_domain = parts[part]
            if len(by_domain) <= MOST_DOMAINS:
                yield from ((f"{part}_{metric}/{name}", one) for name, one in by_domain.items())
            else:
                each = zip(*by_domain.values(), strict=True)
                yield f"average_{metric}/{part}", [combine(at, "average", True) for at in each]
            if len(by_domain) > 1 and (pooled := history.pooled.get(metric, {}).get(part)):
                yield f"pooled_{metric}/{part}", pooled


@functools.cache
def _tensorboardx() -> ModuleType:
    """It imports torch if it can, only for a type hint. A None in `sys.modules` prevents that."""
    modules: dict[str, ModuleType | None] = sys.modules  # type: ignore[assignment]
    torch = modules.setdefault("torch", None)
    try:
        return import_module("tensorboardX")
    finally:
        if torch is None:
            del modules["torch"]
