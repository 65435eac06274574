"""The long table that every figure of a report, of `trials` and of an export comes from."""

from typing import NamedTuple

from dgbench.harness.core.index import Rule
from dgbench.harness.results.sources.cells import RowKey
from dgbench.harness.results.stats.sampling_error import SamplingError

CONSTANT = ""  # the label of the constant predictor, which no trial gave


class Score(NamedTuple):
    """One metric of one row's model, in one domain and on one seed."""

    row: RowKey
    rule: Rule
    metric: str  # with `source_` before it on validation
    domain: str | None  # None: all of the seed's held-out examples, pooled
    seed: int
    value: float | None
    missing: str  # why there is no value
    error: SamplingError | None = None
    unfinished: bool = False  # whether trials to come may change which model this is
