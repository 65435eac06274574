"""How the names of domains and classes are shown."""

import re
from collections.abc import Iterable, Sequence


def natural_order(names: Iterable[str]) -> list[str]:
    """The distinct names, sorted so that 15 comes before 105."""
    return sorted(set(names), key=natural_key)


def natural_key(name: str) -> tuple[list[str | int], str]:
    parts = re.split(r"(\d+)", name)
    return [int(part) if i % 2 else part for i, part in enumerate(parts)], name


def fold_name(targets: Sequence[str]) -> str:
    """For the domains that are held out together. No two folds of a study have the same."""
    many = f"{targets[0]} and {len(targets) - 1} more" if targets[4:] else ""
    return many or "+".join(targets) or "none"


def joined(parts: list[str]) -> str:
    """As in "a, b and c"."""
    return " and ".join(filter(None, [", ".join(parts[:-1]), parts[-1]]))
