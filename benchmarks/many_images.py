"""How the data check grows with the number of images, and what a second one costs.

    python benchmarks/many_images.py

For each count it writes that many distinct JPEGs, in 4 domains of 50 classes, and checks them twice
with a cache that starts empty. A check is a fresh process. It is timed in CPU seconds, once the
study is read, so without imports. Memory is the rise of the peak from there.
"""

import io
import os
import re
import resource
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
from measuring import announce, in_fresh_process, options, scratch, show
from PIL import Image

DOMAINS, CLASSES = 4, 50
RESTART = rb"(?=\xff[\xd0-\xd7])"  # where a JPEG's next tile starts afresh


class Check(NamedTuple):
    seconds: float
    gigabytes: float


def write_images(root: Path, count: int, size: int) -> None:
    """Noise, in which the search for near copies has the most neighbours to try.

    To encode each would take long, so its tiles are drawn from those of a thousand pictures.
    """
    rng, tiles = np.random.default_rng(0), []
    for _ in range(1000):
        picture = Image.fromarray(rng.integers(256, size=(size, size, 3), dtype=np.uint8))
        picture.save(buffer := io.BytesIO(), "JPEG", restart_marker_blocks=1)
        tiles.append(re.split(RESTART, buffer.getvalue()))
    drawn = rng.integers(len(tiles), size=(count, len(tiles[0])))
    folders = [root / f"domain{d}" / f"class{c}" for d in range(DOMAINS) for c in range(CLASSES)]
    for place, folder in enumerate(folders):
        folder.mkdir(parents=True)
        for number in range(place, count, len(folders)):
            content = b"".join(tiles[one][at] for at, one in enumerate(drawn[number].tolist()))
            (folder / f"{number}.jpg").write_bytes(content)


def peak() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9


def check(folder: Path, size: int) -> Check:
    os.environ["DGBENCH_CACHE"] = str(folder / "cache")
    from dgbench.harness import check_data
    from dgbench.harness.config.reading import read_study

    images = {"name": "image_folder", "root": str(folder / "images"), "image_size": size}
    study = {"datasets": [images], "backbones": ["small_cnn"], "methods": ["erm"]}
    read_study(study)
    start_up, before = time.process_time(), peak()
    (report,) = check_data(study).values()
    assert not report.errors, report.errors
    return Check(time.process_time() - start_up, peak() - before)


def main() -> None:
    parser = options(__doc__)
    parser.add_argument("--counts", type=int, nargs=2, default=[60_000, 600_000], help="of images")
    parser.add_argument("--size", type=int, default=32, help="in pixels")
    args = parser.parse_args()
    firsts = []
    for count in args.counts:
        announce(f"{count:,} images at {args.size} px")
        with scratch() as folder:
            write_images(folder / "images", count, args.size)
            first, second = (in_fresh_process(check, folder, args.size) for _ in range(2))
        for name, taken in {"first": first, "second": second}.items():
            show(f"{name} check", [taken.seconds], "s")
            show(f"{name} check: memory", [taken.gigabytes], "GB")
        show("second / first", [second.seconds / first.seconds], at_most=0.1)
        firsts.append(first)

    (small, large), growth = firsts, args.counts[1] / args.counts[0]
    show("time an image, more / fewer", [large.seconds / small.seconds / growth], at_most=1.1)
    show("memory an image, more / fewer", [large.gigabytes / small.gigabytes / growth], at_most=1.2)


if __name__ == "__main__":
    main()
