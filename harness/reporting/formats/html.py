"""The report as one HTML file that needs no network."""

import base64
import functools
import gzip
import hashlib
import io
import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import UTC
from importlib.resources import files
from typing import Any, get_args

import jinja2
from ruamel.yaml import YAML

from dgbench.harness.core.index import Rule
from dgbench.harness.core.names import natural_order
from dgbench.harness.reporting.escaping import printable
from dgbench.harness.reporting.figures import Description, vega
from dgbench.harness.reporting.formats import data, latex
from dgbench.harness.reporting.report import Report
from dgbench.harness.reporting.sections import CHAPTERS, Card
from dgbench.harness.reporting.slugs import slug
from dgbench.harness.reporting.tables import scores
from dgbench.harness.reporting.tables.table import Table
from dgbench.harness.reporting.text import notes, opening, words
from dgbench.harness.results.grouping import group_by
from dgbench.harness.results.sources.folders import Results


@dataclass
class Attachments:
    """What the page's script needs: the figures, and each table's text for the copy buttons."""

    most_rows: int | None
    texts: list[dict[str, str]] = field(default_factory=list)
    figures: list[Description] = field(default_factory=list)

    def add_figure(self, figure: Description) -> int:
        self.figures.append(vega.prepared(figure))
        return len(self.figures) - 1

    def add_table(self, table: Table) -> tuple[int, Table]:
        """Its number, and as much of it as the page has room for."""
        table = table.abridged(self.most_rows)
        self.texts.append({"latex": latex.one_table(table), "csv": data.table_as("csv", table)})
        return len(self.texts) - 1, table

    def packed(self) -> str:
        whole = {"texts": self.texts, "figures": self.figures, "vega": vega.script()}
        return _base64(gzip.compress(json.dumps(whole).encode(), 6, mtime=0))


def render(reports: Sequence[Report]) -> str:
    """Of the same results under several rules. It opens with the first."""
    first, script = reports[0], _read("page.js")
    trials = {t.run: t for board in first.boards for row in board.rows for t in row.runs}.values()
    times = sorted(time.astimezone(UTC) for trial in trials for time in trial.times)
    span = times[:1] + times[-1:]
    used = (pair for own in dict.fromkeys(trial.versions for trial in trials) for pair in own)
    html = (
        _templates()
        .get_template("page.jinja")
        .render(
            title=words.some(
                dict.fromkeys(s.name for s in first.results.studies if not s.is_added), 4
            ),
            reports=reports,
            chapters=[_chapters(reports, number) for number in range(len(first.boards))],
            metrics={m: board.facts(m).title for board in first.boards for m in board.metrics},
            styles=first.styles,
            trials=len(trials),
            notes=list(dict.fromkeys(note for one in reports for note in notes.on_report(one))),
            studies=list(_studies(first.results)),
            dates=" to ".join(dict.fromkeys(f"{time:%Y-%m-%d}" for time in span)),
            times=" to ".join(f"{time:%Y-%m-%d %H:%M}" for time in span),
            versions={
                library: ", ".join(natural_order(version for _, version in own))
                for library, own in group_by(used, lambda pair: pair[0]).items()
            },
            attachments=Attachments(first.most_rows),
            column_order=_column_order,
            explanation=_explanation,
            slug=slug,
            summary_tables=scores.summary_tables,
            opening=opening,
            words=words,
            style=_read("page.css"),
            script=script,
            hashes=[hashlib.sha256(one.encode()).digest() for one in (script, vega.script())],
        )
    )
    return printable(html) + "\n"


def _read(name: str) -> str:
    return (files("dgbench.harness.reporting") / "templates" / name).read_text("utf-8")


def _base64(content: bytes) -> str:
    return base64.b64encode(content).decode()


@functools.cache
def _templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FunctionLoader(_read),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["base64"] = _base64
    return environment


def _chapters(reports: Sequence[Report], number: int) -> dict[str, list[tuple[Card, str]]]:
    """A leaderboard's cards, each with the rule that it is shown under. "" is any."""
    fairest = min(reports, key=lambda report: get_args(Rule).index(report.rule))
    chapters = {
        name: [
            (card, report.rule * section.by_rule)
            for section in own
            for report in (reports if section.by_rule else [fairest])
            for card in section.of(report, report.boards[number])
        ]
        for name, own in CHAPTERS.items()
    }
    return {name: cards for name, cards in chapters.items() if cards}


def _column_order(table: Table) -> list[int]:
    """The ranking figure or the verdict goes next to the label, so that a phone shows it."""
    columns, order = table.columns, list(range(len(table.columns)))
    if first := [i for i in order[1:] if columns[i].is_main]:
        order.insert(1, order.pop(first[-1]))
    return order


def _explanation(text: str, table: Table | None = None) -> str:
    """A heading has one only if its table uses the term, since a class may be called True."""
    meanings = (words.TERMS.get(word, "") for word in re.findall(r"[\w-]+", text))
    if table:
        meanings = (one for one in meanings if one in " ".join([table.caption, *table.notes]))
    return " ".join(meanings).strip()


def _studies(results: Results) -> Iterator[tuple[str, str]]:
    """The name and the YAML of each run that has cells here. A DomainBed sweep has none."""
    yaml = YAML()
    yaml.default_flow_style, yaml.width = None, 100
    seen: list[dict[str, Any]] = [{}]
    for study in results.studies:
        for run in study.runs.values():
            if run.config not in seen:
                seen.append(run.config)
                yaml.dump(run.config, text := io.StringIO())
                yield study.name, text.getvalue()
