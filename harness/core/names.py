"""The order in which names of domains and classes are shown."""

import re
from collections.abc import Iterable


def natural_order(names: Iterable[str]) -> list[str]:
    """The distinct names, sorted so that 15 comes before 105."""
    return sorted(set(names), key=natural_key)


def natural_key(name: str) -> tuple[list[str | int], str]:
    parts = re.split(r"(\d+)", name)
    return [int(part) if i % 2 else part for i, part in enumerate(parts)], name
