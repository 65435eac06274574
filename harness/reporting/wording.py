"""Captions, the notes under all the tables, and the words that they share."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from dgbench.harness.core.index import Rule
from dgbench.harness.core.records import MetricFacts
from dgbench.harness.reporting import data_notes
from dgbench.harness.results.board import Board, Column
from dgbench.harness.results.leaderboard import Leaderboard
from dgbench.harness.results.scores import BY_PREDICTIONS, BY_SCORES, SEEDS_ONLY
from dgbench.harness.results.statistics import Spread

TERMS = {
    "source-val": "Settings and checkpoints were chosen on validation data, without the target.",
    "leave-one-out": "Settings and checkpoints were chosen by holding out each source in turn.",
    "oracle": "Settings were chosen on a fifth of the target, which no real use allows.",
    "Holm": "Holm's correction raises each p, so that a table of equal methods has only a 5% "
    "chance of any finding.",
    "Overlap": "Overlap is how often an example's nearest neighbour of its class, in another "
    "domain, is the same object. Top-10 is how often that object is among the ten nearest, and "
    "mean rank is its place, from 0.",
    "True": "True is the share of the final matches that show their anchor's object.",
    "Used": "Used is the share of the training examples that the final matches hold.",
    "Drop": "Drop is how much worse the held-out average is than the validation average.",
}
RULES = {
    "source-val": "Selection: source-val.",
    "leave-one-out": "Selection: leave-one-out.",
    "oracle": "Selection: oracle, which looked at the target to choose settings: not a fair "
    "held-out result.",
}
KEPT_CHECKPOINT = "Scored at the chosen trial's best source-validation checkpoint."
COVERS = {
    SEEDS_ONLY: "those seeds alone, on this test set",
    BY_SCORES: "those seeds and, from the scores alone, for the test set's size",
    BY_PREDICTIONS: "those seeds and for the finite test set",
}
MAINS = {"average": "average", "pooled": "pooled", "worst": "worst-domain", "p10": "P10"}
SPREADS = {"std": "standard deviation", "sem": "standard error", "ci": "95% t-interval"}
MOST_NOTES = 5  # of one kind, for one row


def count(n: int, noun: str) -> str:
    return f"{n:,} {noun}{'s' * (n != 1)}"


def some(names: Sequence[str], most: int = 8) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


def capitalised(text: str) -> str:
    return text[:1].upper() + text[1:]


def titled(kind: str, facts: MetricFacts) -> str:
    """Such as "Held-out AUROC (%)"."""
    return f"{kind} {facts.title}" + (f" ({facts.unit})" if facts.unit else "")


def main_title(board: Board, metric: str) -> str:
    """Such as "average accuracy"."""
    kind = f"{MAINS[board.main(metric)[1]]} " * (len(board.domains(metric)) != 1)
    return kind + board.facts[metric].title


def marked(name: str, rule: Rule) -> str:
    return f"{name} [oracle]" if rule == "oracle" else name


def validation_title(board: Board) -> str:
    return "Validation" if board.results[0].cell.validation_domains else "Source-validation"


def direction(facts: MetricFacts) -> str:
    return "" if facts.higher_is_better else " Lower is better."


def gap_unit(facts: MetricFacts, kind: str = "") -> str:
    return f"{'Points of' if facts.unit == '%' else 'Differences in'} {kind}{facts.title}"


def duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.1f} s"
    return f"{seconds / 60:.1f} min" if seconds < 7200 else f"{seconds / 3600:,.1f} h"


def settings(values: Mapping[str, Any]) -> str:
    shown = {key: f"{v:.3g}" if isinstance(v, float) else v for key, v in values.items()}
    return ", ".join(f"{key}={value}" for key, value in shown.items())


def score_caption(boards: Sequence[Board], rule: Rule, spread: Spread) -> str:
    seeds = _seeds(boards)
    results = [result for board in boards for result in board.results]
    merging = list(dict.fromkeys(one.titled.label for one in results if one.cell.merges))
    merges = f" {some(merging)}: a merge of the trials of each seed's search." * bool(merging)
    if seeds == 1:
        return f"{RULES[rule]} One seed (n = 1), so no spread and no tests.{merges}"
    meaning = SPREADS[spread]
    if spread == "sem":
        kinds = {False: "sample sd", True: "DomainBed's: population sd"}
        used = sorted({kinds[board.from_domainbed] for board in boards}, reverse=True)
        meaning += f" ({'; '.join(used)}, over root n)"
    caption = f"{RULES[rule]} Mean ± {meaning} over n = {seeds} seeds."
    cells = [result.cell for result in results if not result.cell.merges]
    if any(cell.role == "rerun" for cell in cells):
        caption += " Searched once, and the winner rerun on each seed: ± omits the search's luck."
    if any(cell.role == "own" and cell.size > 1 for cell in cells):
        caption += " Searched anew for each seed: ± includes the search's luck."
    return caption + merges


def test_caption(board: Board, columns: Sequence[Column], rule: Rule) -> str:
    facts, seeds = board.facts[columns[0][0]], len(board.seeds)
    start = f"{RULES[rule]} {gap_unit(facts)}"
    if seeds == 1:
        return f"{start} on one seed (n = 1), so no tests.{direction(facts)}"
    scores = [row.scores[column] for row in board.rows for column in columns]
    used = {score.covers for score in scores if score.values}
    least = next(text for covers, text in COVERS.items() if covers in used or not used)
    return (
        f"{start} over n = {seeds} seeds.{direction(facts)} Intervals and tests allow for {least}. "
        f"{TERMS['Holm']} Intervals are not so corrected."
    )


def cost_caption(board: Board) -> str:
    devices = sorted({device for row in board.rows for device in row.devices})
    return (
        f"Totals over {count(len(board.seeds), 'seed')}, whatever the selection rule, with "
        "searches and with preparations such as phase 1. Device time is time multiplied by a "
        "trial's GPUs, or else its CPUs." + (f" Devices: {some(devices)}." if devices else "")
    )


def pool(scored: Mapping[str, Any]) -> str:
    return (
        "Scored on {layer}, {split} split, among {candidates:,.0f} candidates per class. Chance: "
        "{chance_overlap:.1f}, {chance_top10_overlap:.1f} and {chance_mean_rank:.1f}."
    ).format_map(scored)


def notes(leaderboard: Leaderboard) -> list[str]:
    """What stands under all the tables: failures, then the studies' and the methods' remarks."""
    failures: list[str] = []
    remarks: dict[str, list[str]] = defaultdict(list)
    for board in leaderboard.boards:
        for row in board.rows:
            name = f"{row.label} ({board.title})" if len(leaderboard.boards) > 1 else row.label
            for (message, advice), n in row.failures.most_common(MOST_NOTES):
                failure = f"{name}: {count(n, 'trial')} failed. {message.strip().rstrip('.')}."
                failures.append(f"{failure} {advice}".strip())
            own: Counter[str] = Counter()  # how many of the row's cells each is about
            for result in row.reported:
                stages = result.chosen.preparations if result.chosen else []
                shared = (note for stage in stages for note in row.preparation_notes.get(stage, []))
                own.update(dict.fromkeys([*result.notes, *shared], 1))
            cells = sum(result.chosen is not None for result in row.reported)
            for note, n in list(own.items())[:MOST_NOTES]:
                remarks[note].append(name if n == cells else f"{name} ({n} of {cells} models)")
            if hidden := max(len(row.failures) - MOST_NOTES, 0) + max(len(own) - MOST_NOTES, 0):
                remarks[f"{count(hidden, 'more message')} in the trials' records."].append(name)
    results = leaderboard.results
    methods = [f"{some(names)}: {note}" for note, names in remarks.items()]
    doubts = [
        f"{board.dataset}: {text}"
        for board in leaderboard.boards
        for text in data_notes.doubts(result.cell for result in board.results)
    ]
    found = {(one.cell.dataset, f) for one in results.cells for f in one.cell.findings}
    said = {f"{dataset}: {data_notes.first_line(finding)}" for dataset, finding in found}
    others = [note for note in results.notes() if note.rstrip(":. ") not in said]
    doubts = [f"{text}." for text in doubts]
    return list(dict.fromkeys([*failures, *results.warnings(), *doubts, *others, *methods]))


def _seeds(boards: Sequence[Board]) -> int:
    return len({seed for board in boards for seed in board.seeds})
