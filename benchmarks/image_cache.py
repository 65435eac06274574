"""A second study on the same images beside the first: images decoded, and time to start.

    python benchmarks/image_cache.py

Two studies of PACS with different methods, targets and seeds share a cache that starts empty. Each
has a fresh process and trains in it, so that every decode by Pillow is counted. Start-up runs from
the launch of that process to the start of its trial.
"""

import os
import time
from pathlib import Path
from typing import Any

from measuring import (
    announce,
    in_fresh_process,
    link_pacs,
    options,
    ratios,
    run_study,
    scratch,
    show,
)
from PIL import ImageFile

STUDIES = {"first": ("erm", "photo", 0), "second": ("coral", "cartoon", 1)}


def decodes_and_start(study: dict[str, Any], cache: Path) -> tuple[int, float]:
    os.environ["DGBENCH_CACHE"] = str(cache)
    decoded, load = [], ImageFile.ImageFile.load

    def counting_load(self: ImageFile.ImageFile) -> Any:
        if self.tile:  # Pillow empties it once the pixels are decoded
            decoded.append(self.filename)
        return load(self)

    ImageFile.ImageFile.load = counting_load  # type: ignore[method-assign]
    (record,) = run_study(study, in_process=True)
    assert record.started_at is not None
    return len(decoded), record.started_at.timestamp()


def main() -> None:
    parser = options(__doc__, repeats=2)
    parser.add_argument("--share", type=float, default=1.0, help="of PACS's images")
    parser.add_argument("--image-size", type=int, default=112, help="in pixels")
    args = parser.parse_args()
    decodes: dict[str, list[float]] = {name: [] for name in STUDIES}
    start_up: dict[str, list[float]] = {name: [] for name in STUDIES}

    with scratch() as root:
        announce(f"{link_pacs(root, args.share):,} images at {args.image_size} px")
        images = {"name": "image_folder", "root": str(root), "image_size": args.image_size}
        for _ in range(args.repeats):
            with scratch() as cache:
                for name, (method, target, seed) in STUDIES.items():
                    study = {
                        "datasets": [{**images, "targets": [target]}],
                        "backbones": [{"name": "mlp", "width": 8}],
                        "methods": [method],
                        "train": {"steps": 1},
                        "seeds": [seed],
                    }
                    launched = time.time()
                    count, started = in_fresh_process(decodes_and_start, study, cache)
                    decodes[name].append(count)
                    start_up[name].append(started - launched)

    show("first study: images decoded", decodes["first"])
    show("second study: images decoded, at worst", [max(decodes["second"])], at_most=0)
    for name, values in start_up.items():
        show(f"{name} study: start-up", values, "s")
    show("start-up, second / first", ratios(start_up["second"], start_up["first"]))


if __name__ == "__main__":
    main()
