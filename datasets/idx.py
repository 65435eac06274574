"""MNIST and Fashion-MNIST in their original IDX files, for the datasets that are made of them."""

import functools
import gzip
import hashlib
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from dgbench.harness.core import InputError, Settings
from dgbench.harness.core.dataset import data_folder
from dgbench.harness.readers.downloads import download

FILES = (
    "train-images-idx3-ubyte",
    "train-labels-idx1-ubyte",
    "t10k-images-idx3-ubyte",
    "t10k-labels-idx1-ubyte",
)


@dataclass(frozen=True)
class Pictures:
    """Grey images shaped (examples, side, side). The first `n_train` are the training file's."""

    pixels: NDArray[np.uint8]
    labels: NDArray[np.uint8]
    n_train: int

    @functools.cached_property
    def digest(self) -> str:
        content = hashlib.sha256(self.pixels.data)
        content.update(self.labels.data)
        return f"{self.n_train}-{content.hexdigest()}"


@dataclass(frozen=True)
class IdxSource:
    title: str
    mirrors: tuple[str, ...]
    checksums: tuple[str, ...]  # MD5, in the order of FILES

    def prepare(self, root: Path) -> None:
        for name, checksum in zip(FILES, self.checksums, strict=True):
            if not self._find(root, name):
                urls = [f"{mirror}{name}.gz" for mirror in self.mirrors]
                download(urls, f"md5:{checksum}", root, by_hand=self._by_hand(root))

    def read(self, root: Path) -> Pictures:
        files = [file for name in FILES if (file := self._find(root, name))]
        if len(files) < len(FILES):
            raise InputError(
                f"{self.title} is not in {root}. `dgbench data prepare` downloads it. "
                + self._by_hand(root)
            )
        return _read_all(tuple((file, file.stat().st_ctime_ns) for file in files))

    def _find(self, root: Path, name: str) -> Path | None:
        own = self.title.replace("-", "")  # torchvision's folder, which DomainBed puts in another
        folders = ("", "raw/", f"{own}/raw/", f"{own}/{own}/raw/")
        places = (root / f"{folder}{name}{end}" for folder in folders for end in (".gz", ""))
        return next((place for place in places if place.is_file()), None)

    def _by_hand(self, root: Path) -> str:
        return f"To do without a download, put {', '.join(FILES)} (gzipped or not) in {root}."


MNIST = IdxSource(
    "MNIST",
    ("https://ossci-datasets.s3.amazonaws.com/mnist/", "http://yann.lecun.com/exdb/mnist/"),
    (
        "f68b3c2dcbeaaa9fbdd348bbdeb94873",
        "d53e105ee54ea40749a09fcbcd1e9432",
        "9fb629c4189551a2d022fa330f9573f3",
        "ec29112dd5afa0611ce80d1b7f02629c",
    ),
)
FASHION_MNIST = IdxSource(
    "Fashion-MNIST",
    ("http://fashion-mnist.s3-website.eu-central-1.amazonaws.com/",),
    (
        "8d4fb7e6c68d591d4c3dfef9ec88bf0d",
        "25c81989df183df01b3e8a0aad5dffbe",
        "bef4ecab320f06d8554ea6380940ec79",
        "bb300cfdad3c16e7a12a480ee83cd310",
    ),
)


class IdxPictures(Settings):
    """For a dataset that is drawn from MNIST, or from another `source`."""

    source: ClassVar[IdxSource] = MNIST
    root: Path = Field(default_factory=lambda: data_folder("mnist", "MNIST"))

    def prepare(self) -> None:
        self.source.prepare(self.root)

    def pictures(self) -> Pictures:
        return self.source.read(self.root)

    def content_digest(self) -> str:
        return self.pictures().digest


@functools.lru_cache(maxsize=2)
def _read_all(stamped_files: tuple[tuple[Path, int], ...]) -> Pictures:
    files = [file for file, _ in stamped_files]
    train, train_labels, test, test_labels = map(_read, files, (3, 1, 3, 1))
    counts_agree = (len(train), len(test)) == (len(train_labels), len(test_labels))
    if not counts_agree or len({*train.shape[1:], *test.shape[1:]}) > 1:
        raise InputError(f"The IDX files in {files[0].parent} are not of one set. Replace them.")
    labels = np.concatenate([train_labels, test_labels])
    return Pictures(np.concatenate([train, test]), labels, len(train))


def _read(file: Path, dimensions: int) -> NDArray[np.uint8]:
    try:
        content = file.read_bytes()
        if file.suffix == ".gz":
            content = gzip.decompress(content)
        shape = np.frombuffer(content, ">u4", count=dimensions, offset=4)
        return np.frombuffer(content, np.uint8, offset=4 + 4 * dimensions).reshape(shape)
    except (OSError, EOFError, ValueError, zlib.error) as error:
        raise InputError(
            f"{file} is not a whole IDX file ({error}). Delete it and run `dgbench data prepare`."
        ) from error
