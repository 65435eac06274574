"""The notes under a table of figures: how the data was split, and what is missing and why."""

from collections import defaultdict
from collections.abc import Collection, Iterator

from dgbench.harness.core.names import natural_order
from dgbench.harness.reporting import data_notes
from dgbench.harness.reporting.wording import MOST_NOTES, capitalised, count, some
from dgbench.harness.results.board import AVERAGE, MOST_DOMAINS, Board, Column
from dgbench.harness.results.cell_results import NOT_PLANNED
from dgbench.harness.results.chosen_model import ADVICE
from dgbench.harness.results.scores import UNDEFINED

MEANINGS = {
    "pooled": "Pooled scores all of a seed's held-out examples together.",
    "p10": "P10 lies a tenth of the way from the worst domain to the best, by rank.",
}


def of_board(board: Board, rule: str) -> Iterator[str]:
    """What holds for all of its metrics."""
    first = board.results[0].cell
    if board.groups == 1:
        sources = some(natural_order(first.sources))
        yield f"Trained on {sources}." if board.targets else "The given test split of each domain."
    elif board.groups < len(board.targets):
        yield f"{len(board.targets):,} domains in {board.groups} folds, each held out in turn."
    if first.validation_domains:
        names = some(natural_order(first.validation_domains))
        yield f"Checkpoints and settings were validated on {names}, which nothing trained on."
    if first.scored_on == "target_80":
        yield "Scored on 80% of each target."
    yield from data_notes.leaks(result.cell for result in board.results)
    if any(result.reason == NOT_PLANNED for result in board.results):
        fix = f"add {rule} to the study's `selection` and run it again"
        if board.from_domainbed:
            fix = "sweep without --single_test_envs"
        yield f"Not planned: this rule needs trials of its own. To get them, {fix}."


def of_columns(board: Board, metric: str, columns: Collection[Column]) -> Iterator[str]:
    meanings = [meaning for how, meaning in MEANINGS.items() if (metric, how) in columns]
    if (metric, "pooled") in columns and board.groups > 1:
        meanings.insert(1, "It mixes the outputs of several models.")
    if (domains := len(board.domains(metric))) > MOST_DOMAINS:
        meanings.append(f"The CSV and JSON formats have each of the {domains:,} domains.")
    if meanings and metric == board.headline:
        yield " ".join(meanings)
    beside = {name for name, _ in columns} - {metric}
    if "weighted_accuracy" in beside:
        yield "Average weights the domains alike; Weighted weights groups by their training shares."
    if "worst_group_accuracy" in beside and len(board.targets) > 1:
        yield "Worst group is the mean over the targets of each one's worst class."
    yield from undefined_domains(board, metric)
    gaps: dict[str, list[str]] = defaultdict(list)
    for row in board.rows:
        score = row.scores[metric, AVERAGE]
        for reason in sorted(set(score.gaps.values())) if score.values else []:
            seeds = [str(seed) for seed, why in score.gaps.items() if why == reason]
            gaps[f"seed{'s' * (len(seeds) > 1)} {some(seeds)} ({reason})"].append(row.label)
    for gap, labels in gaps.items():
        yield f"Missing from the average of {some(labels)}: {gap}."
    reasons = {why for row in board.rows for c in columns for why in row.scores[c].gaps.values()}
    yield from (f"{capitalised(why)}: {ADVICE[why]}" for why in ADVICE if why in reasons)


def undefined_domains(board: Board, metric: str) -> Iterator[str]:
    domains, rows = board.domains(metric), defaultdict(list)
    for row in board.rows:
        if own := tuple(d for d in domains if UNDEFINED in row.scores[metric, d].gaps.values()):
            rows[own].append(row.label)
    title = capitalised(board.facts[metric].title)
    for undefined, labels in list(rows.items())[:MOST_NOTES]:
        whose = "" if len(labels) == len(board.rows) else f" for {some(labels)}"
        text = (
            f"{title} is undefined{whose} in {len(undefined):,} of {count(len(domains), 'domain')}"
        )
        if len(undefined) < len(domains):
            text += f" ({some(undefined, 5)}). Combinations of the domains' figures leave those out"
        yield f"{text}."
    if others := [label for labels in list(rows.values())[MOST_NOTES:] for label in labels]:
        yield f"It is also undefined in some domains for {some(others)}."
