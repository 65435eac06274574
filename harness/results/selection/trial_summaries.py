"""A line for each trial: its state, its cost, and its scores where source validation peaked."""

import functools
import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from statistics import fmean
from types import MappingProxyType
from typing import Any, NamedTuple

from dgbench.harness.core.index import Candidate, Cell
from dgbench.harness.core.records import Cost, Failure, Part, TrialRecord
from dgbench.harness.results.metrics import SOURCE, STABLE_METRICS, current_metrics
from dgbench.harness.results.sources.cells import StoredCell
from dgbench.harness.results.store.migrations import OldResult


class Trial(NamedTuple):
    """All that is kept of a record, so that the records of a large study need not fit in memory."""

    id: str
    stored: StoredCell
    candidate: Candidate
    left_out: str | None  # the source that it also held out, for leave-one-out
    state: str  # its record's, or else "pending" or "damaged"
    run: str = ""  # its record's id. One of DomainBed's runs serves as several trials
    cost: Cost = Cost()
    failure: Failure | None = None
    times: Sequence[datetime] = ()  # of its start and its end
    versions: tuple[tuple[str, str], ...] = ()
    step: int | None = None
    scores: Mapping[str, float | None] = MappingProxyType({})  # averages over the domains
    outdated: tuple[str, ...] = ()

    @property
    def cell(self) -> Cell:
        return self.stored.cell

    @property
    def values(self) -> dict[str, Any]:
        return self.candidate.values

    def score(self, metric: str) -> float:
        return math.nan if (value := self.scores.get(metric)) is None else value


def trials_of(stored: StoredCell, records: Mapping[str, TrialRecord]) -> Iterator[Trial]:
    for candidate in stored.cell.candidates:
        own = _trial(stored, candidate, None, records.get(candidate.trial))
        yield own
        for domain, extra in candidate.left_out.items():
            if extra in records or own.state not in ("stopped", "diverged"):
                yield _trial(stored, candidate, domain, records.get(extra))


def varied_settings(trials: Sequence[Trial]) -> list[str]:
    """The settings that took several values in one row, the most widely searched first."""
    counts = Counter(setting for trial in trials for setting in trial.values)
    drawn = {(t.stored.row, key, repr(value)) for t in trials for key, value in t.values.items()}
    distinct = Counter((row, key) for row, key, _ in drawn)
    varied = {key for (_, key), count in distinct.items() if count > 1}
    return [setting for setting, _ in counts.most_common() if setting in varied]


def mean_over_domains(record: TrialRecord, metric: str, part: Part, evaluation: int) -> float:
    """NaN where the trial's curves have none."""
    curves = record.history.metrics.get(metric, {}).get(part, {}).values()
    values = [value for curve in curves if (value := curve[evaluation]) is not None]
    return fmean(values) if values else math.nan


def _trial(
    stored: StoredCell, candidate: Candidate, left_out: str | None, record: TrialRecord | None
) -> Trial:
    name = candidate.trial if left_out is None else candidate.left_out[left_out]
    place = name, stored, candidate, left_out
    if record is None:
        return Trial(*place, "damaged" if stored.is_damaged(name) else "pending")
    times = tuple(filter(None, (record.started_at, record.finished_at)))
    versions = _shared(tuple(record.versions.items()))
    trial = Trial(
        *place, record.state, record.spec.id, record.cost, record.failure, times, versions
    )
    history = record.history
    if record.state not in ("done", "stopped") or history.choosable_from >= len(history.score):
        return trial
    best = history.best()
    parts: dict[str, Part]
    parts = {"": stored.cell.scored_on, SOURCE: "validation", "left_out_": "left_out"}
    scores: dict[str, float | None] = {
        prefix + metric: mean_over_domains(record, metric, part, best)
        for metric in current_metrics(stored.cell, record)
        for prefix, part in parts.items()
        if part in history.metrics[metric]
    }
    if record.stable_features:
        scores |= {name: getattr(record.stable_features, name) for name in STABLE_METRICS}
    scores |= dict(record.match_quality or {})
    old = OldResult(stored, candidate, record, best)
    return trial._replace(step=history.step[best], scores=scores, outdated=old.faults())


@functools.lru_cache
def _shared(versions: tuple[tuple[str, str], ...]) -> tuple[tuple[str, str], ...]:
    """Thousands of trials have the same."""
    return versions
