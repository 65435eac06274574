"""Whether a scenario and its training settings give a method what it needs."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain

from dgbench.harness.backbones.prompts import check_prompts, unnamed_classes
from dgbench.harness.backbones.text_head import has_text_encoder
from dgbench.harness.config.metric_choice import check_metric
from dgbench.harness.config.recipes import Point, Recipe
from dgbench.harness.core.dataset import Dataset
from dgbench.harness.core.errors import EndsInWarmup, InputError, Unsuitable
from dgbench.harness.core.method import Method, Needs
from dgbench.harness.core.records import TrialSpec
from dgbench.harness.core.settings import Backbone, Training
from dgbench.harness.core.trial import Trial
from dgbench.harness.data.loading import load_examples
from dgbench.harness.data.messages import some_names
from dgbench.harness.data.splits import Split, make_split
from dgbench.harness.planning.scenarios import Scenario
from dgbench.harness.training.sampling import Sampler

MAX_EVALUATIONS = 100_000  # of one trial, whose record holds a figure for each of them
Lack = tuple[str, str]  # what a method lacks, and the fix


def check_needs(
    name: str, stage: type[Method], point: Point, scenario: Scenario, left_out: str | None
) -> None:
    """`stage` is the method called `name`, or one of its preparations. The backbone is resolved."""
    needs, trains = stage.needs(point.method), stage.takes_steps and point.train.epochs
    if stage.raw_rows == "terms":
        if not scenario.has_texts:
            why = f"counts words, and '{scenario.title}' has no text"
            raise Unsuitable(name, why, "Name a table's `text_columns`, or remove the method.")
        scenario = replace(scenario, kind="text")
    for lack in chain(
        _lacks_of_data(needs, scenario, left_out),
        _lacks_of_inputs(needs, scenario, point.backbone),
        _lacks_of_text_head(scenario, point.backbone) if point.train.head == "text" else (),
        _lacks_of_batches(needs, stage.batches != "domains", point.train) if trains else (),
    ):
        raise Unsuitable(name, *lack)
    if point.train.head == "text":
        check_prompts(point.backbone.prompts, scenario.sources, scenario.targets)
    check_metric(point.train.validation_metric, [scenario.task])
    if trains:
        _check_sampling(point.train, scenario)
        _check_evaluations(point.train)


def check_search(recipe: Recipe, point: Point) -> None:
    if recipe.size < (fewest := recipe.method_class.needs(point.method).trials):
        raise Unsuitable(
            recipe.method.name,
            f"merges the trials of a search, and needs at least {fewest}",
            "Raise search.samples, or remove the method.",
        )


def check_warmups(specs: Iterable[TrialSpec], dataset: Dataset) -> None:
    """Whether each budget reaches past its method's warm-up, told without building the method."""
    splits: dict[str | None, Split] = {}  # one seed's stands for all, as they hardly differ in size
    for spec in specs:
        trial, per_epoch = Trial.of(spec), 1
        if not trial.planned_warmup():
            continue
        # dgbench's own warm-ups are shares of the budget, so a split would tell nothing more.
        if not trial.train.steps or "+" in spec.method.version:
            if spec.left_out not in splits:
                table = load_examples(dataset, spec.seed).table
                splits[spec.left_out] = make_split(table, dataset, spec.seed, spec.left_out)
            split = splits[spec.left_out]
            per_epoch = Sampler(split.tags[split.train], split.n_sources, trial.train).steps
        if (warmup := trial.planned_warmup(per_epoch)) >= (steps := trial.steps(per_epoch)):
            raise EndsInWarmup(spec.method.name, warmup, steps)


def _lacks_of_data(needs: Needs, scenario: Scenario, left_out: str | None) -> Iterator[Lack]:
    title = f"'{scenario.title}'"
    if scenario.task not in needs.tasks:
        yield (
            f"is for {' or '.join(needs.tasks)}, and {title} is a {scenario.task}",
            "Remove it; `dgbench list methods` shows each one's tasks.",
        )
    sources = len(scenario.sources) - (left_out is not None)
    if sources < needs.sources:
        cause = " once leave-one-out holds one out" if left_out else ""
        yield (
            f"needs at least {needs.sources} source domains, and {title} has {sources}{cause}",
            "Add a source, or remove the method.",
        )
    if needs.objects and not scenario.has_objects:
        yield (
            "needs objects that are seen with the same label in more than one source domain, "
            f"and {title} has none",
            "Give an `object` column, or remove the method. Examples whose labels differ cannot "
            "be matched, even if they show one object.",
        )


def _lacks_of_inputs(needs: Needs, scenario: Scenario, backbone: Backbone) -> Iterator[Lack]:
    works_on = f"works on {' or '.join(needs.inputs)}"
    has = f"'{scenario.title}' has {scenario.kind}"
    if backbone.frozen and "rows" not in needs.inputs:
        yield (
            f"{works_on}, and a frozen backbone gives it rows of features",
            "Remove `frozen`, or the method.",
        )
    if not backbone.frozen and scenario.kind not in needs.inputs:
        freeze = ", or give the backbone `frozen: true`" if "rows" in needs.inputs else ""
        yield f"{works_on}, and {has}", f"Remove one of them{freeze}."
    if needs.other_view and scenario.kind != "images":
        yield f"works on images, of which it needs a second view, and {has}", "Remove one of them."
    if needs.other_view and backbone.frozen and not backbone.views:
        yield "needs a second view of each image", "Give the frozen backbone `views: 1` or more."
    if needs.trainable_features and backbone.depth == 0:
        yield (
            "shapes features, and with `depth: 0` only the classifier trains",
            "Raise the backbone's depth, or remove the method.",
        )
    if needs.pretrained and scenario.kind == "rows":
        yield f"needs a pretrained backbone of images or text, and {has}", "Remove one of them."
    if needs.pretrained and not (backbone.pretrained or backbone.weights or backbone.frozen):
        yield (
            f"needs a pretrained backbone, and '{backbone.name}' starts from random weights",
            "Name a pretrained one, or give it `weights`.",
        )


def _lacks_of_text_head(scenario: Scenario, backbone: Backbone) -> Iterator[Lack]:
    starts, title = "starts from the classes' names", f"'{scenario.title}'"
    if scenario.task == "regression":
        yield f"{starts}, and {title} is a regression", "Remove `head: text`."
    if not has_text_encoder(backbone, scenario.kind):
        yield (
            f"{starts}, and '{backbone.name}' has no text encoder for images",
            "Name a whole SigLIP or CLIP with its tokenizer, such as "
            "google/siglip-base-patch16-224, and give it no `weights`.",
        )
    if unnamed := unnamed_classes(scenario.classes, scenario.dataset.class_names):
        yield (
            f"{starts}, and {title} has numbers, codes or one name twice: {some_names(unnamed)}",
            f"Name them in the dataset, as in `class_names: {{'{min(unnamed)}': tabby cat}}`.",
        )


def _lacks_of_batches(needs: Needs, matched: bool, train: Training) -> Iterator[Lack]:
    if train.batch_size < needs.batch_size:
        yield f"needs a train.batch_size of at least {needs.batch_size}", ""
    fewest = max(needs.fewest_domains_per_batch, matched)
    if fewest and train.sampling != "per_domain":
        yield (
            f"compares the domains of a batch, which sampling: {train.sampling} mixes",
            "Give it `train: {sampling: per_domain}`.",
        )
    fewest = max(fewest, 2 * needs.mixes_domains)
    if train.domains_per_batch and train.domains_per_batch < fewest:
        yield f"needs a train.domains_per_batch of at least {fewest}", ""


def _check_sampling(train: Training, scenario: Scenario) -> None:
    if scenario.task == "regression" and train.sampling.endswith("_balanced"):
        raise InputError(
            f"train.sampling: {train.sampling} needs classes, and '{scenario.title}' is a "
            "regression. Use per_domain or pooled."
        )


def _check_evaluations(train: Training) -> None:
    if train.steps and not train.eval_every:
        return  # they are then spread over the budget
    budget, unit = (train.steps, "steps") if train.steps else (train.epochs, "epochs")
    evaluations = -(-budget // (train.eval_every or 1))
    if evaluations > MAX_EVALUATIONS:
        raise InputError(
            f"{budget:,} {unit} would be evaluated {evaluations:,} times, and the limit is "
            f"{MAX_EVALUATIONS:,}. Lower train.{unit}, or raise train.eval_every to at least "
            f"{-(-budget // MAX_EVALUATIONS):,}."
        )
