"""Settings that a study gives, and that change nothing in it."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from dgbench.harness.config.document import RIVAL_BUDGET, Location
from dgbench.harness.config.reading import Study
from dgbench.harness.config.recipes import (
    FIT_KEYS,
    INFORMED_FROM,
    LAYER_KEYS,
    VALIDATION_KEYS,
    Point,
    Recipe,
)
from dgbench.harness.config.schema import Search
from dgbench.harness.core.settings import Augmentation
from dgbench.harness.data.loading import load_examples
from dgbench.harness.planning.scenarios import Scenario

NO_OBJECTS = "no object is seen with the same label in two sources"
# A setting's place, and why it changes nothing somewhere; None where it does change something.
Verdict = tuple[Location, str | None]
Titles = tuple[str, str, str]  # of a row's dataset, backbone and method


@dataclass(frozen=True)
class Setup:
    """A recipe on a scenario, with a point at each extreme of its spaces."""

    recipe: Recipe
    scenario: Scenario
    points: list[Point]

    @property
    def titles(self) -> Titles:
        return self.scenario.title, self.recipe.backbone.title, self.recipe.method.title


def unused_settings(study: Study, setups: list[Setup]) -> list[str]:
    """A warning for the settings that have no effect in any row that takes them."""
    verdicts = [
        *(v for setup in setups for point in setup.points for v in _of_row(study, setup, point)),
        *_of_datasets(study, setups),
        *_of_search(study),
        *_of_study(study, setups),
    ]
    reasons: defaultdict[Location, list[str | None]] = defaultdict(list)
    for place, reason in dict.fromkeys(verdicts):
        reasons[place].append(reason)
    by_reason: defaultdict[str, list[Location]] = defaultdict(list)
    for place, own in reasons.items():
        if None not in own:
            by_reason[", or ".join(filter(None, own))].append(place)
    return [
        f"{study.document.where(places[0])}: {_names(places)} no effect: {reason}."
        for reason, places in by_reason.items()
    ]


def _names(places: list[Location]) -> str:
    in_entries = ("datasets", "backbones", "methods")  # where the key alone says enough
    keys = (place[2:] if place[0] in in_entries else place for place in places)
    names = list(dict.fromkeys(f"`{'.'.join(map(str, key))}`" for key in keys))
    return f"{', '.join(names)} {'has' if len(names) == 1 else 'have'}"


def _of_row(study: Study, setup: Setup, point: Point) -> Iterator[Verdict]:
    recipe, idle = setup.recipe, _idle_training(setup.scenario, point)
    idle |= dict.fromkeys(recipe.method_class.train_keys(point.method), "the method sets it")
    no_steps = None if recipe.trains else "the method takes no gradient steps"
    from_text = (dict(point.train) | recipe.method_class.train_keys(point.method))["head"] == "text"
    always_read = FIT_KEYS if point.backbone.frozen or from_text else VALIDATION_KEYS
    no_text = None if from_text else "no method starts from the classes' names"
    if "prompts" in recipe.backbone.settings:
        yield (*recipe.backbone_at, "prompts"), no_text
    for position, entry in enumerate(study.config.datasets):
        if entry.title == setup.scenario.title and "class_names" in entry.settings:
            yield ("datasets", position, "class_names"), no_text
    for key in recipe.method.train | study.config.train:
        reason = None if key in always_read else no_steps or idle.get(key)
        if key in recipe.method.train:
            yield (*recipe.method_at, "train", key), reason
        if key in study.config.train:
            is_replaced = {key, RIVAL_BUDGET.get(key)} & recipe.method.train.keys()
            yield ("train", key), None if is_replaced else reason
    for key in LAYER_KEYS & recipe.backbone.settings.keys():
        no_layers = key == "width" and point.backbone.depth == 0
        yield (*recipe.backbone_at, key), no_steps or ("`depth` is 0" if no_layers else None)


def _idle_training(scenario: Scenario, point: Point) -> dict[str, str]:
    train, backbone = point.train, point.backbone
    idle = {}
    if train.optimizer != "sgd":
        idle["momentum"] = f"it is for sgd, and the optimiser is {train.optimizer}"
    if not train.weight_averaging:
        idle["averaging_start"] = "`weight_averaging` is off"
    has_no_norms = (
        backbone.frozen or backbone.name in ("mlp", "lenet", "mnist_cnn") or scenario.kind == "text"
    )
    if train.freeze_batch_norm and has_no_norms:
        idle["freeze_batch_norm"] = "no batch norm would train"
    if backbone.depth == 0:
        only_head = [key for key in ("head_first", "compile") if getattr(train, key)]
        idle |= dict.fromkeys(only_head, "with `depth: 0` there is only the head")
    if (train.domains_per_batch or 0) >= len(scenario.sources):
        idle["domains_per_batch"] = "there are no more sources than that"
    return idle


def _of_datasets(study: Study, setups: list[Setup]) -> Iterator[Verdict]:
    for position, entry in enumerate(study.config.datasets):
        own = [setup for setup in setups if setup.scenario.title == entry.title]
        if not own:
            continue
        if "validation_share" in entry.settings:
            yield ("datasets", position, "validation_share"), _why_no_share(own)
        if "augment" in entry.settings and own[0].scenario.dataset.augment != Augmentation():
            backbones = [point.backbone for setup in own for point in setup.points]
            if all(backbone.frozen and not backbone.views for backbone in backbones):
                reason = "the backbone is frozen. Give it `views` to cache augmented copies"
                yield ("datasets", position, "augment"), reason


def _why_no_share(setups: list[Setup]) -> str | None:
    first = setups[0].scenario
    if first.validation_domains:
        return "the `validation_domains` alone validate"
    table = load_examples(first.dataset, 0).table
    if "split" not in table:
        return None
    sources = {name for setup in setups for name in setup.scenario.sources}
    rows = table[table["domain"].isin(sources)]
    validated = set(rows["domain"][rows["split"] == "validation"])
    is_given = rows["split"].notna().all() and validated == sources
    return "the data gives its own validation split" if is_given else None


def _of_search(study: Study) -> Iterator[Verdict]:
    search, recipes = study.config.search, study.recipes
    if study.config.winners:
        return  # such a file keeps the search that found them
    for key in sorted(search.model_dump(exclude_defaults=True)):
        if not any(recipe.spaces for recipe in recipes):
            yield ("search", key), "nothing is searched. Raise search.samples, or write a space"
        else:
            yield ("search", key), _why_idle_in_search(key, search, recipes)


def _why_idle_in_search(key: str, search: Search, recipes: list[Recipe]) -> str | None:
    if key == "samples" and all(recipe.samples == 1 for recipe in recipes):
        return "a grid runs each of its points once"
    if key == "algorithm" and search.samples <= INFORMED_FROM:
        return f"the first {INFORMED_FROM} samples are random. Raise search.samples"
    if key == "scheduler" and all(recipe.size == 1 for recipe in recipes):
        return "each search has one trial"
    if key in ("reduction", "rungs") and search.scheduler != "asha":
        return "search.scheduler is not asha"
    if key == "seed" and search.mode != "once":
        return "search.mode is not once"
    return None


def _of_study(study: Study, setups: list[Setup]) -> Iterator[Verdict]:
    config = study.config
    if (config.resources.gpus or 0) > 1:
        reason = "a trial trains on one GPU, and would leave the others idle. Give it 1"
        yield ("resources", "gpus"), reason
    prepares = (s.recipe.method_class.preparation(p.method) for s in setups for p in s.points)
    if config.resources.bank.model_dump(exclude_defaults=True) and not any(prepares):
        yield ("resources", "bank"), "no method has a preparation, which is what uses the bank"
    for setup in setups:
        no_objects = None if setup.scenario.has_objects else NO_OBJECTS
        for holder, place in ((config, ()), (setup.recipe.method, setup.recipe.method_at)):
            if holder.stable_features and "stable_features" in holder.model_fields_set:
                yield (*place, "stable_features"), no_objects
