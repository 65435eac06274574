"""Measure how often verdicts are false, and how often they find a true gap, on simulated studies.

    python benchmarks/verdict_errors.py [level] [power] [domains] [auto] [ranges] [metrics]

Everything is seeded. dgbench's tests, its race of seeds and its recommendation run through the
code that reports and runs use. The plain t-tests are written out here, for comparison.
"""

import argparse
import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.random import Generator
from numpy.typing import NDArray
from scipy import special

from dgbench.harness.core.index import AUTO_SEEDS, SEED_STEPS, seed_steps
from dgbench.harness.core.metric import ModelOutputs
from dgbench.harness.core.registry import METRICS
from dgbench.harness.metrics.predictions import Predictions
from dgbench.harness.results.leaderboard import SMALL_GAP
from dgbench.harness.results.stats.estimates import (
    ALPHA,
    Estimate,
    average,
    combined,
    estimate,
    worst,
)
from dgbench.harness.results.stats.new_domains import COVERAGE, Targets
from dgbench.harness.results.stats.recommendation import Contest
from dgbench.harness.results.stats.sampling_error import (
    FEWER_BLOCKS,
    SamplingError,
    from_accuracy,
    from_predictions,
)
from dgbench.harness.results.stats.sequential import prospects, seeds_wanted
from dgbench.harness.results.stats.verdicts import Column, judge, judge_new_domains

Values = NDArray[np.float64]
SEEDS, EXAMPLES, TARGETS = (2, 3, 5, 10), (50, 500, 10_000), (2, 3, 4, 10, 50)
TABLES = {2: 300, 10: 100, 50: 30}  # for each setting, by the number of methods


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


def column(points: Values, examples: int, has_predictions: bool, is_linked: bool) -> Column:
    """As in a report, linked examples without predictions leave a figure untestable."""
    blocks, grain = points.shape[2], (100 / examples) ** 2
    moves = (points - points.mean(2, keepdims=True)) * math.sqrt(blocks / (blocks - 1))

    def error(figure: float, own: Values) -> SamplingError:
        if has_predictions:
            return SamplingError(0, own, 2**blocks - 1, grain)
        return from_accuracy(figure, examples)

    return {
        str(method): estimate(
            (s, v, error(v, moves[method, s])) for s, v in enumerate(figures)
        )._replace(untestable=is_linked and not has_predictions)
        for method, figures in enumerate(points.sum(2).tolist())
    }


def has_finding(judged: Column) -> bool:
    gaps = (one.difference for one in judged.values() if one.difference)
    return any(gap.significant for gap in gaps) or not all(one.best for one in judged.values())


def is_better(one: Estimate, claim: str = "difference") -> bool:
    return bool((gap := getattr(one, claim)) and gap.verdict == "better")


def t_test(gaps: Values) -> NDArray[np.bool_]:
    """For each row of gaps: whether its mean is other than 0, with Bonferroni's correction."""
    rows, n = gaps.shape
    bar = -special.stdtrit(n - 1, ALPHA / 2 / rows) * np.sqrt(gaps.var(1, ddof=1) / n)
    found: NDArray[np.bool_] = abs(gaps.mean(1)).round(10) > bar
    return found


def findings(points: Values, examples: int, is_linked: bool, is_any: bool) -> dict[str, bool]:
    """By test: whether it finds any difference, or else that the last method is better."""
    found = {}
    for name, has_predictions in (("dgbench", True), ("scores alone", False)):
        (scores,) = judge([column(points, examples, has_predictions, is_linked)], baseline="0")
        found[name] = has_finding(scores) if is_any else is_better([*scores.values()][-1])
    paired = t_test((points[1:] - points[0]).sum(2))
    return found | {"paired t": bool(paired.any() if is_any else paired[-1])}


def rates(
    world: str, methods: int, seeds: int, examples: int, tables: int, gain: float = 0
) -> dict[str, float]:
    """In percent, by test."""
    rng = np.random.default_rng([list(WORLDS).index(world), methods, seeds, examples])
    drawn = (simulate(WORLDS[world], methods, seeds, examples, rng, gain) for _ in range(tables))
    found = [findings(points, examples, WORLDS[world].group > 1, not gain) for points in drawn]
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
    summarise(found, tables)


def summarise(found: pd.DataFrame, tables: NDArray[np.int64]) -> None:
    """Of false findings in percent, with a row for each setting."""
    counts = found.mul(tables / 100, axis=0).round().to_numpy(int)
    is_over = special.bdtrc(counts - 1, tables[:, None], ALPHA) < 0.001
    ends = {"mean": found.mean(), "highest": found.max(), "over 5% (p < 0.001)": is_over.sum(0)}
    print(pd.DataFrame(ends).T.round(1).to_string(), end="\n\n")


def power(share: float) -> None:
    grid = list(itertools.product(EXAMPLES[1:], SEEDS))
    found = [rates("both vary", 5, s, n, math.ceil(400 * share), gain=8) for n, s in grid]
    print("Tables that find a gain of 8 points (%), of 5 methods, by examples and seeds")
    print(pd.DataFrame(found, pd.MultiIndex.from_tuples(grid)).round().to_string(), end="\n\n")


@dataclass(frozen=True)
class Design:
    """A study of several targets, in points. Method 0 is the baseline, and the simplest."""

    targets: int = 4
    in_turn: bool = True  # each target trains on the others; else all on one set of sources
    variation: float = 0  # the deviation of a gap between domains
    methods: int = 5
    gains: tuple[float, ...] = ()  # of the last methods, on average over all domains
    seed_noise: float = 2  # of one model's figure in one target
    test_noise: float = 0.5  # of one method's figure in one target, whatever the seed
    is_centred: bool = False  # whether the gaps cancel exactly, on these targets


class Study:
    """One draw of a design, with the figures of all the seeds that might be run."""

    BLOCKS = 32

    def __init__(self, design: Design, seeds: int, rng: Generator) -> None:
        m, t, own = design.methods, design.targets, design.variation / math.sqrt(2)
        gains = np.pad(design.gains, (m - len(design.gains), 0))[:, None]
        level = 70 + gains + rng.normal(0, 5, t + 1) + rng.normal(0, own, (m, t + 1))
        if design.in_turn:  # as a source, a domain sways a method as much as it does as a target
            sway = rng.normal(0, own, (m, t))
            level[:, :t] += (sway.sum(1, keepdims=True) - sway) / (t - 1)
            level[:, t] += sway.mean(1)
        if design.is_centred:
            level += gains - level[:, :t].mean(1, keepdims=True)
        # Half of a seed's luck is the same in every target where one model serves them all.
        models = rng.normal(size=(m, t + 1 if design.in_turn else 1, seeds))
        luck = (models + rng.normal(size=(m, t + 1, seeds))) * design.seed_noise / math.sqrt(2)
        blocks = rng.normal(0, design.test_noise / math.sqrt(self.BLOCKS), (m, t + 1, self.BLOCKS))
        figures = (level + blocks.sum(2))[..., None] + luck
        self.figures, self.on_new_domain = figures[:, :t], figures[:, t, 0]
        self.overlap = 1 / (t - 1) if design.in_turn else 0
        moves = blocks[:, :t].mean(1)
        moves = (moves - moves.mean(1, keepdims=True)) * math.sqrt(self.BLOCKS / (self.BLOCKS - 1))
        self.errors = [SamplingError(row @ row, row, 2**self.BLOCKS - 1) for row in moves]

    def averages(self, seeds: list[int]) -> Column:
        """With so many seeds of each method."""
        each = zip(self.figures.mean(1).tolist(), self.errors, seeds, strict=True)
        return {
            str(i): Estimate(dict(enumerate(figures[:n])), dict.fromkeys(range(n), error))
            for i, (figures, error, n) in enumerate(each)
        }

    def targets(self, seeds: list[int]) -> Targets:
        by_name = {
            str(t): {str(i): Estimate(dict(enumerate(own[i][:n]))) for i, n in enumerate(seeds)}
            for t, own in enumerate(self.figures.transpose(1, 0, 2).tolist())
        }
        return Targets(self.averages(seeds), by_name, self.overlap)

    def judged(self, seeds: list[int], looks: int = 1) -> Column:
        return judge([self.averages(seeds)], "0", looks=looks)[0]

    def both_claims(self, seeds: list[int], looks: int = 1) -> Column:
        return judge_new_domains(self.judged(seeds, looks), self.targets(seeds), "0", looks=looks)

    def race(self, most: int) -> list[int]:
        """The seeds that `seeds: auto` gives each method."""
        seeds = [SEED_STEPS[0]] * len(self.figures)
        while True:
            judged = self.judged(seeds, len(seed_steps(most)))
            ranked = dict(sorted(judged.items(), key=lambda row: -(row[1].mean or 0)))
            wanted = seeds_wanted(ranked, prospects(ranked, "0", most, SMALL_GAP), most)
            if (more := [max(n, wanted.get(str(i), 0)) for i, n in enumerate(seeds)]) == seeds:
                return seeds
            seeds = more


def studies(design: Design, seeds: int, tables: int) -> Iterator[Study]:
    rng = np.random.default_rng(list(repr((design, seeds)).encode()))
    return (Study(design, seeds, rng) for _ in range(tables))


def claims(design: Design, seeds: int | None, tables: int) -> dict[str, float]:
    """Tables with a finding, in percent. No number of seeds means `auto`."""
    found = []
    for study in studies(design, seeds or AUTO_SEEDS, tables):
        counts = [seeds] * design.methods if seeds else study.race(AUTO_SEEDS)
        judged = study.both_claims(counts, 1 if seeds else len(seed_steps(AUTO_SEEDS)))
        means = study.figures[..., : min(counts)].mean(2)
        new = (one.new_domains for one in judged.values() if one.new_domains)
        found.append(
            {
                "these targets": has_finding(judged),
                "new domains": any(gap.significant for gap in new),
                "t over targets": t_test(means[1:] - means[0]).any(),
                "gain here": is_better(last := [*judged.values()][-1]),
                "gain on new": is_better(last, "new_domains"),
                "seeds": np.mean(counts) / 100,
            }
        )
    return {str(name): 100 * value for name, value in pd.DataFrame(found).mean().items()}


def null_rates(axes: dict[str, tuple[Any, ...]], tables: int) -> None:
    """Gaps vary by domain. They cancel on these targets for one claim, over all for the other."""
    rows = {}
    for setting in itertools.product(*axes.values()):
        given = dict(zip(axes, setting, strict=True))
        seeds, design = given.pop("seeds"), Design(**given)
        here = claims(replace(design, is_centred=True), seeds, tables)["these targets"]
        found = claims(design, seeds, tables)
        rows[setting] = {
            "these targets": here,
            "new domains": found["new domains"],
            "t over targets": found["t over targets"],
            "first claim taken for the second": found["these targets"],
        }
    frame = pd.DataFrame(rows).T.rename_axis(list(axes))
    print(f"Tables with a false finding (%), of {tables:,} in each of {len(rows)} settings")
    for axis in axes:
        print(frame.groupby(axis, sort=False, dropna=False).mean().round(1).to_string(), "\n")
    summarise(frame, np.full(len(frame), tables))


def domains(share: float) -> None:
    axes = {"targets": TARGETS, "in_turn": (True, False), "variation": (1, 3), "seeds": (3, 10)}
    null_rates(axes, math.ceil(250 * share))
    designs = {(t, gain): Design(t, variation=2, gains=(gain,)) for t in TARGETS for gain in (3, 8)}
    found = {key: claims(design, 5, math.ceil(200 * share)) for key, design in designs.items()}
    print("Tables that find a gain (%), by targets and gain, on 5 seeds")
    print(pd.DataFrame(found).T[["gain here", "gain on new"]].round().to_string(), end="\n\n")


def savings(methods: int, spread: float, tables: int) -> dict[str, float]:
    """Against the fixed number of seeds that has the same power.

    Nobody knows the gains or the noise beforehand, so each table draws its own. Power is the share
    of the comparisons with the baseline and with the leader that show the true sign.
    """
    rng, counts = np.random.default_rng(methods), (3, 4, 5, 6, 8, 10, 12, 16, 20)

    def power(judged: Column, gains: Values) -> float:
        leader = next(i for i, one in enumerate(judged.values()) if one.leads)
        found = [
            bool(not one.best and gain < gains[leader])
            + bool((gap := one.difference) and gap.significant and gap.mean * gain > 0)
            for one, gain in zip(judged.values(), gains.tolist(), strict=True)
        ]
        return 100 * sum(found) / (2 * methods - 2)

    rows = []
    for _ in range(tables):
        gains = np.append(0, rng.normal(0, spread, methods - 1))
        design = Design(methods=methods, gains=tuple(gains), seed_noise=rng.choice([1, 2, 4]))
        seeds = (study := Study(design, AUTO_SEEDS, rng)).race(AUTO_SEEDS)
        raced = power(study.judged(seeds, len(seed_steps(AUTO_SEEDS))), gains)
        rows.append(
            [np.mean(seeds), raced, *(power(study.judged([n] * methods), gains) for n in counts)]
        )
    used, raced, *powers = np.mean(rows, axis=0)
    fixed = float(np.interp(raced, np.maximum.accumulate(powers), counts))
    return {
        "power (%)": raced,
        "seeds a row": used,
        "fixed seeds": fixed,
        "saved (%)": 100 * (1 - used / fixed),
        "power of 20 seeds": powers[-1],
    }


def auto(share: float) -> None:
    axes = {"targets": (2, 4, 50), "methods": (2, 5), "test_noise": (0.01, 0.5), "variation": (2,)}
    null_rates(axes | {"seeds": (None,)}, math.ceil(300 * share))
    grid = itertools.product((2, 6, 20), (1, 3, 10))
    found = {setting: savings(*setting, math.ceil(1500 * share / setting[0])) for setting in grid}
    print("seeds: auto, by the number of methods and the deviation of their gains")
    frame = pd.DataFrame(found).T
    print(frame.round(1).to_string(), frame.mean().round(1).to_string(), sep="\n", end="\n\n")


def advised(design: Design, tables: int) -> dict[str, float]:
    found, seeds = [], [5] * design.methods
    for study in studies(design, 5, tables):
        one = Contest(study.judged(seeds), study.targets(seeds)).recommendation()
        assert one.label and one.low and one.expected and one.high
        figure = study.on_new_domain[int(one.label)]
        found.append(
            {
                "within (%)": 100 * (one.low <= figure <= one.high),
                "below (%)": 100 * (figure < one.low),
                "too good by": one.expected - figure,
                "simplest (%)": 100 * (one.label == "0"),
                "last (%)": 100 * (one.label == str(design.methods - 1)),
            }
        )
    return {str(name): value for name, value in pd.DataFrame(found).mean().items()}


def ranges(share: float) -> None:
    kinds = {
        "equal": Design(),
        "varying": Design(variation=6, methods=20),
        "varying, one model": Design(variation=6, methods=20, in_turn=False),
        "one better": Design(variation=2, gains=(5,)),
    }
    found = pd.DataFrame(
        {
            (kind, t): advised(replace(design, targets=t), math.ceil(300 * share))
            for kind, design in kinds.items()
            for t in TARGETS
        }
    ).T
    print(f"The recommended row on a new domain, whose range is to hold {COVERAGE:.0%}")
    print(found.round(1).to_string(), found.mean().round(1).to_string(), sep="\n", end="\n\n")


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
    parts = {part.__name__: part for part in (level, power, domains, auto, ranges, metrics)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(parts)}; by default all")
    parser.add_argument("--share", type=float, default=1.0, help="of the usual number of tables")
    arguments = parser.parse_args()
    for name in arguments.parts or parts:
        parts[name](arguments.share)


if __name__ == "__main__":
    main()
