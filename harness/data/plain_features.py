"""An image or a text as a vector that needs no network. It holds style more than sense."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from PIL import Image

from dgbench.harness.data.cache.features import Vectors

SIDE, PATCHES, LEVELS = 32, 4, 8  # pixels that an image is shrunk to; patches a side; bins
WORDS, READ = 256, 1000  # buckets that words are hashed into; characters of a text


def of_images(images: Iterable[NDArray[np.uint8]]) -> Vectors:
    """Colours and edges, by place and by strength. Each is shaped (channels, height, width)."""
    small = np.array([[_shrunk(channel) for channel in image] for image in images], np.float32)
    small /= 255
    edges = np.hypot(*np.gradient(small.mean(axis=1, keepdims=True), axis=(2, 3)))
    maps = np.concatenate([small, np.ptp(small, axis=1, keepdims=True), np.sqrt(edges)], axis=1)
    patches = maps.reshape(len(maps), -1, SIDE // PATCHES, PATCHES, SIDE // PATCHES).mean((2, 4))
    levels = np.minimum(maps * LEVELS, LEVELS - 1).astype(np.uint8)
    shares = np.hstack([(levels == level).mean((2, 3)) for level in range(LEVELS)])
    return np.hstack([patches.reshape(len(maps), -1), 2 * np.sqrt(shares)], dtype=np.float32)


def overall(vectors: Vectors) -> dict[str, Vectors]:
    """One column for each of a few qualities of whole images, from what `of_images` gave."""
    maps = vectors.shape[1] // (PATCHES**2 + LEVELS)
    means = vectors[:, : maps * PATCHES**2].reshape(len(vectors), maps, -1).mean(axis=2)
    brightness = means[:, :-2].mean(axis=1, keepdims=True)
    return {"brightness": brightness, "saturation": means[:, -2:-1], "sharpness": means[:, -1:]}


def of_texts(frame: pd.DataFrame) -> Vectors:
    """The words, the script and the length of each row's texts."""
    from sklearn.feature_extraction.text import HashingVectorizer

    columns = (column.astype(object).fillna("").astype(str) for _, column in frame.items())
    texts = [" ".join(row)[:READ] for row in zip(*columns, strict=True)]
    words = HashingVectorizer(n_features=WORDS, binary=True, dtype=np.float32).transform(texts)
    counts = np.array([_bytes(text) for text in texts], np.float32)
    lengths = counts.sum(axis=1, keepdims=True)
    script = 2 * np.sqrt(counts / np.maximum(lengths, 1))
    return np.hstack([words.toarray(), script, np.log1p(lengths) / 4], dtype=np.float32)


def _shrunk(channel: NDArray[np.uint8]) -> NDArray[np.uint8]:
    return np.asarray(Image.fromarray(channel).resize((SIDE, SIDE), Image.Resampling.BOX))


def _bytes(text: str) -> NDArray[Any]:
    return np.bincount(np.frombuffer(text.encode(errors="replace"), np.uint8), minlength=256)
