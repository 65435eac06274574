"""All that it takes to open the results of formats 1 and 2, and what they got wrong."""

import math
import re
import unicodedata
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from safetensors import SafetensorError, deserialize

from dgbench.harness.core.index import Candidate, Finding, StoredPlugin, StoredRun, StudyIndex
from dgbench.harness.core.records import TrialRecord
from dgbench.harness.metrics.predictions import Predictions

if TYPE_CHECKING:
    from dgbench.harness.results.sources.cells import StoredCell

LAST_MIGRATED = 2
_SIZES = [*(10**digits - 1 for digits in range(3, 13)), 2**15, 2**16, 2**31, 1e20, 1e30, 3.4e38]
MISSING_CODES = [-99, *_SIZES, *(-size for size in _SIZES)]
_WHO = "patient|subject|participant|person|individual|respondent|user|customer|client|speaker|donor"
PERSON = re.compile(rf"(.*[\W_])?({_WHO}|pat|pt)[\W_]*(id|no|nr|number)|{_WHO}|mrn")
ID = re.compile(r"(.*[\W_])?(u?u?id|pid)")
FEWEST_IDS, FEW_ROWS = 20, 12  # fewer values, or more rows of each, may well be categories


def upgrade_index(index: StudyIndex) -> StudyIndex:
    if not index.runs:  # format 1 has only the last run's config, and its plugins' paths
        plugins = [StoredPlugin(path=path) for path in index.config.get("plugins") or []]
        index.runs = {"": StoredRun(config=index.config, plugins=plugins)}
    if index.format_version > LAST_MIGRATED:
        return index
    # The data's warnings were notes of the study. The cells outlast those when it is run again.
    findings = {
        dataset: [
            Finding(kind="data", message=note.removeprefix(f"{dataset}: "))
            for note in index.notes
            if note.startswith(f"{dataset}: ")
        ]
        for dataset in {cell.dataset for cell in index.cells}
    }
    for cell in index.cells:
        cell.findings = cell.findings or findings[cell.dataset]
    return index


def are_whole_weights(content: bytes) -> bool:
    """Format 1 has no digests, so only the header and the length can be checked."""
    try:
        deserialize(content)
    except SafetensorError:
        return False
    return True


@dataclass(frozen=True)
class OldResult:
    """A checkpoint of a trial, which an earlier version may have trained."""

    stored: "StoredCell"
    candidate: Candidate
    record: TrialRecord
    evaluation: int

    def faults(self) -> tuple[str, ...]:
        """Why its figures are known to be wrong."""
        is_old = self.record.format_version <= LAST_MIGRATED
        return tuple(cause for cause, applies in CORRECTIONS.items() if is_old and applies(self))

    def is_of(self, *methods: str, before: int) -> bool:
        method = self.record.spec.method
        return method.name in methods and method.version in map(str, range(before))

    def was_given(self, group: str, key: str) -> bool:
        """Whether the study set a key of `train` or of the `method`, or searched it."""
        cell = self.stored.cell
        run = self.stored.studies[0].runs.get(cell.run)
        config = run.config if run else {}
        entries = (entry for entry in config.get("methods", []) if isinstance(entry, dict))
        own = next((e for e in entries if (e.get("label") or e["name"]) == cell.label), {})
        given = {**config.get("train", {}), **own.get("train", {})} if group == "train" else own
        return key in given or f"{group}.{key}" in self.candidate.values

    def has_backbone(self, name: str, *keys: str) -> bool:
        """Whether its name has that pattern, and any of these keys is set."""
        backbone = self.record.spec.backbone
        return any(map(backbone.get, keys)) and bool(re.search(name, backbone["name"], re.I))

    def warnings(self, *phrases: str) -> list[str]:
        messages = (finding.message for finding in self.stored.cell.findings)
        return [message for message in messages if any(phrase in message for phrase in phrases)]

    def noted(self, *phrases: str) -> bool:
        return any(phrase in note for note in self.record.notes for phrase in phrases)

    def columns(self, raw: bool | None = None) -> list[dict[str, Any]]:
        """What it learnt of each column of a table. Trees take them `raw`."""
        card = None if self.record.spec.method.name == "constant" else self.record.model
        encoder = card.preprocessing.get("encoder", {}) if card else {}
        return encoder.get("columns", []) if raw in (None, encoder.get("raw", False)) else []

    def has_column(self, raw: bool, finer_than: float) -> bool:
        """Whether a column's deviation is under that share of its mean."""
        sizes = (one.get("scale", 0) * abs(one.get("shift", 0)) for one in self.columns(raw))
        return any(size * finer_than > 1 for size in sizes)

    def setting(self, key: str) -> Any:
        return self.record.spec.dataset.settings.get(key)

    @cached_property
    def predictions(self) -> Predictions | None:
        return self.stored.predictions(self.record)

    @cached_property
    def training_rows(self) -> float:
        """Those without a prediction, unless the validation share shows that some went unused."""
        if not self.predictions or not (share := self.setting("validation_share")):
            return 0
        likely: float = len(self.predictions.of("validation")) * (1 - share) / share
        rest = len(self.stored.example_names(self.record) or ()) - len(self.predictions)
        is_drawn = not self.setting("validation_domains")
        return likely if is_drawn and not math.isclose(rest, likely, rel_tol=0.1) else rest


def _has_missing_code(old: OldResult) -> bool:
    """Where a code makes nearly all of a column's spread, the mean and the variance each tell how
    many cells hold it, and they agree on a whole number."""
    for column in old.columns(raw=False):
        median, scale = column.get("fill", 0), column.get("scale", 0)
        if not scale or abs(median) * scale > 1 or not (drift := column["shift"] - median):
            continue
        square = scale**-2 + drift**2  # the mean, of the distances from the median
        for code in MISSING_CODES:
            # Real columns often have a long tail upwards, so it takes more to be sure there.
            if math.isclose(square / drift, code - median, rel_tol=0.05 if code < 0 else 0.005):
                cells = old.training_rows * square / (code - median) ** 2
                if cells > 10 or (round(cells) and abs(cells - round(cells)) < 0.02):
                    return True
    return False


def _has_repeated_id(old: OldResult) -> bool:
    """An id among the features has fewer values than rows, and the split was drawn row by row."""
    ways = ("split_group_column", "object_column", "split_column", "validation_domains")
    for column in () if any(map(old.setting, ways)) else old.columns():
        name, names = column["name"].lower(), column.get("categories", [])
        # Whole numbers that all differ have a deviation of at least their count over root 12.
        values = len(names) or math.sqrt(12) / (column.get("scale") or math.inf)
        stems = {re.sub(r"\d{3,}$", "#", one) for one in names}  # as of P001, P002
        if values < FEWEST_IDS:
            continue
        if PERSON.fullmatch(name) and old.training_rows > 1.1 * values:
            return True
        # Each source may number its own rows.
        is_id, sources = ID.fullmatch(name) or len(stems) == 1, len(old.stored.cell.sources)
        if is_id and 1.1 * sources < old.training_rows / values < FEW_ROWS:
            return True
    return False


def _has_group_in_target(old: OldResult) -> bool:
    if not old.setting("split_group_column") or old.setting("object_column"):
        return False
    if old.record.spec.method.name == "constant" or not (found := old.predictions):
        return False
    return bool(np.isin(found.of("validation").group, found.of("target").group).any())


def _has_the_rate_of_sgd(old: OldResult) -> bool:
    train = old.record.spec.train
    is_adam = train.get("optimizer") in ("adam", "adamw") and old.record.history.step[-1] > 0
    return is_adam and train["lr"] == 0.01 and not old.was_given("train", "lr")


def _is_from_warm_up(old: OldResult) -> bool:
    record, train = old.record, old.record.spec.train
    first_step: float = record.history.step[old.evaluation]
    if train.get("weight_averaging"):
        first_step = min(first_step, train["averaging_start"] * record.planned_steps + 1)
    is_noted = old.noted("took only steps of the warm-up")
    return is_noted or 0 < first_step <= record.steps_before_penalty


def _has_two_spellings(old: OldResult) -> bool:
    warned = old.warnings("names are nearly the same, and count as different")
    classes = old.record.model.classes if old.record.model else []
    return any(map(_has_twins, [classes, *(re.findall("'(.*?)'", text) for text in warned)]))


def _has_twins(names: Iterable[str]) -> bool:
    words = {name for name in names if len(name.strip()) > 2}
    return len({unicodedata.normalize("NFC", w).strip().casefold() for w in words}) < len(words)


# What was wrong, and how such a result is known. Each of these trials has another id today.
CORRECTIONS: dict[str, Callable[[OldResult], object]] = {
    "it trained on copies of examples that it was scored on": lambda old: old.warnings(
        "Leak: the same example", "has the same example on two sides"
    ),
    "it may have trained on copies of held-out rows, as none were looked for": lambda old: (
        old.warnings("equal rows are taken as chance and leaks are not looked for")
    ),
    "one patient or other id had rows on both sides of a split, for want of a "
    "`split_group_column`": _has_repeated_id,
    "it trained on split groups that it was scored on": _has_group_in_target,
    "a missing-value code such as -9999 flattened a column": _has_missing_code,
    "two spellings of one name counted as two classes or domains": _has_two_spellings,
    "a column that is constant but for rounding was scaled up": lambda old: old.has_column(
        raw=False, finer_than=1e-14
    ),
    "its trees got numbers that were rounded to float32": lambda old: old.has_column(
        raw=True, finer_than=1e-6
    ),
    "MMD's gradient was wrong for nearly equal features": lambda old: old.is_of(
        "mmd", "cmmd", before=3
    ),
    "weight decay was not scaled with the loss after the warm-up": lambda old: (
        old.is_of("irm", "vrex", before=2) and old.record.spec.method.settings["penalty"] > 1
    ),
    "its model is from the warm-up, before the method was active": _is_from_warm_up,
    "Adam ran at the default rate of SGD": _has_the_rate_of_sgd,
    "its linear model was all but unregularised": lambda old: (
        old.is_of("linear", before=2) and not old.was_given("method", "penalty")
    ),
    "DFR was fitted without some of its groups": lambda old: (
        old.is_of("dfr", before=2) and old.noted("DFR never predicts", "DFR fitted on fewer")
    ),
    "its settings made it plain ERM": lambda old: old.noted("DiWA is ERM", "GroupDRO is ERM"),
    "LoRA left the attention's qkv untrained": lambda old: old.has_backbone(
        r"^(hf-hub:.*|local-dir:.*|[^/]*)(beit|eva|swinv2|dinov3)", "lora"
    ),
    "its backbone got the wrong pixels": lambda old: old.has_backbone(
        r"^[^:]*/[^:]*(efficientnet|mobilevit)[^:]*$", "pretrained", "weights"
    ),
}
