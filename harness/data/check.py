"""The data check: counts, and everything that is wrong with a dataset, all at once."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from dgbench.harness.core.dataset import Dataset, ImageFiles, Rows
from dgbench.harness.core.errors import InputError
from dgbench.harness.core.matches import Indices
from dgbench.harness.data.census import Census
from dgbench.harness.data.class_coverage import coverage_warnings
from dgbench.harness.data.coded_table import UNMARKED, VALIDATION
from dgbench.harness.data.giveaways import giveaways
from dgbench.harness.data.loading import load_leniently
from dgbench.harness.data.phrases import quoted, some_names
from dgbench.harness.data.twins import near_twins
from dgbench.harness.readers.layouts import are_splits

SMALL_DOMAIN = 20  # examples
FEW_CLASSES = 20  # more numbers than this as labels look like amounts,
MANY_CLASSES = 100  # and in a table this many do so even if they run from 0 or 1 without a gap
STRAY = 0.1  # of its twin's examples, up to which a name looks like a slip
PAIRS_SHOWN = 3
REAL_DOMAINS = {  # by the setting that a dataset has for them
    "layout": "Give the `layout` of the real ones",
    "domain_column": 'Name the real ones in `domain_column`, with `path` such as "{split}.csv"',
}


@dataclass
class DataReport:
    """A message's first line stands alone; any further lines each give a file or a row."""

    # Usable examples, domain by class. A regression has the one column "examples".
    counts: pd.DataFrame = field(default_factory=pd.DataFrame)
    warnings: list[str] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)  # these stop a study


def inspect_data(dataset: Dataset) -> DataReport:
    """Looks at seed 0's examples. Bad data goes into the report, and is never raised."""
    try:
        examples, problems = load_leniently(dataset, 0)
    except (InputError, OSError) as error:
        return DataReport(errors=[str(error)])
    report = DataReport(warnings=list(examples.warnings), errors=list(problems))
    if examples.table.empty:
        return report
    census = Census(dataset, examples)
    report.counts = census.table()
    report.errors += [*census.roles.mistakes(), *_untrainable(census)]
    if are_splits(census.domains):
        taken = f"The domains {some_names(census.domains)} are splits by their names."
        fix = next(
            (text for key, text in REAL_DOMAINS.items() if hasattr(dataset, key)), "Check them"
        )
        if isinstance(examples.inputs, ImageFiles) and census.roles.rotates:
            report.errors.append(f"{taken} {fix}, or name `targets`.")
        else:
            report.warnings.append(f"{taken} {fix}.")
    # What may make the scores wrong comes first, as the end of a long list is not printed.
    report.warnings += [
        *_doubts_about_inputs(census),
        *_twins(census, "Domain", census.domains, census.coded.domains),
        *_doubts_about_classes(census),
        *_small_domains(census),
    ]
    return report


def look_like_amounts(labels: "pd.Series[float]", of_features: bool) -> bool:
    """Whether these different numbers are too many for classes, and are not classes' ids."""
    like_ids = labels.min() in (0, 1) and (labels.sort_values().diff()[1:] == 1).all()
    too_many = of_features and len(labels) >= MANY_CLASSES
    return len(labels) > FEW_CLASSES and (too_many or not like_ids)


def _untrainable(census: Census) -> Iterator[str]:
    trainable = census.taught & ((census.marks != VALIDATION) | bool(census.roles.validating))
    if (is_idle := census.is_source & ~census.count(trainable).any(axis=1)).any():
        idle = some_names(census.domains[domain] for domain in np.flatnonzero(is_idle))
        yield (
            f"The given split leaves no training example in {idle}. Mark some as train, "
            "or name `targets` and `sources` so that it is never a source."
        )
    labels = census.labels[census.taught]
    if len(labels) and (labels == labels[0]).all():
        yield (
            f"The sources have only the class {quoted(census.classes[labels[0]])}. Two are needed."
            if census.classes
            else f"Every label in the sources is {labels[0]:g}. Check where labels are read from."
        )
    is_given = (census.coded.marks != UNMARKED).any()
    if census.dataset.targets == "none" and is_given and not census.tested.any():
        yield (
            "`targets: none` tests on the given test split, but no example is marked as test. "
            "Mark some, or give no split at all to have a test share drawn."
        )


def _doubts_about_inputs(census: Census) -> Iterator[str]:
    inputs = census.examples.inputs
    # A generated dataset has such a feature on purpose.
    if not isinstance(inputs, Rows) or census.dataset.generated:
        return
    if columns := giveaways(inputs.frame, census.labels, np.flatnonzero(census.taught)):
        yield (
            f"A feature on its own gives the label away: {some_names(columns)}. If it is not "
            "known when predicting, list it in `drop_columns`."
        )


def _doubts_about_classes(census: Census) -> Iterator[str]:
    classes = census.classes
    if len(classes) > FEW_CLASSES:
        numbers = pd.to_numeric(pd.Series(classes), errors="coerce")
        of_features = isinstance(census.examples.inputs, Rows)
        if numbers.notna().mean() > 0.9 and look_like_amounts(numbers, of_features):
            yield (
                f"The labels are {len(classes):,} different numbers, from {numbers.min():g} to "
                f"{numbers.max():g}, and each is taken as a class. If they are amounts, give "
                "`task: regression`."
            )
            return
    if classes and are_splits(classes):
        yield f"The classes {some_names(classes)} are splits by their names. Check the labels."
    if census.by_class:
        yield from _twins(census, "Class", classes, census.coded.classes[0])
        yield from coverage_warnings(census)
    elif classes:
        yield f"The labels are {len(classes):,} different names. Check that they are classes."


def _twins(census: Census, noun: str, names: list[str], codes: Indices) -> Iterator[str]:
    sizes = np.bincount(codes)

    def looks_stray(a: int, b: int) -> bool:
        never_meet = noun == "Class" and not census.counts[:, [a, b]].all(axis=1).any()
        return never_meet or bool(sizes[[a, b]].min() <= STRAY * sizes[[a, b]].max())

    def placed(code: int) -> str:
        return f"{quoted(names[code])} ({census.first(codes == code)})"

    if pairs := near_twins(names, looks_stray):
        shown = "; ".join(f"{placed(a)} and {placed(b)}" for a, b in pairs[:PAIRS_SHOWN])
        more = f"; and {len(pairs) - PAIRS_SHOWN:,} more" if len(pairs) > PAIRS_SHOWN else ""
        yield (
            f"{noun} names are nearly the same, and count as different: {shown}{more}. If they "
            "are one, spell them alike."
        )


def _small_domains(census: Census) -> Iterator[str]:
    sizes = census.counts.sum(axis=1)

    def describe(domain: int) -> str:
        return (
            f"Domain {quoted(census.domains[domain])} has very few examples ({sizes[domain]}), so "
            "its own score says little."
        )

    is_small = census.is_used & (sizes < SMALL_DOMAIN)
    yield from census.gathered(is_small, describe, f"have under {SMALL_DOMAIN} examples")
