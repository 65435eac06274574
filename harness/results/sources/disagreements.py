"""Results that claim to be the same and are not: finding them, and naming each side."""

import itertools
import math
import posixpath
from collections import defaultdict
from collections.abc import Callable, Container, Sequence
from typing import TypeVar

from dgbench.harness.core.records import TrialRecord

T = TypeVar("T")


def sides(items: Sequence[T], disagree: Callable[[T, T], bool]) -> list[list[T]]:
    """Items share a side where they disagree with the same others, whatever their order.

    So all are on one side if none disagree, and one that fits two rivals joins neither.
    """
    rivals: list[set[int]] = [set() for _ in items]
    for i, j in itertools.combinations(range(len(items)), 2):
        if disagree(items[i], items[j]):
            rivals[i].add(j)
            rivals[j].add(i)
    found = defaultdict(list)
    for item, own in zip(items, rivals, strict=True):
        found[frozenset(own)].append(item)
    return list(found.values())


def records_disagree(first: TrialRecord | None, second: TrialRecord | None) -> bool:
    """Whether two runs of one trial came to different ends. Either may record more metrics."""
    if first is None or second is None or not {first.state, second.state} <= {"done", "diverged"}:
        return False
    if first.state != second.state or first.state == "diverged":
        return first.state != second.state
    pairs: list[tuple[Sequence[float | None], Sequence[float | None]]]
    pairs = [(first.history.score, second.history.score)]
    for metric, parts in first.history.metrics.items():
        for part, curves in parts.items():
            others = second.history.metrics.get(metric, {}).get(part, {})
            pairs += [(curves[domain], others[domain]) for domain in curves.keys() & others.keys()]
    return not all(len(a) == len(b) and all(map(_is_close, a, b)) for a, b in pairs)


def distinct_titles(
    name: str, suffixes: Sequence[Sequence[str]], taken: Container[str] = ()
) -> list[str]:
    """The name with each of the first suffixes that tell all apart, or else with numbers."""
    numbers = [f"variant {number + 1}" for number in range(len(suffixes[0]))]
    for option in (*suffixes, numbers):
        titles = [f"{name} ({suffix})" for suffix in option]
        if all(option) and len({new for new in titles if new not in taken}) == len(titles):
            break
    return titles


def folder_name(location: str, levels: int = 1) -> str:
    return "/".join(posixpath.normpath(location.partition("?")[0]).split("/")[-levels:])


def _is_close(first: float | None, second: float | None) -> bool:
    if first is None or second is None:
        return first is second
    return math.isclose(first, second, rel_tol=1e-9)
