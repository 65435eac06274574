"""The terms and the small phrases that all of the report shares."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from dgbench.harness.core.index import Rule
from dgbench.harness.core.names import joined
from dgbench.harness.core.records import MetricFacts
from dgbench.harness.results.leaderboard import Leaderboard
from dgbench.harness.results.scores import CONSTANT
from dgbench.harness.results.sources.ablation import value_text

MOST_NOTES = 5  # of one kind, for one row
TERMS = {
    "source-val": "Settings and checkpoints were chosen on validation data, without the target.",
    "leave-one-out": "Settings and checkpoints were chosen by holding out each source in turn, or "
    "for forward targets the latest.",
    "oracle": "Settings were chosen on a fifth of the target, which no real use allows.",
    "Holm": "Holm's correction raises each p, so that a table of equal methods has only a 5% "
    "chance of any finding.",
    "Overlap": "Overlap is how often an example's nearest neighbour of its class, in another "
    "domain, is the same object. Top-10 is how often that object is among the ten nearest, and "
    "mean rank is its place, from 0.",
    "True": "True is the share of the final matches that show their anchor's object.",
    "Used": "Used is the share of the training examples that the final matches hold.",
}
RULES = {
    "source-val": "Selection: source-val.",
    "leave-one-out": "Selection: leave-one-out.",
    "oracle": "Selection: oracle, which looked at the target to choose settings: not a fair "
    "held-out result.",
}
ORACLE = " [oracle]"
KEPT_CHECKPOINT = "Scored at the chosen trial's best source-validation checkpoint."
MAINS = {"average": "average", "pooled": "pooled", "worst": "worst-domain", "p10": "P10"}


def count(n: int, noun: str) -> str:
    return f"{n:,} {noun}{'s' * (n != 1)}"


def some(names: Iterable[str], most: int = 8) -> str:
    names = list(names)
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


def capitalised(text: str) -> str:
    return text[:1].upper() + text[1:]


def titled(kind: str, facts: MetricFacts) -> str:
    """Such as "Held-out AUROC (%)"."""
    return f"{kind} {facts.title}" + (f" ({facts.unit})" if facts.unit else "")


def marked(name: str, rule: Rule) -> str:
    return name + ORACLE * (rule == "oracle")


def target_title(targets: list[str]) -> str:
    return some(targets, 3) or "test split"


def direction(facts: MetricFacts) -> str:
    return "" if facts.higher_is_better else " Lower is better."


def gap_unit(facts: MetricFacts) -> str:
    return f"{'Points of' if facts.unit == '%' else 'Differences in'} {facts.title}"


def duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.1f} s"
    return f"{seconds / 60:.1f} min" if seconds < 7200 else f"{seconds / 3600:,.1f} h"


def settings(values: Mapping[str, Any]) -> str:
    return ", ".join(f"{key}={value_text(value)}" for key, value in values.items())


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


def kept_models(rule: Rule) -> str:
    """A trial keeps its predictions at the checkpoint that source-val chose."""
    return f"Selection: {rule}." + f" {KEPT_CHECKPOINT}" * (rule != "source-val")


def as_argument(location: str | Path) -> str:
    """A path or an address, from the working folder if it lies in that."""
    if "://" in str(location):
        return str(location)
    path = Path(location).expanduser().absolute()
    name = str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)
    return "./" * name.startswith("-") + name


def these_targets(board: Leaderboard) -> str:
    """Such as "these 4 domains"."""
    targets = board.layout.targets
    return f"these {len(targets):,} domains" if targets[1:] else some(targets) or "the test split"


def listed(names: Iterable[str], most: int = 4) -> str:
    """Such as "A, B and C", or "A, B and 7 more"."""
    names = list(names)
    return joined(names) if len(names) <= most else some(names, most)
