"""The data that `check_method` trains on."""

import json
import logging
import string
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import safetensors.torch
import torch

from dgbench.harness.backbones.families import family_of
from dgbench.harness.backbones.huggingface import library
from dgbench.harness.core import Backbone, Dataset, Examples, ImageArray, Rows, Texts
from dgbench.harness.core.dataset import InputKind, Inputs
from dgbench.harness.core.hashing import random_stream
from dgbench.harness.core.registry import DATASETS

DATASET = "contract_task"
WORDS = ["low", "high", "higher"]
SIDE = 8  # of an image


class ToyTask(Dataset):
    """Classes far apart on one input. Domains show the same objects, in different class shares.

    A regression's label is that input, in another unit.
    """

    kind: InputKind
    n_sources: int
    awkward: bool  # a third class, which the first domain lacks
    worded: bool = False  # its classes have names, for a head that starts from them

    def load(self, seed: int) -> Examples:
        parts = []
        for place, domain in enumerate([*map(str, range(self.n_sources)), "target"]):
            sizes = [15 if place % 2 else 50, 53, 20 if self.awkward and place else 0]
            labels = np.repeat(range(len(sizes)), sizes)
            objects = np.concatenate([np.arange(size) for size in sizes]) * len(sizes) + labels
            parts.append(pd.DataFrame({"domain": domain, "label": labels, "object": objects}))
        table = pd.concat(parts, ignore_index=True)
        labels, rng = table["label"].to_numpy(), random_stream(0, "contract")
        signal = rng.normal(labels, 0.05)
        inputs = self._inputs(labels, signal, rng)
        if self.worded:
            table["label"] = np.take(WORDS, labels)
        if self.task == "regression":
            table["label"] = 100 + 20 * rng.normal(signal, 0.05)
        return Examples(table, inputs)

    def _inputs(self, labels: np.ndarray, signal: np.ndarray, rng: np.random.Generator) -> Inputs:
        if self.kind == "text":
            return Texts(pd.DataFrame({"text": [f"{WORDS[y]} {i}" for i, y in enumerate(labels)]}))
        if self.kind == "rows":
            return Rows(pd.DataFrame({"signal": signal, "noise": rng.normal(size=len(labels))}))
        pixels = rng.normal(40 + 80 * signal.reshape(-1, 1, 1, 1), 4, (len(labels), 3, SIDE, SIDE))
        return ImageArray(pixels.clip(0, 255).astype(np.uint8))


@contextmanager
def toy_task_registered() -> Iterator[None]:
    """Warnings about the data, such as that one input gives the label away, are not shown."""

    def is_about_other_things(record: logging.LogRecord) -> bool:
        return not record.getMessage().startswith(DATASET)

    log = logging.getLogger("dgbench")
    DATASETS.register(DATASET)(ToyTask)
    log.addFilter(is_about_other_things)
    try:
        yield
    finally:
        log.removeFilter(is_about_other_things)
        DATASETS.forget(__name__)


def small_backbone(kind: InputKind, folder: Path, pretrained: bool = False) -> dict[str, Any]:
    """It needs no download: an encoder of text, and any weights, are written at `folder`."""
    backbone: dict[str, Any] = {"name": "mlp" if kind == "rows" else "small_cnn"}
    if kind == "text":
        _write_encoder(folder)
        backbone = {"name": str(folder), "pretrained": False}
    if pretrained:
        family = family_of(Backbone(**backbone), kind)
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(0)
            trunk = family.build([3, SIDE, SIDE])
        backbone["weights"] = f"{folder}.safetensors"
        safetensors.torch.save_model(trunk.model or trunk.module, backbone["weights"])
    return backbone


def small_clip(folder: Path) -> dict[str, Any]:
    """A random one that spells its prompts letter by letter, written at `folder`."""
    t = library()
    letters = [letter + end for letter in string.ascii_lowercase + "." for end in ("", "</w>")]
    tokens = ["<|startoftext|>", "<|endoftext|>", *letters]
    tower = {"hidden_size": 16, "intermediate_size": 16}
    tower |= {"num_hidden_layers": 1, "num_attention_heads": 1}
    config = t.CLIPConfig(
        vision_config=tower | {"image_size": SIDE, "patch_size": SIDE // 2},
        text_config=tower | {"vocab_size": len(tokens), "bos_token_id": 0, "eos_token_id": 1},
        projection_dim=12,
    )
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        t.CLIPModel(config).save_pretrained(folder)
    t.CLIPTokenizer({token: n for n, token in enumerate(tokens)}, []).save_pretrained(folder)
    t.CLIPImageProcessor(size={"shortest_edge": SIDE}, crop_size=SIDE).save_pretrained(folder)
    return {"name": str(folder)}


def _write_encoder(folder: Path) -> None:
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *WORDS]
    sizes = {"hidden_size": 16, "intermediate_size": 16, "vocab_size": len(words)}
    config = {"model_type": "bert", "num_hidden_layers": 1, "num_attention_heads": 1, **sizes}
    folder.mkdir()
    (folder / "vocab.txt").write_text("\n".join(words))
    (folder / "config.json").write_text(json.dumps(config))
