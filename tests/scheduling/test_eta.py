from types import SimpleNamespace

import pytest

from dgbench.harness.scheduling.eta import Eta


def estimates(kinds, workers, start_up, overhead=0.0):
    """Each estimate over the true time left, as workers take jobs of (role, method, seconds)."""
    free, ends = [start_up + i / 10 for i in range(workers)], []
    for role, method, seconds in kinds:
        free.sort()
        free[0] += seconds + overhead
        spec = SimpleNamespace(role=role, method=SimpleNamespace(name=method))
        ends.append((free[0], seconds, SimpleNamespace(spec=spec)))
    ends.sort(key=lambda end: end[0])
    clock = SimpleNamespace(now=0.0)
    pace, ratios = Eta(lambda: clock.now), []
    for done, (clock.now, seconds, job) in enumerate(ends[: len(ends) * 2 // 3], 1):
        pace.note(job, seconds)
        if left := pace.seconds_left(job for *_, job in ends[done:]):
            ratios.append(left / (ends[-1][0] - clock.now))
    return ratios


@pytest.mark.parametrize(
    "run",
    [
        ([("preparation", "phase1", 4)] * 10 + [("trial", m, 2) for m in "abcde" * 5], 2, 15),
        ([("trial", "a", 3600)] * 640, 64, 60),
        ([("trial", "a", 0.01)] * 300, 1, 10, 0.13),
    ],
    ids=["a slow start", "a wide cluster", "tiny trials"],
)
def test_the_first_estimates_are_near_the_truth(run):
    ratios = estimates(*run)
    assert len(ratios) > 10 and all(0.5 < ratio < 1.4 for ratio in ratios)
