"""Names for methods, preparations, datasets, metrics, backbones and matchers."""

import functools
import pkgutil
from collections.abc import Callable
from importlib import import_module, metadata
from typing import TYPE_CHECKING, Generic, TypeVar

from dgbench.harness.core.errors import InputError, suggest

if TYPE_CHECKING:
    from dgbench.harness.core.backbone import BackboneFamily
    from dgbench.harness.core.dataset import Dataset
    from dgbench.harness.core.matches import Matcher
    from dgbench.harness.core.method import Method
    from dgbench.harness.core.metric import Metric
    from dgbench.harness.core.records import Role

T = TypeVar("T")
Registered = TypeVar("Registered", bound=type)


class Registry(Generic[T]):
    def __init__(self, noun: str, package: str) -> None:
        self.noun = noun
        self.package = package
        self.classes: dict[str, type[T]] = {}

    def register(self, name: str) -> Callable[[Registered], Registered]:
        """A class decorator that makes the class available to studies under `name`."""

        def add(cls: Registered) -> Registered:
            if not cls.__module__.startswith(self.package):
                _import_package(self.package)  # so that a clash is blamed on the newcomer
            owner = self.classes.get(name, cls).__module__
            if owner != cls.__module__:
                raise InputError(
                    f"The {self.noun} name '{name}' is taken by {owner}. "
                    f"Give {cls.__qualname__} another."
                )
            self.classes[name] = cls
            return cls

        return add

    def names(self) -> list[str]:
        _import_package(self.package)
        return self.imported()

    def imported(self) -> list[str]:
        """The names of plugins, and of those built-in classes that are imported by now."""
        _import_entry_points()
        return sorted(self.classes)

    def __getitem__(self, name: str) -> type[T]:
        if name not in self.names():
            raise InputError(f"Unknown {self.noun} '{name}'. {suggest(name, self.names())}")
        return self.classes[name]

    def forget(self, module: str) -> None:
        self.classes = {name: cls for name, cls in self.classes.items() if cls.__module__ != module}


@functools.cache
def _import_package(package: str) -> None:
    for module in pkgutil.walk_packages(import_module(package).__path__, f"{package}."):
        import_module(module.name)


@functools.cache
def _import_entry_points() -> None:
    for entry in metadata.entry_points(group="dgbench.plugins"):
        try:
            entry.load()
        except Exception as error:
            raise InputError(
                f"The installed plugin '{entry.name}' ({entry.value}) failed to load: {error!r}. "
                "Repair or uninstall its package."
            ) from error


METHODS: "Registry[Method]" = Registry("method", "dgbench.methods")
PREPARATIONS: "Registry[Method]" = Registry("preparation", "dgbench.methods")
DATASETS: "Registry[Dataset]" = Registry("dataset", "dgbench.datasets")
METRICS: "Registry[Metric]" = Registry("metric", "dgbench.harness.metrics")
BACKBONES: "Registry[BackboneFamily]" = Registry("backbone", "dgbench.harness.backbones")
MATCHERS: "Registry[Matcher]" = Registry("matcher", "dgbench.harness.matching")
REGISTRIES = (METHODS, PREPARATIONS, DATASETS, METRICS, BACKBONES, MATCHERS)

register_method = METHODS.register
register_preparation = PREPARATIONS.register
register_dataset = DATASETS.register
register_metric = METRICS.register
register_backbone = BACKBONES.register
register_matcher = MATCHERS.register


def method_class(role: "Role", name: str) -> "type[Method]":
    """A preparation is one that is registered as such, or else any method."""
    is_method = role == "trial" or (name in METHODS.names() and name not in PREPARATIONS.names())
    return (METHODS if is_method else PREPARATIONS)[name]
