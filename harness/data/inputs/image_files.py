"""Images that a dataset gives as files."""

import contextlib
import math
import uuid
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from dgbench.harness.core.activities import counted
from dgbench.harness.core.backbone import BackboneFamily
from dgbench.harness.core.dataset import Dataset, ImageFiles, cache_folder
from dgbench.harness.core.hashing import digest
from dgbench.harness.core.matches import Indices
from dgbench.harness.data.cache.decoders import decode_files
from dgbench.harness.data.cache.images import (
    CHUNK,
    is_refused,
    open_images,
    survey_images,
)
from dgbench.harness.data.duplicates import search
from dgbench.harness.data.duplicates.sketches import miniature
from dgbench.harness.data.encoding import RawRows
from dgbench.harness.data.inputs.images import THUMBNAIL_SIZE, Images, as_png, size_problem
from dgbench.harness.data.inputs.modality import Defects, Encoded, NewInputs
from dgbench.harness.data.messages import listed, locate
from dgbench.harness.data.plain_features import of_images
from dgbench.harness.readers.cpus import usable_cpus
from dgbench.harness.readers.images.decoding import DECODER, read_image
from dgbench.harness.readers.images.embedded import is_cached_image
from dgbench.harness.readers.images.folders import path_text
from dgbench.harness.readers.images.framing import framing_of
from dgbench.harness.readers.images.pixel_ranges import range_doubt

MOST_THREADS = 16  # loading uses all cores up to this, as whoever needs the images is waiting


class ImagesOnDisk(Images[ImageFiles]):
    decoder = DECODER

    def __init__(self, inputs: ImageFiles) -> None:
        super().__init__(inputs)
        # By digest. They spare the search for copies a second look at what was just decoded.
        self._miniatures: dict[str, NDArray[np.uint8]] = {}

    def contract_problem(self) -> str | None:
        paths: Any = self.inputs.paths
        if isinstance(paths, str) or not hasattr(paths, "__len__"):
            return f"`paths` must be a list of files, not {type(paths).__name__}"
        if not all(isinstance(path, str | Path) for path in paths):
            return "`paths` must hold a path for every example"
        return size_problem(self.inputs.size)

    def __len__(self) -> int:
        return len(self.inputs.paths)

    def take(self, rows: Indices) -> ImageFiles:
        paths, digests = self.inputs.paths, self._digests
        return replace(
            self.inputs, paths=[paths[row] for row in rows], contents=[digests[row] for row in rows]
        )

    def select(self, rows: Indices) -> Self:
        chosen = super().select(rows)
        chosen._miniatures = self._miniatures
        return chosen

    def origins(self) -> list[str]:
        return [str(path) for path in self.inputs.paths]

    def names(self, table: pd.DataFrame) -> "pd.Series[str]":
        if is_cached_image(self.inputs.paths[0]):
            return super().names(table)
        return pd.Series([path_text(path) for path in self.inputs.paths])

    def decode(self, table: pd.DataFrame, dataset: Dataset) -> Defects:
        paths = [(p if isinstance(p, Path) else Path(p)).absolute() for p in self.inputs.paths]
        files = replace(self.inputs, paths=paths)
        entries = survey_images(files, min(usable_cpus(), MOST_THREADS), self._view)
        self.inputs = replace(files, contents=[entry.content for entry in entries])
        table["content"] = pd.Series(self._digests, dtype=object)

        unreadable: dict[int, str] = {}
        for row, entry in enumerate(entries):
            if is_refused(files, entry):
                file, origin = path_text(entry.path), locate(table, row)
                is_enough = origin == file or is_cached_image(entry.path)
                unreadable[row] = (
                    f"{origin if is_enough else f'{file} ({origin})'}: {entry.problem}"
                )
        found = Defects(list(unreadable))
        if cut := [path_text(e.path) for e in entries if e.problem and not is_refused(files, e)]:
            found.warnings.append(listed("Truncated JPEGs, read as far as they go", cut))
        if doubt := range_doubt([e.span for e in entries if e.span], files.pixel_range):
            found.warnings.append(doubt)
        if unreadable and files.skip_unreadable and len(unreadable) < len(table):
            found.warnings.append(listed("Unreadable images skipped", unreadable.values()))
        elif unreadable:
            advice = "" if files.skip_unreadable else ", or leave out with `skip_unreadable: true`"
            title = f"Unreadable images to repair{advice}"
            if len(unreadable) == len(table) and hasattr(dataset, "root"):
                title = "No image can be read. Check `root`, where their paths start"
            found.errors.append(listed(title, unreadable.values()))
        return found

    def identity(self) -> list[Any]:
        return [self.inputs.size, *(self.inputs.pixel_range or ())]

    def near_copies(self, rows: Indices, domains: Indices) -> Iterator[Indices]:
        """Files are compared once on a machine."""
        files, pairs = self.inputs, None
        key = digest([search.VERSION, DECODER, files.size, files.pixel_range, files.contents])
        file = cache_folder() / "copies" / f"{key}.npz"  # a zip file checks its own content
        damage = (OSError, ValueError, EOFError, zipfile.BadZipFile)
        with contextlib.suppress(*damage), np.load(file) as stored:
            pairs = stored["pairs"]
        if pairs is None:
            pairs = search.near_pictures(self._miniatures_of(rows))
            file.parent.mkdir(parents=True, exist_ok=True)
            np.savez(draft := file.with_suffix(f".{uuid.uuid4().hex}.npz"), pairs=pairs)
            draft.replace(file)
        yield pairs

    def footprint(self) -> tuple[list[int], float]:
        return self.shape, 0  # the pixels are mapped, and shared

    def fill_cache(self, threads: int) -> None:
        open_images(self.inputs, threads)

    def encode(self, train: Indices, family: BackboneFamily, raw: RawRows, threads: int) -> Encoded:
        source = open_images(self.inputs, threads)
        size = math.prod(self.shape) if source.is_cached else None
        return Encoded(self.shape, source.__getitem__, self.preprocessing, size)

    @property
    def shape(self) -> list[int]:
        return [3, self.inputs.size, self.inputs.size]

    @property
    def preprocessing(self) -> dict[str, Any]:
        ends = self.inputs.pixel_range
        return {"stored": self.shape} | ({"pixel_range": list(ends)} if ends else {})

    def contents(self) -> Iterable[bytes]:
        return map(str.encode, self._digests)

    def plain_features(self, rows: Indices) -> NDArray[np.float32]:
        return of_images(self._decoded(rows))

    def for_frozen(self, family: BackboneFamily, threads: int) -> NDArray[Any]:
        """Not through the pixel cache: each is needed once, and as the backbone frames it."""
        framing = framing_of(family.backbone)
        return decode_files(self.inputs, self._digests, range(len(self)), threads, framing)

    def thumbnail(self, row: int) -> bytes:
        path, ends = self.inputs.paths[row], self.inputs.pixel_range
        return as_png(read_image(path, THUMBNAIL_SIZE, ends, self._digests[row]))

    def as_given(self, rows: Indices) -> NewInputs:
        return [self.inputs.paths[row] for row in rows]

    @property
    def _digests(self) -> Sequence[str]:
        assert self.inputs.contents is not None
        return self.inputs.contents

    def _view(self, content: str, image: NDArray[np.uint8]) -> None:
        self._miniatures[content] = miniature(image)

    def _miniatures_of(self, rows: Indices) -> list[NDArray[np.uint8]]:
        if unseen := [row for row in rows if self._digests[row] not in self._miniatures]:
            for row, image in zip(unseen, self._decoded(np.array(unseen)), strict=True):
                self._view(self._digests[row], image)
        return [self._miniatures[self._digests[row]] for row in rows]

    def _decoded(self, rows: Indices) -> Iterator[NDArray[np.uint8]]:
        source = open_images(self.inputs, min(usable_cpus(), MOST_THREADS))
        for chunk in counted(np.array_split(rows, -(-len(rows) // CHUNK)), "batches compared"):
            yield from source[chunk]
