"""The input path alone, in images a second for each core, beside a torchvision DataLoader.

    python benchmarks/input_path.py [FOLDER]

FOLDER holds domain/class/image; without it, PACS is used. Every side takes the same batches of the
same files, from the page cache, to 224 px. Each is timed by the clock on one core and on all, after
its workers have started and up to its last batch, so nothing that it loaded ahead comes free.

With augmentation, each side crops, flips, jitters, greys and normalises on the CPU. Without it,
each gives bytes: that is all that dgbench's host does for a GPU, but for pinning them.
"""

import math
import os
import time
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import torch
from measuring import (
    announce,
    in_fresh_process,
    interleaved,
    link_pacs,
    options,
    scratch,
    show,
)
from torch import Tensor
from torch.utils.data import DataLoader
from torchvision import transforms
from torchvision.datasets.folder import pil_loader

from dgbench.datasets.image_folder import ImageFolder
from dgbench.harness.backbones.networks import Normalize
from dgbench.harness.core.settings import Augmentation, Backbone
from dgbench.harness.data.loading import load_examples
from dgbench.harness.training.allocator import keep_freed_memory
from dgbench.harness.training.augment import augment
from dgbench.harness.training.inputs import ahead, open_inputs

SIZE, BATCH, WANTED = 224, 96, 3000
MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
AUGMENT = Augmentation(crop=0.7, flip=True, jitter=0.3, greyscale=0.1)
AS_BYTES = [transforms.Resize((SIZE, SIZE)), transforms.PILToTensor()]
AUGMENTED = [
    transforms.RandomResizedCrop(SIZE, scale=(AUGMENT.crop, 1)),
    transforms.RandomHorizontalFlip(),
    transforms.ColorJitter(*[AUGMENT.jitter] * 4),
    transforms.RandomGrayscale(AUGMENT.greyscale),
    transforms.ToTensor(),
    transforms.Normalize(MEAN, STD),
]
Epoch = Callable[[], Iterable[Tensor]]


class Files(torch.utils.data.Dataset[Tensor]):
    def __init__(self, paths: list[Path], steps: list[Any]) -> None:
        self.paths, self.transform = paths, transforms.Compose(steps)

    def __getitem__(self, row: int) -> Any:
        return self.transform(pil_loader(self.paths[row]))


def rates(root: Path, cores: list[int], count: int, repeats: int) -> dict[str, list[float]]:
    """Images a second for each core."""
    os.sched_setaffinity(0, cores)
    torch.set_num_threads(len(cores))
    keep_freed_memory()  # for both sides
    os.environ["DGBENCH_CACHE_GB"] = "0"
    files: Any = load_examples(ImageFolder(root=root, image_size=SIZE), 0).inputs

    def draw(n_batches: int) -> list[Any]:
        return list(np.random.default_rng(0).integers(len(files.paths), size=(n_batches, BATCH)))

    batches = draw(count)
    generator, normalize = torch.Generator(), Normalize(MEAN, STD, 3)

    def theirs(steps: list[Any]) -> Epoch:
        workers = {"num_workers": len(cores), "persistent_workers": True}
        loader = DataLoader(
            Files(files.paths, steps),
            batch_sampler=batches,
            multiprocessing_context="fork",
            **workers,
        )
        return loader.__iter__

    def ours(augmented: bool, cached: bool) -> Epoch:
        os.environ["DGBENCH_CACHE_GB"] = "1000" if cached else "0"
        inputs = open_inputs(files, batches[0], Backbone(name="small_cnn"), torch.device("cpu"))
        assert bool(inputs.bytes_each) == cached
        if not augmented:
            # One pass over cached bytes would be too short to time.
            return partial(ahead, inputs.gather, draw(100 * count) if cached else batches)
        stream = partial(inputs.stream, np.concatenate(batches), [BATCH] * count)
        return lambda: (normalize(augment(inputs.convert(x), AUGMENT, generator)) for x in stream())

    def rate(epoch: Epoch) -> float:
        began = time.perf_counter()
        return sum(map(len, epoch())) / (time.perf_counter() - began) / len(cores)

    with scratch() as cache:
        os.environ["DGBENCH_CACHE"] = str(cache)
        epochs = {
            "DataLoader, augmented": theirs(AUGMENTED),
            "DataLoader, bytes": theirs(AS_BYTES),
            "uncached, augmented": ours(True, False),
            "uncached, bytes": ours(False, False),
            "cached, augmented": ours(True, True),
            "cached, bytes": ours(False, True),
        }
        sides = {name: partial(rate, epoch) for name, epoch in epochs.items()}
        return {name: found[1:] for name, found in interleaved(sides, 1 + repeats).items()}


def main() -> None:
    parser = options(__doc__, repeats=3)
    parser.add_argument("folder", nargs="?", type=Path)
    parser.add_argument("--share", type=float, default=0.2, help="of PACS")
    parser.add_argument("--batches", type=int, default=5, help="in a repeat, for each core")
    args = parser.parse_args()
    every = sorted(os.sched_getaffinity(0))
    with scratch() as folder:
        os.environ["DGBENCH_CACHE"] = str(folder / "cache")
        if args.folder is None:
            link_pacs(folder / "pacs", args.share)
        root = args.folder or folder / "pacs"
        for cores in dict.fromkeys([(every[0],), tuple(every)]):
            announce(f"Thousands of images a second a core, on {len(cores)}, in batches of {BATCH}")
            found = in_fresh_process(rates, root, cores, args.batches * len(cores), args.repeats)
            for name, values in found.items():
                show(name, [value / 1000 for value in values])
    announce(f"Cores for {WANTED:,} images a second, at the last of those rates")
    for name in ("DataLoader, augmented", "uncached, bytes", "cached, bytes"):
        show(name, [math.ceil(10 * WANTED / median(found[name])) / 10])


if __name__ == "__main__":
    main()
