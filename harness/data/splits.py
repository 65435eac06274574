"""Which examples train, validate and test. A target decides only which of them would leak."""

from dataclasses import dataclass, field
from itertools import pairwise
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from dgbench.harness.core.dataset import Dataset
from dgbench.harness.core.errors import InputError
from dgbench.harness.core.hashing import random_stream
from dgbench.harness.core.matches import Indices, Tags
from dgbench.harness.core.names import natural_order
from dgbench.harness.core.records import Part
from dgbench.harness.data.coded_table import (
    TEST,
    TRAIN,
    UNMARKED,
    VALIDATION,
    CodedTable,
    Mask,
    code_table,
    runs,
)
from dgbench.harness.data.messages import some_names

ORACLE_SHARE = 0.2
TEST_SHARE = 0.2  # of each domain, under `targets: none` when no split is given
LATEST_SHARE = 0.25  # of the sources' examples, that the latest sources hold at least
ENOUGH = 10  # examples of one kind, beyond which more cannot make a split fail


class NothingToTrainOn(InputError):
    """Sources that would leak whole."""

    def __init__(self, domains: list[str]) -> None:
        super().__init__(domains)
        self.domains = domains

    def __str__(self) -> str:
        return (
            f"No example is left to train on in {some_names(self.domains)}: each is a copy of a "
            "held-out example, or in a split group with one. Hold out examples that the sources "
            "lack. If the domains show the same things on purpose, make those objects "
            "(`object_column`). If each domain numbers its own groups, give `groups_per_domain`."
        )


@dataclass(frozen=True)
class Split:
    classes: list[str]
    domains: list[str]  # sources trained on, the one left out, validation domains, targets
    n_sources: int
    tags: Tags  # of every example; a class that no source has is -1
    train: Indices
    parts: dict[Part, Indices]  # only "target_20" can be empty: targets of one example each
    values: NDArray[np.float64] | None = None  # every example's label in a regression
    # In no part, as copies or split groups tie them to held-out examples.
    withheld: Indices = field(default_factory=lambda: np.empty(0, np.int64))


# One trial after another asks for the same split.
_last: WeakKeyDictionary[CodedTable, tuple[object, Split]] = WeakKeyDictionary()


def make_split(
    table: pd.DataFrame,
    dataset: Dataset,
    seed: int,
    left_out: str | None = None,
    refit: bool = False,
) -> Split:
    """Split a loaded table for a dataset whose sources and targets are settled.

    With `refit`, every domain in use is a source and nothing is tested on. The split is shared
    between calls, and so not to be changed.
    """
    coded, asked = code_table(table), (repr(dataset.model_dump()), seed, left_out, refit)
    last = _last.get(coded)
    if last is None or last[0] != asked:
        last = _last[coded] = asked, _split(coded, dataset, seed, left_out, refit)
    return last[1]


def _split(
    coded: CodedTable, dataset: Dataset, seed: int, left_out: str | None, refit: bool
) -> Split:
    assert dataset.sources is not None
    assert isinstance(dataset.targets, list) or dataset.targets == "none"
    pool, validating = dataset.sources, dataset.validation_domains or []
    targets = [] if dataset.targets == "none" else dataset.targets
    if refit:
        later = set(dataset.timeline or ()).intersection(coded.domain_names)
        pool, validating, targets = natural_order([*pool, *validating, *targets, *later]), [], []
    sources = [name for name in pool if name != left_out]
    names = [*sources, *([] if left_out is None else [left_out]), *validating, *targets]
    domains = coded.places(names)
    marks = _refit_marks(coded, dataset) if refit else split_marks(coded, dataset, seed)
    in_source = (domains >= 0) & (domains < len(pool))
    in_target = domains >= len(pool) + len(validating)
    is_test = marks == TEST
    untested = ~is_test if dataset.test_folds else kept_for_training(coded)
    target = np.flatnonzero(in_target & ~untested if targets else in_source & is_test)
    # Where some objects are kept for the test, no validation domain may show them either.
    offered = (domains >= 0) & ~in_target & ~(is_test & (in_source | untested.any()))
    usable = offered & ~_tied(coded, target)
    seen, apart = np.flatnonzero(usable & in_source), np.flatnonzero(usable & ~in_source)

    regression = dataset.task == "regression"
    classes, labels = ([], np.zeros_like(domains)) if regression else number_classes(coded, seen)
    tags = Tags(labels, domains, _number_objects(coded, np.concatenate([seen, apart])))
    validates = np.zeros(len(seen), dtype=bool)
    if not validating:
        rng, share = random_stream(seed, "split"), dataset.validation_share
        gives = _latest(coded, seen, dataset.timeline, left_out)
        rows = seen[gives]
        validates[gives] = _hold_back(coded, rows, marks[rows], labels[rows], share, rng)

    trained_on = domains[seen] < len(sources)
    left = seen[~trained_on]
    validation = apart if validating else seen[trained_on & validates]
    validation = validation[~_tied(coded, left)[validation]]
    train = seen[trained_on & ~validates]
    train = train[~_tied(coded, np.concatenate([left, validation]))[train]]

    parts: dict[Part, Indices] = {"validation": validation}
    if not refit:
        tunes = _tuned_by_oracle(coded, target, domains, names, seed)
        parts |= {"target": target, "target_20": target[tunes], "target_80": target[~tunes]}
    if left_out is not None:
        parts["left_out"] = left
    offered[np.concatenate([train, validation, left])] = False
    values = coded.values if regression else None
    split = Split(classes, names, len(sources), tags, train, parts, values, np.flatnonzero(offered))
    _check(split, by_domains=bool(validating or dataset.timeline))
    return split


def thinned(table: pd.DataFrame, dataset: Dataset) -> pd.DataFrame:
    """The few rows that show whether a table can be split: those of each domain, class and mark.

    Every linked example counts.
    """
    coded = code_table(table)
    is_linked = np.bincount(coded.groups)[coded.groups] > 1
    if is_linked.mean() > 0.5:
        return table
    labels = coded.classes[0] if dataset.task == "classification" else np.zeros_like(coded.domains)
    kinds = (coded.domains * (labels.max() + 1) + labels) * 4 + (coded.marks - UNMARKED)
    order, bounds = runs(kinds * 2 + is_linked)
    rank = np.arange(len(order)) - np.repeat(bounds[:-1], np.diff(bounds))
    return table.iloc[np.sort(order[(rank < ENOUGH) | is_linked[order]])].reset_index(drop=True)


def split_marks(coded: CodedTable, dataset: Dataset, seed: int = 0) -> Indices:
    """The seed's test fold, the given split, or else the test share that `targets: none` takes.

    That share depends on no label, and on no seed: what one seed's search trained or chose on
    must not be what another seed tests on.
    """
    if dataset.test_folds:
        leaders, group = np.unique(coded.groups, return_inverse=True)
        folds = random_stream(0, "test").permutation(len(leaders)) % dataset.test_folds
        if len(leaders) < dataset.test_folds:
            raise InputError(
                f"`test_folds` is {dataset.test_folds}, and there are only {len(leaders)} objects "
                "or split groups to deal. Give fewer folds."
            )
        return np.where(folds[group] == seed % dataset.test_folds, TEST, UNMARKED)
    if dataset.targets != "none" or (coded.marks != UNMARKED).any():
        return coded.marks
    rows, rng = np.arange(len(coded.marks)), random_stream(0, "test")
    tests = _hold_back(coded, rows, coded.marks, np.zeros_like(rows), TEST_SHARE, rng)
    return np.where(tests, TEST, UNMARKED)


def _tied(coded: CodedTable, rows: Indices) -> Mask:
    """The examples that are copies of these, or in their split groups."""
    is_tied = np.zeros(len(coded.units), dtype=bool)
    is_tied[coded.units[rows]] = True
    return is_tied[coded.units] if coded.has_units else is_tied


def kept_for_training(coded: CodedTable) -> Mask:
    """Examples of the objects that a given split keeps from its test, in a domain that has one.

    Such as the translations of training sentences: a target is then scored on its test alone.
    """
    is_test: Mask = coded.marks == TEST
    if not is_test.any() or np.isin(coded.objects[is_test], coded.objects[~is_test]).any():
        return np.zeros_like(is_test)
    return np.asarray(
        ~is_test & (coded.objects >= 0) & np.isin(coded.domains, coded.domains[is_test])
    )


def _refit_marks(coded: CodedTable, dataset: Dataset) -> Indices:
    """A given split holds only where it divides a domain into training and validation."""
    trains = np.isin(coded.domains, coded.domains[coded.marks == TRAIN])
    # A generator marks its examples by the roles that their domains had in the study.
    kept = trains & (coded.marks != TEST) & (not dataset.generated)
    return np.where(kept, coded.marks, UNMARKED)


def number_classes(coded: CodedTable, seen: Indices) -> tuple[list[str], Indices]:
    """As they appear in the sources, so that renaming them changes no result."""
    codes, names = coded.classes
    known = pd.unique(codes[seen])
    numbers = np.full(len(names), -1, dtype=np.int64)
    numbers[known] = np.arange(len(known))
    return [names[code] for code in known], numbers[codes]


def _number_objects(coded: CodedTable, rows: Indices) -> Indices:
    objects = np.full(len(coded.objects), -1, dtype=np.int64)
    known = rows[coded.objects[rows] >= 0]
    objects[known] = pd.factorize(coded.objects[known])[0]
    return objects


def _latest(
    coded: CodedTable, rows: Indices, timeline: list[str] | None, left_out: str | None
) -> Mask:
    """Which of these rows are in the sources that give validation examples."""
    if not timeline:
        return np.ones(len(rows), dtype=bool)
    times = coded.places([name for name in timeline if name != left_out])[rows]
    trained_on = times[times >= 0] if (times >= 0).any() else [0]
    return np.asarray(times >= np.quantile(trained_on, 1 - LATEST_SHARE, method="higher"))


def _hold_back(
    coded: CodedTable,
    rows: Indices,
    marks: Indices,
    labels: Indices,
    share: float,
    rng: np.random.Generator,
) -> Mask:
    """Which of these rows do not train: those marked so, and a share of the unmarked ones.

    The share is of each domain and class, and linked examples stay together.
    """
    given: Mask = marks == VALIDATION
    domains = pd.factorize(coded.domains[rows])[0]
    # A domain that was given only training examples has to spare some of them.
    free = (marks == UNMARKED) | ~np.isin(domains, domains[given])
    if not free.any():
        return given

    leader = coded.leaders(rows)
    undecided = leader == np.arange(len(rows))
    undecided[leader[~free]] = False
    leaders = np.flatnonzero(undecided)
    held = np.zeros(len(rows), dtype=bool)
    held[leader[given]] = True
    held[leaders[_draw_share(domains[leaders], labels[leaders], share, rng)]] = True

    # A small domain's examples may all be linked to ones that other domains held back.
    trains = np.bincount(domains, ~np.where(free, held[leader], given))
    stranded = np.flatnonzero((trains == 0)[domains] & undecided[leader])
    held[leader[stranded[np.unique(domains[stranded], return_index=True)[1]]]] = False
    return np.where(free, held[leader], given)


def _draw_share(
    domains: Indices, labels: Indices, share: float, rng: np.random.Generator
) -> Indices:
    """A share of each class in each domain: at least one of a domain, and never a whole class."""
    order, bounds = runs(domains * (labels.max(initial=0) + 1) + labels)
    owners, sizes = domains[order[bounds[:-1]]].tolist(), np.bincount(domains).tolist()
    drawn = np.zeros(len(order), dtype=bool)
    last, owed = -1, 0.0
    for domain, (start, end) in zip(owners, pairwise(bounds.tolist()), strict=True):
        if domain != last:
            last, owed = domain, max(0.0, 1 - share * sizes[domain])
        # The remainder carries over, so that many small classes still add up to the share.
        owed += share * (end - start)
        count = min(int(owed + 0.5), end - start - 1)
        owed -= count
        rng.shuffle(order[start:end])
        drawn[start : start + count] = True
    return order[drawn]


def _tuned_by_oracle(
    coded: CodedTable, target: Indices, domains: Indices, names: list[str], seed: int
) -> Mask:
    """A fifth of each domain, in whole units. A domain's only one is scored, and not tuned on."""
    units = coded.units[target]
    firsts = np.sort(np.unique(units, return_index=True)[1])
    tunes = np.zeros(len(coded.units), dtype=bool)
    order, bounds = runs(domains[target[firsts]])
    for start, end in pairwise(bounds.tolist()):
        rows = firsts[order[start:end]]
        count = min(max(1, round(ORACLE_SHARE * len(rows))), len(rows) - 1)
        rng = random_stream(seed, "oracle", names[domains[target[rows[0]]]])
        tunes[units[rng.permutation(rows)[:count]]] = True
    return tunes[units]


def _check(split: Split, by_domains: bool) -> None:
    def sizes(examples: Indices) -> Indices:
        counts = np.bincount(split.tags.domains[examples], minlength=split.n_sources)
        return counts[: split.n_sources]

    train, validation = sizes(split.train), sizes(split.parts["validation"])
    problems = []
    if tied := [split.domains[i] for i in np.flatnonzero(sizes(split.withheld)) if not train[i]]:
        raise NothingToTrainOn(tied)
    if idle := [split.domains[i] for i in np.flatnonzero(train == 0)]:
        problems.append(
            f"No example is left to train on in {some_names(idle)}. Mark some as train in the "
            "`split` column, or leave those domains out of `sources`."
        )
    # Small domains may go without validation examples, but not the bulk of the training data.
    largest = int(np.argmax(np.where(validation == 0, train, -1)))
    outweighs = not (by_domains or validation[largest]) and 2 * train[largest] > train.sum()
    if outweighs or not len(split.parts["validation"]):
        problems.append(
            f"Domain '{split.domains[largest]}' has {train[largest]} training and 0 validation "
            f"examples, and the others have {validation.sum()} to validate on. Examples that share "
            "an object or a split group stay together, as do copies. Add examples, give a `split` "
            "column, or name `validation_domains`."
        )
    if "target" in split.parts and not len(split.parts["target"]):
        problems.append(
            "There is nothing to test on: `targets: none` needs examples whose `split` is test, "
            "or else no `split` column and domains of several examples. Or name a target domain."
        )
    if split.values is None and len(split.classes) < 2:
        problems.append(f"The sources have fewer than two classes: {split.classes}. Check labels.")
    if problems:
        raise InputError("\n".join(problems))
