"""How long the jobs that are left will take, judged by those that have ended."""

import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable

from dgbench.harness.core.jobs import Job

Kind = tuple[str, str]  # a role and a method


class Eta:
    """Work is counted in the jobs' own seconds, which leave out the start of Ray and its workers.

    Dividing the time so far by the jobs so far would charge that start to every job.
    """

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock, self._made = clock, clock()
        self._ended: Counter[Kind] = Counter()
        self._seconds: dict[Kind, float] = defaultdict(float)
        self._began = self._is_steady_from = 0.0
        self._rates: list[float] = []  # seconds of work a second, up to each job's end

    def note(self, job: Job, seconds: float) -> None:
        now = self._clock()
        seconds = min(seconds, now - self._made)  # a resumed job counts its earlier runs too
        if not self._ended:
            # Jobs that began together end together, and the first hides how many they were.
            self._began, self._is_steady_from = now - seconds, now + seconds / 4
        self._ended[_kind(job)] += 1
        self._seconds[_kind(job)] += seconds
        if now > self._began:
            self._rates.append(sum(self._seconds.values()) / (now - self._began))

    def seconds_left(self, pending: Iterable[Job], undrawn: int = 0) -> float | None:
        """None until a trial has ended, since a preparation says little of one."""
        trials = [kind for kind in self._ended if kind[0] == "trial"]
        # Jobs under way are not counted yet, so the rate is truest where it peaks.
        rate = max(self._rates[len(self._rates) // 2 :], default=0)
        if not trials or not rate or self._clock() < self._is_steady_from:
            return None
        usual = sum(map(self._seconds.__getitem__, trials)) / sum(
            map(self._ended.__getitem__, trials)
        )
        each = {kind: self._seconds[kind] / n for kind, n in self._ended.items()}
        return (sum(each.get(_kind(job), usual) for job in pending) + undrawn * usual) / rate


def _kind(job: Job) -> Kind:
    return job.spec.role, job.spec.method.name
