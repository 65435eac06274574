"""What this process is busy with. Long work says so here, and a display looks now and then."""

import threading
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import TypeVar

Item = TypeVar("Item")
JOBS = "trials and preparations"
PATIENCE = 5  # seconds to wait for a look that hangs, as on a lost cluster


@dataclass(eq=False)
class Activity:
    """Reads as "Starting Ray", "120 images found" or "120/800 images decoded"."""

    what: str
    done: int | None = None
    total: int | None = None
    ends_at: float | None = None  # as expected, by `time.time`

    @property
    def seconds_left(self) -> int | None:
        """None where it is not known, or the expected end has passed."""
        left = round((self.ends_at or 0) - time.time())
        return left if left > 0 else None

    def __str__(self) -> str:
        count = "/".join(f"{n:,}" for n in (self.done, self.total) if n is not None)
        left = (
            f", about {timedelta(seconds=seconds)} left" if (seconds := self.seconds_left) else ""
        )
        return f"{count} {self.what}{left}".lstrip()


_current: list[Activity] = []


def activities() -> list[Activity]:
    """The outermost first. Any thread may ask."""
    return [activity for activity in list(_current) if activity.what]


@contextmanager
def under_way(what: str, done: int | None = None, total: int | None = None) -> Iterator[Activity]:
    """Change the activity's fields as the work goes on."""
    _current.append(activity := Activity(what, done, total))
    try:
        yield activity
    finally:
        _current.remove(activity)


def counted(items: Collection[Item], what: str) -> Iterator[Item]:
    with under_way(what, 0, len(items)) as activity:
        for done, item in enumerate(items):
            activity.done = done
            yield item


@contextmanager
def every(seconds: float, look: Callable[[], None]) -> Iterator[None]:
    """Call `look` from a thread, so that it does not wait for the work."""
    ended = threading.Event()

    def repeat() -> None:
        while not ended.wait(seconds):
            look()

    thread = threading.Thread(target=repeat, daemon=True)
    thread.start()
    try:
        yield
    finally:
        ended.set()
        thread.join(PATIENCE)
