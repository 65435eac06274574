"""The activities under way, on stderr: live on a terminal, and a line now and then in a log."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta

from rich.console import Console
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Column, Table

from dgbench.harness.core.activities import Activity, activities, every, under_way
from dgbench.harness.reporting.escaping import printable

FRAME_SECONDS = 0.25
LOG_SECONDS = 30
BAR_WIDTH = 20
IDLE = Activity("Working")


class _Display:
    def __init__(self) -> None:
        self.began = time.monotonic()
        console = Console(file=sys.stderr, markup=False, emoji=False, highlight=False)
        self.live = None
        if console.is_interactive:
            console.soft_wrap = True  # for the warnings that are printed above the bars
            self.live = Live(
                console=console,
                get_renderable=self.bars,
                refresh_per_second=1 / FRAME_SECONDS,
                transient=True,
                redirect_stdout=False,
            )

    def elapsed(self) -> str:
        return str(timedelta(seconds=round(time.monotonic() - self.began)))

    def bars(self) -> Table:
        rows = Table.grid("", "", Column(no_wrap=True), padding=(0, 1))
        for place, activity in enumerate(activities() or [IDLE]):
            bar = ProgressBar(activity.total, activity.done or 0, BAR_WIDTH)
            rows.add_row("" if place else self.elapsed(), bar, printable(str(activity)))
        return rows

    def write_line(self) -> None:
        doing = "; ".join(map(str, activities() or [IDLE]))
        with suppress(OSError):  # the work goes on when its log has no reader
            sys.stderr.write(printable(f"[{self.elapsed()}] {doing}\n"))


_shown: list[_Display] = []


@contextmanager
def heartbeat(wanted: bool = True) -> Iterator[None]:
    """The first frame is drawn at once, as importing torch holds up every thread."""
    if _shown or not wanted:
        yield
        return
    _shown.append(display := _Display())
    try:
        with display.live or every(LOG_SECONDS, display.write_line):
            if display.live:
                display.live.refresh()
            yield
    finally:
        _shown.clear()


@contextmanager
def announced(what: str) -> Iterator[None]:
    """An activity that is shown at once, in a log too."""
    with under_way(what):
        for display in _shown:
            (display.live.refresh if display.live else display.write_line)()
        yield


@contextmanager
def terminal_freed() -> Iterator[None]:
    """For a question to the user."""
    live = _shown[0].live if _shown else None
    if live:
        live.stop()
    try:
        yield
    finally:
        if live:
            live.start()
