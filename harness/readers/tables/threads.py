"""Work on a long table's columns side by side. NumPy and Arrow let other threads run meanwhile."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import pyarrow as pa

FEWEST_ROWS = 100_000  # in fewer, most of the time is Python's
MOST_THREADS = 8  # each holds a few copies of its column

Item = TypeVar("Item")
Result = TypeVar("Result")


def side_by_side(work: Callable[[Item], Result], items: Iterable[Item], rows: int) -> list[Result]:
    """As `map`. Arrow's count of threads follows OMP_NUM_THREADS, and so a trial's CPUs."""
    if rows < FEWEST_ROWS or (threads := min(pa.cpu_count(), MOST_THREADS)) == 1:
        return list(map(work, items))
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(work, items))
