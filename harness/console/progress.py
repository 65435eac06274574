"""The count of a run's jobs, and the time that is left."""

import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from dgbench.harness.console.heartbeat import FRAME_SECONDS, heartbeat
from dgbench.harness.console.printing import say
from dgbench.harness.core.activities import JOBS, under_way
from dgbench.harness.core.records import State

MOST_TIME = 0.002  # the share that goes on counting


@contextmanager
def progress_display(
    counts: Counter[State],
    remaining: Callable[[], int],
    shown: bool,
    what: str = JOBS,
    seconds_left: Callable[[], float | None] | None = None,
) -> Iterator[Callable[[], None]]:
    """`counts` are of the jobs that have ended. Gives the function to call when they change.

    Without `seconds_left`, every job is taken to last as long. `status` reads the count even where
    it is not `shown`.
    """
    began = due = time.monotonic()

    def update() -> None:
        ended, left = counts.total(), remaining()
        parts = [what]
        parts += [f"{counts[state]} {state}" for state in sorted(+counts) if state != "done"]
        evenly = (time.monotonic() - began) / max(ended, 1) * left
        seconds = ended and left and (seconds_left() if seconds_left else evenly)
        jobs.what, jobs.done, jobs.total = ", ".join(parts), ended, ended + left
        jobs.ends_at = time.time() + seconds if seconds else None

    def on_change() -> None:
        nonlocal due
        jobs.done = counts.total()
        if (now := time.monotonic()) >= due:
            update()
            # It looks at every job that is left, so a large search does it less often.
            due = now + max(FRAME_SECONDS, (time.monotonic() - now) / MOST_TIME)

    with heartbeat(shown), under_way(what) as jobs:
        update()
        first = str(jobs)
        if shown:
            say(first)
        yield on_change
        update()
        if shown and str(jobs) != first:
            say(str(jobs))
