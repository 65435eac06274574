"""Measure how often verdicts are false, and how often they find a true gap, on simulated studies.

    python benchmarks/verdict_errors.py [level] [power] [metrics] [advice] [--share 0.1]

Everything is seeded. dgbench's tests run through the code that reports use; the other tests are
written out here, for comparison.
"""

import argparse
import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.random import Generator
from numpy.typing import NDArray
from scipy import special

from dgbench.harness.core.metric import ModelOutputs
from dgbench.harness.core.registry import METRICS
from dgbench.harness.metrics.predictions import Predictions
from dgbench.harness.results.stats.estimates import (
    ALPHA,
    Estimate,
    average,
    combined,
    estimate,
    worst,
)
from dgbench.harness.results.stats.sampling_error import (
    FEWER_BLOCKS,
    SamplingError,
    from_accuracy,
    from_predictions,
)
from dgbench.harness.results.stats.verdicts import judge, outlook

Values = NDArray[np.float64]
SEEDS, EXAMPLES = (2, 3, 5, 10), (50, 500, 10_000)
TABLES = {2: 1000, 10: 300, 50: 100}  # for each setting, by the number of methods


@dataclass(frozen=True)
class World:
    """An example is easy for all, or else each method gets it right half of the time.

    On a `settled` share of those, a method does the same with every seed. On the others a seed has
    its own chance, of which `spread` is the standard deviation. Methods draw both from a range.
    """

    easy: float
    settled: tuple[float, ...]
    spread: tuple[float, float]
    group: int = 1  # examples that are right or wrong together


WORLDS = {
    "seeds vary": World(0.5, (0,), (0.1, 0.1)),
    "test set varies": World(0.6, (0.8,), (0.01, 0.01)),
    "both vary": World(0.6, (0.5,), (0.08, 0.08)),
    "ties": World(0.94, (0.5, 1), (1e-9, 1e-9)),
    "unequal spreads": World(0.5, (0, 0.3, 1), (0.002, 0.2)),
    "groups of 5": World(0.6, (0.5,), (0.08, 0.08), group=5),
}


def simulate(
    world: World, methods: int, seeds: int, examples: int, rng: Generator, gain: float = 0
) -> Values:
    """Points of accuracy by method, seed and block. The last method is `gain` points better."""
    units = examples // world.group
    blocks, chance = min(units, 100), np.full((methods, 1), 0.5)
    chance[-1] += gain / 100 / (1 - world.easy)
    easy = rng.binomial(units // blocks, world.easy, blocks)
    settled = rng.binomial(units // blocks - easy, rng.choice(world.settled, (methods, 1)))
    always, unsettled = easy + rng.binomial(settled, chance), units // blocks - easy - settled
    spreads = np.exp(rng.uniform(*np.log(world.spread), (methods, 1)))
    by_seed = np.clip(chance + spreads * rng.normal(size=(methods, seeds)), 0, 1)
    return (always[:, None] + rng.binomial(unsettled[:, None], by_seed[..., None])) * 100 / units


def column(points: Values, examples: int, has_predictions: bool) -> dict[str, Estimate]:
    blocks, grain = points.shape[2], (100 / examples) ** 2
    moves = (points - points.mean(2, keepdims=True)) * math.sqrt(blocks / (blocks - 1))

    def error(figure: float, own: Values) -> SamplingError:
        if has_predictions:
            return SamplingError(0, own, 2**blocks - 1, grain)
        return from_accuracy(figure, examples)

    return {
        str(method): estimate((s, v, error(v, moves[method, s])) for s, v in enumerate(figures))
        for method, figures in enumerate(points.sum(2).tolist())
    }


def findings(points: Values, examples: int, is_any: bool = True) -> dict[str, bool]:
    """By test: whether it finds any difference, or else that the last method is better."""
    found = {}
    for name, has_predictions in (("dgbench", True), ("scores alone", False)):
        (scores,) = judge([column(points, examples, has_predictions)], baseline="0")
        verdicts = [score.difference.verdict for score in scores.values() if score.difference]
        has_any = not all(score.best for score in scores.values()) or {"better", "worse"} & {
            *verdicts
        }
        found[name] = bool(has_any) if is_any else verdicts[-1] == "better"
    gaps = (points[1:] - points[0]).sum(2).mean(1).round(10)
    for name, bars in other_tests(points):
        found[name] = bool((abs(gaps) > bars).any() if is_any else gaps[-1] > bars[-1])
    return found


def other_tests(points: Values) -> Iterator[tuple[str, Values]]:
    """How large each gap from the baseline must be, with Bonferroni's correction."""
    methods, seeds, blocks = points.shape

    def t(df: float | Values) -> Values:
        quantile: Values = -special.stdtrit(np.fmin(df, 1e9), ALPHA / 2 / (methods - 1))
        return quantile

    gaps, spreads = points[1:] - points[0], points.sum(2).var(1, ddof=1) / seeds
    paired, lasting = gaps.sum(2).var(1, ddof=1) / seeds, gaps.mean(1).var(1, ddof=1) * blocks
    churn = (
        (gaps - gaps.mean(1, keepdims=True)).var(2, ddof=1).sum(1) * blocks / (seeds - 1) / seeds
    )
    test_set = np.maximum(lasting - churn, 0)
    whole = np.maximum(paired, churn) + test_set
    with np.errstate(all="ignore"):
        df = whole**2 / (paired**2 / (seeds - 1) + (whole - paired) ** 2 / (blocks - 1))
        welch = spreads[1:] + spreads[0] + test_set
        welch_df = welch**2 / (
            (spreads[1:] ** 2 + spreads[0] ** 2) / (seeds - 1) + test_set**2 / blocks
        )
    yield "paired t", t(seeds - 1) * np.sqrt(paired)
    yield "bootstrap", t(math.inf) * np.sqrt(paired * (seeds - 1) / seeds + lasting + churn)
    yield "Satterthwaite", t(df) * np.sqrt(whole)
    yield "Welch", t(welch_df) * np.sqrt(welch)
    yield "pooled spread", t(methods * (seeds - 1)) * np.sqrt(2 * spreads.mean() + test_set)
    yield "Banerjee", np.sqrt(t(seeds - 1) ** 2 * paired + t(blocks - 1) ** 2 * (whole - paired))


def rates(
    world: str, methods: int, seeds: int, examples: int, tables: int, gain: float = 0
) -> dict[str, float]:
    """In percent, by test."""
    rng = np.random.default_rng([list(WORLDS).index(world), methods, seeds, examples])
    studies = (simulate(WORLDS[world], methods, seeds, examples, rng, gain) for _ in range(tables))
    found = [findings(points, examples, is_any=not gain) for points in studies]
    return {test: 100 * sum(one[test] for one in found) / tables for test in found[0]}


def level(share: float) -> None:
    axes = {"world": WORLDS, "methods": TABLES, "seeds": SEEDS, "examples": EXAMPLES}
    grid = list(itertools.product(*axes.values()))
    tables = np.array([math.ceil(TABLES[setting[1]] * share) for setting in grid])
    found = pd.DataFrame(
        [rates(*setting, int(n)) for setting, n in zip(grid, tables, strict=True)],
        pd.MultiIndex.from_tuples(grid, names=list(axes)),
    )
    print(f"Tables with a false finding (%), of {tables.sum():,} in {len(grid)} settings")
    for axis in axes:
        print(found.groupby(axis, sort=False).mean().round(1).to_string(), end="\n\n")
    counts = found.mul(tables / 100, axis=0).round().to_numpy(int)
    is_over = special.bdtrc(counts - 1, tables[:, None], ALPHA) < 0.001
    ends = {
        "mean": found.mean(),
        "highest": found.max(),
        "settings over 5% (p < 0.001)": is_over.sum(0),
    }
    print(pd.DataFrame(ends).T.round(1).to_string(), end="\n\n")
    print(found.nlargest(6, "dgbench").round(1).to_string(), end="\n\n")


def power(share: float) -> None:
    grid = list(itertools.product(EXAMPLES[1:], SEEDS))
    found = [rates("both vary", 5, s, n, math.ceil(1000 * share), gain=8) for n, s in grid]
    print("Tables that find a gain of 8 points (%), of 5 methods, by examples and seeds")
    print(pd.DataFrame(found, pd.MultiIndex.from_tuples(grid)).round().to_string(), end="\n\n")


def advice(share: float) -> None:
    rng, settled = np.random.default_rng(0), []
    for seeds, gain, _ in itertools.product((2, 3), (2, 4, 8), range(math.ceil(200 * share))):
        points = simulate(WORLDS["both vary"], 5, 100, 10_000, rng, gain)
        (scores,) = judge([column(points[:, :seeds], 10_000, True)], baseline="0")
        needed = outlook(scores["4"], scores["0"], 4, None).seeds
        if needed and (gap := scores["4"].difference) and not gap.is_settled:
            (scores,) = judge([column(points[:, :needed], 10_000, True)], baseline="0")
            gap = scores["4"].difference
            settled.append((gain, needed, 100 * bool(gap and gap.verdict == "better")))
    frame = pd.DataFrame(settled, columns=["gain", "seeds advised", "settled (%)"])
    print("After running the seeds that were advised at 2 or 3")
    print(frame.groupby("gain").agg({"seeds advised": "median", "settled (%)": "mean"}).round())


def equal_models(task: str, examples: int, rng: Generator) -> Iterator[list[list[Predictions]]]:
    """Two methods' predictions, by domain and seed. Four domains show the same objects."""
    classes, places = ["a", "b", "c"] * (task == "classification"), np.arange(examples)
    labels = rng.choice(3, examples, p=[0.6, 0.3, 0.1])
    truth = 2 * np.eye(3)[labels] + rng.normal(size=(examples, 3))
    for _ in range(2):
        own = truth + 0.7 * (rng.normal(size=truth.shape) + rng.normal(size=(4, 1, *truth.shape)))
        by_domain = []
        for domain in own + 0.3 * rng.normal(size=(4, 5, *truth.shape)):
            by_seed = []
            for logits in domain:
                p = special.softmax(logits, axis=1).astype(np.float32)
                outputs = ModelOutputs(p.argmax(1), p.max(1), p[places, labels], p)
                said = (labels, outputs) if classes else (truth[:, 0], ModelOutputs(logits[:, 0]))
                by_seed.append(Predictions(classes, [], [""], *[places] * 4, *said))
            by_domain.append(by_seed)
        yield by_domain


def metric_rates(name: str, examples: int, tables: int) -> dict[str, float]:
    """In percent, by the way that the domains are combined."""
    rng, metric = np.random.default_rng(examples), METRICS.classes[name]()
    higher, found = (
        metric.higher_is_better,
        dict.fromkeys(["domains", "average", "worst", "p10"], 0),
    )
    for _ in range(tables):
        rows = []
        for by_domain in equal_models(metric.tasks[0], examples, rng):
            parts = {
                str(domain): estimate(
                    (
                        seed,
                        metric.compute(one.labels, one.outputs),
                        from_predictions(one, slice(None), metric, FEWER_BLOCKS),
                    )
                    for seed, one in enumerate(by_seed)
                )
                for domain, by_seed in enumerate(by_domain)
            }
            each = list(parts.values())
            rows.append(
                [each, [average(each)], [worst(parts, higher)], [combined(each, "p10", higher)]]
            )
        for how, ours, theirs in zip(found, *rows, strict=True):
            columns = [{"a": a, "b": b} for a, b in zip(ours, theirs, strict=True)]
            gaps = (one["b"].difference for one in judge(columns, "a", higher))
            found[how] += any(gap and gap.significant for gap in gaps)
    return {how: 100 * count / tables for how, count in found.items()}


def metrics(share: float) -> None:
    grid = list(itertools.product((50, 500), METRICS.classes))
    found = [metric_rates(name, examples, math.ceil(300 * share)) for examples, name in grid]
    print("Tables with a false finding (%), of 2 methods and 5 seeds, by objects and metric")
    frame = pd.DataFrame(found, pd.MultiIndex.from_tuples(grid))
    print(frame.round(1).to_string(), frame.mean().round(1).to_string(), sep="\n", end="\n\n")


def main() -> None:
    parts = {part.__name__: part for part in (level, power, metrics, advice)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(parts)}; by default all")
    parser.add_argument("--share", type=float, default=1.0, help="of the usual number of tables")
    arguments = parser.parse_args()
    for name in arguments.parts or parts:
        parts[name](arguments.share)


if __name__ == "__main__":
    main()
