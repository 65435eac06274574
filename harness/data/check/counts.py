"""A dataset's examples counted by domain and class, for the data check."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from dgbench.harness.core.dataset import Dataset, Examples
from dgbench.harness.core.matches import Indices
from dgbench.harness.core.names import natural_order
from dgbench.harness.data.coded_table import TEST, Mask, code_table
from dgbench.harness.data.messages import locate
from dgbench.harness.data.roles import Roles
from dgbench.harness.data.splits import split_marks

MOST_CELLS = 10**7  # domains times classes, beyond which classes are not counted
ONE_BY_ONE = 2  # findings of a kind; more are gathered into one


class CountedData:
    """The masks that begin with `is_` are over domains, and the others over examples."""

    def __init__(self, dataset: Dataset, examples: Examples) -> None:
        self.dataset, self.examples = dataset, examples
        self.coded = coded = code_table(examples.table)
        self.domains = coded.domain_names
        self.roles = Roles(dataset, self.domains)
        self.marks = split_marks(coded, dataset)
        self.folds = self.roles.folds(self.domains)
        self.is_source = pd.Index(self.domains).isin(self.roles.sources)
        self.is_validating = pd.Index(self.domains).isin(self.roles.validating)
        self.is_used = self.is_source | self.is_validating | (self.folds >= 0)

        in_source, marked_test = self.is_source[coded.domains], self.marks == TEST
        # Beside a held-out domain, a source's test rows are put aside.
        self.taught: Mask = in_source & ~marked_test
        self.tested: Mask = in_source & marked_test & (dataset.targets == "none")

        self.taught_rows = np.flatnonzero(self.taught)
        self.used: Mask = self.is_used[coded.domains]

        regression = dataset.task == "regression"
        self.labels: NDArray[Any]
        self.labels, self.classes = (coded.values, []) if regression else coded.classes
        self.by_class = 0 < len(self.classes) * len(self.domains) <= MOST_CELLS
        self.counts = self.count(slice(None))
        self.taught_counts = self.count(self.taught)

    def count(self, rows: Mask | slice) -> Indices:
        """Shaped (domains, classes), or (domains, 1) unless `by_class`."""
        width = len(self.classes) if self.by_class else 1
        cells = self.coded.domains[rows] * width + (self.labels[rows] if self.by_class else 0)
        return np.bincount(cells, minlength=len(self.domains) * width).reshape(-1, width)

    def table(self) -> pd.DataFrame:
        columns = self.classes if self.by_class else ["examples"]
        table = pd.DataFrame(
            self.counts, pd.Index(self.domains, name="domain"), pd.Index(columns, name="label")
        )
        return table.loc[self.roles.domains, natural_order(columns)]

    def first(self, rows: Mask) -> str:
        """The file or row of the first of these examples."""
        return locate(self.examples.table, int(rows.argmax()))

    def gathered(self, is_found: Mask, describe: Callable[[int], str], kind: str) -> Iterator[str]:
        """A message for each of a few domains, or one for many."""
        found = np.flatnonzero(is_found).tolist()
        if len(found) <= ONE_BY_ONE:
            yield from map(describe, found)
        else:
            yield f"{len(found):,} of {self.is_used.sum():,} domains {kind}. {describe(found[0])}"
