from typing import ClassVar

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from dgbench.datasets.image_folder import ImageFolder
from dgbench.harness import check_dataset
from dgbench.harness.core import Dataset, Examples, InputError, Rows
from dgbench.harness.core.registry import DATASETS

REAL = {name: "mnist" for name in DATASETS.names() if name.endswith("_mnist")}
REAL["rotated_fashion"] = "fashion_mnist"
SMALL = {"objects": 50, "examples": 48}
# Those that read a table need one in their own layout, which their own tests make.
NAMES = [
    name
    for name in DATASETS.names()
    if DATASETS[name].generated or issubclass(DATASETS[name], ImageFolder)
]


@pytest.mark.parametrize("name", NAMES)
def test_each_dataset_keeps_the_contract(name, real_data, tmp_path):
    cls = DATASETS[name]
    settings = {key: value for key, value in SMALL.items() if key in cls.model_fields}
    if name in REAL:
        settings["root"] = real_data(REAL[name])
    elif issubclass(cls, ImageFolder):
        for shade, domain in enumerate(getattr(cls, "known_domains", "ab")):
            for label, colour in {"x": (shade, 0, 0), "y": (shade, 9, 9)}.items():
                (tmp_path / domain / label).mkdir(parents=True)
                Image.new("RGB", (8, 8), colour).save(tmp_path / domain / label / "0.png")
        settings |= {"root": tmp_path, "image_size": 8}
    check_dataset(name, **settings)


@pytest.mark.parametrize(
    ("stream", "is_generated", "fault"),
    [
        (lambda self, seed: None, True, "when loaded again"),
        (lambda self, seed: seed, False, "depends on the seed"),
        (lambda self, seed: len(self.targets), False, "depends on `sources` or `targets`"),
        (lambda self, seed: len(self.targets), True, "when the targets change"),
    ],
)
def test_a_faulty_plugin_is_caught(monkeypatch, stream, is_generated, fault):
    class Faulty(Dataset):
        generated: ClassVar[bool] = is_generated

        def load(self, seed):
            table = pd.DataFrame({"domain": list("aabb"), "label": list("xyxy")})
            values = np.random.default_rng(stream(self, seed)).random(4)
            return Examples(table, Rows(pd.DataFrame({"x": values})))

    monkeypatch.setitem(DATASETS.classes, "faulty", Faulty)
    with pytest.raises(AssertionError, match=fault):
        check_dataset("faulty")


def test_bad_settings_are_a_user_error():
    with pytest.raises(InputError, match="root"):
        check_dataset("image_folder")
