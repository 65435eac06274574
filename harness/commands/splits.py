"""`dgbench data splits`."""

from collections.abc import Iterable, Iterator

import numpy as np
import pandas as pd

from dgbench.harness.config.document import Config
from dgbench.harness.config.reading import read_study
from dgbench.harness.core.index import SEED_STEPS
from dgbench.harness.core.names import fold_name
from dgbench.harness.data.loading import example_names, forget_examples, load_examples
from dgbench.harness.data.splits import make_split
from dgbench.harness.planning.scenarios import Scenario, load_scenarios


def data_splits(config: Config, *, overrides: Iterable[str] = ()) -> pd.DataFrame:
    """For each `target` and `seed`, the `part` of each `example` in use, with its `domain`.

    A part is train, validation or test. A study of several datasets also gives `dataset`.
    """
    study = read_study(config, overrides)
    forget_examples()
    sure = study.config.seeds[: SEED_STEPS[0] if study.config.most_seeds else None]  # to run
    seeds = sorted({winner.seed for winner in study.config.winners or []}) or sure
    parts = (part for one in load_scenarios(study)[0] for part in _parts(one, seeds))
    table = pd.concat(parts, ignore_index=True)
    return table if study.datasets[1:] else table.drop(columns="dataset")


def _parts(scenario: Scenario, seeds: list[int]) -> Iterator[pd.DataFrame]:
    dataset = scenario.dataset
    for seed in seeds:
        examples = load_examples(dataset, seed)
        split, table = make_split(examples.table, dataset, seed), examples.table
        part = np.full(len(table), None)
        part[split.train], part[split.parts["validation"]] = "train", "validation"
        part[split.parts[dataset.scored_on]] = "test"
        columns = {
            "example": table.index if dataset.generated else example_names(examples),
            "domain": table["domain"],
            "target": fold_name(scenario.targets),
            "seed": seed,
            "part": part,
            "dataset": scenario.title,
        }
        yield pd.DataFrame(columns).dropna(subset="part")
