"""What the command line prints beside its reports. No message runs past a screen."""

import logging
import os
import shutil
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from dgbench.harness.console.heartbeat import terminal_freed
from dgbench.harness.reporting.escaping import printable

if TYPE_CHECKING:
    import pandas as pd

    from dgbench.harness.data.check.report import DataReport

SCREEN_HEIGHT, SCREEN_WIDTH = 24, 100
LONGEST_LINE = 6 * SCREEN_WIDTH
MOST_CLASSES = 12


def say(message: str) -> None:
    print(fit([message]), file=sys.stderr)


def agrees_to_run(what: str) -> bool:
    """Only someone at a terminal can."""
    if not (sys.stdin and sys.stdin.isatty() and sys.stderr.isatty()):
        return False
    with terminal_freed():
        say(what)
        print("Run it? [y/N] ", end="", file=sys.stderr, flush=True)
        return sys.stdin.readline().strip().lower() in ("y", "yes")


def fit(messages: Sequence[str], advice: str = "", height: int = SCREEN_HEIGHT) -> str:
    """The messages, or as much of them as that many rows hold."""
    shown, rest = first_lines(messages, height - 1)
    if rest:
        shown.append(f"... and {rest:,} more line{'s' * (rest > 1)}. {advice}".rstrip())
    return "\n".join(shown)


def first_lines(messages: Sequence[str], height: int) -> tuple[list[str], int]:
    """The messages cut to that many rows, and how many lines that leaves out.

    Every message's first line comes before any one's details.
    """
    lines = sorted(
        (depth, number, _clipped(line))
        for number, message in enumerate(messages)
        for depth, line in enumerate(printable(message).split("\n"))
    )
    shown: dict[int, list[str]] = {}
    for _, number, line in lines:
        height -= _height(line)
        if height < 0 and shown:
            break
        shown.setdefault(number, []).append(line)
    return list(map("\n".join, shown.values())), len(lines) - sum(map(len, shown.values()))


def screen() -> dict[str, Any]:
    """How to draw a report on standard output."""
    if not sys.stdout.isatty():
        return {}
    return {"width": shutil.get_terminal_size().columns, "colour": not os.environ.get("NO_COLOR")}


@contextmanager
def warnings_shown() -> Iterator[None]:
    """Print the notices and warnings of one command, until together they fill a screen."""
    log, handler = logging.getLogger("dgbench"), _WarningPrinter()
    level, propagates = log.level, log.propagate
    log.addHandler(handler)
    log.propagate = False
    log.setLevel(logging.INFO)
    try:
        yield
    finally:
        log.removeHandler(handler)
        log.setLevel(level)
        log.propagate = propagates
        if handler.left_out:
            say(f"Warning: {handler.left_out:,} more warnings are not shown.")


def print_data(title: str, report: "DataReport", everything: bool) -> None:
    heading = [printable(title)]
    if not report.counts.empty:
        heading += [_counts(report.counts, everything), ""]
    problems = [
        *(f"Error: {e}" for e in report.errors),
        *(f"Warning: {w}" for w in report.warnings),
    ]
    text = "\n".join(problems) if everything else fit(problems, "`--all` prints them.")
    print(*heading, printable(text) or "No problems found.", sep="\n")


class _WarningPrinter(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self.room, self.left_out = SCREEN_HEIGHT, 0

    def emit(self, record: logging.LogRecord) -> None:
        if self.room <= 0:
            self.left_out += 1
            return
        prefix = "Warning: " if record.levelno >= logging.WARNING else ""
        text = fit([prefix + record.getMessage()], height=max(self.room, 7))
        self.room -= sum(map(_height, text.split("\n")))
        print(text, file=sys.stderr)


def _counts(counts: "pd.DataFrame", everything: bool) -> str:
    """A column for each domain and a row for each class, or for the first ones.

    A regression has a single row.
    """
    has_classes = counts.shape[1] > 1
    table = counts.T.rename_axis(index="class" if has_classes else "", columns=None)
    totals = table.sum()
    shown = table.copy() if everything else table.iloc[:MOST_CLASSES, : SCREEN_WIDTH // 4].copy()
    if has_classes:
        shown.loc["(all)"] = totals
    shown = shown.reset_index(allow_duplicates=True)
    while not everything and shown.shape[1] > 2 and as_table(shown).index("\n") > SCREEN_WIDTH:
        shown = shown.iloc[:, :-1]
    shape = len(shown) - has_classes, shown.shape[1] - 1
    sizes = zip(("classes", "domains"), shape, table.shape, strict=True)
    cut = [f"{size} of {whole:,} {noun}" for noun, size, whole in sizes if size < whole]
    if not cut:
        return as_table(shown)
    return (
        f"{as_table(shown)}\nThese are {' and '.join(cut)}; `--all` prints every one.\n"
        f"There are {totals.sum():,} examples, from {totals.min():,} to {totals.max():,} a domain."
    )


def as_table(table: "pd.DataFrame") -> str:
    shown = table.rename(columns=printable).map(lambda cell: printable(str(cell)))
    return shown.to_string(index=False)


def _clipped(line: str) -> str:
    """A message's cause is at its start, and its fix at its end."""
    half = LONGEST_LINE // 2
    return line if len(line) <= LONGEST_LINE else f"{line[: half - 5]} ... {line[-half:]}"


def _height(line: str) -> int:
    return max(1, -(-len(line) // SCREEN_WIDTH))
