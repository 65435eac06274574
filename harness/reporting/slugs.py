"""The names of tables and figures, and finding one by a part of its name."""

import re
import unicodedata
from collections.abc import Iterable
from typing import TypeVar

from dgbench.harness.core.errors import InputError

T = TypeVar("T")
LONGEST = 120  # a file's name may not be much longer
MOST_LISTED = 40


def slug(text: str) -> str:
    """Safe as a file's name and as a LaTeX label. A letter that ASCII lacks becomes its code."""
    letters = unicodedata.normalize("NFKD", text.casefold())
    plain = (c if c.isascii() else f"u{ord(c):x}" * c.isalnum() for c in letters)
    return "-".join(re.findall("[a-z0-9]+", "".join(plain)))[:LONGEST]


def by_slug(titled: Iterable[tuple[str, T]]) -> dict[str, T]:
    named: dict[str, T] = {}
    for title, item in titled:
        name, number = slug(title), 1
        while name in named:
            name = f"{slug(title)}-{(number := number + 1)}"
        named[name] = item
    return named


def fitting_slugs(wanted: str, known: list[str]) -> list[str]:
    """The one that is `wanted`, or else those that begin with it, or else that have its words."""
    part = slug(wanted)
    return (
        [name for name in known if name == part]
        or [name for name in known if name.startswith(f"{part}-")]
        or [name for name in known if {*part.split("-")} <= {*name.split("-")}]
    )


def pick(noun: str, wanted: str, names: Iterable[str]) -> str:
    fitting = fitting_slugs(wanted, known := list(names))
    if len(fitting) == 1:
        return fitting[0]
    problem = f"{len(fitting)} {noun}s fit" if fitting else f"no {noun} fits"
    raise InputError(f"--{noun}: {problem} '{wanted}'. {choices(fitting or known)}")


def choices(names: list[str]) -> str:
    more = [f"and {len(names) - MOST_LISTED} more"] * (len(names) > MOST_LISTED)
    lines = "".join(f"\n  {name}" for name in (*names[:MOST_LISTED], *more))
    return f"Give enough words of one of these:{lines}"
