"""A backbone, a method and their training settings, with the spaces that are searched."""

from dataclasses import dataclass, field
from functools import partial
from typing import Any

from dgbench.harness.config.document import RIVAL_BUDGET, Location
from dgbench.harness.config.eval_every import outlasts, unit_of
from dgbench.harness.config.problems import Problems
from dgbench.harness.config.schema import MethodEntry, Search, StudyConfig, StudyEntry
from dgbench.harness.config.spaces import (
    Space,
    Values,
    draw_points,
    find_defaults,
    find_spaces,
    grid_size,
    with_values,
)
from dgbench.harness.core.errors import InputError
from dgbench.harness.core.method import Method, overrides
from dgbench.harness.core.registry import METHODS
from dgbench.harness.core.settings import Backbone, Settings, Training

INFORMED_FROM = 5  # Optuna's first samples are the random search's
DEFAULT_DECAYS = [1e-6, 1e-2]
VALIDATION_KEYS = {"validation_metric", "validation_over"}
FIT_KEYS = {*VALIDATION_KEYS, "precision"}  # all that a fit without steps reads
LAYER_KEYS = {"width", "depth", "dropout"}


@dataclass(frozen=True)
class Point:
    method: Settings
    train: Training
    backbone: Backbone


@dataclass
class Recipe:
    backbone: StudyEntry
    method: MethodEntry
    backbone_at: Location
    method_at: Location
    method_class: type[Method]
    search: Search
    tree: dict[str, Any]  # the settings as written, under "method", "train" and "backbone"
    spaces: dict[str, Space] = field(default_factory=dict)
    defaults: Values | None = None  # the first sample, of the spaces that have one
    trains: bool = True  # whether the method, or a preparation of it, may take steps
    rate_is_open: bool = False  # whether it searches around the usual one, which planning finds
    _planned: dict[int, list[Values]] = field(default_factory=dict)  # by seed, for every scenario

    @property
    def algorithm(self) -> str:
        kinds = {space.kind for space in self.spaces.values()}
        return "none" if not kinds else "grid" if kinds == {"grid"} else self.search.algorithm

    @property
    def counts_terms(self) -> bool:
        """It then takes no backbone, and has one row: in the first backbone's table."""
        return self.method_class.raw_rows == "terms"

    @property
    def merges(self) -> bool:
        return overrides(self.method_class, "merge_trials")

    @property
    def samples(self) -> int:
        return 1 if self.algorithm in ("none", "grid") else self.search.samples

    @property
    def size(self) -> int:
        return self.samples * grid_size(self.spaces)

    def search_around(self, rate: float) -> None:
        self.spaces["train.lr"] = Space("loguniform", [float(f"{rate * k:g}") for k in (0.1, 10)])
        self.defaults = {**(self.defaults or {}), "train.lr": rate}

    def planned_values(self, seed: int) -> list[Values]:
        """The points that depend on no result."""
        if seed not in self._planned:
            informed = self.algorithm == "optuna"
            samples = min(self.samples, INFORMED_FROM) if informed else self.samples
            self._planned[seed] = [
                point | self.defaults if self.defaults and not sample else point
                for sample in range(samples)
                for point in draw_points(self.spaces, seed, sample)
            ]
        return self._planned[seed]

    def probes(self) -> list[Values]:
        """Points that show each space at each of its extremes. The first is fixed."""
        first = {key: space.probes()[0] for key, space in self.spaces.items()}
        others = ({key: v} for key, space in self.spaces.items() for v in space.probes()[1:])
        defaults = [self.defaults] if self.defaults else []
        return [first, *(first | other for other in (*others, *defaults))]

    def point(self, values: Values, problems: Problems) -> Point | None:
        tree = with_values(self.tree, values)
        models: dict[str, tuple[type[Settings], list[str]]] = {
            "method": (self.method_class.Settings, list(MethodEntry.model_fields)),
            "train": (Training, []),
            "backbone": (Backbone, ["label"]),
        }
        parts: dict[str, Any] = {
            part: problems.validate(model, tree[part], partial(self.locate, part), also_valid)
            for part, (model, also_valid) in models.items()
        }
        return None if None in parts.values() else Point(**parts)

    def locate(self, part: str, path: Location) -> Location:
        if part != "train":
            return (*(self.method_at if part == "method" else self.backbone_at), *path)
        is_own = bool(path) and path[0] in self.method.train
        return (*(self.method_at if is_own else ()), "train", *path)


def read_recipe(
    config: StudyConfig, backbone: int, method: int, problems: Problems
) -> Recipe | None:
    entry, network = config.methods[method], config.backbones[backbone]
    replaced = {RIVAL_BUDGET.get(key) for key in entry.train}
    if entry.train.keys() & RIVAL_BUDGET.keys() and (
        unit_of(entry.train) != unit_of(config.train)
        or outlasts(config.train.get("eval_every"), entry.train)
    ):
        replaced.add("eval_every")
    tree = {
        "method": entry.settings,
        "train": {k: v for k, v in config.train.items() if k not in replaced} | entry.train,
        "backbone": {"name": network.name, **network.settings},
    }
    if config.search.samples == 1:
        tree = with_values(tree, find_defaults(tree))
    try:
        method_class = METHODS[entry.name]
    except InputError as error:
        problems.add(("methods", method, "name"), str(error))
        return None
    places = ("backbones", backbone), ("methods", method)
    recipe = Recipe(network, entry, *places, method_class, config.search, tree)
    if recipe.counts_terms:
        if backbone:
            return None
        tree["backbone"] = {"name": "mlp"}  # which the method's own network replaces

    written, recipe.defaults = list(find_spaces(tree)), find_defaults(tree) or None
    for key, kind, items in written:
        part, *path = key.split(".")
        with problems.at(*recipe.locate(part, tuple(path))):
            if kind == "grid" and key in (recipe.defaults or ()):
                raise InputError("A grid runs every point. Remove `default`, or write `choice`.")
            if kind == "grid" and config.search.algorithm == "optuna":
                raise InputError("Optuna draws its own points. Write `choice` in place of `grid`.")
            if part == "method" and (trained := method_class.merges_trials_of):
                raise InputError(
                    f"The search of '{entry.name}' trains '{trained}', so it cannot judge this "
                    "setting. Give each value an entry of its own, with a `label`."
                )
            recipe.spaces[key] = Space(kind, items)
    if len(recipe.spaces) < len(written):
        return None
    if {"epochs", "steps"} <= tree["train"].keys():
        problems.add(recipe.locate("train", ("steps",)), "Give `epochs` or `steps`, not both.")
        return None

    points = [recipe.point(values, problems) for values in recipe.probes()]
    if points[0] is None:
        return recipe
    if not (method_class.takes_steps or method_class.preparation(points[0].method)):
        _drop_training(recipe)
    elif mistake := _misread_interval([point.train for point in points if point]):
        problems.add(recipe.locate("train", ("eval_every",)), mistake)
    if config.search.samples > 1 and recipe.spaces.keys() <= (recipe.defaults or {}).keys():
        _use_default_spaces(recipe, points[0])
    return recipe


def _misread_interval(trains: list[Training]) -> str | None:
    """Of one `eval_every` that was written for another budget, which would end the choice."""
    given = [train for train in trains if train.eval_every]
    if len({train.steps is None for train in given}) > 1:
        return "This search has budgets in epochs and in steps. Remove `eval_every`."
    if given and all(outlasts(train.eval_every, dict(train)) for train in given):
        return (
            f"`eval_every` is in the budget's unit, so {given[0].eval_every} is more epochs than "
            f"the {given[0].epochs} that there are, and no checkpoint could be chosen. Remove it, "
            "or give the budget in `steps`."
        )
    return None


def _drop_training(recipe: Recipe) -> None:
    """What only gradient steps would read is neither searched, nor a part of the row's key."""
    recipe.trains = False
    layers = {f"backbone.{key}" for key in LAYER_KEYS}
    tree = with_values(recipe.tree, {k: v for k, v in recipe.probes()[0].items() if k in layers})
    tree["train"] = {key: v for key, v in tree["train"].items() if key in FIT_KEYS}
    recipe.tree, recipe.spaces = tree, {key: recipe.spaces[key] for key, _, _ in find_spaces(tree)}
    recipe.defaults = find_defaults(tree) or None


def _use_default_spaces(recipe: Recipe, fixed: Point) -> None:
    """The method's own spaces and the optimiser's, for each setting that the study leaves open."""
    declared = {
        name: info.json_schema_extra["search"]
        for name, info in recipe.method_class.Settings.model_fields.items()
        if isinstance(info.json_schema_extra, dict) and "search" in info.json_schema_extra
    }
    optimiser = {"weight_decay": {"loguniform": DEFAULT_DECAYS}}
    given = recipe.tree["train"] | recipe.method_class.train_keys(fixed.method)
    recipe.rate_is_open = recipe.trains and given.get("lr") is None
    recipe.defaults = recipe.defaults or {}
    for key, kind, items in find_spaces(
        {"method": declared, "train": optimiser if recipe.trains else {}}
    ):
        part, name = key.split(".")
        if name not in recipe.tree[part]:
            # A grid would give this method more trials than the others.
            recipe.spaces[key] = Space("choice" if kind == "grid" else kind, items)
            recipe.defaults[key] = getattr(getattr(fixed, part), name)
