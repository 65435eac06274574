"""The counter-example: a feature can be domain-invariant given the class, and still fail."""

import numpy as np
import pandas as pd

from dgbench.harness.core import Examples, Rows, register_dataset, setting
from dgbench.harness.core.dataset import Targets
from dgbench.harness.core.generated import GeneratedDataset, Split
from dgbench.harness.core.hashing import random_stream

SHIFT = {"source_1": 1.0, "source_2": 2.0, "target": 0.0}
# Given the class, xc is uniform over two unit intervals. These are their lower ends.
INTERVALS = {"source_1": (-2, -1, 1, 2), "source_2": (-3, -2, 0, 1), "target": (-2, -1, 0, 1)}


@register_dataset("counterexample")
class Counterexample(GeneratedDataset):
    """x1 = xc + a and x2 = a, where a is the domain's shift and the class is xc >= 0."""

    known_domains = tuple(SHIFT)
    targets: Targets = setting(["target"])
    # Per domain; a quarter as many again validate.
    examples: int = setting(1000, ge=16, le=10**7, multiple_of=4)
    # Where the sources' ranges of xc overlap, they draw the same values, and a value is an object.
    shared_objects: bool = False

    def load(self, seed: int) -> Examples:
        parts = [
            self._draw(seed, domain, split, low)
            for domain, split in self.parts()
            for low in INTERVALS[domain]
        ]
        table = pd.concat(parts, ignore_index=True)
        inputs = ["x1", "x2"]
        return Examples(table.drop(columns=inputs), Rows(table[inputs], standardize=False))

    def _draw(self, seed: int, domain: str, split: Split, low: int) -> pd.DataFrame:
        n = self.examples // (16 if split == "validation" else 4)
        owner = "shared" if self.shared_objects and split != "test" else domain
        xc = random_stream(seed, "counterexample", owner, split, low).uniform(low, low + 1, n)
        columns = {"label": (xc >= 0).astype(np.int64), "x1": xc + SHIFT[domain]}
        table = pd.DataFrame({"domain": domain, "split": split, **columns, "x2": SHIFT[domain]})
        return table.assign(object=xc) if self.shared_objects else table
