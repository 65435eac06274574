"""The data check: counts, and everything that is wrong with a dataset, all at once."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from dgbench.harness.core.dataset import Dataset
from dgbench.harness.core.errors import InputError
from dgbench.harness.core.matches import Indices
from dgbench.harness.data.check.classes import SMALL_CLASS, coverage_doubts
from dgbench.harness.data.check.columns import absurd_labels, far_labels, label_codes
from dgbench.harness.data.check.counts import CountedData
from dgbench.harness.data.check.similar_names import have_same_words, similar_pairs
from dgbench.harness.data.coded_table import UNMARKED, VALIDATION
from dgbench.harness.data.inputs.kinds import modality_of
from dgbench.harness.data.loading import load_leniently
from dgbench.harness.data.messages import Refusal, quoted, some_names
from dgbench.harness.data.spelling import PAIRS_SHOWN, STRAY, spelling_key
from dgbench.harness.readers.images.layouts import are_splits

SMALL_DOMAIN = 20  # examples
FEW_CLASSES = 20  # more numbers than this as labels look like amounts,
MANY_CLASSES = 100  # and in a table this many do so even if they run from 0 or 1 without a gap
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
        if isinstance(error, OSError) and isinstance(error.__cause__, OSError):
            raise  # explained where it arose, as a full cache is: no fault of the data
        return DataReport(errors=[str(error)])
    report = DataReport(warnings=list(examples.warnings), errors=list(problems))
    if examples.table.empty:
        return report
    data = CountedData(dataset, examples)
    report.counts = data.table()
    report.errors += [*data.roles.mistakes(), *_untrainable(data)]
    # What may make the scores wrong comes first, as the end of a long list is not printed.
    for doubt in (
        *_doubts_about_domains(data),
        *modality_of(examples.inputs).findings(data),
        *_doubts_about_labels(data),
        *_small_domains(data),
    ):
        (report.errors if isinstance(doubt, Refusal) else report.warnings).append(str(doubt))
    return report


def look_like_amounts(labels: "pd.Series[float]", of_features: bool) -> bool:
    """Whether these different numbers are too many for classes, and are not classes' ids."""
    like_ids = labels.min() in (0, 1) and (labels.sort_values().diff()[1:] == 1).all()
    too_many = of_features and len(labels) >= MANY_CLASSES
    return len(labels) > FEW_CLASSES and (too_many or not like_ids)


def _untrainable(data: CountedData) -> Iterator[str]:
    trainable = data.taught & ((data.marks != VALIDATION) | bool(data.roles.validating))
    if (is_idle := data.is_source & ~data.count(trainable).any(axis=1)).any():
        idle = some_names(data.domains[domain] for domain in np.flatnonzero(is_idle))
        yield (
            f"The given split leaves no training example in {idle}. Mark some as train, "
            "or name `targets` and `sources` so that it is never a source."
        )
    labels = data.labels[data.taught]
    if len(labels) and (labels == labels[0]).all():
        yield (
            f"The sources have only the class {quoted(data.classes[labels[0]])}. Two are needed."
            if data.classes
            else f"Every label in the sources is {labels[0]:g}. Check where labels are read from."
        )
    is_given = (data.coded.marks != UNMARKED).any()
    if data.dataset.targets == "none" and is_given and not data.tested.any():
        yield (
            "`targets: none` tests on the given test split, but no example is marked as test. "
            "Mark some, or give no split at all to have a test share drawn."
        )


def _doubts_about_domains(data: CountedData) -> Iterator[str]:
    names, folds = data.domains, data.folds
    if are_splits(names):
        fixes = (text for key, text in REAL_DOMAINS.items() if hasattr(data.dataset, key))
        taken = f"The domains {some_names(names)} are splits by their names. "
        taken += next(fixes, "Check them")
        yield Refusal(f"{taken}, or name `targets`.") if data.roles.rotates else f"{taken}."

    def is_on_two_sides(a: int, b: int) -> bool:
        is_held_out = folds[a] != folds[b] and data.is_source[[a, b]].any()
        used = data.is_used[[a, b]].all()
        return bool(is_held_out and used and have_same_words(names[a], names[b]))

    yield from _similar_names(data, "Domain", names, data.coded.domains, is_on_two_sides)


def _doubts_about_labels(data: CountedData) -> Iterator[str]:
    if data.dataset.task == "regression":
        wrong = [*label_codes(data)] or absurd_labels(data)
        yield from [*map(Refusal, wrong)] or far_labels(data)
        return
    classes = data.classes
    if len(classes) > FEW_CLASSES:
        numbers = pd.to_numeric(pd.Series(classes), errors="coerce")
        of_features = data.examples.inputs.kind == "rows"
        if numbers.notna().mean() > 0.9 and look_like_amounts(numbers, of_features):
            message = (
                f"The labels are {len(classes):,} different numbers, from {numbers.min():g} to "
                f"{numbers.max():g}, and each is taken as a class. If they are amounts, give "
                "`task: regression`."
            )
            are_rare = np.median(np.bincount(data.labels)) < SMALL_CLASS
            if are_rare and (of_features or (numbers % 1 > 0).any()):
                yield Refusal(f"{message} Otherwise merge them, as most are too rare to learn.")
            else:
                yield message
            return
    if are_splits(classes):
        yield Refusal(
            f"The classes {some_names(classes)} are splits by their names. Check where labels are "
            "read from, or rename the classes."
        )
    if not data.by_class:
        yield f"The labels are {len(classes):,} different names. Check that they are classes."
        return

    def stand_in_for_each_other(a: int, b: int) -> bool:
        return bool(((data.counts[data.is_used][:, [a, b]] > 0).sum(axis=1) == 1).all())

    yield from _similar_names(data, "Class", classes, data.labels, stand_in_for_each_other)
    yield from coverage_doubts(data)


def _similar_names(
    data: CountedData,
    noun: str,
    names: list[str],
    codes: Indices,
    spoils: Callable[[int, int], bool],
) -> Iterator[str]:
    """`spoils` tells whether a pair is surely one name, and so would make the scores wrong."""
    sizes = np.bincount(codes)

    def looks_stray(a: int, b: int) -> bool:
        never_meet = noun == "Class" and not data.counts[:, [a, b]].all(axis=1).any()
        return never_meet or bool(sizes[[a, b]].min() <= STRAY * sizes[[a, b]].max())

    def placed(code: int) -> str:
        return f"{quoted(names[code])} ({data.first(codes == code)})"

    # Names that still differ by case alone were kept apart on purpose.
    pairs = [
        (a, b)
        for a, b in similar_pairs(names, looks_stray)
        if spelling_key(names[a]) != spelling_key(names[b])
    ]
    spoiling = [pair for pair in pairs if spoils(*pair)]
    if pairs := spoiling or pairs:
        shown = "; ".join(f"{placed(a)} and {placed(b)}" for a, b in pairs[:PAIRS_SHOWN])
        more = f"; and {len(pairs) - PAIRS_SHOWN:,} more" if len(pairs) > PAIRS_SHOWN else ""
        found = f"{noun} names are nearly the same"
        if spoiling:
            yield Refusal(
                f"{found}, and one would be tested where the other was learnt: {shown}{more}. "
                "Spell them alike, or rename one if they are different."
            )
        else:
            advice = "If they are one, spell them alike."
            yield f"{found}, and count as different: {shown}{more}. {advice}"


def _small_domains(data: CountedData) -> Iterator[str]:
    sizes = data.counts.sum(axis=1)

    def describe(domain: int) -> str:
        return (
            f"Domain {quoted(data.domains[domain])} has very few examples ({sizes[domain]}), so "
            "its own score says little."
        )

    is_small = data.is_used & (sizes < SMALL_DOMAIN)
    yield from data.gathered(is_small, describe, f"have under {SMALL_DOMAIN} examples")
