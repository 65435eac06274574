"""From a text's tokens to one vector."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from dgbench.harness.backbones.sentence_models import Pooling, SentenceSteps

TOKENS_AT_ONCE = 8192  # in one pass through a transformer that reads whole texts


@dataclass(frozen=True)
class Windows:
    """How a text that is too long for the transformer is read: in parts of equal length."""

    size: int
    opening: int  # special tokens, and those of any prompt, that every window starts with
    closing: int

    def split(self, row: Tensor) -> Tensor:
        """(3, length) -> (windows, 3, at most `size`)."""
        length = max(int(row[1].sum()), 1)
        if length <= self.size:
            return row[None, :, :length]
        inner, room = (n - self.opening - self.closing for n in (length, self.size))
        opening, body, closing = row.T[:length].split([self.opening, inner, self.closing])
        parts = body.tensor_split(math.ceil(inner / max(room, 1)))
        return pad_sequence([torch.cat([opening, part, closing]) for part in parts], True).mT


class TextEncoder(nn.Module):
    """Pools the last hidden states of `tokenize`'s rows. Several windows give their mean."""

    def __init__(
        self,
        transformer: nn.Module,
        has_types: bool,
        steps: SentenceSteps,
        layers: nn.Module,
        unpooled: int,
        windows: Windows | None,
    ) -> None:
        super().__init__()
        self.transformer, self.layers = transformer, layers
        self.has_types, self.steps, self.windows = has_types, steps, windows
        self.unpooled = unpooled  # so many of the first tokens are read, and left out of the pool

    def forward(self, tokens: Tensor) -> Tensor:
        if self.windows is None:
            pooled = self._pooled(tokens)
        elif tokens.shape[2] <= self.windows.size:
            pooled = self._in_passes(tokens)
        else:
            split = map(self.windows.split, tokens)
            pooled = torch.stack([self._in_passes(windows).mean(0) for windows in split])
        features: Tensor = self.layers(pooled)
        return features[:, : self.steps.n_features]

    def _in_passes(self, tokens: Tensor) -> Tensor:
        passes = tokens.split(max(TOKENS_AT_ONCE // tokens.shape[2], 1))
        return torch.cat([self._pooled(rows) for rows in passes])

    def _pooled(self, tokens: Tensor) -> Tensor:
        ids, mask, types = tokens.long().unbind(1)
        extra = {"token_type_ids": types} if self.has_types else {}
        states = self.transformer(input_ids=ids, attention_mask=mask, **extra)[0].float()
        places = torch.arange(1, mask.shape[1] + 1, device=mask.device)
        counted = (mask * (places > self.unpooled)).unsqueeze(-1)
        pools = [_pool(mode, states, counted, places[:, None]) for mode in self.steps.pooling]
        return torch.cat(pools, 1)


def _pool(mode: Pooling, states: Tensor, counted: Tensor, places: Tensor) -> Tensor:
    if mode in ("cls", "lasttoken"):
        chosen = (counted if mode == "cls" else counted * places).argmax(1, keepdim=True)
        return states.take_along_dim(chosen, 1)[:, 0]
    if mode == "max":
        return states.masked_fill(counted == 0, -math.inf).amax(1).nan_to_num(neginf=0)
    weights = counted * places if mode == "weightedmean" else counted
    total = weights.sum(1).clamp(min=1)
    return (states * weights).sum(1) / (total.sqrt() if mode == "mean_sqrt_len_tokens" else total)
