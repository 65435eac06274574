"""The test that every registered dataset must pass, a plugin's too."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from dgbench.harness.core.dataset import Dataset, Examples
from dgbench.harness.core.errors import InputError
from dgbench.harness.core.registry import DATASETS
from dgbench.harness.data.check.report import inspect_data
from dgbench.harness.data.inputs.kinds import modality_of
from dgbench.harness.data.loading import (
    examples_digest,
    fingerprint,
    forget_examples,
    load_examples,
)
from dgbench.harness.plugins.loader import load_named


def check_dataset(name: str, /, *, plugins: Iterable[str | Path] = (), **settings: Any) -> None:
    """Raises `AssertionError` where a dataset breaks the contract.

    Settings or data that a study would refuse raise `InputError`. Nothing is downloaded.
    """
    load_named(plugins)
    try:
        dataset = DATASETS[name](**settings)
    except ValidationError as error:
        raise InputError(f"Bad settings for the dataset '{name}': {error}") from error
    forget_examples()
    if errors := inspect_data(dataset).errors:
        raise InputError("\n".join(errors))

    def require(holds: bool, fault: str) -> None:
        if not holds:
            raise AssertionError(f"The dataset '{name}' {fault}")

    mark, examples = fingerprint(dataset), load_examples(dataset, 0)
    content = examples_digest(examples)
    require(
        examples_digest(_fresh(dataset, 0)) == content,
        "gives other examples when loaded again. Draw random numbers from the seed alone.",
    )
    require(fingerprint(dataset) == mark, "has a `content_digest` that changes between calls.")
    require(
        dataset.generated or examples_digest(_fresh(dataset, 1)) == content,
        "depends on the seed, so it must declare `generated = True`.",
    )
    require(
        type(dataset).model_validate(dataset.model_dump(mode="json")) == dataset,
        "has settings that change on the way through JSON, which is how trials get them.",
    )
    present = list(examples.table["domain"].unique())
    require(set(present) <= set(dataset.domains()), "has examples of domains not in `domains()`.")

    if len(present) > 1:
        *sources, target = present
        held_out = dataset.model_copy(update={"sources": sources, "targets": [target]})
        shown = _fresh(held_out, 0)
        require(
            dataset.generated or examples_digest(shown) == content,
            "depends on `sources` or `targets`, so it must declare `generated = True`.",
        )
        alone = dataset.model_copy(update={"sources": sources, "targets": "none"})
        require(
            not dataset.generated
            or _training_part(shown, sources) == _training_part(_fresh(alone, 0), sources),
            "shows other source examples when the targets change.",
        )


def _fresh(dataset: Dataset, seed: int) -> Examples:
    forget_examples()
    return load_examples(dataset, seed)


def _training_part(examples: Examples, sources: list[str]) -> str:
    table = examples.table
    rows = table.index[table["domain"].isin(sources) & (table["split"] != "test")]
    return examples_digest(
        Examples(table.loc[rows], modality_of(examples.inputs).take(rows.to_numpy()))
    )
