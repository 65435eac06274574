"""All that it takes to open the results of formats 1 and 2, and what they got wrong."""

import re
import unicodedata
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from safetensors import SafetensorError, deserialize

from dgbench.harness.core.index import Candidate, Cell, Finding, StoredPlugin, StoredRun, StudyIndex
from dgbench.harness.core.records import TrialRecord

LAST_MIGRATED = 2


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

    study: StudyIndex
    cell: Cell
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
        run = self.study.runs.get(self.cell.run)
        config = run.config if run else {}
        entries = (entry for entry in config.get("methods", []) if isinstance(entry, dict))
        own = next((e for e in entries if (e.get("label") or e["name"]) == self.cell.label), {})
        given = {**config.get("train", {}), **own.get("train", {})} if group == "train" else own
        return key in given or f"{group}.{key}" in self.candidate.values

    def has_backbone(self, name: str, *keys: str) -> bool:
        """Whether its name has that pattern, and any of these keys is set."""
        backbone = self.record.spec.backbone
        return any(map(backbone.get, keys)) and bool(re.search(name, backbone["name"], re.I))

    def warnings(self, *phrases: str) -> list[str]:
        messages = (finding.message for finding in self.cell.findings)
        return [message for message in messages if any(phrase in message for phrase in phrases)]

    def noted(self, *phrases: str) -> bool:
        return any(phrase in note for note in self.record.notes for phrase in phrases)

    def has_column(self, raw: bool, finer_than: float) -> bool:
        """Whether a column's deviation is under that share of its mean."""
        encoder: dict[str, Any] = (
            self.record.model.preprocessing.get("encoder", {}) if self.record.model else {}
        )
        return encoder.get("raw", False) == raw and any(
            column.get("scale", 0) * abs(column.get("shift", 0)) * finer_than > 1
            for column in encoder.get("columns", [])
        )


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
