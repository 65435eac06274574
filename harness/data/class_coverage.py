"""Classes that a domain lacks, or that the sources have too little of."""

from collections.abc import Iterator

import numpy as np

from dgbench.harness.data.census import Census
from dgbench.harness.data.coded_table import Mask
from dgbench.harness.data.phrases import Refusal, quoted, some_names

SMALL_CLASS = 5  # examples over all sources
OWN_LABELS = 20  # examples, from which it is no chance if a domain shares no class with its sources


def coverage_doubts(census: Census) -> Iterator[str]:
    taught = census.taught_counts.sum(axis=0)
    absent = (census.counts == 0) & (taught > 0) & census.is_used[:, None]

    def lacking(domain: int) -> str:
        name = quoted(census.domains[domain])
        return f"Domain {name} has no example of {_classes(census, absent[domain])}."

    yield from census.gathered(absent.any(axis=1), lacking, "lack some class")
    yield from _unlearnable(census)
    if (rare := (taught > 0) & (taught < SMALL_CLASS)).any():
        yield (
            f"The sources have under {SMALL_CLASS} examples of {_classes(census, rare)} (such as "
            f"{census.first(census.taught & rare[census.labels])}), too few to both train and "
            "validate on. Add more, or merge classes."
        )


def _unlearnable(census: Census) -> Iterator[str]:
    folds, taught = census.folds, census.taught_counts
    is_target = folds >= 0
    held_out = np.zeros((folds.max() + 2, len(census.classes)), np.int64)  # the last row stays 0
    np.add.at(held_out, folds[is_target], taught[is_target])
    learnt = taught.sum(axis=0) > held_out[folds]  # by the sources, while each domain is none
    unseen = (census.counts > 0) & ~learnt & learnt.any(axis=1, keepdims=True)

    def only_in(place: str, classes: Mask, among: Mask) -> str:
        rows = among & classes[census.labels]
        return (
            f"Only {place} has {_classes(census, classes)}, whose examples always count as wrong "
            f"({rows.sum()}, such as {census.first(rows)})."
        )

    def in_domain(domain: int) -> str:
        role = "target" if is_target[domain] else "validation domain"
        place = f"the {role} {quoted(census.domains[domain])}"
        return only_in(place, unseen[domain], census.coded.domains == domain)

    is_found = unseen.any(axis=1) & (is_target | census.is_validating)
    has_own_labels = is_found & ((census.counts * unseen).sum(axis=1) >= OWN_LABELS)
    has_own_labels &= (unseen == (census.counts > 0)).all(axis=1) & (unseen.sum(axis=1) > 1)
    for domain in np.flatnonzero(has_own_labels)[:1]:
        yield Refusal(
            f"Domain {quoted(census.domains[domain])} has {_classes(census, unseen[domain])} and "
            f"its sources have {_classes(census, learnt[domain])}, so it would score 0. Name the "
            "classes alike in every domain; in a table, `label_map` does that."
        )
    yield from census.gathered(
        is_found & ~has_own_labels, in_domain, "have a class that their sources lack"
    )
    new = np.asarray(census.count(census.tested).any(axis=0) & ~taught.any(axis=0))
    if new.any() and taught.any():
        yield only_in("the test split", new, census.tested)


def _classes(census: Census, chosen: Mask) -> str:
    names = [census.classes[label] for label in np.flatnonzero(chosen)]
    return f"the {'class' if len(names) == 1 else 'classes'} {some_names(names)}"
