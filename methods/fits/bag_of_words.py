"""TF-IDF and a linear model: what an encoder of text must beat."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from dgbench.harness.core import Needs, Network, register_method, setting
from dgbench.harness.core.dataset import TERM_BITS
from dgbench.harness.core.method import NetworkShape
from dgbench.methods.fits.baselines import Array, Layer, LinearModel

LAST = 2**32  # above every hash. It ends the vocabulary, which so is never empty
# Of a table's other columns. A term's values are so small that the penalty which suits them leaves
# a standardised column all but free to fit noise.
SCALES = [1.0, 0.1, 0.01]


class TermWeights(nn.Module):
    """Maps a table's inputs and then its hashed terms to logits, or to one number."""

    vocabulary: Tensor  # hashes, in rising order
    idf: Tensor
    weight: Tensor  # for the table's inputs, and then for the vocabulary
    bias: Tensor

    def __init__(self, n_outputs: int) -> None:
        super().__init__()
        self.register_buffer("vocabulary", torch.tensor([LAST]))
        self.register_buffer("idf", torch.ones(1))
        self.register_buffer("weight", torch.zeros(1, n_outputs))
        self.register_buffer("bias", torch.zeros(n_outputs))

    def _load_from_state_dict(self, state: dict[str, Tensor], prefix: str, *others: Any) -> None:
        for name, buffer in self.named_buffers():  # their sizes come from the training texts
            buffer.resize_(state.get(prefix + name, buffer).shape)
        super()._load_from_state_dict(state, prefix, *others)

    def count(self, chunks: Iterable[Array], n_inputs: int, most: int) -> None:
        """Takes the commonest of the terms that two rows or more have."""
        found = [(len(x), _counted(x[:, n_inputs:])[1].astype(np.uint32)) for x in chunks]
        terms, rows_with = np.unique(np.concatenate([own for _, own in found]), return_counts=True)
        kept = np.sort(np.argsort(-rows_with, kind="stable")[: min(most, np.sum(rows_with > 1))])
        idf = 1 + np.log((1 + sum(rows for rows, _ in found)) / (1 + rows_with[kept]))
        self.vocabulary = torch.tensor([*terms[kept].tolist(), LAST])
        self.idf = torch.tensor([*idf.tolist(), 1.0])
        self.weight = torch.zeros(n_inputs + len(self.idf), len(self.bias))

    def matrix(self, x: Array) -> Any:
        """The table's inputs beside sublinear TF-IDF, in which each group of terms has length 1."""
        from scipy import sparse

        vocabulary, n_inputs = self.vocabulary.cpu().numpy(), len(self.weight) - len(self.idf)
        rows, terms, counts = _counted(x[:, n_inputs:])
        places = np.searchsorted(vocabulary, terms)
        is_known = vocabulary[places] == terms
        rows, places = rows[is_known].astype(np.int32), places[is_known].astype(np.int32)
        values = (1 + np.log(counts[is_known])) * self.idf.cpu().numpy()[places]
        groups = rows * (LAST >> TERM_BITS) + (terms[is_known] >> TERM_BITS)
        values /= np.sqrt(np.bincount(groups, values**2))[groups]
        tf_idf = sparse.csr_array((values, (rows, places)), (len(x), len(vocabulary)))
        return sparse.hstack([sparse.csr_array(x[:, :n_inputs]), tf_idf], "csr")

    def forward(self, x: Tensor) -> Tensor:
        sums = self.matrix(x.cpu().numpy()) @ self.weight.cpu().numpy()
        return (torch.from_numpy(sums).float() + self.bias.cpu()).to(x.device)


@register_method("bag_of_words")
class BagOfWords(LinearModel):
    """Logistic or ridge regression on the TF-IDF of texts, and on a table's other columns."""

    class Settings(LinearModel.Settings):
        terms: int = setting(200_000, ge=1)  # the most that it knows: the commonest in training

    settings: Settings
    version = 2
    raw_rows = "terms"
    needs = Needs(inputs=("text",), tasks=("classification", "regression"))

    @classmethod
    def adapt_network(cls, network: Network, settings: Any, shape: NetworkShape) -> Network:
        return Network(TermWeights(shape.n_outputs), nn.Identity(), shape.n_outputs)

    def after_training(self) -> None:
        from scipy import sparse

        task, model = self.task, self.network.features
        assert isinstance(model, TermWeights)
        n_inputs = len(task.input_names)
        model.count(task.embed(nn.Identity()), n_inputs, self.settings.terms)
        x = sparse.vstack([model.matrix(x) for x in task.embed(nn.Identity())], "csr")

        def path(scale: float) -> Iterator[Layer]:
            scales = np.where(np.arange(x.shape[1]) < n_inputs, scale, 1)
            for weight, bias in self._path(x @ sparse.diags_array(scales)):
                yield weight * scales, bias

        self._take_best(*map(path, SCALES) if n_inputs else [self._path(x)])

    def _take(self, layer: Layer) -> None:
        weight, bias = (torch.tensor(part, dtype=torch.float32) for part in layer)
        self.network.features.load_state_dict({"weight": weight.T, "bias": bias}, strict=False)


def _counted(padded: Array) -> tuple[Array, Array, Array]:
    """The row, the hash and the count of each row's distinct terms."""
    rows, places = np.nonzero(padded >= 0)
    keys, counts = np.unique(
        rows * LAST + padded[rows, places].astype(np.int64), return_counts=True
    )
    return keys // LAST, keys % LAST, counts
