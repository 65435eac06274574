"""For `dgbench init`: the backbone that suits the inputs, and why."""

from dataclasses import dataclass
from importlib.util import find_spec

import pandas as pd

from dgbench.harness.backbones.prompts import unnamed_classes
from dgbench.harness.core.dataset import Examples, Rows, Texts

COMMONEST_WORDS = r"\b(?:the|and|of|to|that|it|with|for|you|this|are|not|have|what|how|my)\b"
LATIN = "[\x00-\u024f\u2000-\u2bff]"  # with punctuation and symbols
SAMPLE = 5000  # texts that show the language
WORDS_OF_A_COLUMN = 2000  # the inputs that a table's text gives a network


@dataclass(frozen=True)
class Choice:
    name: str
    why: str
    features: int  # that a network on it gets
    seconds: float = 0  # of one core, to compute them once for all examples
    reads_names: bool = False  # of the classes


def has_transformers() -> bool:
    return find_spec("transformers") is not None


def choose_backbone(examples: Examples, classes: list[str]) -> Choice:
    inputs, size = examples.inputs, len(examples.table)
    if isinstance(inputs, Rows):
        cells = inputs.frame.select_dtypes("category")
        width = (
            inputs.frame.shape[1] + cells.nunique().sum() + WORDS_OF_A_COLUMN * len(inputs.texts)
        )
        why = "Two hidden layers, as more seldom gain on a table."
        why += " An encoder needs the dataset `text`." * bool(inputs.texts)
        return Choice("mlp", why, int(width))
    if isinstance(inputs, Texts):
        letters = sum(cells.str.len().sum() for _, cells in inputs.frame.items())
        if _are_english(inputs.frame, examples.table["domain"]):
            why = "The texts look English, and this encoder is strong for its size (90 MB)."
            return Choice("sentence-transformers/all-MiniLM-L6-v2", why, 384, letters / 8000)
        why = "Not all texts look English, and this puts 50 languages in one space (470 MB)."
        name = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
        return Choice(name, why, 384, letters / 3000)
    if not has_transformers():
        why = "ImageNet's features. With dgbench's extra `text`, init chooses stronger ones."
        return Choice("resnet50", why, 2048, 0.1 * size)
    if classes and not unnamed_classes(classes, {}):
        why = "It knows classes by name (800 MB). facebook/dinov2-small takes a fifth of the time."
        return Choice("google/siglip-base-patch16-224", why, 768, 0.5 * size, reads_names=True)
    why = "The labels name nothing, so self-supervised features, which suit any task (90 MB)."
    return Choice("facebook/dinov2-small", why, 384, 0.1 * size)


def _are_english(frame: pd.DataFrame, domains: "pd.Series[str]") -> bool:
    """English has one of its commonest words in 30 letters, and other languages in hundreds."""
    some = frame.iloc[:: len(frame) // SAMPLE + 1]
    texts = some.agg(" ".join, axis=1).astype(str).str.slice(0, 1000).str.lower()
    counts = pd.DataFrame(
        {
            "letters": texts.str.len(),
            "words": texts.str.count(COMMONEST_WORDS),
            "latin": texts.str.count(LATIN),
        }
    )
    by_domain = counts.groupby(domains[some.index]).sum().query("letters > 2000")
    sums = pd.concat([by_domain, counts.sum().to_frame().T])
    return bool(((100 * sums.words > sums.letters) & (sums.latin > 0.95 * sums.letters)).all())
