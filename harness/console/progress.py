"""The count of a run's jobs, and the time that is left."""

import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from dgbench.harness.console.heartbeat import FRAME_SECONDS, heartbeat
from dgbench.harness.console.printing import say
from dgbench.harness.core.activities import under_way
from dgbench.harness.core.records import State


@contextmanager
def progress_display(
    counts: Counter[State],
    remaining: Callable[[], int],
    shown: bool,
    what: str = "trials and preparations",
    seconds_left: Callable[[], float | None] | None = None,
) -> Iterator[Callable[[], None]]:
    """`counts` are of the jobs that have ended. Gives the function to call when they change.

    Without `seconds_left`, every job is taken to last as long.
    """
    if not shown:
        yield lambda: None
        return
    began = last = time.monotonic()

    def show() -> None:
        ended, left = counts.total(), remaining()
        parts = [what]
        parts += [f"{counts[state]} {state}" for state in sorted(+counts) if state != "done"]
        evenly = (time.monotonic() - began) / max(ended, 1) * left
        if ended and left and (seconds := seconds_left() if seconds_left else evenly):
            parts.append(f"about {timedelta(seconds=round(seconds))} left")
        jobs.what, jobs.done, jobs.total = ", ".join(parts), ended, ended + left

    def on_change() -> None:
        nonlocal last
        jobs.done = counts.total()
        if time.monotonic() - last >= FRAME_SECONDS:  # `remaining` looks at every cell
            last = time.monotonic()
            show()

    with heartbeat(), under_way(what) as jobs:
        show()
        say(first := str(jobs))
        yield on_change
        show()
        if str(jobs) != first:
            say(str(jobs))
