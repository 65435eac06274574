"""MultiNLI (Williams, Nangia and Bowman, 2018), by negation or by genre."""

import string
from pathlib import Path
from typing import Any, Literal

import pandas as pd
from pydantic import Field, model_validator

from dgbench.harness.core import (
    Dataset,
    Examples,
    InputError,
    Texts,
    register_dataset,
    setting,
)
from dgbench.harness.core.dataset import Targets, data_folder
from dgbench.harness.core.hashing import digest
from dgbench.harness.readers.downloads import download
from dgbench.harness.readers.tables import columns
from dgbench.harness.readers.tables.files import read_table
from dgbench.harness.readers.tables.format import TableFormat

ARCHIVE = "multinli_1.0"
URL = f"https://cims.nyu.edu/~sbowman/multinli/{ARCHIVE}.zip"
CHECKSUM = "md5:0f70aaf66293b3c088a864891db51353"
# The labels of the official test sets were never published.
OFFICIAL = {"train": "train", "validation": "dev_matched", "test": "dev_mismatched"}
TAXINLI = "taxinli10k.tsv"
ALIASES = {
    **dict.fromkeys(("sentence1", "prem"), "premise"),
    **dict.fromkeys(("sentence2", "hyp"), "hypothesis"),
    "gold_label": "label",
}
LABELS = {name: name for name in ("contradiction", "entailment", "neutral")}
NEGATIONS = {"nobody", "no", "never", "nothing"}
NO_PUNCTUATION = str.maketrans("", "", string.punctuation)


@register_dataset("multinli")
class MultiNLI(Dataset):
    """Sentence pairs. The domain is whether the hypothesis has a negation, or the genre."""

    root: Path = Field(default_factory=lambda: data_folder("multinli"))
    file: str | None = None  # one file in `root`; None: the official three, or else TaxiNLI's
    attribute: Literal["negation", "genre"] = "negation"
    test_share: float = setting(0.2, ge=0, lt=1)  # of the premises, where no split is given
    max_tokens: int = setting(128, ge=4, le=65536)
    targets: Targets = "none"

    @model_validator(mode="before")
    @classmethod
    def _follow_the_attribute(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        targets = given.get("targets", "each" if given.get("attribute") == "genre" else "none")
        # With a domain held out, test rows would only be lost to training.
        return {"targets": targets, **({} if targets == "none" else {"test_share": 0}), **given}

    def prepare(self) -> None:
        if not self._files():
            download([URL], CHECKSUM, self.root, unpack=True, by_hand=self._by_hand())

    def load(self, seed: int) -> Examples:
        if not (files := self._files()):
            raise InputError(f"Found no MultiNLI files. {self._by_hand()}")
        pairs = pd.concat([_read(file).assign(split=split) for split, file in files.items()])
        if self.attribute == "genre":
            pairs["domain"] = pairs["genre"]
        else:
            pairs["domain"] = pairs["hypothesis"].map(_negation)
        # Five of the genres occur in the official test split alone.
        if None in files or self.attribute == "genre":
            pairs["split_group"] = pairs["premise"].map(digest)
            pairs["split"] = pairs["split_group"].map(self._test_split)
        pairs = pairs.reset_index(names="origin")
        table = pairs.filter(["label", "domain", "split", "split_group", "origin"])
        texts = Texts(pairs[["premise", "hypothesis"]], self.max_tokens, {"aliases": ALIASES})
        return Examples(table, texts)

    def table_files(self) -> list[Path]:
        return list(self._files().values())

    def _test_split(self, premise_digest: str) -> str | None:
        """Drawn from the premise's digest, so that every seed is tested on the same pairs."""
        place = int(premise_digest, 16) / 16 ** len(premise_digest)
        return "test" if place < self.test_share else None

    def _files(self) -> dict[str | None, Path]:
        """The files by their split, or one file without a split."""
        if self.file:
            return {None: self.root / self.file}
        for folder in (self.root, self.root / ARCHIVE):
            for suffix in ("jsonl", "txt"):
                files: dict[str | None, Path] = {
                    split: folder / f"{ARCHIVE}_{name}.{suffix}" for split, name in OFFICIAL.items()
                }
                if all(file.is_file() for file in files.values()):
                    return files
        return {None: self.root / TAXINLI} if (self.root / TAXINLI).is_file() else {}

    def _by_hand(self) -> str:
        return f"Unpack {URL} in {self.root}, or set `root` to a copy."


def _read(file: Path) -> pd.DataFrame:
    format = TableFormat(quoted=False if file.suffix == ".txt" else None)
    required = ["premise", "hypothesis", "label", "genre"]
    table = read_table(file, format, required, aliases=ALIASES)
    pairs = pd.DataFrame({name: table.text(name) for name in required})
    pairs = pairs[pairs["label"] != "-"]  # the annotators did not agree
    return pairs.assign(label=columns.translate(pairs["label"], LABELS))


def _negation(hypothesis: str) -> str:
    words = hypothesis.lower().translate(NO_PUNCTUATION).split()
    return "no_negation" if NEGATIONS.isdisjoint(words) else "negation"
