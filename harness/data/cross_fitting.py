"""The in-domain reference's splits: each fold of the targets is tested on, and the rest teaches.

Examples that share an object or a split group, and copies, lie on one side of each.
"""

from dataclasses import replace

import numpy as np
import pandas as pd

from dgbench.harness.core.dataset import Dataset
from dgbench.harness.core.hashing import random_stream
from dgbench.harness.core.index import FOLDS
from dgbench.harness.core.matches import Indices, Tags
from dgbench.harness.core.records import CrossFit, Part
from dgbench.harness.data.coded_table import CodedTable, code_table
from dgbench.harness.data.loading import load_examples
from dgbench.harness.data.messages import some_names
from dgbench.harness.data.splits import Split, make_split, number_classes

VALIDATES = 5  # one in so many of the groups that teach
FEWEST_GROUPS = 15


def why_not_cross_fit(dataset: Dataset) -> str | None:
    """Where there is no reason, every fold can train and validate on two classes."""
    if not isinstance(dataset.targets, list):
        return "`targets: none` tests in the domains that it trains on"
    table = load_examples(dataset, 0).table
    coded, split = code_table(table), make_split(table, dataset, 0)
    labels = _labels(coded, split)[_firsts(coded, split.parts["target"])]
    has = f"{some_names(dataset.targets)} {'have' if dataset.targets[1:] else 'has'}"
    if len(labels) < FEWEST_GROUPS:
        return f"{has} under {FEWEST_GROUPS} independent examples"
    if split.values is None and np.count_nonzero(np.bincount(labels) >= FOLDS) < 2:
        return f"{has} no two classes with {FOLDS} independent examples each"
    return None


def cross_fit(table: pd.DataFrame, split: Split, how: CrossFit, seed: int) -> Split:
    """From the ordinary split. The folds together test on just the examples that it does."""
    coded, rng = code_table(table), random_stream(seed, "cross-fitting")
    groups, domains, labels = coded.groups, split.tags.domains, _labels(coded, split)

    def dealt(rows: Indices) -> Indices:
        """One of each group, by class and domain, and at random within those."""
        firsts = rng.permutation(_firsts(coded, rows))
        return firsts[np.lexsort((domains[firsts], labels[firsts]))]

    target = split.parts["target"]
    is_tested = np.isin(groups, groups[dealt(target)[how.fold :: FOLDS]])
    own = np.flatnonzero(np.isin(domains, domains[target]) & ~is_tested)
    firsts = dealt(own)
    in_class = np.arange(len(firsts)) - np.searchsorted(labels[firsts], labels[firsts])
    validates = np.isin(groups, groups[firsts[in_class % VALIDATES == 1]])
    offered = np.union1d(own, split.train) if how.with_sources else own
    train, validation = offered[~(is_tested | validates)[offered]], own[validates[own]]

    parts: dict[Part, Indices] = {
        part: rows[is_tested[rows]] for part, rows in split.parts.items() if "target" in part
    }
    classes, numbers = split.classes, split.tags.labels
    if split.values is None:
        classes, numbers = number_classes(coded, np.union1d(train, validation))
    is_trained_on = np.isin(np.arange(len(split.domains)), domains[train])
    names = [split.domains[i] for i in np.argsort(~is_trained_on, kind="stable")]
    return replace(
        split,
        classes=classes,
        domains=names,
        n_sources=int(is_trained_on.sum()),
        tags=Tags(numbers, coded.places(names), split.tags.objects),
        train=train,
        parts=parts | {"validation": validation},
    )


def _labels(coded: CodedTable, split: Split) -> Indices:
    return coded.classes[0] if split.values is None else np.zeros_like(coded.domains)


def _firsts(coded: CodedTable, rows: Indices) -> Indices:
    return rows[np.unique(coded.groups[rows], return_index=True)[1]]
