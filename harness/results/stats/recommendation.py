"""Which row to use: the simplest, unless another is shown to be better."""

from dataclasses import dataclass
from statistics import fmean
from typing import Literal, NamedTuple

from dgbench.harness.results.stats.estimates import ALPHA
from dgbench.harness.results.stats.new_domains import Targets
from dgbench.harness.results.stats.significance import Gap, expected_maximum, gap_between
from dgbench.harness.results.stats.verdicts import Column

Reason = Literal[
    "only",  # no other row could be used
    "simplest",  # of those that the leader is not shown to beat
    "better",  # than every simpler row, on new domains too
    "better here",  # than every simpler row, on these targets
    "probably better",  # but the table's ties, which allow for every pair of rows, include one
    "highest",  # nothing could be tested, as on one seed
    # With these there is no row to use.
    "oracle",
    "nothing learnt",
    "no row",
]


class Recommendation(NamedTuple):
    label: str | None
    why: Reason
    leader: str | None = None  # the best mean among the rows that could be used
    passed_over: tuple[str, ...] = ()  # simpler rows, which the leader is shown to beat
    # One model's figure on one new domain. With under two targets nothing is known of it.
    expected: float | None = None
    low: float | None = None
    high: float | None = None


@dataclass(frozen=True)
class Contest:
    rows: Column  # that could be used, judged, and the simplest first
    targets: Targets
    sign: int = 1  # -1 where lower is better
    margin: float | None = None
    looks: int = 1
    is_of_averages: bool = True  # and not, say, of the worst targets
    is_error: bool = False  # such as RMSE, which has no ceiling and cannot fall below 0

    def recommendation(self) -> Recommendation:
        means = {label: self.sign * (one.mean or 0) for label, one in self.rows.items()}
        leader, beaten = max(means, key=means.__getitem__), list[str]()
        label: str = leader
        why: Reason = "simplest" if len(means) > 1 else "only"
        for simpler in list(means)[: list(means).index(leader)]:
            gap = gap_between(self.rows[leader], self.rows[simpler])
            if self._beats(leader, simpler, gap):
                beaten.append(simpler)
            elif self.margin and means[leader] - means[simpler] <= self.margin:
                label = simpler
                break
            elif not (gap and gap.uncertainty) and means[leader] > means[simpler]:
                why = "highest"
            # A row that is merely too noisy to be beaten does not pass one that scored higher.
            elif all(means[simpler] > means[other] for other in beaten):
                label, why = simpler, "simplest"
                break
        if label == leader and beaten and why != "highest":
            why = "better" if all(self._holds(leader, one) for one in beaten) else "better here"
            why = "probably better" if any(self.rows[one].tied for one in beaten) else why
        return Recommendation(label, why, leader, tuple(beaten), *self._range(label))

    def _beats(self, leader: str, other: str, gap: Gap | None) -> bool:
        """A lead that a few targets make, against the rest, is no reason to expect another."""
        wins = self.targets.wins(leader, other, self.sign) if self.is_of_averages else None
        known = self.rows[leader].difference if not self.rows[other].difference else None
        is_shown = self._shows(gap) or bool(known and known.verdict == "better")
        # A noisy leader does not save a row that is worse than the baseline, which it also leads.
        own, theirs = (self.rows[label].difference for label in (other, leader))
        if own and own.verdict == "worse" and (not theirs or self.sign * theirs.mean >= 0):
            is_shown = True
        is_large = gap is not None and self.sign * gap.mean > (self.margin or 0)
        return is_shown and is_large and (wins is None or wins.won >= wins.lost)

    def _holds(self, leader: str, other: str) -> bool:
        """On new domains. Against the baseline, the table's own verdict decides."""
        if (known := self.rows[leader].new_domains) and not self.rows[other].difference:
            return known.verdict == "better"
        return self._shows(self.targets.gap(leader, other))

    def _shows(self, gap: Gap | None) -> bool:
        """Any of the other rows might have been the leader."""
        if gap is None or gap.uncertainty is None:
            return False
        p = gap.uncertainty.p(max(self.sign * gap.mean, 0))
        return p * self.looks * (len(self.rows) - 1) < ALPHA

    def _range(self, label: str) -> tuple[float, ...]:
        mean, span = self.targets.average[label].mean, self.targets.span(label, self.is_error)
        if mean is None or span is None:
            return ()
        shift = -self.sign * self._optimism(label)
        return mean + shift, min(span[0], mean) + min(shift, 0), max(span[1], mean) + max(shift, 0)

    def _optimism(self, label: str) -> float:
        """What a row gains by being picked: at most its lead, or the best of so many equals'."""
        if label == next(iter(self.rows)):  # it was not picked for its figures
            return 0.0
        gaps = {other: self.targets.gaps(label, other) for other in self.rows if other != label}
        if not (leads := {k: self.sign * fmean(own.values()) for k, own in gaps.items() if own}):
            return 0.0
        error = self.targets.error(label, min(leads, key=leads.__getitem__))
        lead = sum(leads.values()) / len(self.rows)
        return max(0.0, min(lead, expected_maximum(len(self.rows)) * error))
