"""Two text sets of WILDS (Koh et al. 2021)."""

from pathlib import Path

import numpy as np
import pandas as pd
from pydantic import Field

from dgbench.datasets.wilds_folders import REAL, TEXT, Wilds, domain_names
from dgbench.harness.core import Examples, Texts, register_dataset, setting
from dgbench.harness.core.dataset import data_folder
from dgbench.harness.readers.tables.files import places

IDENTITIES = ("male", "female", "LGBTQ", "christian", "muslim", "other_religions", "black", "white")
AMAZON_SPLITS = {0: "train", 1: "val", 2: "id_val", 3: "test", 4: "id_test"}
UNUSED = -1
COMMENTS, USERS, REVIEWS = "all_data_with_identities.csv", "splits/user.csv", "reviews.csv"


@register_dataset("civilcomments")
class CivilComments(Wilds):
    """WILDS: toxic comments, scored by the identities that they mention."""

    release = "civilcomments_v1.0"
    overlapping = True
    root: Path = Field(default_factory=lambda: data_folder(CivilComments.release))
    max_tokens: int = setting(300, ge=4, le=65536)

    def table_files(self) -> list[Path]:
        return [self.folder / COMMENTS]

    def load(self, seed: int) -> Examples:
        file, shares = COMMENTS, ("toxicity", *IDENTITIES)
        rows = self.read(file, {"comment_text": TEXT, "split": TEXT, **dict.fromkeys(shares, REAL)})
        holds, split = rows[list(shares)] >= 0.5, rows["split"]
        members = {
            "train/black": (split == "train") & holds["black"],
            "train/not black": (split == "train") & ~holds["black"],
            # The groups overlap, so a held-out comment stands once in each of its own.
            **{
                f"{part}/{name}": (split == part) & holds[name]
                for part in ("val", "test")
                for name in IDENTITIES
            },
            "test_all/comments": split == "test",
        }
        shown = np.concatenate([np.flatnonzero(mask) for mask in members.values()])
        table = {
            "domain": np.repeat(list(members), [mask.sum() for mask in members.values()]),
            "label": np.where(holds["toxicity"], "toxic", "non-toxic")[shown],
            "split_group": shown,
            "origin": places(file, "row", shown + 1),
        }
        texts = rows[["comment_text"]].iloc[shown].reset_index(drop=True)
        return Examples(pd.DataFrame(table), Texts(texts, self.max_tokens))


@register_dataset("amazon")
class Amazon(Wilds):
    """WILDS: the stars of product reviews, by reviewer."""

    release = "amazon_v2.1"
    root: Path = Field(default_factory=lambda: data_folder(Amazon.release))
    max_tokens: int = setting(512, ge=4, le=65536)

    def table_files(self) -> list[Path]:
        return [self.folder / USERS, self.folder / REVIEWS]

    def load(self, seed: int) -> Examples:
        numbers = self.read(USERS, {"split": REAL})["split"]
        used = (numbers != UNUSED).to_numpy()
        columns = {"reviewerID": TEXT, "overall": REAL, "reviewText": TEXT}
        rows = self.read(REVIEWS, columns, used)
        splits = numbers[used].reset_index(drop=True).map(AMAZON_SPLITS)
        table = {
            "domain": domain_names(splits, rows["reviewerID"]),
            "label": rows["overall"].map({stars: str(stars) for stars in range(1, 6)}),
            "origin": places(REVIEWS, "row", np.flatnonzero(used) + 1),
        }
        return Examples(pd.DataFrame(table), Texts(rows[["reviewText"]], self.max_tokens))
