"""Which row to use, what to expect of it on a new domain, and the command that exports it."""

import itertools
import shlex
from operator import attrgetter
from typing import Literal, NamedTuple

from dgbench.harness.reporting.report import Report
from dgbench.harness.reporting.slugs import slug
from dgbench.harness.reporting.text import words
from dgbench.harness.reporting.text.notation import Notation
from dgbench.harness.results.leaderboard import Leaderboard
from dgbench.harness.results.leaderboard.recommendation import recommend_among
from dgbench.harness.results.leaderboard.rows import Row
from dgbench.harness.results.stats.new_domains import COVERAGE
from dgbench.harness.results.stats.recommendation import Recommendation
from dgbench.harness.results.store import Store

MORE_SEEDS = "More seeds may settle the choice. This adds them only where they can:"


class Line(NamedTuple):
    text: str
    kind: Literal["text", "command", "warning"] = "text"


class Advice(NamedTuple):
    """For one dataset."""

    board: Leaderboard  # of the backbone that is recommended
    found: Recommendation
    lines: list[Line]
    export: str | None = None


def advise(report: Report, dataset: str, metric: str) -> Advice:
    boards = report.datasets[dataset]
    board, found = recommend_among(boards, metric)
    if (label := found.label) is None:
        return Advice(board, found, [Line(text) for text in _no_row(board, metric, found)])
    choice = f"Use {label}. {_choice(board, metric, label, found)}"
    if (alike := sum(one.layout.targets == board.layout.targets for one in boards)) > 1:
        choice += f" Of {alike} backbones, this one scores best."
    export = _export(report, board, board.by_label[label])
    lines = [Line(choice), Line(_expectation(board, metric, label, found)), *export]
    lines += _more_seeds(board, metric, found)
    command = next((line.text for line in export if line.kind == "command"), None)
    return Advice(board, found, lines, command)


def _choice(board: Leaderboard, metric: str, label: str, found: Recommendation) -> str:
    """It claims no more than the tests do."""
    here, beaten = words.these_targets(board), found.passed_over
    if found.leader and found.leader != label:
        ranking, facts = board.ranking(metric), board.facts(metric)
        lead = abs(ranking[found.leader] - ranking[label])
        size = Notation.of(board, metric).gap(lead, facts) + f" in {facts.title}" * (not facts.unit)
        doubt = "is within the margin" if lead <= (board.margin_of(metric) or 0) else "may not hold"
        gap = board.main_column(metric)[label].difference
        beats = f"beats {board.baseline} on {here}, and " if gap and gap.verdict == "better" else ""
        said = f"It {beats}is simpler than {found.leader}, whose lead of {size} {doubt}."
        if beaten and not beats:
            said += f" Simpler still, but behind {found.leader}: {words.some(beaten, 3)}."
        return said
    if found.why in ("better", "better here", "probably better"):
        whom = f"{len(beaten)} simpler rows" if len(beaten) > 3 else words.listed(beaten)
        if found.why == "probably better":
            return (
                f"It probably beats {whom} on {here}, though the table's stricter test can't tell."
            )
        if found.why == "better":
            return f"It beats {whom} on {here}, and should on average on new ones."
        doubt = ", though not surely on new ones" * (len(board.layout.targets) > 1)
        return f"It beats {whom} on {here}{doubt}."
    if found.why == "highest":
        doubt = "that is untested" if board.layout.seeds[1:] else "on one seed that may be luck"
        return f"It has the best {words.main_title(board, metric)}, but {doubt}."
    if found.why == "simplest":
        return "It is the simplest row, and none scores better."
    if len(board.by_label) == 1:
        return "It is the only method here."
    return "No other row is finished, current and clearly above chance."


def _expectation(board: Leaderboard, metric: str, label: str, found: Recommendation) -> str:
    facts, notation, targets = board.facts(metric), Notation.of(board, metric), board.layout.targets
    if found.expected is None or found.low is None or found.high is None:
        figure = notation.figure(board.ranking(metric)[label], facts)
        return (
            f"Its {words.main_title(board, metric)} on {words.these_targets(board)} is {figure}. "
            f"With {'one domain' if targets else 'no domain'} "
            f"{'scored' if targets[1:] else 'held out'}, nothing is known of others."
        )
    return (
        f"On a new domain like these {len(targets):,}, expect about "
        f"{notation.figure(found.expected, facts)} {facts.title} "
        f"({COVERAGE:.0%} range: {notation(found.low)} to {notation(found.high)})."
    )


def _no_row(board: Leaderboard, metric: str, found: Recommendation) -> list[str]:
    if found.why == "oracle":
        return ["No row is recommended: the oracle chose by the targets. Use --select source-val."]
    if found.why == "no row" or (chance := board.chance(metric)) is None:
        return [
            f"No row can be recommended yet: no method has a complete and current "
            f"{words.main_title(board, metric)}. The tables and `dgbench status` say why."
        ]
    facts, notation = board.facts(metric), Notation.of(board, metric)
    best = next(v for k, v in board.ranking(metric).items() if not board.by_label[k].is_constant)
    return [
        f"Use none of these. No method is shown to beat {words.floor_name(board, metric)}.",
        f"The best method's {words.main_title(board, metric)} is {notation.figure(best, facts)}, "
        f"against {notation.figure(chance, facts)} for that.",
        "If the validation table is as poor, look at the labels and train longer. If not, what "
        "was learnt does not carry over: `dgbench data shift` says how the domains differ.",
    ]


def _export(report: Report, board: Leaderboard, row: Row) -> list[Line]:
    stored = row.cells[0]
    if not isinstance(store := stored.folders[0], Store):
        return [Line("A DomainBed sweep has no model to export: train with its chosen settings.")]
    if row.is_outside:
        return [Line("It was trained outside dgbench, so there is no model here to export.")]
    if any(model.record.model and not model.record.model.exportable for model in row.models):
        return [Line("Only a pickle could hold its model: fit it yourself, with its settings.")]
    if stored.by_value:
        return [
            Line(f"To export it, fix {words.settings(stored.by_value)} in the study and run it.")
        ]
    # `export` reads one folder, in which the row has its own titles and may have no namesake.
    cell, here = stored.cell, [one for one in report.results.cells if store in one.folders]
    options = {"--method": cell.label}
    if len({one.cell.dataset for one in here}) > 1:
        options["--dataset"] = cell.dataset
    if len({one.cell.backbone for one in here}) > 1:
        options["--backbone"] = cell.backbone
    titles = attrgetter("cell.dataset", "cell.backbone", "cell.label")
    if len({one.row for one in here if titles(one) == titles(stored)}) > 1:
        options["--study"] = stored.studies[0].name
    command = ["dgbench", "export", words.as_argument(store.location)]
    refit = board.layout.folds > 1 or not any(model.record.weights_kept for model in row.models)
    command += [*itertools.chain(*options.items()), *["--refit"] * refit]
    command += ["-o", slug(f"model {board.dataset}") if len(report.datasets) > 1 else "model"]
    note = [Line("`export` takes the settings that source-val chose.")]
    return [Line(shlex.join(command), "command"), *note * (board.rule != "source-val")]


def _more_seeds(board: Leaderboard, metric: str, found: Recommendation) -> list[Line]:
    """Only where they could change the recommendation."""
    is_open = found.why == "highest" or found.leader != found.label
    prospects = board.prospects(metric) if is_open and not board.layout.most_seeds else {}
    if not any(
        {found.label, found.leader} <= {*pair}
        and not any(board.by_label[label].is_outside for label in pair)
        for pair, prospect in prospects.items()
        if prospect == "more seeds"
    ):
        return []
    folders = {folder for one in board.cells for folder in one.folders}
    if len(folders) > 1 or board.from_domainbed or any(one.by_value for one in board.cells):
        return []
    command = ["dgbench", "run", words.as_argument(board.cells[0].location), "--set", "seeds=auto"]
    return [Line(MORE_SEEDS), Line(shlex.join(command), "command")]
