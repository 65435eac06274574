"""The summary that an export keeps of its trial's training inputs."""

import logging
from pathlib import Path

import numpy as np

from dgbench.harness.core.dataset import Rows, Texts
from dgbench.harness.core.hashing import random_stream
from dgbench.harness.core.records import TrialSpec
from dgbench.harness.data.coded_table import code_table
from dgbench.harness.data.inputs.kinds import modality_of
from dgbench.harness.data.splits import make_split
from dgbench.harness.serving.input_check.checking import summarise
from dgbench.harness.serving.input_check.summary import FEWEST, InputSummary
from dgbench.harness.serving.predicting import run_model
from dgbench.harness.serving.verifying import data_of, warnings_off

SAMPLE = 400  # examples that go through the model
MOST_ROWS = 200_000


def training_summary(spec: TrialSpec, model: Path) -> InputSummary | None:
    if (data := data_of(spec)) is None:
        logging.getLogger("dgbench").warning(
            "The training data has moved or changed, so `predict` cannot compare new inputs with "
            "it. Export again where it is in place."
        )
        return None
    dataset, examples = data
    split = make_split(examples.table, dataset, spec.seed, spec.left_out, spec.refit)
    rng, groups = random_stream(spec.seed, "summary"), code_table(examples.table).groups
    train, validation = rng.permutation(split.train), rng.permutation(split.parts["validation"])
    is_like_training = (split.tags.domains[validation] < split.n_sources) & (not dataset.timeline)
    validation = validation[is_like_training]
    sample = np.concatenate([validation[: SAMPLE // 2], train])
    if len(firsts := np.unique(groups[sample], return_index=True)[1]) >= 2 * FEWEST:
        sample = sample[np.sort(firsts)]
    given, train = examples.inputs, train[:MOST_ROWS]
    with warnings_off():
        seen = run_model(model, modality_of(given).as_given(sample[:SAMPLE]))[2]
    frame = given.frame.iloc[train] if isinstance(given, Rows | Texts) else None
    return summarise(seen, frame, groups[train])
