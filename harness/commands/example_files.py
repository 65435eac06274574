"""What a results folder keeps of a dataset's examples: their names, and a few pictures."""

import contextlib
from collections.abc import Iterable, Mapping

from dgbench.harness.core.errors import InputError
from dgbench.harness.data.inputs.kinds import modality_of
from dgbench.harness.data.loading import example_names, load_examples
from dgbench.harness.planning.scenarios import Scenario
from dgbench.harness.reporting.predictions import Mistake
from dgbench.harness.results.store import Store, examples_file


def save_example_names(scenarios: Iterable[Scenario], store: Store) -> None:
    """Written anew where they differ, since a fingerprint outlives the renaming of a file."""
    datasets = {s.fingerprint: s.dataset for s in scenarios if not s.dataset.generated}
    for fingerprint, dataset in datasets.items():
        names = example_names(load_examples(dataset, 0)).to_frame()
        content = names.to_parquet(index=False, compression="zstd", use_dictionary=False)
        if store.read(examples_file(fingerprint)) != content:
            store.write(examples_file(fingerprint), content)


def save_thumbnail(scenarios: Mapping[str, Scenario], store: Store, miss: Mistake) -> None:
    """`scenarios` are by cell key. Rows of other runs keep the pictures that they have."""
    cell = miss.model.cell
    scenario = scenarios.get(cell.key)
    if scenario is None or scenario.image_size is None or miss.thumbnail():
        return
    with contextlib.suppress(InputError):  # a file that is gone costs the report only its picture
        inputs = modality_of(load_examples(scenario.dataset, cell.seed).inputs)
        if picture := inputs.thumbnail(miss.place):
            store.write(miss.thumbnail_file, picture)
