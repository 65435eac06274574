"""The report as one HTML file that needs no network."""

import base64
import functools
import gzip
import hashlib
import io
import json
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from datetime import UTC
from importlib.resources import files
from typing import Any, Self, get_args

import jinja2
from ruamel.yaml import YAML

from dgbench.harness.core.index import Rule
from dgbench.harness.core.names import natural_order
from dgbench.harness.reporting import documents, findings, wording
from dgbench.harness.reporting.board_figures import styles_of
from dgbench.harness.reporting.escaping import printable
from dgbench.harness.reporting.figures import Description, vega
from dgbench.harness.reporting.outline import Card, Outline, Panels, leading_row
from dgbench.harness.reporting.picking import slug
from dgbench.harness.reporting.report_table import ReportTable
from dgbench.harness.reporting.tables import ReportTables
from dgbench.harness.reporting.trial_log import TrialLog
from dgbench.harness.results.board import AVERAGE
from dgbench.harness.results.cell_results import is_planned
from dgbench.harness.results.combining import Results
from dgbench.harness.results.leaderboard import Leaderboard
from dgbench.harness.results.statistics import Spread

MOST_ROWS = 1000  # of one kind of table, on a whole page
FEWEST_ROWS = 60


@dataclass(frozen=True)
class View:
    """The report under one selection rule."""

    leaderboard: Leaderboard
    tables: list[ReportTable]

    @classmethod
    def of(cls, leaderboard: Leaderboard, spread: Spread) -> Self:
        return cls(leaderboard, list(ReportTables(leaderboard, spread)))


@dataclass
class Attachments:
    """What the page's script needs: the figures, and each table's text for the copy buttons."""

    most_rows: int
    texts: list[dict[str, str]] = field(default_factory=list)
    figures: list[Description] = field(default_factory=list)

    def add_figure(self, figure: Description) -> int:
        self.figures.append(vega.prepared(figure))
        return len(self.figures) - 1

    def add_table(self, table: ReportTable) -> tuple[int, ReportTable]:
        """Its number, and as much of it as the page has room for."""
        if table.kind == "chosen" and (hidden := len(table.rows[self.most_rows :])):
            note = f"{hidden:,} more rows are in `dgbench report --table chosen`."
            table = replace(table, rows=table.rows[: self.most_rows], notes=[*table.notes, note])
        self.texts.append({"latex": documents.latex_table(table), "csv": documents.csv(table)})
        return len(self.texts) - 1, table

    def packed(self) -> str:
        whole = {"texts": self.texts, "figures": self.figures, "vega": vega.script()}
        return _base64(gzip.compress(json.dumps(whole).encode(), 6, mtime=0))


def offered_rules(results: Results, first: Rule) -> list[Rule]:
    """The one that the page opens with, and the others that these results can answer."""
    others = (r for r in get_args(Rule) if any(is_planned(titled, r) for titled in results.cells))
    return list(dict.fromkeys([first, *others]))


def render(views: list[View], log: TrialLog) -> str:
    first = views[0].leaderboard
    most_rows = max(FEWEST_ROWS, MOST_ROWS // len(first.boards))
    shared = log, len(first.boards), most_rows, first.boards
    by_rule = [
        [Outline(b, view.leaderboard.rule, view.tables, *shared) for b in view.leaderboard.boards]
        for view in views
    ]
    script = _read("page.js")
    notes = (note for view in views for note in wording.notes(view.leaderboard))
    metrics = {m: board.facts[m].title for board in first.boards for m in board.metrics}
    html = (
        _templates()
        .get_template("page.jinja")
        .render(
            title=wording.some(list(dict.fromkeys(s.name for s in first.results.studies)), 4),
            views=views,
            boards=[(own, _chapters(own)) for own in zip(*by_rule, strict=True)],
            metrics=metrics,
            styles=styles_of(first.boards),
            trials=len(set().union(*(row.trials for b in first.boards for row in b.rows))),
            notes=list(dict.fromkeys(notes)),
            studies=list(_studies(first.results)),
            dates=" to ".join(dict.fromkeys(f"{t.astimezone(UTC):%Y-%m-%d}" for t in log.times)),
            times=" to ".join(f"{t.astimezone(UTC):%Y-%m-%d %H:%M}" for t in log.times),
            versions={name: ", ".join(natural_order(own)) for name, own in log.versions.items()},
            attachments=Attachments(most_rows),
            column_order=_column_order,
            explanation=_explanation,
            slug=slug,
            leading_row=leading_row,
            findings=findings,
            wording=wording,
            style=_read("page.css"),
            script=script,
            hashes=[hashlib.sha256(one.encode()).digest() for one in (script, vega.script())],
        )
    )
    return printable(html) + "\n"


def _read(name: str) -> str:
    return (files(__package__) / "templates" / name).read_text("utf-8")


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


def _chapters(outlines: tuple[Outline, ...]) -> dict[str, list[tuple[Card, str, str]]]:
    """Each card, with the rule and the metric that it is shown under. "" is any."""
    fairest = min(outlines, key=lambda outline: get_args(Rule).index(outline.rule))
    metrics = fairest.board.metrics

    def metric(card: Card) -> str:
        own = card.metric if isinstance(card, ReportTable | Panels) else ""
        return own if own in metrics else ""

    def each(part: Callable[[Outline], Iterable[Card]]) -> list[tuple[Card, str, str]]:
        return [(card, one.rule, metric(card)) for one in outlines for card in part(one)]

    def once(cards: Iterable[Card]) -> list[tuple[Card, str, str]]:
        return [(card, "", "") for card in cards]

    chapters = {
        "Results": each(Outline.results),
        "Training": each(Outline.training),
        "Models": once(fairest.models()),
        "Search": [
            *once(fairest.search()),
            *each(Outline.budget),
            *once(fairest.trials()),
            *each(Outline.chosen),
            *once(fairest.cost()),
        ],
    }
    return {name: cards for name, cards in chapters.items() if cards}


def _column_order(table: ReportTable) -> list[int]:
    """The ranking figure or the verdict goes next to the label, so that a phone shows it."""
    board, columns = table.board, list(range(len(table.header)))
    main = board.main(table.metric)[1] if board and table.kind == "held_out" else AVERAGE
    if first := [i for i in columns[1:] if table.header[i] in (main.title(), "Verdict")]:
        columns.insert(1, columns.pop(first[-1]))
    return columns


def _explanation(text: str, table: ReportTable | None = None) -> str:
    """A heading has one only if its table uses the term, since a class may be called True."""
    meanings = (wording.TERMS.get(word, "") for word in re.findall(r"[\w-]+", text))
    if table:
        meanings = (one for one in meanings if one in " ".join([table.caption, *table.notes]))
    return " ".join(meanings).strip()


def _studies(results: Results) -> Iterator[tuple[str, str]]:
    """The name and the YAML of each run that has cells here. A DomainBed sweep has none."""
    yaml = YAML()
    yaml.default_flow_style, yaml.width = None, 100
    seen: list[dict[str, Any]] = [{}]
    for study in results.studies:
        for run in study.stored_runs().values():
            if run.config not in seen:
                seen.append(run.config)
                yaml.dump(run.config, text := io.StringIO())
                yield study.name, text.getvalue()
