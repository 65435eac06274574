"""Under a table of scores: how its figures were made, and what is missing."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from statistics import fmean
from typing import Any

from dgbench.harness.core.names import natural_order
from dgbench.harness.reporting.text.notes import leaks
from dgbench.harness.reporting.text.words import (
    MOST_NOTES,
    RULES,
    capitalised,
    count,
    some,
)
from dgbench.harness.results.grouping import group_by
from dgbench.harness.results.leaderboard import Leaderboard
from dgbench.harness.results.leaderboard.columns import AVERAGE, Key
from dgbench.harness.results.leaderboard.rows import Row
from dgbench.harness.results.metrics import SOURCE, STABLE_METRICS, WEIGHTED, WORST_GROUP
from dgbench.harness.results.missing import ADVICE, NOT_PLANNED, UNDEFINED
from dgbench.harness.results.scores.layout import MOST_DOMAINS
from dgbench.harness.results.stats.estimates import Spread

MEANINGS = {
    "pooled": "Pooled scores all of a seed's held-out examples together.",
    "p10": "P10 lies a tenth of the way from the worst domain to the best, by rank.",
}
SPREADS = {"std": "standard deviation", "sem": "standard error", "ci": "95% t-interval"}
POOL = (
    "Scored on {layer}, {split} split, among {candidates:,.0f} candidates per class. Chance: "
    "{chance_overlap:.1f}, {chance_top10_overlap:.1f} and {chance_mean_rank:.1f}."
)


def seed_count(boards: Sequence[Leaderboard]) -> int:
    """How many every figure should have: none in particular under `seeds: auto`."""
    is_auto = any(board.layout.most_seeds for board in boards)
    return 0 if is_auto else len({seed for board in boards for seed in board.layout.seeds})


def over_seeds(boards: Sequence[Leaderboard]) -> str:
    rows = (row for board in boards for row in board.rows)
    counts = sorted({len({one.cell.seed for one in row.cells}) for row in rows})
    span = " to ".join(map(str, dict.fromkeys([counts[0], counts[-1]])))
    return f"over n = {seed_count(boards) or span} seeds"


def of_scores(boards: Sequence[Leaderboard], spread: Spread) -> str:
    rule, seeds = RULES[boards[0].rule], seed_count(boards)
    stored = [one for board in boards for one in board.cells]
    merging = dict.fromkeys(one.row.label for one in stored if one.cell.merges)
    merges = f" {some(merging)}: a merge of the trials of each seed's search." * bool(merging)
    if seeds == 1:
        return f"{rule} One seed (n = 1), so no spread and no tests.{merges}"
    meaning = SPREADS[spread]
    if spread == "sem":
        kinds = {False: "sample sd", True: "DomainBed's: population sd"}
        used = sorted({kinds[board.from_domainbed] for board in boards}, reverse=True)
        meaning += f" ({'; '.join(used)}, over root n)"
    caption = f"{rule} Mean ± {meaning} {over_seeds(boards)}."
    cells = [one.cell for one in stored if not one.cell.merges]
    if any(cell.role == "rerun" for cell in cells):
        caption += " Searched once, and the winner rerun on each seed: ± omits the search's luck."
    if any(cell.role == "own" and cell.size > 1 for cell in cells):
        caption += " Searched anew for each seed: ± includes the search's luck."
    return caption + merges


def pool_of(rows: Iterable[Row]) -> dict[str, Any]:
    """Where the rows' stable features were scored, with the mean pool size and chance levels."""
    scored = [own for row in rows for model in row.models if (own := model.record.stable_features)]
    if not scored:
        return {}
    numbers = ("candidates", *(f"chance_{metric}" for metric in STABLE_METRICS))
    return {
        **{key: ", ".join(sorted({getattr(s, key) for s in scored})) for key in ("layer", "split")},
        **{key: fmean(getattr(one, key) for one in scored) for key in numbers},
    }


def on_splits(board: Leaderboard) -> Iterator[str]:
    """What holds for all of its metrics."""
    layout, first = board.layout, board.cells[0].cell
    if layout.folds == 1:
        sources = some(natural_order(first.sources))
        yield f"Trained on {sources}." if layout.targets else "The given test split of each domain."
    elif layout.folds < len(layout.targets):
        yield f"{len(layout.targets):,} domains in {layout.folds} folds, each held out in turn."
    if layout.is_forward:
        latest = ", and validated on the latest of those" * (not first.validation_domains)
        yield f"Each target's models were trained only on earlier domains{latest}."
    if first.validation_domains:
        names = some(natural_order(first.validation_domains))
        yield f"Checkpoints and settings were validated on {names}, which nothing trained on."
    if first.scored_on == "target_80":
        yield "Scored on 80% of each target."
    yield from leaks(layout.cells)
    if any(score.missing == NOT_PLANNED for score in board.scores):
        fix = f"add {board.rule} to the study's `selection` and run it again"
        if board.from_domainbed:
            fix = "sweep without --single_test_envs"
        yield f"Not planned: this rule needs trials of its own. To get them, {fix}."


def on_columns(board: Leaderboard, metric: str, keys: Collection[Key]) -> Iterator[str]:
    """What they mean, and what is missing from them and why."""
    meanings = [meaning for how, meaning in MEANINGS.items() if (metric, how) in keys]
    if (metric, "pooled") in keys and board.layout.folds > 1:
        meanings.insert(1, "It mixes the outputs of several models.")
    if (domains := len(board.domains(metric))) > MOST_DOMAINS:
        meanings.append(f"The CSV and JSON formats have each of the {domains:,} domains.")
    if meanings and metric == board.headline:
        yield " ".join(meanings)
    beside = {name for name, _ in keys} - {metric}
    if WEIGHTED in beside:
        yield "Average weights the domains alike; Weighted weights groups by their training shares."
    if WORST_GROUP in beside and len(board.layout.targets) > 1:
        yield "Worst group is the mean over the targets of each one's worst class."
    yield from on_undefined(board, metric)
    gaps = defaultdict(list)
    for row in board.rows:
        average = board.columns[metric, AVERAGE][row.label]
        for reason in sorted(set(average.gaps.values())) if average.values else []:
            seeds = [str(seed) for seed, why in average.gaps.items() if why == reason]
            gaps[f"seed{'s' * (len(seeds) > 1)} {some(seeds)} ({reason})"].append(row.label)
    for gap, labels in gaps.items():
        yield f"Missing from the average of {some(labels)}: {gap}."
    shown = (one for key in keys for one in board.columns[key].values())
    reasons = {why for one in shown for why in one.gaps.values()}
    yield from (f"{capitalised(why)}: {ADVICE[why]}" for why in ADVICE if why in reasons)


def on_undefined(board: Leaderboard, metric: str) -> Iterator[str]:
    domains, title = board.domains(metric), capitalised(board.facts(metric).title)

    def undefined_in(label: str) -> tuple[str, ...]:
        return tuple(
            d for d in domains if UNDEFINED in board.columns[metric, d][label].gaps.values()
        )

    by_domains = group_by((row.label for row in board.rows), undefined_in)
    groups = [(own, labels) for own, labels in by_domains.items() if own]
    for own, labels in groups[:MOST_NOTES]:
        whose = "" if len(labels) == len(board.rows) else f" for {some(labels)}"
        text = f"{title} is undefined{whose} in {len(own):,} of {count(len(domains), 'domain')}"
        if len(own) < len(domains):
            text += f" ({some(own, 5)}). Combinations of the domains' figures leave those out"
        yield f"{text}."
    if others := [label for _, labels in groups[MOST_NOTES:] for label in labels]:
        yield f"It is also undefined in some domains for {some(others)}."


def on_drop(board: Leaderboard, metric: str, heading: str) -> str:
    text = f"{heading} is how much worse the held-out average is than validation's."
    sign = 1 if board.facts(metric).higher_is_better else -1
    source = board.columns[SOURCE + metric, AVERAGE]

    def sides(how: str) -> list[bool]:
        column = board.columns.get((metric, how), {})
        means = ((source[label].mean, one.mean) for label, one in column.items())
        return [sign * (a - b) < 0 for a, b in means if a is not None and b is not None]

    if any(sides(AVERAGE)):
        text += " Below 0, the held-out domains were the easier."
    if sides("pooled") not in ([], sides(AVERAGE)):
        text += (
            " It weights the domains alike: pooled, where large ones count more, some signs turn."
        )
    return text


def on_chosen_rows(boards: Sequence[Leaderboard]) -> list[str]:
    shown, every = (sum(len(getattr(b, part)) for b in boards) for part in ("rows", "by_label"))
    text = f"{shown} of {every} rows. Verdicts and marks are those of the whole study."
    return [text] * (shown < every)
