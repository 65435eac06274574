"""The metrics of a report: which are shown, their code where it is at hand, and their facts."""

from collections.abc import Mapping, Sequence

from dgbench.harness.core.errors import InputError, suggest
from dgbench.harness.core.index import Cell
from dgbench.harness.core.metric import Metric
from dgbench.harness.core.records import MetricFacts, TrialRecord
from dgbench.harness.core.registry import METRICS
from dgbench.harness.metrics import classification, regression  # noqa: F401

SOURCE = "source_"  # before a metric on validation
WORST_GROUP = "worst_group_accuracy"
WEIGHTED = "weighted_accuracy"  # it takes the groups' training shares, which predictions lack
WORST_DOMAIN = "worst_domain_accuracy"  # the released name of the `worst` of `accuracy`
# With `targets: none` a trial records these over the whole test split, as the one domain "test".
GROUP_METRICS = (WORST_GROUP, WEIGHTED)
# A model has each of these once, and not in each domain.
STABLE_METRICS = {
    "overlap": MetricFacts(title="overlap", unit="%"),
    "top10_overlap": MetricFacts(title="top-10", unit="%"),
    "mean_rank": MetricFacts(title="mean rank", higher_is_better=False),
}
MATCH_METRICS = {
    "true_matches": MetricFacts(title="true matches", unit="%"),
    "examples_used": MetricFacts(title="examples used", unit="%"),
}
_WITHOUT_CODE = {
    WEIGHTED: MetricFacts(title="weighted accuracy", unit="%"),
    WORST_DOMAIN: MetricFacts(title="accuracy", unit="%"),
    **STABLE_METRICS,
    **MATCH_METRICS,
}


def is_registered(name: str) -> bool:
    # The built-in ones first, as `names` imports every installed plugin, and so perhaps torch.
    return name in METRICS.classes or (name not in _WITHOUT_CODE and name in METRICS.names())


def code_of(name: str) -> Metric | None:
    return METRICS.classes[name]() if is_registered(name) else None


def facts_of(name: str, recorded: Mapping[str, MetricFacts]) -> MetricFacts:
    """`recorded` are the trials' own, which serve where a plugin is not loaded."""
    if name not in METRICS.classes and name not in recorded:
        name = name.removeprefix(SOURCE)
    if code := code_of(name):
        return code.facts(name)
    return recorded.get(name) or _WITHOUT_CODE.get(name) or MetricFacts(title=name)


def current_metrics(cell: Cell, record: TrialRecord) -> list[str]:
    """Those in a trial's curves, but for any whose code has changed since."""
    then, now = record.spec.metric_versions, cell.metric_versions
    return [name for name in record.history.metrics if now.get(name) in (None, then.get(name))]


def shown_metrics(asked: Sequence[str], cells: Sequence[Cell]) -> list[str]:
    """Of one dataset, the headline first: those asked for that suit it, or else its studies'."""
    suited = [name for name in asked if _suits(name, cells[0])]
    return list(dict.fromkeys(suited or (name for cell in cells for name in cell.metrics)))


def check_suited(asked: Sequence[str], cells: Sequence[Cell]) -> None:
    for name in asked:
        if not any(_suits(name, cell) for cell in cells):
            fitting = [other for other in METRICS.names() if _suits(other, cells[0])]
            raise InputError(
                f"The metric '{name}' is not for {cells[0].task}, which these results are. "
                f"Choose from: {', '.join(fitting)}."
            )


def check_known(asked: Sequence[str], recorded: set[str]) -> None:
    for name in asked:
        if name not in {*recorded, WEIGHTED} and not is_registered(name):
            raise InputError(
                f"Unknown metric '{name}'. {suggest(name, {*recorded, *METRICS.names()})} For a "
                "plugin's metric, name its file with --plugin. A study's own plugin is loaded "
                "only if it has been run on this machine."
            )


def _suits(name: str, cell: Cell) -> bool:
    return not is_registered(name) or cell.task in METRICS.classes[name].tasks
