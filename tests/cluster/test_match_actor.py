"""The bank in match actors gives what the bank in this process gives."""

import time

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from dgbench.harness.cluster.session import local_ray
from dgbench.harness.core.activities import activities, under_way
from dgbench.harness.core.matches import Tags
from dgbench.harness.matching.bank import RepresentationBank
from dgbench.harness.plugins.loader import Plugin

pytestmark = pytest.mark.ray

SHARDS = 3
# Examples by [class][domain].
LAYOUTS = {
    "unequal domains": [[40, 7, 19], [3, 25, 11], [9, 9, 30], [1, 2, 1], [12, 12, 12]],
    "a class missing from a domain": [[20, 0, 15], [0, 12, 9], [8, 6, 0], [5, 0, 0]],
    "a shard that lacks the last domain": [[30, 30, 30], [20, 20, 0], [9, 9, 0]],
    "more shards than classes": [[15, 11], [8, 14]],
    "an unused class number": [[6, 5], [0, 0], [4, 7]],
    "one class": [[10, 10, 4]],
}
NO_MATCHES = """
from dgbench.harness.core import Matcher, register_matcher

@register_matcher("none")
class NoMatches(Matcher):
    def match(self, domains, neighbours):
        return [[-1] * len(domains[0]) for _ in domains[1:]]
"""


@pytest.fixture(scope="module")
def sharded():
    with local_ray():
        from dgbench.harness.cluster.match_actor import ActorBank

        yield ActorBank(SHARDS)


def examples(layout, ties):
    rng = np.random.default_rng(0)
    cells = [(label, domain) for (label, domain), n in np.ndenumerate(layout) for _ in range(n)]
    labels, domains = rng.permutation(cells).T
    tags = Tags(labels, domains, rng.integers(-1, 6, len(labels)))
    # Eight points for all examples, or a point each.
    points = rng.integers(0, 2, (len(tags), 3)) if ties else rng.normal(size=(len(tags), 16))
    return tags, points.astype(np.float32)


@pytest.mark.parametrize("ties", [False, True], ids=["distinct", "ties"])
@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_shards_give_the_matches_and_ranks_of_one_bank(sharded, layout, ties):
    tags, points = examples(layout, ties)
    whole = RepresentationBank()
    whole.fill(tags, [points])
    sharded.fill(tags, np.array_split(points, len(points) // 2))

    for asked in (("nearest", 1), ("nearest", 3), ("assignment", 1, 7)):
        found = sharded.match(*asked).arrays()
        for name, expected in whole.match(*asked).arrays().items():
            assert_array_equal(found[name], expected)
    assert len(whole.ranks())
    assert sorted(sharded.ranks().tolist()) == sorted(whole.ranks().tolist())


@pytest.mark.parametrize("sizes", [[1], [3, 0, 5], [2, 50], [0, 1000]], ids=str)
@pytest.mark.parametrize("layout", ["unequal domains", "one class"])
@pytest.mark.parametrize("copies", [1, 512], ids=["inline", "through the object store"])
def test_any_chunks_of_a_reused_array_arrive_whole(sharded, monkeypatch, layout, sizes, copies):
    tags, points = examples(LAYOUTS[layout], ties=False)
    points = np.tile(points, copies)
    monkeypatch.setattr("dgbench.harness.cluster.match_actor.PARCEL_BYTES", points[:7].nbytes)

    def chunks():
        reused = np.empty_like(points)
        for part in np.split(points, np.cumsum(sizes * len(points))[: len(points)]):
            reused[: len(part)] = part
            yield reused[: len(part)]

    whole = RepresentationBank()
    whole.fill(tags, [points])
    sharded.fill(tags, chunks())
    assert_array_equal(sharded.nearest(3).pool, whole.nearest(3).pool)


def test_an_actor_runs_a_matcher_from_a_plugin(sharded, tmp_path):
    (tmp_path / "no_matches.py").write_text(NO_MATCHES)
    bank = type(sharded)(plugins=[Plugin.read(tmp_path / "no_matches.py")])
    tags, points = examples(LAYOUTS["one class"], ties=False)
    bank.fill(tags, [points])
    assert bank.match("none").count.tolist() == [[1, 0, 0]] * 10
    bank.close()


def test_only_the_fill_that_starts_the_actors_counts_as_starting(sharded):
    tags, points = examples(LAYOUTS["one class"], ties=False)
    sharded.close()
    before = sharded.starting_seconds
    sharded.fill(tags, [points])
    started = sharded.starting_seconds
    sharded.fill(tags, [points])
    assert before < started == sharded.starting_seconds


@pytest.mark.parametrize(
    "spoil",
    [
        lambda points: [points, points[:3]],
        lambda points: [points[:-1]],
        lambda points: [points[:5], points[5:, :1]],
        lambda points: [points[:5], points[5], points[6:]],
    ],
    ids=["too many", "too few", "a narrow chunk", "a bare vector"],
)
def test_both_banks_refuse_wrong_chunks_alike(sharded, spoil):
    tags, points = examples(LAYOUTS["unequal domains"], ties=False)
    refusals = set()
    for bank in (RepresentationBank(), sharded):
        with pytest.raises(ValueError, match="The bank got") as refusal:
            bank.fill(tags, spoil(points))
        refusals.add(str(refusal.value))
    assert len(refusals) == 1


def test_a_class_that_no_source_has_is_ranked_like_any_other(sharded):
    known, points = examples(LAYOUTS["unequal domains"], ties=False)
    tags, whole = Tags(known.labels - 1, known.domains, known.objects), RepresentationBank()
    for bank in (whole, sharded):
        bank.fill(tags, [points])
    assert sorted(sharded.ranks().tolist()) == sorted(whole.ranks().tolist())


def test_a_workers_activity_reaches_the_driver(sharded):  # here, where a Ray is running anyway
    import ray

    from dgbench.harness.cluster.relay import heard_from_workers, sent_to_driver

    @ray.remote(num_cpus=0)
    def trial():
        with sent_to_driver("ours"), under_way("steps", 3, 9):
            time.sleep(300)

    running, deadline = trial.remote(), time.monotonic() + 120
    with heard_from_workers(lambda: ["waiting", "ours"]):
        while not (heard := list(map(str, activities()))) and time.monotonic() < deadline:
            time.sleep(0.05)
    ray.cancel(running, force=True)
    assert heard == ["3/9 steps"] and activities() == []
