"""Classes that a domain lacks, or that the sources have too little of."""

from collections.abc import Iterator

import numpy as np

from dgbench.harness.data.check.counts import CountedData
from dgbench.harness.data.coded_table import Mask
from dgbench.harness.data.messages import Refusal, quoted, some_names

SMALL_CLASS = 5  # examples over all sources
OWN_LABELS = 20  # examples, from which it is no chance if a domain shares no class with its sources


def coverage_doubts(data: CountedData) -> Iterator[str]:
    taught = data.taught_counts.sum(axis=0)
    absent = (data.counts == 0) & (taught > 0) & data.is_used[:, None]

    def lacking(domain: int) -> str:
        name = quoted(data.domains[domain])
        return f"Domain {name} has no example of {_classes(data, absent[domain])}."

    yield from data.gathered(absent.any(axis=1), lacking, "lack some class")
    yield from _unlearnable(data)
    if (rare := (taught > 0) & (taught < SMALL_CLASS)).any():
        yield (
            f"The sources have under {SMALL_CLASS} examples of {_classes(data, rare)} (such as "
            f"{data.first(data.taught & rare[data.labels])}), too few to both train and "
            "validate on. Add more, or merge classes."
        )


def _unlearnable(data: CountedData) -> Iterator[str]:
    folds, taught = data.folds, data.taught_counts
    is_target = folds >= 0
    held_out = np.zeros((folds.max() + 2, len(data.classes)), np.int64)  # the last row stays 0
    np.add.at(held_out, folds[is_target], taught[is_target])
    if data.roles.timeline:  # nor does a target learn from those after it
        held_out[:-1] = held_out[-2::-1].cumsum(axis=0)[::-1]
    learnt = taught.sum(axis=0) > held_out[folds]  # by the sources, while each domain is none
    unseen = (data.counts > 0) & ~learnt & learnt.any(axis=1, keepdims=True)

    def only_in(place: str, classes: Mask, among: Mask) -> str:
        rows = among & classes[data.labels]
        return (
            f"Only {place} has {_classes(data, classes)}, whose examples always count as wrong "
            f"({rows.sum()}, such as {data.first(rows)})."
        )

    def in_domain(domain: int) -> str:
        role = "target" if is_target[domain] else "validation domain"
        place = f"the {role} {quoted(data.domains[domain])}"
        return only_in(place, unseen[domain], data.coded.domains == domain)

    is_found = unseen.any(axis=1) & (is_target | data.is_validating)
    has_own_labels = is_found & ((data.counts * unseen).sum(axis=1) >= OWN_LABELS)
    has_own_labels &= (unseen == (data.counts > 0)).all(axis=1) & (unseen.sum(axis=1) > 1)
    for domain in np.flatnonzero(has_own_labels)[:1]:
        yield Refusal(
            f"Domain {quoted(data.domains[domain])} has {_classes(data, unseen[domain])} and "
            f"its sources have {_classes(data, learnt[domain])}, so it would score 0. Name the "
            "classes alike in every domain; in a table, `label_map` does that."
        )
    yield from data.gathered(
        is_found & ~has_own_labels, in_domain, "have a class that their sources lack"
    )
    new = np.asarray(data.count(data.tested).any(axis=0) & ~taught.any(axis=0))
    if new.any() and taught.any():
        yield only_in("the test split", new, data.tested)


def _classes(data: CountedData, chosen: Mask) -> str:
    names = [data.classes[label] for label in np.flatnonzero(chosen)]
    return f"the {'class' if len(names) == 1 else 'classes'} {some_names(names)}"
