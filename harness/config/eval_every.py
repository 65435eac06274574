"""`eval_every` is in the unit of the budget that it was written for, and goes when that does."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple, TypeAlias

Place: TypeAlias = tuple[str | int, ...]


class Interval(NamedTuple):
    holder: dict[str, Any]  # the mapping that has `eval_every`
    budget: Mapping[str, Any]  # the one that has the `steps` or `epochs` that go with it
    unit: str


def unit_of(budget: Mapping[str, Any]) -> str:
    return "epochs" if budget.get("steps") is None else "steps"


def outlasts(interval: Any, budget: Mapping[str, Any]) -> bool:
    """Whether it is more epochs than there are."""
    epochs = budget.get("epochs")
    are_numbers = type(interval) is int and type(epochs) is int
    return are_numbers and unit_of(budget) == "epochs" and 0 < budget["epochs"] < interval


def intervals(study: dict[str, Any]) -> dict[Place, Interval]:
    """Every `eval_every` of a study as written, by the place of its mapping."""
    shared = study["train"] if isinstance(study.get("train"), dict) else {}

    def within(value: Any, at: Place) -> Iterator[tuple[Place, Interval]]:
        if isinstance(value, dict) and "eval_every" in value:
            inherits = at[-1:] == ("train",) and not value.keys() & {"epochs", "steps"}
            budget = shared if inherits else value
            yield at, Interval(value, budget, unit_of(budget))
        if isinstance(value, dict | list):
            for key, item in value.items() if isinstance(value, dict) else enumerate(value):
                yield from within(item, (*at, key))

    return dict(within(study, ()))


def drop_outdated(study: dict[str, Any], earlier: Mapping[Place, Interval]) -> None:
    """Remove those of `earlier` that no longer suit their budget, so that the default stands."""
    for at, now in intervals(study).items():
        if at in earlier and (
            now.unit != earlier[at].unit or outlasts(now.holder["eval_every"], now.budget)
        ):
            del now.holder["eval_every"]
