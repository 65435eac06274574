"""What is stored about a study: which trials belong to which cell of its tables."""

from typing import Any, Final, Literal

from pydantic import BaseModel

from dgbench.harness.core.records import FORMAT_VERSION
from dgbench.harness.core.settings import Combination, ScoredPart, TaskKind

Rule = Literal["source-val", "leave-one-out", "oracle"]
Encoding = Literal["utf-8", "latin-1"]
# What a row had that others may lack, and so what every table says beside it.
Disclosure = Literal["group_labels", "fits_on_validation", "target_batches", "outside"]
OUTSIDE: Final = "outside"  # of a row that was added from its predictions
IN_DOMAIN = " (in-domain)"  # after the baseline's label, for its reference
FOLDS = 3  # of the targets, for that reference
SEED_STEPS = (3, 5, 8, 12, 20, 30, 50, 100)
AUTO_SEEDS = 20  # the most, unless the study says otherwise


def seed_steps(most: int) -> list[int]:
    """The numbers of seeds at which `seeds: auto` looks at the scores."""
    return [*(step for step in SEED_STEPS if step < most), most]


class Finding(BaseModel, frozen=True):
    """What was found in the data behind a figure, and what was done about it."""

    # The first two count the source examples that were kept out of training, as they would leak.
    kind: Literal["copies", "split_groups", "data", "backbone"]
    message: str  # its first line stands alone; any further lines each give a file or a row
    count: int | None = None


class Candidate(BaseModel):
    """One point of a cell's search. Cells may share a trial, and a cell may draw one twice."""

    trial: str
    values: dict[str, Any] = {}  # what was drawn: {"train.lr": 0.01, "method.penalty": 0.5}
    left_out: dict[str, str] = {}  # source domain -> the leave-one-out trial that held it out
    preparations: list[str] = []  # of all those trials
    rule: Rule | None = None  # in a rerun cell: the rule that it won under

    def trials(self) -> list[str]:
        """Its own trial, then the leave-one-out ones."""
        return [self.trial, *self.left_out.values()]


class Cell(BaseModel):
    """One dataset, target, backbone, method and seed: the unit that selection works in."""

    key: str  # unchanged by titles and by more samples
    dataset: str  # a title, as are `backbone` and `label`
    backbone: str
    method: str
    label: str
    sources: list[str]
    targets: list[str]  # held out together; empty when testing on the given test split
    validation_domains: list[str] = []
    time: int | None = None  # of a forward target: how many domains come before it
    scored_on: ScoredPart = "target"
    task: TaskKind = "classification"
    metrics: list[str] = ["accuracy"]  # the first is the headline
    headline_over: Combination = "average"  # how its targets combine
    metric_versions: dict[str, str] = {}  # of those that are not built in
    disclosures: list[Disclosure] = []
    findings: list[Finding] = []
    seed: int
    most_seeds: int | None = None  # under `seeds: auto`
    in_reserve: bool = False  # of a later step: it counts only once its candidates are drawn
    # Cells may be pooled in a row only where all three keys agree. None covers titles or seeds.
    data_key: str  # the data's content and settings
    backbone_key: str
    settings_key: str  # the method's and the training settings, with their spaces and search
    # "search" cells only find a winner, and are not reported; "rerun" cells train that winner
    # on a fresh seed. "own" cells do their own search, if there is one.
    role: Literal["own", "search", "rerun"] = "own"
    merges: bool = False  # a "rerun" cell that merges the trials of its own seed's search instead
    # Of the in-domain reference, which has the titles and keys of the baseline's row, and is no
    # part of it: the fold of the targets that this cell tests on.
    fold: int | None = None
    algorithm: Literal["none", "grid", "random", "optuna"] = "none"
    scheduler: Literal["none", "asha"] = "none"
    size: int = 1  # how many candidates it will have; Optuna's and reruns' are drawn on the way
    candidates: list[Candidate] = []
    run: str = ""  # the key, in its index, of the run that planned it

    @property
    def row_title(self) -> str:
        return self.label + IN_DOMAIN * (self.fold is not None)

    @property
    def target_title(self) -> str:
        """With no targets, it is scored on the sources' test split."""
        return "+".join(self.targets) or "test"

    @property
    def place(self) -> tuple[str, str, str, tuple[str, ...], bool, int | None, int]:
        """No two cells of an index have the same."""
        titles = self.dataset, self.backbone, self.label
        return *titles, tuple(self.targets), self.role == "search", self.fold, self.seed


class Published(BaseModel, extra="forbid", coerce_numbers_to_str=True):
    """Figures from a paper, by row label, for the average column of one metric."""

    source: str
    figures: dict[str, float]
    metric: str = "accuracy"
    dataset: str | None = None  # a title; None: every one
    backbone: str | None = None


class StoredPlugin(BaseModel):
    path: str  # where it was
    files: dict[str, str] = {}  # its source, and that of the modules beside it that it imports
    encoding: Encoding = "utf-8"


class StoredRun(BaseModel):
    """All that one run planned its cells from, but for the data."""

    config: dict[str, Any]
    folder: str = ""  # where the paths of its backbones start
    plugins: list[StoredPlugin] = []
    bfloat16: bool | None = None  # whether `precision: auto` could use it


class StudyIndex(BaseModel):
    format_version: int = FORMAT_VERSION
    name: str
    config: dict[str, Any]  # the study as last run, with overrides applied and absolute paths
    selection: list[Rule]
    cells: list[Cell]
    published: list[Published] = []
    notes: list[str] = []  # of the whole study; up to format 2, also the data check's warnings
    runs: dict[str, StoredRun] = {}
    code_versions: dict[str, str] = {}  # of plugins; only format 2 wrote them

    @property
    def is_added(self) -> bool:
        """Whether it holds a row that was trained outside, and so no settings."""
        return any(OUTSIDE in cell.disclosures for cell in self.cells[:1])
