"""`dgbench status`, for someone who logs in halfway."""

import json
import shlex
import shutil
import textwrap
import time
from collections.abc import Iterator
from datetime import timedelta
from typing import Any

import pandas as pd

from dgbench.harness.console.printing import as_table, fit, say
from dgbench.harness.core.activities import JOBS
from dgbench.harness.reporting.escaping import one_line, printable
from dgbench.harness.results.status import Status

STATES = ["done", "stopped", "diverged", "failed", "running", "pending"]
MOST_ROWS, MOST_LEADERS, MOST_TABLES, MOST_CAUSES, MOST_NAMES = 8, 3, 3, 3, 3
SILENT_SECONDS = 20  # after which a run is no longer said to be under way


def print_status(found: Status, folder: str) -> None:
    if found.damaged:
        files = [f"Warning: {name} is damaged or missing." for name in found.damaged]
        listed = fit(files, "`--json` lists every file.", height=6)
        say(f"{listed}\nRunning the study again replaces what is damaged.")
    parts = _progress(found, folder), _rows(found.trials), _leaders(found), _failures(found)
    print(printable("\n\n".join(filter(None, map("\n".join, parts)))))


def as_data(found: Status) -> dict[str, Any]:
    tables = "trials", "preparations", "leaders", "failures"
    return {
        **{key: json.loads(getattr(found, key).to_json(orient="records")) for key in tables},
        "damaged": found.damaged,
        "undrawn": found.undrawn,
        "running": bool(found.driver and found.driver.is_alive),
        "seconds_left": found.driver and found.driver.seconds_left,
    }


def _progress(found: Status, folder: str) -> Iterator[str]:
    states, driver = found.trials["state"], found.driver
    is_over = not (found.undrawn or states.isin(["running", "pending"]).any())
    if driver is None:
        yield "No run is under way." if not is_over else "Every trial has ended."
    elif not driver.is_alive:
        yield _wrapped(f"The run on {driver.node} died about {_since(driver.seen_at)} ago.")
    elif time.time() - driver.seen_at > SILENT_SECONDS:
        yield _wrapped(f"The run on {driver.node} has been silent for {_since(driver.seen_at)}.")
    else:
        doing = "; ".join(map(str, driver.activities))
        if left := driver.seconds_left:
            doing = f"about {timedelta(seconds=left)} left"
        elif doing and driver.activities[0].what.startswith(JOBS):
            doing = "; ".join(["the time left is not known yet", *map(str, driver.activities[1:2])])
        began = f"Running on {driver.node} for {_since(driver.started_at)}"
        yield _wrapped(f"{began}; {doing}." if doing else f"{began}.")
    for name, table in (("Trials", found.trials), ("Preparations", found.preparations)):
        counts = table["state"].value_counts()
        undrawn = found.undrawn * (table is found.trials)
        said = [f"{counts[state]:,} {state}" for state in STATES if state in counts]
        said += [f"{undrawn:,} not yet drawn"] * bool(undrawn)
        ended, total = counts.reindex(STATES[:4]).sum(), len(table) + undrawn
        share = f" ({100 * ended // total:.0f}% of {total:,})" if ended < total else ""
        if said:
            yield _wrapped(f"{name}: {', '.join(said)}{share}")
    if not (driver and driver.is_alive) and (not is_over or (states == "failed").any()):
        yield f"To {'retry' if is_over else 'carry on'}: dgbench run {shlex.quote(folder)}"


def _rows(trials: pd.DataFrame) -> Iterator[str]:
    """Those with failures come first where not all fit, and then those that are running."""
    if trials.empty:
        return
    titles = [name for name in ("dataset", "backbone") if trials[name].nunique() > 1]
    counts = trials.groupby([*titles, "label"], sort=False)["state"].value_counts()
    table = counts.unstack(fill_value=0).reindex(columns=STATES).dropna(axis=1)
    if len(table) > MOST_ROWS:
        urgent = [state for state in ("failed", "diverged", "running") if state in table]
        table = table.sort_values(urgent, ascending=False, kind="stable")
    yield as_table(table.head(MOST_ROWS).reset_index())
    yield from _more(len(table) - MOST_ROWS, "row")


def _leaders(found: Status) -> Iterator[str]:
    tables = [table for _, table in found.leaders.groupby(["dataset", "backbone"], sort=False)]
    for table in tables[:MOST_TABLES]:
        first = table.iloc[0]
        title = f"{first.dataset}, {first.backbone}: mean {first.metric} on {_some(first.targets)}"
        yield _wrapped(f"Leaders so far, {title}")
        shown = table.head(MOST_LEADERS)[["label", "held_out", "validation", "seeds"]]
        for name in ("held_out", "validation"):
            shown = shown.assign(**{name: shown[name].map(_figure)})
        yield textwrap.indent(as_table(shown.rename(columns={"held_out": "held out"})), "  ")
    yield from _more(len(tables) - MOST_TABLES, "table")
    if tables:
        yield "These are untested. `dgbench report` has the spreads, verdicts and caveats."


def _failures(found: Status) -> Iterator[str]:
    causes = found.failures
    for cause in causes.head(MOST_CAUSES).to_dict("records"):
        whose = f"{cause['trials']:,} failed, of {_some(cause['labels'])}"
        yield _wrapped(f"{whose}, such as trials/{cause['example']}.json:")
        yield from (_wrapped(cause[key], "  ") for key in ("error", "advice") if cause[key])
    yield from _more(len(causes) - MOST_CAUSES, "cause")


def _wrapped(text: str, indent: str = "") -> str:
    width = max(shutil.get_terminal_size().columns, 40)
    return textwrap.TextWrapper(width, indent, "  ", break_on_hyphens=False, max_lines=4).fill(
        one_line(text)
    )


def _since(moment: float) -> timedelta:
    return timedelta(seconds=max(round(time.time() - moment), 0))


def _figure(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:#.3g}".rstrip(".")


def _some(names: list[str]) -> str:
    more = len(names) - MOST_NAMES - 1
    return ", ".join(names) if more <= 0 else f"{', '.join(names[:MOST_NAMES])} and {more + 1} more"


def _more(count: int, noun: str) -> list[str]:
    return [f"`--json` has {count:,} more {noun}{'s' * (count > 1)}."] * (count > 0)
