"""What is released stays: `interface.txt` may gain lines, and never loses or changes one."""

import inspect
import json
from pathlib import Path

import typer
from pydantic import BaseModel

from dgbench import harness
from dgbench.harness import cli, core, list_available
from dgbench.harness.core.method import Task
from dgbench.harness.core.registry import DATASETS, METHODS
from dgbench.harness.core.settings import Backbone, Training
from dgbench.harness.study.schema import MethodEntry, StudyConfig

PINNED = Path(__file__).with_name("interface.txt")


def python_names():
    for module in (harness, core):
        for name in module.__all__:
            value, path = getattr(module, name), f"{module.__name__}.{name}"
            yield path
            if inspect.isclass(value):
                yield from members(path, value)
                continue
            for place, argument in enumerate(inspect.signature(value).parameters.values()):
                position = "" if argument.kind == argument.KEYWORD_ONLY else f"{place}: "
                yield f"{path}({position}{argument.replace(annotation=argument.empty)})"
    yield from members("Method.task", Task)


def members(path, cls):
    names = {*vars(cls), *inspect.get_annotations(cls)}
    return (f"{path}.{name}" for name in names if not name.startswith(("_", "model_")))


def commands(path, command):
    yield path
    for parameter in command.params:
        yield from (f"{path} {flag}" for flag in parameter.opts if flag.startswith("-"))
    for name, subcommand in getattr(command, "commands", {}).items():
        yield from commands(f"{path} {name}", subcommand)


def keys(path, model):
    """With their defaults, which an id leaves out: changing one would reuse stale results."""
    yield path
    for name, field in model.model_fields.items():
        if isinstance(field.default, BaseModel):
            yield from values(f"{path}.{name}", field.default.model_dump(mode="json"))
        elif field.is_required() or field.default_factory:
            yield f"{path}.{name}"
        else:
            yield from values(f"{path}.{name}", field.default)


def values(path, value):
    if not isinstance(value, dict):
        yield f"{path} = {json.dumps(value)}"
        return
    for name, item in value.items():
        yield from values(f"{path}.{name}", item)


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


def test_nothing_released_is_gone_or_changed():
    assert set(PINNED.read_text().splitlines()) - set(interface()) == set()


def test_everything_offered_is_pinned():
    assert set(interface()) - set(PINNED.read_text().splitlines()) == set()
