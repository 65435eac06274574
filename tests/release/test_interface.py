"""The names, flags and keys that the released manual shows stay. `interface.txt` lists them."""

import inspect
from pathlib import Path

import typer
from pydantic import BaseModel

from dgbench import harness
from dgbench.harness import cli, core, list_available
from dgbench.harness.config.schema import MethodEntry, StudyConfig
from dgbench.harness.core.method import Task
from dgbench.harness.core.registry import DATASETS, METHODS
from dgbench.harness.core.settings import Backbone, Training

PINNED = Path(__file__).with_name("interface.txt")


def python_names():
    for module in (harness, core):
        for name in module.__all__:
            value, path = getattr(module, name), f"{module.__name__}.{name}"
            yield path
            if inspect.isclass(value):
                yield from members(path, value)
                continue
            yield from (f"{path}({argument})" for argument in inspect.signature(value).parameters)
    yield from members("Method.task", Task)


def members(path, cls):
    names = {*dir(cls), *(name for base in cls.__mro__ for name in inspect.get_annotations(base))}
    return (f"{path}.{name}" for name in names)


def commands(path, command):
    yield path
    for parameter in command.params:
        yield from (f"{path} {flag}" for flag in parameter.opts if flag.startswith("-"))
    for name, subcommand in getattr(command, "commands", {}).items():
        yield from commands(f"{path} {name}", subcommand)


def keys(path, model):
    yield path
    for name, field in model.model_fields.items():
        if isinstance(field.default, BaseModel):
            yield from keys(f"{path}.{name}", type(field.default))
        else:
            yield f"{path}.{name}"


def interface():
    yield from python_names()
    yield from commands("dgbench", typer.main.get_command(cli.app))
    yield from (f"dgbench run {name}" for name in list_available("configs")["name"])
    entries = {"study": StudyConfig, "train": Training, "backbone": Backbone, "method": MethodEntry}
    entries |= {f"method.{name}": METHODS[name].Settings for name in own(METHODS)}
    entries |= {f"dataset.{name}": DATASETS[name] for name in own(DATASETS)}
    for path, model in entries.items():
        yield from keys(path, model)


def own(registry):
    return [name for name in registry.names() if registry[name].__module__.startswith("dgbench.")]


def test_nothing_released_is_gone():
    assert set(PINNED.read_text().splitlines()) - set(interface()) == set()
