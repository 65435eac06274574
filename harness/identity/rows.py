"""The keys that say which cells may be pooled in a row. None covers a title or a seed."""

from collections.abc import Sequence
from typing import Any

from dgbench.harness.core.hashing import digest
from dgbench.harness.core.index import Cell
from dgbench.harness.core.settings import ScoredPart, Settings, Training
from dgbench.harness.core.trial import Trial
from dgbench.harness.identity.trials import choice_identity, train_identity


def settings_key(
    method: str,
    settings: Settings,
    train: Training,
    trials: Sequence[Trial],
    search: Sequence[Any],
    merge_version: str | None,
) -> str:
    """Of a row's method and training settings, as written, and of its search.

    `trials` show each space at its extremes, and the first has these settings. Where they are
    another method's, which this one merges, they lack `merge_version`.
    """
    first, chain = trials[0].train, trials[0].spec.chain()
    # A scenario with few sources drops `domains_per_batch`, and it is in the same row.
    preparations = [Training(**spec.train | {"domains_per_batch": None}) for spec in chain[1:]]
    choices = {part for trial in trials for part in choice_identity(trial) if part}
    return digest(
        [
            [method, [spec.method.version for spec in chain]],
            settings.model_dump(mode="json", exclude_defaults=True),
            train_identity(train.model_copy(update={"lr": first.lr}))
            | {"precision": first.precision},
            *search,
            *filter(None, [merge_version, *map(train_identity, preparations), *sorted(choices)]),
        ]
    )


def scored_data_key(data_key: str, part: ScoredPart) -> str:
    """Both parts are scored by the same trials, but their figures must not be pooled."""
    return data_key if part == "target" else digest([data_key, part])


def cell_key(cell: Cell) -> str:
    row = cell.data_key, cell.backbone_key, cell.settings_key
    return digest([*row, cell.sources, cell.targets, cell.role, cell.seed])
