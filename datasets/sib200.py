"""SIB-200 (Adelani et al. 2023): the same 1,004 sentences in 205 languages, by topic."""

from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import pandas as pd
from pydantic import Field, model_validator

from dgbench.harness.core import Dataset, Examples, InputError, Texts, register_dataset, setting
from dgbench.harness.core.dataset import data_folder
from dgbench.harness.core.errors import suggest
from dgbench.harness.readers.downloads import download
from dgbench.harness.readers.tables.files import read_table
from dgbench.harness.readers.tables.format import TableFormat

URL = "https://github.com/dadelani/sib-200/archive/593cea88519930f776c1a4a1980b6a35b39dca57.zip"
ONE_FILE = "sib200.csv"
# Where the languages' folders are: in `root`, or as Hugging Face and the repository have them.
PARENTS = ("", "data/", "annotated/", "data/annotated/", "*/data/annotated/")
SPLITS = {"train": "train", "dev": "validation", "test": "test"}
ALIASES = {"index_id": "sentence", "category": "topic"}


@register_dataset("sib200")
class SIB200(Dataset):
    """SIB-200: seven topics in 205 languages. A language is a domain, and a sentence an object."""

    root: Path = Field(default_factory=lambda: data_folder("sib200", "sib-200"))
    languages: list[str] = setting(["*"], min_length=1)  # given `sources`, only those in use
    max_tokens: int = setting(128, ge=4, le=65536)

    @model_validator(mode="before")
    @classmethod
    def _read_those_in_use(cls, given: Any) -> Any:
        """Or a frozen backbone would compute the features of 205 languages for a study of three."""
        if not isinstance(given, dict):
            return given
        read = _names(given.get("languages") or ([] if given.get("sources") else "*"))
        roles = (given.get(key) for key in ("sources", "targets", "validation_domains"))
        used = {name for role in roles for name in _names(role)} - {"each", "none"}
        more = [name for name in used if not any(fnmatchcase(name, known) for known in read)]
        return {**given, "languages": sorted({*read, *more})}

    def prepare(self) -> None:
        if not (self._folders() or (self.root / ONE_FILE).is_file()):
            download([URL], None, self.root, unpack=True, by_hand=self._by_hand())

    def load(self, seed: int) -> Examples:
        if folders := self._folders():
            rows = pd.concat(
                _read(folders[language] / f"{name}.tsv").assign(language=language, split=split)
                for language in self._chosen(list(folders))
                for name, split in SPLITS.items()
            )
        elif (self.root / ONE_FILE).is_file():
            rows = _read(self.root / ONE_FILE, "language", "split")
            rows = rows[rows["language"].isin(self._chosen(list(rows["language"].unique())))]
            rows = rows.assign(split=rows["split"].replace(SPLITS))
        else:
            raise InputError(f"Found no SIB-200 files. {self._by_hand()}")
        # In one order, so that every layout gives the same figures.
        rows = rows.reset_index(names="origin").sort_values(["language", "sentence"])
        rows = rows.reset_index(drop=True)
        table = rows.rename(columns={"language": "domain", "topic": "label", "sentence": "object"})
        return Examples(table.drop(columns="text"), Texts(rows[["text"]], self.max_tokens))

    def _folders(self) -> dict[str, Path]:
        found = (sorted(self.root.glob(f"{parent}???_????/train.tsv")) for parent in PARENTS)
        return {file.parent.name: file.parent for file in next(filter(None, found), [])}

    def _chosen(self, present: list[str]) -> list[str]:
        chosen = set()
        for name in self.languages:
            if not (fitting := [language for language in present if fnmatchcase(language, name)]):
                raise InputError(f"{self.root} has no language '{name}'. {suggest(name, present)}")
            chosen.update(fitting)
        return sorted(chosen)

    def _by_hand(self) -> str:
        return f"Unpack {URL} in {self.root}, or set `root` to a copy of it or of Davlan/sib200."


def _names(value: Any) -> list[str]:
    return [name for name in (value if isinstance(value, list) else [value]) if type(name) is str]


def _read(file: Path, *more: str) -> pd.DataFrame:
    required = ["sentence", "topic", "text", *more]
    table = read_table(file, TableFormat(), required, aliases=ALIASES)
    return pd.DataFrame({name: table.text(name) for name in required})
