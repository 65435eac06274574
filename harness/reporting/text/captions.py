"""What stands under a table to say how its figures were made, and the terms that it uses."""

from collections.abc import Iterable, Sequence
from statistics import fmean
from typing import Any

from dgbench.harness.reporting.text.words import count, direction, gap_unit, some
from dgbench.harness.results.leaderboard import Leaderboard
from dgbench.harness.results.leaderboard.columns import Key
from dgbench.harness.results.leaderboard.rows import Row
from dgbench.harness.results.metrics import STABLE_METRICS
from dgbench.harness.results.scores import CONSTANT
from dgbench.harness.results.stats.estimates import BY_PREDICTIONS, BY_SCORES, SEEDS_ONLY, Spread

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
POOL = (
    "Scored on {layer}, {split} split, among {candidates:,.0f} candidates per class. Chance: "
    "{chance_overlap:.1f}, {chance_top10_overlap:.1f} and {chance_mean_rank:.1f}."
)


def main_title(board: Leaderboard, metric: str) -> str:
    """Such as "average accuracy"."""
    kind = f"{MAINS[board.main(metric)[1]]} " * (len(board.domains(metric)) != 1)
    return kind + board.facts(metric).title


def validation_title(board: Leaderboard) -> str:
    return "Validation" if board.cells[0].cell.validation_domains else "Source-validation"


def floor_name(board: Leaderboard, metric: str) -> str:
    label, _ = board.floor(metric) or (None, None)
    if label == CONSTANT:
        return "giving every example the same answer"
    return f"{label} (the same answer for every example)" if label else "guessing"


def seed_count(boards: Iterable[Leaderboard]) -> int:
    return len({seed for board in boards for seed in board.layout.seeds})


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
    caption = f"{rule} Mean ± {meaning} over n = {seeds} seeds."
    cells = [one.cell for one in stored if not one.cell.merges]
    if any(cell.role == "rerun" for cell in cells):
        caption += " Searched once, and the winner rerun on each seed: ± omits the search's luck."
    if any(cell.role == "own" and cell.size > 1 for cell in cells):
        caption += " Searched anew for each seed: ± includes the search's luck."
    return caption + merges


def of_tests(board: Leaderboard, keys: Sequence[Key]) -> str:
    facts, seeds = board.facts(keys[0][0]), len(board.layout.seeds)
    start = f"{RULES[board.rule]} {gap_unit(facts)}"
    if seeds == 1:
        return f"{start} on one seed (n = 1), so no tests.{direction(facts)}"
    used = {one.tested_on for key in keys for one in board.columns[key].values() if one.values}
    least = next(text for tested_on, text in COVERS.items() if tested_on in used or not used)
    return (
        f"{start} over n = {seeds} seeds.{direction(facts)} Intervals and tests allow for {least}. "
        f"{TERMS['Holm']} Intervals are not so corrected."
    )


def of_cost(board: Leaderboard) -> str:
    costs = (trial.cost for row in board.rows for trial in row.runs if trial.state != "failed")
    devices = sorted({cost.device for cost in costs} - {""})
    return (
        f"Totals over {count(len(board.layout.seeds), 'seed')}, whatever the selection rule, with "
        "searches and with preparations such as phase 1. Device time is time multiplied by a "
        "trial's GPUs, or else its CPUs." + f" Devices: {some(devices)}." * bool(devices)
    )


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
