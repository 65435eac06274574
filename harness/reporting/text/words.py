"""Small phrases that all of the report shares."""

from collections.abc import Iterable, Mapping
from typing import Any

from dgbench.harness.core.index import Rule
from dgbench.harness.core.records import MetricFacts
from dgbench.harness.results.sources.ablation import value_text

MOST_NOTES = 5  # of one kind, for one row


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
    return f"{name} [oracle]" if rule == "oracle" else name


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
