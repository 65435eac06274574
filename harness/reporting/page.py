"""The report as one HTML file that needs no network."""

import html

from dgbench.harness.reporting import terminal
from dgbench.harness.reporting.tables import Table
from dgbench.harness.results.leaderboard import Leaderboard


def render(leaderboard: Leaderboard, tables: list[Table], notes: list[str]) -> str:
    text = html.escape(terminal.render(tables, notes, 120, colour=False))
    return f'<!doctype html><meta charset="utf-8"><title>dgbench</title><pre>{text}</pre>'
