"""The keys of a study."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import (
    BeforeValidator,
    ConfigDict,
    Field,
    ModelWrapValidatorHandler,
    field_validator,
    model_validator,
)

from dgbench.harness.core.index import AUTO_SEEDS, SEED_STEPS, Published, Rule
from dgbench.harness.core.settings import (
    Combination,
    Diagnostic,
    Scoring,
    Settings,
    on_or_off,
    setting,
)

MAX_TRIALS = 200_000
MAX_SEEDS = 10_000
Logger = Literal["mlflow", "wandb"]


def _unquoted(value: Any) -> Any:
    return int(value) if isinstance(value, str) and value.strip().isdecimal() else value


Seed = Annotated[int, Field(ge=0, lt=2**32, strict=True), BeforeValidator(_unquoted)]


def as_list(value: Any) -> Any:
    return [value] if isinstance(value, str | dict) else value


Switch = Annotated[Scoring | None, BeforeValidator(on_or_off)]


class StudyEntry(Settings):
    """A registry name and a title. The other keys are validated by what the name refers to."""

    model_config = ConfigDict(extra="allow")

    name: str = ""
    label: str | None = Field(None, min_length=1)

    @model_validator(mode="before")
    @classmethod
    def _needs_a_name(cls, value: Any) -> Any:
        if isinstance(value, dict) and "name" not in value:
            raise ValueError(f"this entry has the keys {list(value)}, and needs `name`")
        return {"name": value} if isinstance(value, str) else value

    @property
    def title(self) -> str:
        return self.label or self.name

    @property
    def settings(self) -> dict[str, Any]:
        return dict(self.model_extra or {})


class MethodEntry(StudyEntry):
    train: dict[str, Any] = Field(default_factory=dict)
    stable_features: Switch = Scoring()  # where it is not given, the study's
    if_suitable: bool = False  # left out, not refused, where the study cannot meet its needs


class Search(Settings):
    samples: int = setting(1, ge=1)  # candidates for each row, target and seed
    algorithm: Literal["random", "optuna"] = "random"
    scheduler: Literal["none", "asha"] = "none"
    mode: Literal["per_seed", "once"] = "per_seed"
    seed: Seed = 1_000_000  # of the one search in mode `once`
    reduction: int = setting(3, ge=2)  # ASHA keeps one trial in this many at each rung
    rungs: int = setting(2, ge=1, le=10)  # how often ASHA judges a trial

    @property
    def rung_shares(self) -> tuple[float, ...]:
        powers = range(self.rungs, 0, -1) if self.scheduler == "asha" else ()
        return tuple(1 / self.reduction**power for power in powers)


class BankResources(Settings):
    """The match actors of a preparation. `cpus` and `gpus` are for each, beside the trial's."""

    shards: int = setting(1, ge=1, le=64)  # actors that search for matches
    cpus: float = setting(0, ge=0)  # of each; 0 shares the trial's
    gpus: float = setting(0, ge=0, le=1)  # of each


class Resources(Settings):
    cpus: float = setting(1, gt=0)  # of each trial, and its threads; more for images on a GPU
    gpus: float | None = setting(None, ge=0)  # of each trial; None: one, or a share if small
    bank: BankResources = BankResources()
    autoscale: bool = False  # wait for nodes that are not there yet

    @field_validator("cpus", "gpus")
    @classmethod
    def _whole_above_one(cls, amount: float | None) -> float | None:
        if amount is not None and amount > 1 and amount % 1:
            raise ValueError("an amount above 1 must be a whole number")
        return amount


class Winner(Settings):
    dataset: str
    backbone: str
    label: str
    targets: list[str]
    seed: Seed
    values: dict[str, Any]


class AutoSeeds(Settings):
    auto: int  # the most seeds


def is_auto(seeds: Any) -> bool:
    return seeds == "auto" or (isinstance(seeds, dict) and seeds.keys() == {"auto"})


class StudyConfig(Settings):
    datasets: Annotated[list[StudyEntry], BeforeValidator(as_list), Field(min_length=1)]
    backbones: Annotated[list[StudyEntry], BeforeValidator(as_list), Field(min_length=1)]
    methods: Annotated[list[MethodEntry], BeforeValidator(as_list), Field(min_length=1)]
    extends: str | None = None  # a shipped study to start from
    method_defaults: dict[str, dict[str, Any]] = Field(default_factory=dict)  # by method
    plugins: Annotated[list[Path], BeforeValidator(as_list)] = Field(default_factory=list)
    metrics: Annotated[list[str], BeforeValidator(as_list)] = Field(default_factory=list)
    headline_over: Combination = "average"  # how targets combine to rank the rows
    train: dict[str, Any] = Field(default_factory=dict)
    search: Search = Search()
    selection: Annotated[list[Rule], BeforeValidator(as_list)] = Field(["source-val"], min_length=1)
    seeds: list[Seed] = Field([0], min_length=1)  # a list, a count from 0, or `auto`
    in_domain: bool = False  # adds the reference that was trained on the targets themselves
    stable_features: Switch = Scoring()
    diagnostics: list[Diagnostic] = Field(default_factory=list)
    loggers: Annotated[list[Logger], BeforeValidator(as_list)] = Field(default_factory=list)
    resources: Resources = Resources()
    retries: int = setting(2, ge=0)  # further attempts at a trial that fails
    checkpoint_seconds: float = setting(60, ge=0)  # between a trial's saves, to resume from
    keep_weights: Literal["all", "winners", "none"] = "all"
    published: list[Published] = Field(default_factory=list)  # papers' figures, to show
    winners: list[Winner] | None = Field(None, min_length=1)  # written by a search
    _most_seeds: int | None = None

    @property
    def most_seeds(self) -> int | None:
        """Under `seeds: auto`, where `seeds` lists all that may come to run."""
        return self._most_seeds

    @model_validator(mode="wrap")
    @classmethod
    def _note_auto_seeds(cls, data: Any, handler: ModelWrapValidatorHandler[Self]) -> Self:
        config = handler(data)
        if isinstance(data, dict) and is_auto(data.get("seeds")):
            config._most_seeds = len(config.seeds)
        return config

    @field_validator("seeds", mode="before", json_schema_input_type=list[Seed] | AutoSeeds)
    @classmethod
    def _count_to_list(cls, value: Any) -> Any:
        if is_auto(value):
            most = AUTO_SEEDS if value == "auto" else _unquoted(value["auto"])
            if type(most) is not int or not SEED_STEPS[0] <= most <= SEED_STEPS[-1]:
                raise ValueError(f"give `auto` the most seeds, {SEED_STEPS[0]} to {SEED_STEPS[-1]}")
            return list(range(most))
        if isinstance(value, list) and len(value) <= MAX_SEEDS:
            return value
        if type(count := _unquoted(value)) is not int or not 1 <= count <= MAX_SEEDS:
            raise ValueError(
                f"give a number of seeds from 1 to {MAX_SEEDS:,}, a list of seeds, `auto`, or "
                "the most for `auto`, as in {auto: 12}"
            )
        return list(range(count))

    @field_validator("seeds", "selection", "diagnostics", "metrics", "loggers")
    @classmethod
    def _no_repeats(cls, values: list[Any]) -> list[Any]:
        if len(set(values)) < len(values):
            raise ValueError("a value is given twice; keep one")
        return values

    @field_validator("diagnostics", mode="before")
    @classmethod
    def _all_or_no_diagnostics(cls, value: Any) -> Any:
        return list(get_args(Diagnostic)) * value if isinstance(value, bool) else as_list(value)

    @model_validator(mode="after")
    def _reruns_are_fresh(self) -> Self:
        if self.search.mode == "once" and self.search.seed in self.seeds:
            raise ValueError("search.seed is among `seeds`; the winner needs fresh ones")
        if self.search.mode == "once" and "oracle" in self.selection:
            raise ValueError(
                "with search.mode once, the oracle would report on examples that it chose by. "
                "Use mode per_seed, or take oracle out of `selection`"
            )
        return self
