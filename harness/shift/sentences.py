"""Differences in words."""

import re
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from dgbench.harness.core.names import joined
from dgbench.harness.data.coded_table import Mask
from dgbench.harness.data.messages import quoted, some_names
from dgbench.harness.data.outliers import Values
from dgbench.harness.data.shares import percent
from dgbench.harness.shift.columns import Shares
from dgbench.harness.shift.sample import Sample

NAMED = 3  # domains in one sentence, and sentences before one piece of advice
LISTED = 6  # further columns
STEADY, FEWEST_STEPS = 0.75, 5  # a drift's correlation with the order of so many domains
APART = 0.8  # a gap at which values hardly overlap
PILE = 5  # times as common as elsewhere
YEAR = re.compile(r"(?<!\d)(?:19|20)\d\d")

LABEL = "The label"
FOR_GAPS = "Fill in such a column, or list it in `drop_columns` if it will be missing in use too."
FOR_CODES = "If that stands for no value, empty those cells, or list the column in `drop_columns`."
FOR_APART = "Check that such a column has one unit everywhere, and does not just name the domain."
FOR_VALUES = "Add training examples like those of the domains where the model will be used."
FOR_DRIFT = "Judge a model on later domains (`targets: {forward: N}`), and refit it as data comes."
FOR_CLASSES = "Compare domains by `balanced_accuracy`, and expect probabilities to be off there."
FOR_AMOUNTS = "Expect errors of another size there, and check them for a constant offset."
FOR_INPUTS = "`in_domain: true` shows how much a domain's own labels would win back."


class Finding(NamedTuple):
    size: float
    subject: str
    fact: str
    advice: str

    def __str__(self) -> str:
        return f"{self.subject} {self.fact}."


def by_advice(findings: Iterable[Finding]) -> list[list[Finding]]:
    """Those that call for the same thing go together. The largest come first."""
    groups: dict[str, list[Finding]] = {}
    for one in sorted(findings, key=lambda one: -one.size):
        groups.setdefault(one.advice, []).append(one)
    return [*groups.values()]


def paragraph(findings: list[Finding]) -> str:
    rest = [f.subject.lower() if f.subject == LABEL else f.subject for f in findings[NAMED:]]
    if len(rest) > LISTED + 1:
        rest[LISTED:] = [f"{len(rest) - LISTED:,} more columns"]
    more = [f"Less so: {joined(rest)}."] if rest else []
    return " ".join([*map(str, findings[:NAMED]), *more, findings[0].advice])


def note(sample: Sample, subject: str, shares: Shares, domain: int) -> str:
    event = shares.telling[domain]
    own, others = _share(sample, shares, domain, event), percent(shares.others[domain, event])
    return f"{subject} {shares.events[event].text} in {own}, against {others} elsewhere."


def finding(sample: Sample, subject: str, shares: Shares, advice: str) -> Finding:
    """One for a column, on its largest difference and the domains that share that."""
    top = int(shares.sizes.argmax())
    size, event = shares.sizes[top], shares.telling[top]
    text, kind = shares.events[event]
    gaps = shares.gaps[:, event]
    if gaps[top] < 0 and not (kind == "missing" and gaps.max() > 0):
        gaps = -gaps
    alike = np.argsort(-gaps, kind="stable")[: np.count_nonzero(gaps >= gaps.max() / 2)]
    hits, known = (np.delete(n, alike).sum() for n in (shares.hits[:, event], shares.known))
    rest = hits / max(known, 1)
    if kind == "missing":
        advice = FOR_GAPS
    elif kind == "extreme" and shares.own[top, event] >= PILE * rest and not advice:
        advice = FOR_CODES
    elif drift := _drift(sample, shares):
        is_time = all(map(YEAR.search, sample.names))  # sites and angles are numbered too
        return Finding(size, subject, drift, FOR_DRIFT if is_time else advice or FOR_VALUES)
    places = [_share(sample, shares, domain, event) for domain in alike[:NAMED]]
    if more := len(alike) - len(places):
        places.append(f"much the same in {more:,} more domain{'s' * (more > 1)}")
    fact = f"{text} in {joined(places)}, against {percent(rest)} elsewhere"
    return Finding(size, subject, fact, advice or (FOR_APART if size >= APART else FOR_VALUES))


def inputs_note(name: str, accuracy: float) -> str:
    return f"A classifier tells {quoted(name)} from the others {_right(accuracy, accuracy)}."


def inputs_finding(sample: Sample, accuracy: Values, is_found: Mask) -> str:
    which = some_names(sample.names[domain] for domain in np.flatnonzero(is_found))
    if is_found.all():
        which = "each domain"
    elif is_found.sum() > NAMED:
        which = f"{is_found.sum():,} of the {len(is_found):,} domains"
    right = _right(accuracy[is_found].min(), accuracy[is_found].max())
    return f"By the inputs alone, a classifier tells {which} from the others {right}. {FOR_INPUTS}"


def _right(low: float, high: float) -> str:
    span = " to ".join(dict.fromkeys(map(percent, (low, high))))
    return f"{span} of the time, where guessing gets 50%"


def _share(sample: Sample, shares: Shares, domain: int, event: int) -> str:
    is_all = shares.is_every_row[domain, event]
    amount = f"all {sample.sizes[domain]:,} examples" if is_all else None
    return f"{amount or percent(shares.own[domain, event])} of {quoted(sample.names[domain])}"


def _drift(sample: Sample, shares: Shares) -> str | None:
    """Where domains are numbered, as years are, and an event grows or fades along them."""
    known = np.flatnonzero(shares.known[:, 0])
    if len(known) < FEWEST_STEPS or not all(any(map(str.isdigit, n)) for n in sample.names):
        return None
    own, steps = shares.own[known], known - known.mean()
    spread = np.linalg.norm(own - own.mean(axis=0), axis=0) * np.linalg.norm(steps)
    change = abs(own[-1] - own[0]) * (abs(steps @ own) >= STEADY * spread)
    event = int(change.round(9).argmax())
    if change[event] < shares.sizes.max() / 2:  # one domain stands out more
        return None
    first, last = (_share(sample, shares, domain, event) for domain in known[[0, -1]])
    return f"drifts: it {shares.events[event].text} in {first} and {last}"
