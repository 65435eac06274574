"""A trial's predictions as a Parquet file, with a row for each example."""

import json
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from dgbench.harness.core.metric import ModelOutputs
from dgbench.harness.metrics.predictions import PARTS, Predictions

NUMBERED = ("example", "part", "domain", "group")
OUTPUTS = ("prediction", "confidence", "label_probability")


def encode_predictions(predictions: Predictions) -> bytes:
    outputs = predictions.outputs
    columns: dict[str, Any] = {name: getattr(predictions, name) for name in NUMBERED}
    columns["label"] = predictions.labels
    columns |= {name: array for name in OUTPUTS if (array := getattr(outputs, name)) is not None}
    if outputs.kept_probabilities is not None:
        columns |= {f"p{i}": column for i, column in enumerate(outputs.kept_probabilities.T)}
    names = {key: getattr(predictions, key) for key in ("classes", "unseen_classes", "domains")}
    table = pa.table(columns, metadata={"dgbench": json.dumps({**names, "parts": PARTS})})
    rising = dict.fromkeys(("example", "group"), "DELTA_BINARY_PACKED")
    pq.write_table(
        table,
        file := pa.BufferOutputStream(),
        compression="zstd",
        use_dictionary=["part", "domain", "label"],
        column_encoding=rising,
    )
    return bytes(file.getvalue())


def decode_predictions(content: bytes) -> Predictions:
    table = pq.ParquetFile(pa.BufferReader(content)).read(use_threads=False)
    names = json.loads(table.schema.metadata[b"dgbench"])
    columns = {name: table[name].to_numpy() for name in table.column_names}
    outputs = {name: columns.get(name) for name in OUTPUTS}
    if "p0" in columns:
        each = [columns[f"p{i}"] for i in range(len(names["classes"]))]
        outputs["kept_probabilities"] = np.stack(each, axis=1)
    return Predictions(
        classes=names["classes"],
        unseen_classes=names["unseen_classes"],
        domains=names["domains"],
        labels=columns["label"],
        outputs=ModelOutputs(**outputs),  # type: ignore[arg-type]
        **{name: columns[name] for name in NUMBERED},
    )
