"""For `dgbench init`: what a table's columns are good for."""

import contextlib
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from dgbench.harness.core.dataset import MAX_CATEGORIES
from dgbench.harness.core.errors import InputError
from dgbench.harness.data.check.label_leakage import leaking_columns
from dgbench.harness.data.check.report import FEW_CLASSES, look_like_amounts
from dgbench.harness.data.spelling import first_spellings
from dgbench.harness.readers.images.folders import IMAGE_SUFFIXES, subfolders
from dgbench.harness.readers.tables import columns
from dgbench.harness.readers.tables.dates import holds_dates
from dgbench.harness.readers.tables.features import AMOUNT, DIGITS, FEW, read_feature, tells_time
from dgbench.harness.readers.tables.files import TableFile
from dgbench.harness.readers.tables.format import column_key, some
from dgbench.harness.starter.backbones import has_transformers
from dgbench.harness.starter.id_columns import WHO, Column, IdColumns, find_ids, is_named

SAMPLE = 1000  # cells that show what kind a column is
OFTEN = 0.25
SENTENCE = 6  # words; people's names and addresses have fewer
UNREAD_TIMES = "has times that cannot be read: write them as 2024-12-31 to use them"
UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u9fff"  # such as Thai and Chinese
WORD = rf"[{UNSPACED}]{{2,3}}|\S*?[^\W\d{UNSPACED}][^\s{UNSPACED}]*"
PERSONAL = re.compile(rf"(?:(?:{WHO}|full)[\W_]*)?(?:name)?|.*address")
NAMES_AN_AMOUNT = re.compile(r"(?<![a-z])(?:score|points|count|total|amount|price|age|days|years)$")
STEPS_OF_A_SCALE = 5
MEASURE = f"[(<>~]?{DIGITS}[)]?(?: ?[^0-9 ]{{1,8}})?|{AMOUNT}"  # such as 3 kg


@dataclass
class DraftEntry:
    """A dataset's entry in a study, with a remark for each key that the user should look at."""

    settings: dict[str, Any]
    remarks: dict[str, str] = field(default_factory=dict)
    notices: list[str] = field(default_factory=list)  # for someone who will not read the study
    # Settings that let `init` go on where the study itself is refused until its user decides.
    meanwhile: dict[str, Any] = field(default_factory=dict)

    def set(self, key: str, value: Any, remark: str = "") -> None:
        self.settings[key] = value
        if remark:
            self.remarks[key] = remark

    def leave_open(self, refusal: InputError, **meanwhile: Any) -> None:
        self.notices.append(f"The study cannot run until this is settled. {refusal}")
        self.meanwhile |= meanwhile


def settle_inputs(
    entry: DraftEntry, table: TableFile, label: str, others: list[str], folder: Path
) -> None:
    """Choose the dataset by the `others`, which have no role. Listed paths start near `folder`."""
    listed = next((key for key in others if _names_images(table, key)), None)
    first = columns.paths(table, listed).iloc[0] if listed else ""
    near = (folder, *subfolders(folder), folder.parent, folder.parent / "images") if listed else ()
    root = next((place for place in near if (place / first).exists()), None)
    if listed and root:
        entry.settings |= {"name": "manifest", "path_column": listed}
        entry.settings |= {"root": root} if root != folder else {}
        labels = settle_labels(entry, table, label, of_features=False)
        settle_groups(entry, table, labels, others, [listed])
        return
    prose = {key: words for key in others if (words := _words_of_prose(table, key))}
    # A few words may be a title or a query, but a person's name is an id.
    prose = {key: n for key, n in prose.items() if n >= SENTENCE or not PERSONAL.fullmatch(key)}
    (only, *more) = [key for key in others if not is_named(key)] or [""]
    if only and not (more or listed or _repeats(table, only) or columns.looks_numeric(table, only)):
        prose[only] = SENTENCE  # all that there is to learn from, though of one word, as a URL is
    texts = [key for key, words in prose.items() if words >= SENTENCE or len(prose) == len(others)]
    rest = [key for key in others if key not in texts]
    labels = settle_labels(entry, table, label, of_features=not texts)
    repeating = [key for key in prose if _repeats(table, key)]
    if texts and len(prose) > 1 and texts[0] in repeating:
        entry.set("split_group_column", texts[0], "it repeats, so its rows stay in one split")
    inputs = [key for key in prose if key in texts or key not in repeating]
    found = settle_groups(entry, table, labels, others, inputs, are_features=bool(rest))
    texts = list(prose)  # a short one may be the split group too
    features = _settle_features(entry, table, labels, [k for k in rest if k not in texts], found)
    if listed and not (texts or features - {listed}):
        raise InputError(
            f"Column '{listed}' lists images, but {folder / first} is not there. Put the table "
            "where its paths start, or write a `manifest` entry with that folder as `root`."
        )
    if texts and not features and len(texts) <= 2 and has_transformers():
        entry.settings["name"] = "text"
        entry.settings.pop("drop_columns", None)
    if texts:
        entry.set("text_columns", texts)


def settle_groups(
    entry: DraftEntry,
    table: TableFile,
    labels: Column,
    keys: list[str],
    inputs: list[str],
    are_features: bool = False,
) -> IdColumns:
    """Find the ids among `keys`, and keep the rows of one that repeats together.

    `inputs` are the columns of texts or images. `are_features`: whether the others are used.
    """
    values = {key: _plain_values(table, key) for key in keys}
    unread = (key for key in keys if values[key].dtype != float and not is_named(key))
    measured = [key for key in unread if holds_dates(table, key) or _are_amounts(table, key)]
    others = {key: values.pop(key) for key in keys if key in inputs or key in measured}
    domain = entry.settings.get("domain_column", "domain")
    domains = table.text(domain).astype("category").reset_index(drop=True)
    found = find_ids(
        values, others, labels.reset_index(drop=True), domains, are_features, bool(inputs)
    )
    if (
        (key := found.group) is None
        or "split_group" in table
        or "split_group_column" in entry.settings
    ):
        return found
    spans = domains.groupby(values[key], observed=True).nunique()
    is_everywhere = not found.per_domain and (spans == domains.nunique()).mean() > 0.9
    splits = _plain_values(table, "split").groupby(values[key]) if "split" in table else None
    if is_everywhere and splits is not None and splits.nunique().max() == 1:
        entry.set("object_column", key, "each is seen in every domain")
        entry.notices.append(
            f"Every domain has the same values of '{key}', which are taken as objects. A target's "
            "score is then on things that training saw in other domains."
        )
        return found
    entry.set("split_group_column", key, "it repeats, so its rows stay on one side of every split")
    entry.notices.append(f"Rows with the same '{key}' stay on one side of every split.")
    if found.per_domain:
        entry.set("groups_per_domain", True, "the domains use the same ids for unlike rows")
        entry.notices[-1] += " One id in two domains is taken for two: see `groups_per_domain`."
    elif is_everywhere:
        entry.notices.append(
            f"Nearly every '{key}' is in every domain, which leaves little to train on. To test on "
            "those that training saw, name it as `object_column` in place of `split_group_column`. "
            "If each domain numbers its own, give `groups_per_domain: true`."
        )
    return found


def settle_labels(
    entry: DraftEntry, table: TableFile, key: str, of_features: bool
) -> "pd.Series[Any]":
    """Classes by name, or amounts as floats."""
    try:
        labels: pd.Series[Any] = columns.labels(table, key)
    except InputError as refusal:
        as_names = {name: name for name in columns.GAPS_OR_NAMES}
        entry.leave_open(refusal, label_map=as_names)
        return columns.labels(table, key, meanings=as_names)
    if not columns.looks_numeric(table, key):
        return labels
    try:
        amounts = columns.numbers(table, key, "")
    except InputError:
        if labels.nunique() > FEW_CLASSES and labels.str.fullmatch("[-0-9.,]+").mean() > 0.9:
            raise
        return labels  # classes such as 1st and 2nd
    values = pd.Series(amounts.dropna().unique())
    is_scale = len(values) >= STEPS_OF_A_SCALE and NAMES_AN_AMOUNT.search(column_key(key))
    if (values % 1).any() or is_scale or look_like_amounts(values, of_features):
        entry.set("task", "regression", f"the label takes {len(values):,} values")
        return amounts
    if len(values) > 2:
        entry.set("task", "classification", "or regression, if the label is an amount")
    return labels


def settle_splits(entry: DraftEntry, table: TableFile) -> None:
    if "split" not in table:
        return
    try:
        columns.splits(table, "split")
    except InputError:
        entry.set("split_column", None, "to use it, say what its values mean in split_map")


def _names_images(table: TableFile, key: str) -> bool:
    return bool(table.text(key).head(SAMPLE).str.lower().str.endswith(IMAGE_SUFFIXES).all())


def _repeats(table: TableFile, key: str) -> bool:
    cells = table.text(key)
    return bool(cells[cells != ""].duplicated().mean() > OFTEN)


def _words_of_prose(table: TableFile, key: str) -> float:
    """The usual length of a column that mostly has several words, and many texts. Otherwise 0."""
    if pd.api.types.is_numeric_dtype(table.frame[key]):
        return 0
    cells = table.text(key).loc[lambda texts: texts != ""]
    cells = cells.iloc[:: len(cells) // SAMPLE + 1].astype(object)
    words = float(cells.str.count(WORD).median())
    share = 1 / 20 if words >= SENTENCE else 1 / 4
    is_varied = cells.nunique() > max(share * len(cells), min(len(cells) / 2, FEW_CLASSES))
    is_time = words < SENTENCE and (holds_dates(table, key) or tells_time("", cells))
    return words if words >= 2 and is_varied and not is_time else 0


def _settle_features(
    entry: DraftEntry, table: TableFile, labels: Column, keys: list[str], found: IdColumns
) -> set[str]:
    """Gives the columns that stay features."""
    roles = {entry.settings.get(f"{part}_column") for part in ("split_group", "object")}
    dropped = {key: "is an id" for key in found.ids if key in keys and key not in roles}
    features, codes, unsettled = {}, list(found.codes), []
    for key in keys:
        if key in found.ids and not (key == found.group and found.is_measured):
            continue
        try:
            features[key] = read_feature(table, key, key in codes).reset_index(drop=True)
        except InputError as refusal:
            cells = table.spellings(key).cells
            if holds_dates(table, key) or _are_amounts(table, key):
                entry.leave_open(refusal)
                unsettled.append(key)
            elif len(cells) <= min(MAX_CATEGORIES, len(labels) / 2):
                codes.append(key)  # such as 18-24 and 25-34
            else:
                is_time = tells_time(key, cells)
                dropped[key] = UNREAD_TIMES if is_time else "is like an id or free text"
    numbered = labels.to_numpy() if labels.dtype == float else pd.factorize(labels)[0]
    labelled = np.flatnonzero(labels.notna())
    kept = []
    for key in leaking_columns(pd.DataFrame(features), numbered, labelled) if features else []:
        pairs = pd.DataFrame({"value": features[key], "label": numbered}).iloc[labelled].dropna()
        if len(pairs.drop_duplicates()) == pairs.nunique().min() <= len(pairs) / 2:
            dropped[key] = "is the label under other names"
        else:
            kept.append(key)
    if found.group in roles & features.keys():
        entry.set("feature_columns", [key for key in keys if key in features or key in unsettled])
    if codes:
        entry.set("categorical_columns", codes, "codes, not amounts")
    reasons = "; ".join(f"{key} {reason}" for key, reason in dropped.items())
    if dropped:
        entry.notices.append(f"Left out: {reasons}.")
    if kept:
        doubt = f"{some(kept)} gives the label away"
        reasons = f"{reasons}; " * bool(reasons) + f"{doubt}: add it here unless it is a cause"
        entry.notices.append(
            f"On its own, {doubt}, so expect scores near the best possible. It is kept, as it may "
            "be a true cause. If it is not known when predicting, list it in `drop_columns`."
        )
    if reasons:
        entry.set("drop_columns", list(dropped), reasons)
    if unsettled:
        entry.meanwhile["text_columns"] = unsettled  # as any cell can be read as a text
    return set(keys) - dropped.keys() - roles


def _plain_values(table: TableFile, key: str) -> Column:
    """Floats where the column has numbers that they can hold, and categories otherwise."""
    with contextlib.suppress(InputError):
        if not ((values := columns.numbers(table, key)).abs() > 2**53).any():
            return values.reset_index(drop=True)
    codes, names = pd.factorize(columns.ids(table, key))
    same = np.append(first_spellings(names.tolist()), -1)[codes]
    return pd.Series(pd.Categorical.from_codes(same, names)).cat.remove_unused_categories()


def _are_amounts(table: TableFile, key: str) -> bool:
    """Numbers that cannot be read as they are: with units, stray words or a mark in doubt."""
    cells = table.spellings(key).cells
    amounts = cells.str.fullmatch(MEASURE)
    return bool(amounts.sum() > FEW / 2 and amounts.mean() > 0.8)
