"""Slab: a linear input that fails in the target, beside a stable one that is harder to learn."""

import numpy as np
import pandas as pd

from dgbench.harness.core import Examples, Rows, register_dataset, setting
from dgbench.harness.core.dataset import Targets
from dgbench.harness.core.generated import GeneratedDataset, Split
from dgbench.harness.core.hashing import random_stream

LINEAR_NOISE = {"source_1": 0.0, "source_2": 0.1, "target": 1.0}
MARGIN = 0.1
SLABS = 7
GAP = 0.2
WIDTH = (2 - GAP * (SLABS - 1)) / SLABS
# The chance of each slab, by [noisy][class].
CHANCES = np.array(
    [
        [[0, 1 / 4, 0, 1 / 2, 0, 1 / 4, 0], [1 / 16, 0, 7 / 16, 0, 7 / 16, 0, 1 / 16]],
        [[1 / 4, 0, 1 / 4, 0, 1 / 4, 0, 1 / 4], [0, 1 / 4, 0, 1 / 2, 0, 1 / 4, 0]],
    ]
)


@register_dataset("slab")
class Slab(GeneratedDataset):
    """Two inputs: a linear one that is noise in the target, and seven slabs, the objects."""

    known_domains = tuple(LINEAR_NOISE)
    independent_examples = True  # the slabs are fixed, and no sample

    targets: Targets = setting(["target"])
    examples: int = setting(1000, ge=8, le=10**7)  # per domain; a quarter as many again validate
    slab_noise: float = setting(0.1, ge=0, le=1)

    def load(self, seed: int) -> Examples:
        table = pd.concat([self._draw(seed, *part) for part in self.parts()], ignore_index=True)
        inputs = ["linear", "slab"]
        return Examples(table.drop(columns=inputs), Rows(table[inputs], standardize=False))

    def _draw(self, seed: int, domain: str, split: Split) -> pd.DataFrame:
        rng = random_stream(seed, "slab", domain, split)
        n = self.examples // 4 if split == "validation" else self.examples
        label = np.arange(n) % 2
        linear = np.where(
            rng.random(n) < LINEAR_NOISE[domain],
            rng.uniform(-MARGIN, MARGIN, n),
            (2 * label - 1) * rng.uniform(MARGIN, 1, n),
        )
        noisy = (rng.random(n) < self.slab_noise).astype(int)
        slab = (rng.random((n, 1)) >= CHANCES[noisy, label].cumsum(axis=1)).sum(axis=1)
        position = -1 + slab * (WIDTH + GAP) + rng.uniform(0, WIDTH, n)
        columns = {"label": label, "object": slab, "linear": linear, "slab": position}
        return pd.DataFrame({"domain": domain, "split": split, **columns})
