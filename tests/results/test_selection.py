import pytest

from dgbench.harness.core.index import Candidate
from dgbench.harness.core.records import Component, History, MetricFacts, TrialRecord, TrialSpec
from dgbench.harness.results.selection.rules import choose


def record(part, curves, over=None, pooled=None, own_way="average", **history):
    """Of a metric where lower is better."""
    any_ = Component(name="any", version="1", settings={})
    train = {"validation_metric": "error", "validation_over": over}
    spec = TrialSpec(
        id="", dataset=any_, fingerprint="", backbone={}, method=any_, train=train, seed=0
    )
    history = {"step": [1, 2, 3], "score": [0, 0, 0]} | history
    return TrialRecord(
        spec=spec,
        state="done",
        history=History(
            metrics={"error": {part: curves}}, pooled={"error": {part: pooled or []}}, **history
        ),
        metric_facts={
            "error": MetricFacts(title="error", higher_is_better=False, validation_over=own_way)
        },
    )


@pytest.mark.parametrize(
    ("how", "winner"),
    [
        ({}, "low mean"),
        ({"over": "worst"}, "even"),
        ({"own_way": "worst"}, "even"),
        ({"over": "p10"}, "even"),
        ({"over": "pooled"}, "low pooled"),
    ],
)
def test_the_oracle_follows_the_direction_and_the_combination(how, winner):
    figures = {
        "undefined": [None] * 3,
        "low mean": (1, 7, 5),
        "even": (5, 5, 5),
        "low pooled": (1, 9, 2),
    }
    records = {
        name: record("target_20", {"a": [0, 0, a], "b": [0, 0, b]}, pooled=[0, 0, both], **how)
        for name, (a, b, both) in figures.items()
    }
    choice = choose("oracle", [Candidate(trial=name) for name in records], records.get)
    assert (choice.candidate.trial, choice.evaluation) == (winner, 2)


def test_an_oracle_with_no_example_still_has_a_checkpoint():
    assert (
        choose("oracle", [Candidate(trial="")], lambda _: record("target_20", {})).evaluation == 2
    )


@pytest.mark.parametrize(
    ("over", "first", "best"), [(None, 0, 0), ("pooled", 0, 0), ("worst", 0, 1), (None, 2, 2)]
)
def test_leave_one_out_combines_the_domains_where_the_metric_is_defined(over, first, best):
    records = {
        name: record("left_out", {name: curve}, over)
        for name, curve in {"s": [1, 5, 9], "t": [7, 5, 9], "u": [None] * 3}.items()
    }
    candidate = Candidate(trial="main", left_out={name: name for name in records})
    records["main"] = record("target", {}, over, choosable_from=first)
    assert choose("leave-one-out", [candidate], records.get).evaluation == best


def test_no_checkpoint_before_a_methods_last_stage_is_chosen():
    staged = record("target", {}, score=[-1, -3, -2], choosable_from=1)
    assert choose("source-val", [Candidate(trial="")], lambda _: staged).evaluation == 2
