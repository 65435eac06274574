"""Draws 32 px pictures behind Waterbirds' real metadata, for trying the benchmark on a CPU.

    python benchmarks/waterbirds_stand_in.py METADATA.csv FOLDER

The background's colour shows the place plainly. A faint bar, upright or level, shows the class.
"""

import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

BACKGROUNDS = [(70, 140, 70), (70, 100, 170)]


def draw(metadata: Path, folder: Path) -> None:
    folder.mkdir(parents=True)  # a new folder, so that no real picture is replaced
    shutil.copy(metadata, folder / "metadata.csv")
    rows = pd.read_csv(metadata).rename(columns={"filename": "img_filename", "a": "place"})
    rng = np.random.default_rng(0)
    for name, waterbird, place in rows[["img_filename", "y", "place"]].to_numpy():
        pixels = rng.normal(BACKGROUNDS[place], 30, (32, 32, 3))
        top, left = rng.integers(2, 22, 2)
        height, width = (2, 8) if waterbird else (8, 2)
        pixels[top : top + height, left : left + width] += 50
        (folder / name).parent.mkdir(exist_ok=True)
        Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(folder / name, quality=90)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    draw(*map(Path, sys.argv[1:]))
