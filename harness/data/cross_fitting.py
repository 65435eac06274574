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
FEWEST_EXAMPLES = 15


def why_not_cross_fit(dataset: Dataset) -> str | None:
    """Where there is no reason, every fold can train and validate on two classes."""
    if not isinstance(dataset.targets, list):
        return "`targets: none` tests in the domains that it trains on"
    table = load_examples(dataset, 0).table
    target = make_split(table, dataset, 0).parts["target"]
    groups, labels = _groups_and_labels(code_table(table), dataset)
    has = f"{some_names(dataset.targets)} {'have' if dataset.targets[1:] else 'has'}"
    if len(target) < FEWEST_EXAMPLES:
        return f"{has} under {FEWEST_EXAMPLES} examples"
    if len(np.unique(groups[target])) < 2 * FOLDS:
        return f"{has} under {2 * FOLDS} objects or split groups"
    _, of_groups = np.unique([groups[target], labels[target]], axis=1)
    if dataset.task == "classification" and np.count_nonzero(np.bincount(of_groups) >= FOLDS) < 2:
        return f"{has} no two classes with {FOLDS} independent examples each"
    return None


def cross_fit(
    table: pd.DataFrame, dataset: Dataset, split: Split, how: CrossFit, seed: int
) -> Split:
    """From the ordinary split. The folds together test on just the examples that it does."""
    coded, rng = code_table(table), random_stream(seed, "cross-fitting")
    (groups, labels), domains = _groups_and_labels(coded, dataset), split.tags.domains

    def dealt(rows: Indices) -> Indices:
        """Each group's row of its rarest class: by class and domain, and then at random."""
        rows = rows[np.argsort(np.bincount(labels[rows])[labels[rows]], kind="stable")]
        firsts = rng.permutation(rows[np.unique(groups[rows], return_index=True)[1]])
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


def _groups_and_labels(coded: CodedTable, dataset: Dataset) -> tuple[Indices, Indices]:
    groups = coded.units if dataset.independent_examples else coded.groups
    return groups, coded.classes[0] if dataset.task == "classification" else np.zeros_like(groups)
