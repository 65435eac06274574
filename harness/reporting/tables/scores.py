"""The tables of means over seeds: held out, on validation, of stable features, and in summary."""

import math
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace

from dgbench.harness.reporting.report import Report
from dgbench.harness.reporting.tables import fields, in_domain
from dgbench.harness.reporting.tables.table import Column, Field, Table
from dgbench.harness.reporting.text import captions, words
from dgbench.harness.reporting.text.notation import Notation
from dgbench.harness.results.grouping import group_by
from dgbench.harness.results.leaderboard import Leaderboard
from dgbench.harness.results.leaderboard.columns import AVERAGE, Key
from dgbench.harness.results.leaderboard.published import published
from dgbench.harness.results.leaderboard.rows import Row
from dgbench.harness.results.leaderboard.summary import Summary
from dgbench.harness.results.metrics import GROUP_METRICS, MATCH_METRICS, SOURCE, STABLE_METRICS
from dgbench.harness.results.missing import NO_MATCHES, UNDEFINED
from dgbench.harness.results.scores.layout import MOST_DOMAINS
from dgbench.harness.results.sources.ablation import short_names
from dgbench.harness.results.stats.estimates import Estimate, Spread

HEADINGS = {
    "worst_domain_accuracy": "Worst",
    "worst_group_accuracy": "Worst group",
    "weighted_accuracy": "Weighted",
    "overlap": "Overlap (%)",
    "top10_overlap": "Top-10 (%)",
    "mean_rank": "Mean rank",
    "true_matches": "True (%)",
    "examples_used": "Used (%)",
}
FEW_DOMAINS = 6  # that a reader takes in at a glance
FEWEST_FOR_P10 = 10  # domains; with fewer it only repeats the worst


def held_out(report: Report, board: Leaderboard) -> Iterator[Table]:
    return (_held_out(report, board, metric) for metric in board.metrics)


def _held_out(report: Report, board: Leaderboard, metric: str) -> Table:
    keys, said, spread = _keys(board, metric), [], report.spread
    columns = _score_columns(board, metric, keys, board.rows, spread)
    if (metric, "worst") in keys:
        worst = [board.columns[metric, "worst"][row.label].worst_domain for row in board.rows]
        if len(set(worst)) > 1 and len(board.domains(metric)) > FEW_DOMAINS:
            columns.append(Column("Worst domain", [Field(domain or "") for domain in worst]))
        elif len(set(worst)) == 1 and worst[0]:
            said.append(f"The worst domain is {worst[0]}{' in every row' * (len(worst) > 1)}.")
    if board.layout.most_seeds:
        seeds = [len(board.main_column(metric)[row.label].values) for row in board.rows]
        if len(set(seeds)) > 1:
            columns.append(Column("Seeds", [Field(str(n), n, muted=True) for n in seeds]))
    cited = {name for name, _ in keys} | {f"worst_domain_{metric}"}
    papers, sources = _published(board, metric, cited, board.rows)
    said += sources
    said += captions.on_splits(board) if metric == board.headline else ()
    said += captions.on_columns(board, metric, keys)
    name = words.titled("Held-out" if board.layout.targets else "Test", board.facts(metric))
    columns += papers
    if reference := report.references.get(board):
        columns, note = in_domain.with_reference(columns, [*keys], reference, spread)
        said.insert(0, note)
    return _table("held_out", name, [board], metric, spread, columns, said)


def validation(report: Report, board: Leaderboard) -> Iterator[Table]:
    return (_validation(board, metric, report.spread) for metric in board.metrics)


def _validation(board: Leaderboard, held_out: str, spread: Spread) -> Table:
    metric, said = SOURCE + held_out, list[str]()
    columns = _score_columns(board, metric, _keys(board, metric), board.rows, spread)
    if board.layout.folds == 1:
        said += captions.on_undefined(board, metric)
    elif 0 < len(board.domains(metric)) <= MOST_DOMAINS:
        over = "validation domains" if board.cells[0].cell.validation_domains else "sources"
        said.append(f"Each column is the mean over the {over}, with that target held out.")
    drops = [_drop(board, held_out, row.label) for row in board.rows]
    if board.layout.targets and any(drop.values for drop in drops):
        heading = "Drop" if board.facts(held_out).higher_is_better else "Rise"
        columns.append(Column(heading, _figures([board], metric, drops, spread)))
        said.append(captions.on_drop(board, held_out, heading))
    papers, sources = _published(board, metric, {metric}, board.rows)
    name = words.titled(words.validation_title(board), board.facts(metric))
    return _table("source", name, [board], held_out, spread, columns + papers, said + sources)


def two_factors(report: Report, board: Leaderboard) -> Iterator[Table]:
    """The main figure, with a column for each value of the last setting of `--by`."""
    if len(report.results.by) < 2:
        return
    *down, across = short_names(report.results.by).values()
    places = {}
    for stored in (row.cells[0] for row in board.rows if across in row.cells[0].by_value):
        line = stored.split_from or "", *(stored.by_value.get(name, "") for name in down)
        places[line, stored.by_value[across]] = stored.row.label
    lines = list(dict.fromkeys(line for line, _ in places))
    # A row's values are in order, so the fullest row gives the columns theirs.
    fullest = sorted(group_by(places, lambda place: place[0]).values(), key=len, reverse=True)
    values = dict.fromkeys(value for own in fullest for _, value in own)
    labels = [
        Column(heading, [Field(line[i]) for line in lines])
        for i, heading in enumerate(["Method", *down])
    ]
    parts = {
        "held-out": board.headline,
        words.validation_title(board).lower(): SOURCE + board.headline,
    }
    for part, metric in parts.items() if places else ():
        column, columns = board.main_column(metric), [*labels]
        for value in values:
            own = [column.get(places.get((line, value), ""), Estimate()) for line in lines]
            plain = (one._replace(tied=False) for one in own)
            columns.append(
                Column(f"{across}={value}", _figures([board], metric, plain, report.spread))
            )
        facts = board.facts(metric)
        name = words.titled(f"By {words.listed([*down, across])}, {part}", facts)
        said = [f"Each figure is the {words.main_title(board, metric)}."]
        table = _table("factors", name, [board], metric, report.spread, columns, said)
        yield replace(table, labels=len(labels))


def stable_features(report: Report, board: Leaderboard) -> Iterator[Table]:
    names = (name for name in (*STABLE_METRICS, *MATCH_METRICS) if (name, AVERAGE) in board.columns)
    if not (keys := {(name, AVERAGE): HEADINGS[name] for name in names}):
        return
    metric = next(iter(keys))[0]
    rows = [
        row
        for row in board.rows
        if any(board.columns[key][row.label].missing != NO_MATCHES for key in keys)
        or any(board.columns[key][row.label].values for key in keys)
    ]
    papers, said = _published(board, metric, STABLE_METRICS, rows)
    terms = (words.TERMS.get(heading.split()[0]) for heading in keys.values())
    said.append(" ".join(filter(None, terms)))
    scored = ((row, pool) for row in rows if (pool := captions.pool_of([row])))
    pools = group_by(scored, lambda pair: (pair[1]["layer"], pair[1]["split"]))
    for own in ([row for row, _ in pairs] for pairs in pools.values()):
        whose = f"For {words.some(row.label for row in own)}: " * (len(pools) > 1)
        said.append(whose + captions.POOL.format_map(captions.pool_of(own)))
    said += [words.KEPT_CHECKPOINT] * (board.rule != "source-val")
    columns = _score_columns(board, metric, keys, rows, report.spread) + papers
    name = "Stable features" if metric == "overlap" else "Matches"
    yield _table("stable", name, [board], metric, report.spread, columns, said)


def summary_tables(report: Report) -> list[Table]:
    return [_summary(summary, report.spread) for summary in report.summaries]


def _summary(summary: Summary, spread: Spread) -> Table:
    boards, metric = summary.boards, summary.metric
    seeds = captions.seed_count(boards)
    columns = [Column("Method", [fields.label(k, own.values()) for k, own in summary.rows.items()])]
    for board, column in zip(boards, summary.columns, strict=True):
        columns.append(
            Column(board.title, _figures([board], metric, column.values(), spread, seeds))
        )
    if summary.overall:
        means = _figures(boards, metric, summary.overall.values(), spread)
        columns.append(Column("Average", means, is_main=True))
    kind = "average" if all(board.main(metric)[1] == AVERAGE for board in boards) else "main"
    name = words.titled(f"Summary of {kind}", boards[0].facts(metric))
    rows = enumerate(summary.rows.values())
    shown = [i for i, own in rows if any(row in board.rows for board, row in own.items())]
    return _table("summary", name, boards, metric, spread, columns, []).only(shown)


def combinations(board: Leaderboard, metric: str) -> dict[Key, str]:
    """The main one, then the others that say something here, with their headings."""
    domains = len(board.domains(metric))
    is_many = domains > MOST_DOMAINS
    pairs = (
        (pooled.mean, board.columns[metric, AVERAGE][label].mean)
        for label, pooled in board.columns.get((metric, "pooled"), {}).items()
    )
    differs = any(a is not None and (b is None or not math.isclose(a, b)) for a, b in pairs)
    parts = (one for name in board.domains(metric) for one in board.columns[metric, name].values())
    is_undefined = any(UNDEFINED in one.gaps.values() for one in parts)
    is_worth_it = {
        AVERAGE: True,
        "pooled": is_many or (differs and (domains > FEW_DOMAINS or is_undefined)),
        "worst": is_many or metric != "accuracy" or board.layout.targets,  # or worst group is shown
        "p10": domains >= FEWEST_FOR_P10,
    }
    shown = [board.main(metric), *((metric, how) for how, worth in is_worth_it.items() if worth)]
    return {key: key[1].title() for key in shown if key in board.columns}


def _keys(board: Leaderboard, metric: str) -> dict[Key, str]:
    """Each domain unless they are many, and their combinations unless there is only one."""
    keys = {(metric, domain): domain for domain in board.domains(metric)}
    if len(keys) != 1:
        keys = (keys if len(keys) <= MOST_DOMAINS else {}) | combinations(board, metric)
    for name in GROUP_METRICS if metric == "accuracy" else ():
        if (name, AVERAGE) in board.columns and name not in board.metrics:
            keys[name, AVERAGE] = HEADINGS[name]
    return keys


def _score_columns(
    board: Leaderboard, metric: str, keys: dict[Key, str], rows: Sequence[Row], spread: Spread
) -> list[Column]:
    columns = [fields.methods(rows)]
    for key, heading in keys.items():
        own = _figures([board], metric, (board.columns[key][row.label] for row in rows), spread)
        columns.append(Column(heading, own, is_main=key == board.main(metric)))
    return columns


def _figures(
    boards: Sequence[Leaderboard],
    metric: str,
    estimates: Iterable[Estimate],
    spread: Spread,
    seeds: int = 0,
) -> list[Field]:
    how = Notation.of(boards[0], metric), seeds or captions.seed_count(boards)
    population = all(board.from_domainbed for board in boards)
    return [fields.figure(one, one.spread(spread, population), *how) for one in estimates]


def _drop(board: Leaderboard, metric: str, label: str) -> Estimate:
    sign = 1 if board.facts(metric).higher_is_better else -1
    source, target = (board.columns[m, AVERAGE][label].values for m in (SOURCE + metric, metric))
    return Estimate({s: sign * (source[s] - target[s]) for s in source if s in target})


def _published(
    board: Leaderboard, metric: str, cited: Collection[str], rows: Sequence[Row]
) -> tuple[list[Column], list[str]]:
    """A column for each metric of each paper, and a note with the figures that have no row here."""
    papers = (paper for paper in published(board.cells) if paper.metric in cited)
    by_source, notation = group_by(papers, lambda paper: paper.source), Notation.of(board, metric)
    columns, said = [], []
    for number, (source, own) in enumerate(by_source.items(), 1):
        name, others = "Published" + f" {number}" * (len(by_source) > 1), list[str]()
        for paper in own:
            which = f" {HEADINGS.get(paper.metric, '')}".removesuffix(" (%)").rstrip().lower()
            values = (paper.figures.get(row.label) for row in rows)
            shown = [Field("" if v is None else notation(v), v, muted=True) for v in values]
            columns.append(Column(name + which, shown))
            absent = ((k, v) for k, v in paper.figures.items() if k not in board.by_label)
            others += (f"{label}{which} {notation(value)}" for label, value in absent)
        also = f" It also gives {', '.join(others)}." * bool(others)
        said.append(f"{name}: {source.rstrip('.')}.{also}")
    return columns, said


def _table(
    kind: str,
    name: str,
    boards: Sequence[Leaderboard],
    metric: str,
    spread: Spread,
    columns: list[Column],
    said: list[str],
) -> Table:
    caption = captions.of_scores(boards, spread) + words.direction(boards[0].facts(metric))
    name, board = words.marked(name, boards[0].rule), None if boards[1:] else boards[0]
    columns, ties = fields.with_telling_marks(columns)
    said = [*ties, *fields.footnotes(columns), *said, *captions.on_chosen_rows(boards)]
    own = metric * (kind in ("held_out", "source"))
    return Table(kind, name, board, columns, caption, said, "the best mean.", metric=own)
