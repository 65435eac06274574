"""Text on a Hugging Face encoder, named by its hub name or its folder."""

import hashlib
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from torch import nn

from dgbench.harness.backbones.huggingface import TransformersFamily
from dgbench.harness.backbones.libraries import TEXT_EXAMPLE
from dgbench.harness.backbones.sentence_models import Dense, SentenceSteps, build_layers, read_steps
from dgbench.harness.backbones.text_encoder import TextEncoder, Windows
from dgbench.harness.core.backbone import Trunk
from dgbench.harness.core.dataset import InputKind, Texts
from dgbench.harness.core.registry import register_backbone
from dgbench.harness.core.settings import Backbone
from dgbench.harness.identity.pins import pin_pipeline, verify_files

CHUNK = 4096  # texts tokenized at once, which bounds the memory in Python lists
WIDEST_WINDOW = 8192  # tokens; attention's memory grows with their square

_last_tokens: dict[tuple[str, str, int, str], NDArray[np.int32]] = {}


@register_backbone("huggingface_text")
class TextModels(TransformersFamily):
    inputs = ("text",)
    noun = "text encoder"
    example = TEXT_EXAMPLE

    @classmethod
    def claims(cls, name: str, kind: InputKind) -> bool:
        return kind == "text"

    def settle(self, folder: Path, text_pairs: bool) -> Backbone:
        settled = TextModels(super().settle(folder, text_pairs))
        if not settled.is_at_hand():
            return settled.backbone
        steps = read_steps(settled.backbone, settled.read).model_dump(exclude_defaults=True)
        backbone = pin_pipeline(settled.backbone, sentence=steps, whole=self.backbone.frozen)
        if not text_pairs:
            return backbone
        tokenizer = settled.tokenizer
        if tokenizer.num_special_tokens_to_add(True) > tokenizer.num_special_tokens_to_add(False):
            return backbone
        separator = tokenizer.sep_token or tokenizer.eos_token or "\n"
        pinned = backbone.pinned.model_copy(update={"separator": separator})
        return backbone.model_copy(update={"pinned": pinned})

    def build(self, shape: Sequence[int]) -> Trunk:
        model, steps = self.load_encoder(self.config), self.steps
        encoder = TextEncoder(
            model,
            has_types=getattr(self.config, "type_vocab_size", 0) > 1,
            steps=steps,
            layers=build_layers(steps, self.backbone),
            unpooled=0 if steps.pools_prompt else self._margins()[0],
            windows=Windows(self._window(model), *self._margins()) if self.reads_whole else None,
        )
        widths = [int(self.config.hidden_size) * len(steps.pooling)]
        widths += [layer.out_features for layer in steps.layers if isinstance(layer, Dense)]
        return Trunk(encoder, min(widths[-1], steps.n_features or widths[-1]), model=model)

    def tokenize(self, texts: Texts) -> NDArray[np.int32]:
        """The next trial in this process gets the same array, so do not write to it."""
        hashes = pd.util.hash_pandas_object(texts.frame, index=False).to_numpy()
        content = hashlib.sha256(hashes.tobytes()).hexdigest()
        key = (self.backbone.name, repr(self.backbone.pinned), texts.max_tokens, content)
        if key not in _last_tokens:
            _last_tokens.clear()
            tokens = self._tokenize(texts)
            verify_files(self)
            _last_tokens[key] = tokens
        return _last_tokens[key]

    def token_limit(self, texts: Texts) -> int | None:
        """Where texts are cut. None: they are read whole."""
        return None if self.reads_whole else min(texts.max_tokens, *self._own_limits())

    def count_tokens(self, texts: Texts) -> pd.DataFrame:
        """For each text, uncut: its `tokens`, those that are its `own`, and the `unknown` ones."""
        added = self.tokenizer.num_special_tokens_to_add(texts.frame.shape[1] == 2)
        unknown = self.tokenizer.unk_token_id
        if unknown == self.tokenizer.eos_token_id:  # as in GPT-2, which can spell anything
            unknown = None
        counts = [(len(i), len(i) - added, i.count(unknown)) for i, _ in self._encode(texts, None)]
        return pd.DataFrame(counts, columns=["tokens", "own", "unknown"])

    @property
    def steps(self) -> SentenceSteps:
        return SentenceSteps(**self.backbone.pinned.pipeline.get("sentence", {}))

    @property
    def reads_whole(self) -> bool:
        return "whole" in self.backbone.pinned.pipeline

    def save(self, folder: Path) -> None:
        self.tokenizer.save_pretrained(folder)
        self.config.save_pretrained(folder)

    def _own_limits(self) -> list[int]:
        positions = getattr(self.config, "max_position_embeddings", -1)  # -1: any
        return [n for n in (self.tokenizer.model_max_length, positions) if n > 0]

    def _window(self, model: nn.Module) -> int:
        limits = [*self._own_limits(), self.steps.window or WIDEST_WINDOW, WIDEST_WINDOW]
        table = getattr(getattr(model, "embeddings", None), "position_embeddings", None)
        if isinstance(table, nn.Embedding) and table.padding_idx is not None:
            limits.append(table.num_embeddings - table.padding_idx - 1)  # RoBERTa counts from there
        return min(limits)

    def _margins(self) -> tuple[int, int]:
        """How many tokens come before a text's own, with any prompt, and how many after."""
        prompt = self.steps.prompt.lower() if self.steps.lower_case else self.steps.prompt
        is_special = self.tokenizer("a", return_special_tokens_mask=True)["special_tokens_mask"]
        closing = is_special[::-1].index(0) if 0 in is_special else 0
        return len(self.tokenizer(prompt)["input_ids"]) - closing, closing

    def _encode(self, texts: Texts, limit: int | None) -> Iterator[tuple[list[int], list[int]]]:
        """Each text's token ids and type ids."""
        steps, separator = self.steps, self.backbone.pinned.separator or ""
        columns = [column.fillna("").astype(str).tolist() for _, column in texts.frame.items()]
        columns[0] = [steps.prompt + text for text in columns[0]]
        if steps.lower_case:
            columns = [[text.lower() for text in column] for column in columns]
        columns[1:] = [[separator + text for text in column] for column in columns[1:]]
        for start in range(0, len(texts.frame), CHUNK):
            coded = self.tokenizer(
                *(column[start : start + CHUNK] for column in columns),
                truncation=limit is not None,
                max_length=limit,
                return_token_type_ids=True,
            )
            yield from zip(coded["input_ids"], coded["token_type_ids"], strict=True)

    def _tokenize(self, texts: Texts) -> NDArray[np.int32]:
        rows = [np.array(row, np.int32) for row in self._encode(texts, self.token_limit(texts))]
        tokens = np.zeros((len(rows), 3, max([1, *(row.shape[1] for row in rows)])), np.int32)
        if padding := self.tokenizer.pad_token_id:
            tokens[:, 0] = padding
        for padded, row in zip(tokens, rows, strict=True):
            padded[::2, : row.shape[1]], padded[1, : row.shape[1]] = row, 1
        return tokens
