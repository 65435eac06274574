"""A board's columns: each metric in each domain and in their combinations, and their tests."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator

from dgbench.harness.core.names import natural_order
from dgbench.harness.metrics.domains import combine
from dgbench.harness.results.board import (
    AVERAGE,
    COMBINATIONS,
    MATCH_METRICS,
    MOST_DOMAINS,
    STABLE_METRICS,
    Board,
    Column,
    Row,
)
from dgbench.harness.results.cell_results import GROUP_METRICS, CellResult
from dgbench.harness.results.sampling_error import from_accuracy
from dgbench.harness.results.scores import (
    NO_MATCHES,
    NOT_FINITE,
    NOT_RECORDED,
    NOT_RUN,
    UNDEFINED,
    Score,
    average,
    combined,
    worst,
)
from dgbench.harness.results.verdicts import Scores, judge

Reader = Callable[[CellResult, str, str], float | str]  # of a metric, in a domain
MOST_UNSORTED = 12  # rows that keep the study's order; more are put best first


def filled(board: Board) -> Board:
    """The board, with a judged score in every column of every row."""
    _add_counted_errors(board.results)
    families: dict[tuple[str, str], list[Scores]] = defaultdict(list)
    for column, scores in _scores(board):
        board.columns.append(column)
        for row in board.rows:
            row.scores[column] = scores[row.label]
    for column in board.columns:
        kind = "combinations" if column[1] in COMBINATIONS else "domains"
        family = column[0], "main" if column == board.main(column[0]) else kind
        families[family].append({row.label: row.scores[column] for row in board.rows})
    for (metric, _), columns in families.items():
        judge(
            columns, board.baseline, board.facts[metric].higher_is_better, board.margin_of(metric)
        )
    if len(board.rows) > MOST_UNSORTED and not any(one.titled.by_value for one in board.results):
        places = {row.label: place for place, (row, _) in enumerate(board.ranked(board.headline))}
        board.rows.sort(key=lambda row: places.get(row.label, len(places)))
    return board


def _add_counted_errors(results: list[CellResult]) -> None:
    """To accuracies with no predictions. A round one hides its domain's size, which others show."""
    sizes: dict[str, int] = defaultdict(int)
    for result in results:
        for domain, size in result.fewest_examples.items():
            sizes[domain] = max(sizes[domain], size)
    for result in results:
        if result.fewest_examples and isinstance(figures := result.values["accuracy"], dict):
            result.errors["accuracy"] = {
                domain: from_accuracy(figure, sizes[domain])
                for domain in result.fewest_examples
                if sizes[domain] > 1 and (figure := figures.get(domain)) is not None
            }


def _scores(board: Board) -> Iterator[tuple[Column, dict[str, Score]]]:
    recorded: dict[str, set[str]] = defaultdict(set)
    for result in board.results:
        for metric, values in result.values.items():
            recorded[metric].update(() if isinstance(values, str) else values)
    first = board.results[0].cell
    beside = [m for m in GROUP_METRICS if m in recorded and m not in board.metrics]
    for metric in (*board.metrics, *beside):
        board.facts[metric] = board.catalog.facts(metric)
        # With no targets every domain has a test split, and one cell covers them all.
        domains = natural_order(board.targets or recorded[metric] or first.sources)
        parts = _parts(board, metric, domains, _in_domain)
        yield from _each_and_average(board, metric, parts)
        if metric in board.metrics and (board.targets or metric not in GROUP_METRICS):
            yield from _combinations(board, metric, parts)
    for metric in board.metrics:
        name = f"source_{metric}"
        board.facts[name] = board.facts[metric]
        if board.groups == 1:
            domains = natural_order(recorded[name] or first.validation_domains or first.sources)
            yield from _each_and_average(board, name, _parts(board, name, domains, _in_domain))
        else:
            yield from _of_whole_cells(board, name, _over_domains)
    if any(result.stable_features for result in board.results):
        board.facts |= STABLE_METRICS
        for metric in STABLE_METRICS:
            yield from _of_whole_cells(board, metric, _stable)
    for metric, facts in MATCH_METRICS.items():
        if any(_of_matches(result, metric, "") != NO_MATCHES for result in board.results):
            board.facts[metric] = facts
            yield from _of_whole_cells(board, metric, _of_matches)


def _each_and_average(
    board: Board, metric: str, parts: dict[str, dict[str, Score]], each: bool = True
) -> Iterator[tuple[Column, dict[str, Score]]]:
    domains = next(iter(parts.values()))
    for domain in domains if each else ():
        heading = domain
        while heading in COMBINATIONS or (heading != domain and heading in domains):
            heading += " (domain)"
        board.names[heading] = domain
        yield (metric, heading), {label: own[domain] for label, own in parts.items()}
    yield (metric, AVERAGE), {label: average([*own.values()]) for label, own in parts.items()}


def _combinations(
    board: Board, metric: str, parts: dict[str, dict[str, Score]]
) -> Iterator[tuple[Column, dict[str, Score]]]:
    higher = board.facts[metric].higher_is_better
    if any(result.has_predictions for result in board.results):
        pooled = {row.label: _pooled(row, metric, parts[row.label]) for row in board.rows}
        yield (metric, "pooled"), pooled
    yield (metric, "worst"), {label: worst(own, higher) for label, own in parts.items()}
    tenths = {label: combined([*own.values()], "p10", higher) for label, own in parts.items()}
    yield (metric, "p10"), tenths
    if metric == "accuracy" and len(board.targets) > 1:  # the released name of its `worst`
        board.facts["worst_domain_accuracy"] = board.facts[metric]
        lowest = {label: worst(own, higher) for label, own in parts.items()}
        yield ("worst_domain_accuracy", AVERAGE), lowest


def _of_whole_cells(
    board: Board, metric: str, read: Reader
) -> Iterator[tuple[Column, dict[str, Score]]]:
    """A figure that each cell has once. It stands under each of the cell's targets."""
    if board.groups == 1:
        domains, each = [AVERAGE], False
    elif len(board.targets) > max(board.groups, MOST_DOMAINS):  # large folds: once for each
        domains, each = sorted({min(result.cell.targets) for result in board.results}), False
    else:
        domains, each = board.targets, True
    return _each_and_average(board, metric, _parts(board, metric, domains, read), each)


def _parts(
    board: Board, metric: str, domains: Iterable[str], read: Reader
) -> dict[str, dict[str, Score]]:
    """By label and domain."""

    def score(row: Row, domain: str) -> Score:
        cells = board.cells(row, domain)
        score = Score(unfinished=any(result.unfinished for result in cells.values()))
        for seed in board.seeds:
            result = cells.get(seed)
            if result is None:
                score.add(seed, NOT_RUN)
            else:
                error = result.errors.get(metric, {}).get(domain)
                score.add(seed, result.reason or read(result, metric, domain), error)
        return score

    parts = {row.label: {domain: score(row, domain) for domain in domains} for row in board.rows}
    for domain in domains:  # a row's own outputs may undo a metric, as constant ones undo Pearson's
        column = [own[domain] for own in parts.values()]
        defined = {seed for one in column for seed in one.values}
        for one in column:
            if any(why == UNDEFINED and seed in defined for seed, why in one.gaps.items()):
                one.failure = one.failure or UNDEFINED
    return parts


def _pooled(row: Row, metric: str, by_domain: dict[str, Score]) -> Score:
    """On the seeds that have every domain."""
    whole = average([*by_domain.values()])
    score = Score(unfinished=whole.unfinished, failure=whole.failure.replace(UNDEFINED, ""))
    for seed in sorted({*whole.values, *whole.gaps}):
        gap = whole.gaps.get(seed, UNDEFINED)
        figure, error = row.pooled[metric, seed] if gap == UNDEFINED else (gap, None)
        score.add(seed, figure, error)
    return score


def _in_domain(result: CellResult, metric: str, domain: str) -> float | str:
    values = result.values.get(metric, NOT_RECORDED)
    if isinstance(values, str):
        return values
    # A small domain may have no example in the part that is scored.
    if (figure := values.get(domain)) is not None:
        return figure
    return NOT_FINITE if domain in result.not_finite else UNDEFINED


def _over_domains(result: CellResult, metric: str, _: str) -> float | str:
    values = result.values[metric]
    if isinstance(values, str):
        return values
    return UNDEFINED if (mean := combine(values.values(), "average", True)) is None else mean


def _stable(result: CellResult, metric: str, _: str) -> float | str:
    return getattr(result.stable_features, metric, NOT_RECORDED)


def _of_matches(result: CellResult, metric: str, _: str) -> float | str:
    figure: float | None = getattr(result.match_quality, metric, None)
    return NO_MATCHES if figure is None else figure
