"""What the splits do about copies and split groups, in words that travel with a figure."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import islice, pairwise
from typing import Literal

import numpy as np
import pandas as pd

from dgbench.harness.core.index import Finding
from dgbench.harness.core.matches import Indices
from dgbench.harness.data.coded_table import code_table, runs
from dgbench.harness.data.messages import listed, locate, some_names
from dgbench.harness.data.splits import Split

MOST_LISTED, MOST_IN_LINE = 10_000, 3
Cause = Literal["copies", "split_groups"]
CAUSES: dict[str, str] = {"copies": "being copies of", "split_groups": "sharing a split group with"}


def copy_notes(table: pd.DataFrame) -> Iterator[str]:
    """Of the whole dataset, whichever domains are held out."""
    coded = code_table(table)
    rows = np.flatnonzero(np.bincount(coded.copies)[coded.copies] > 1)
    if not len(rows):
        return
    order, bounds = runs(coded.copies[rows])
    sets = (rows[order[start:end]] for start, end in pairwise(bounds.tolist()))
    yield listed(
        "Examples that are there more than once, exactly or nearly. Each stays with its copies on "
        "one side of every split",
        (_line(table, members) for members in islice(sets, MOST_LISTED)),
        len(bounds) - 1,
    )


def leak_findings(table: pd.DataFrame, split: Split) -> Iterator[Finding]:
    """How many examples this split kept out of training, and why."""
    copies, withheld = code_table(table).copies, split.withheld
    if not len(withheld):
        return
    is_copy = np.isin(copies[withheld], copies[np.concatenate(list(split.parts.values()))])
    has_group = table["split_group"].iloc[withheld].notna().to_numpy()
    in_group = int(np.count_nonzero(has_group & ~is_copy))
    if count := len(withheld) - in_group:
        yield Finding(kind="copies", message=_withheld("copies", count), count=count)
    if in_group:
        message = _withheld("split_groups", in_group)
        yield Finding(kind="split_groups", message=message, count=in_group)


def leaking_sources(table: pd.DataFrame, domains: list[str]) -> Finding:
    """Of sources that have nothing left to train on."""
    rows = table[table["domain"].isin(domains)]
    kind: Cause = "split_groups" if rows["split_group"].notna().any() else "copies"
    message = f"{_withheld(kind, len(rows))} They are all of {some_names(domains)}."
    return Finding(kind=kind, message=message, count=len(rows))


def leak_summary(findings: Iterable[Finding]) -> Iterator[str]:
    """One sentence for each cause, over all the scenarios of a dataset."""
    counts: dict[str, list[int]] = defaultdict(list)
    for finding in findings:
        counts[finding.kind].append(finding.count or 0)
    for kind in filter(counts.get, CAUSES):
        yield _withheld(kind, max(counts[kind]), "up to " * (len(counts[kind]) > 1))


def shared_objects(table: pd.DataFrame, split: Split) -> Iterator[Finding]:
    objects = code_table(table).objects
    shown = objects[split.parts["target"]]
    if np.isin(shown[shown >= 0], objects[split.train]).any():
        yield Finding(
            kind="data",
            message="Held-out examples show objects that are trained on, so the figures are for "
            "known objects in a new domain. For new objects, such as new patients, name them as "
            "the split group too.",
        )


def _withheld(kind: str, count: int, bound: str = "") -> str:
    examples = "1 source example" if count == 1 else f"{bound}{count:,} source examples"
    return f"Left out of training for {CAUSES[kind]} held-out examples: {examples}."


def _line(table: pd.DataFrame, members: Indices) -> str:
    more = f" and {len(members) - MOST_IN_LINE} more" if len(members) > MOST_IN_LINE else ""
    return " = ".join(locate(table, row) for row in members[:MOST_IN_LINE].tolist()) + more
