"""The three rules that choose a cell's hyperparameters and checkpoint."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from dgbench.harness.core.index import OUTSIDE, Candidate, Cell, Rule
from dgbench.harness.core.records import UNDEFINED_SCORE, MetricFacts, Part, TrialRecord
from dgbench.harness.metrics.domains import combine

Lookup = Callable[[str], TrialRecord | None]


@dataclass(frozen=True)
class Choice:
    candidate: Candidate
    record: TrialRecord
    evaluation: int  # a place in the record's history
    score: float  # what the rule chose by; higher is better


def reported_part(rule: Rule, cell: Cell) -> Part:
    """The oracle chose on a fifth of the target, so it reports the rest."""
    return "target_80" if rule == "oracle" else cell.scored_on


def choose(rule: Rule, candidates: Iterable[Candidate], lookup: Lookup) -> Choice | None:
    return best_of(assess(rule, candidate, lookup) for candidate in candidates)


def best_of(choices: Iterable[Choice | None]) -> Choice | None:
    """The best of the candidates that finished, and the first on a tie."""
    return max(filter(None, choices), key=lambda choice: choice.score, default=None)


def assess(rule: Rule, candidate: Candidate, lookup: Lookup) -> Choice | None:
    """A candidate at its best checkpoint; None unless all that the rule reads of it is done."""
    record = lookup(candidate.trial)
    if record is None or record.state != "done" or candidate.rule not in (None, rule):
        return None
    history = record.history
    if rule == "oracle":
        last = len(history.step) - 1
        return Choice(candidate, record, last, _scores([record], "target_20", last)[-1])
    scores = history.score
    has_no_choice = record.spec.members or record.spec.method.name == OUTSIDE
    if rule == "leave-one-out" and not has_no_choice:
        extras = map(lookup, candidate.left_out.values())
        done = [extra for extra in extras if extra and extra.state == "done"]
        if not done or len(done) < len(candidate.left_out):
            return None
        scores = _scores(done, "left_out")
        start = min(max(one.history.choosable_from for one in done), len(scores) - 1)
        scores = [-math.inf] * start + scores[start:]
    best = history.best(scores)
    return Choice(candidate, record, best, scores[best])


def validation_metric(record: TrialRecord) -> str:
    return str(record.spec.train.get("validation_metric", "accuracy"))


def _scores(records: list[TrialRecord], part: Part, start: int = 0) -> list[float]:
    """The validation metric on this part of the trials from an evaluation on. Higher is better."""
    first, metric = records[0], validation_metric(records[0])
    facts = first.metric_facts.get(metric, MetricFacts(title=metric))
    # Format 1 averages the domains' worst groups, and one cell may hold trials of both formats.
    own_way = "average" if metric == "worst_group_accuracy" else facts.validation_over
    how = first.spec.train.get("validation_over") or own_way
    if how == "pooled" and len(records) == 1:
        figures = first.history.pooled.get(metric, {}).get(part, [])[start:]
    else:
        # Several trials have no predictions to pool at most evaluations, so they are averaged.
        how = "average" if how == "pooled" else how
        parts = (one.history.metrics.get(metric, {}).get(part, {}) for one in records)
        curves = (curve[start:] for by_domain in parts for curve in by_domain.values())
        figures = [combine(at, how, facts.higher_is_better) for at in zip(*curves, strict=True)]
    sign = 1 if facts.higher_is_better else -1
    scores = [UNDEFINED_SCORE if figure is None else sign * figure for figure in figures]
    return scores or [UNDEFINED_SCORE] * len(first.history.step)  # the part has no example
