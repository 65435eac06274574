"""Short vectors that lie close together for an example and its near copy."""

from collections.abc import Hashable

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from PIL import Image

from dgbench.harness.core.hashing import random_stream
from dgbench.harness.core.matches import Indices
from dgbench.harness.data.duplicates.near import Floats, Vectors

SIDE = 16  # of a miniature
SAMPLE = 5000  # rows that a column's spread is measured on
FEWEST_VALUES = 20  # of a column of measurements
WIDEST = 4  # a wild cell counts as so many interquartile ranges from the median
BUCKETS = 128  # that a text's shingles are hashed into
AT_ONCE = 2000  # texts or pictures
# Letters and digits, and every byte of a character beyond ASCII.
IS_WRITING = np.array([byte > 127 or chr(byte).isalnum() for byte in range(256)])


def miniature(image: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """Shaped (channels, pixels)."""
    stacked = Image.fromarray(np.ascontiguousarray(image).reshape(-1, image.shape[-1]))
    small = stacked.resize((SIDE, len(image) * SIDE), Image.Resampling.BOX, reducing_gap=1)
    return np.asarray(small).reshape(len(image), -1)


def pictures(miniatures: list[NDArray[np.uint8]]) -> tuple[Vectors, Floats]:
    """Each image in grey with its mean colour, and its contrast in the same unit."""
    vectors = np.empty((len(miniatures), sum(miniatures[0].shape)), np.float32)
    contrast = np.empty(len(miniatures))
    for start in range(0, len(miniatures), AT_ONCE):
        block = np.stack(miniatures[rows := slice(start, start + AT_ONCE)])
        grey = block.mean(axis=1, dtype=np.float32)
        grey -= grey.mean(axis=1, keepdims=True)
        # Saving again shifts brightness a little, so a colour weighs less than its pixels.
        colours = block.mean(axis=2, dtype=np.float32) * np.float32(SIDE / 4)
        vectors[rows], contrast[rows] = np.hstack([grey, colours]), np.linalg.norm(grey, axis=1)
    return vectors, contrast


def measured_columns(frame: pd.DataFrame) -> list[Hashable]:
    """Those of many different numbers."""
    counts = _sample(frame.select_dtypes("number")).nunique()
    return list(counts.index[counts >= FEWEST_VALUES])


def measurements(frame: pd.DataFrame) -> tuple[Vectors, float, Indices]:
    """Measured columns on one scale, and the step that they are kept in.

    Also each row's count of telling cells: those that are not missing, wild or a usual value.
    """
    vectors, telling = np.zeros(frame.shape, np.float32), np.zeros(len(frame), np.int64)
    steps, sample = [], _sample(frame)
    for place, (name, column) in enumerate(frame.items()):
        values = column.to_numpy(np.float64, na_value=np.nan)
        distinct, counts = np.unique(sample[name].dropna().to_numpy(float), return_counts=True)
        if len(distinct) > 1:
            low, middle, high = np.quantile(distinct, [0.25, 0.5, 0.75])
            scaled = (values - middle) / (high - low)
            usual = distinct[counts > max(FEWEST_VALUES, len(sample) / 10)]
            telling += (abs(scaled) < WIDEST) & ~np.isin(values, usual)
            vectors[:, place] = np.nan_to_num(scaled.clip(-WIDEST, WIDEST))
            steps.append(np.diff(distinct).min() / (high - low))
    return vectors, float(np.linalg.norm(steps)), telling


def _sample(frame: pd.DataFrame) -> pd.DataFrame:
    return frame.sample(min(len(frame), SAMPLE), random_state=random_stream(0, "measurements"))


def shingles(texts: pa.Array) -> Vectors:
    """Unit vectors of each text's runs of eight bytes, whatever its case, spacing and script."""
    vectors = np.empty((len(texts), BUCKETS), np.float32)
    for start in range(0, len(texts), AT_ONCE):
        block = pc.utf8_lower(texts[start : start + AT_ONCE])
        ends = np.frombuffer(block.buffers()[1], np.int64)[: len(block) + 1]
        written = np.frombuffer(block.buffers()[2], np.uint8)[ends[0] : ends[-1]]
        kept = IS_WRITING[written]
        owner, letters = np.repeat(np.arange(len(block)), np.diff(ends))[kept], written[kept]
        whole = np.flatnonzero(owner[:-7] == owner[7:])
        runs = np.ndarray(len(owner[7:]), "<u8", letters, strides=1)[whole]
        hashes = pd.util.hash_array(runs).view(np.int64)
        cells = owner[whole] * BUCKETS + hashes % BUCKETS
        sums = np.bincount(cells, np.sign(hashes), len(block) * BUCKETS).reshape(-1, BUCKETS)
        lengths = np.linalg.norm(sums, axis=1, keepdims=True)
        vectors[start : start + len(block)] = sums / np.maximum(lengths, 1)
    return vectors
