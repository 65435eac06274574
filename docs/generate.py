"""Writes the reference's lists of commands, keys, methods, datasets and metrics: `make docs`.

Each stands between `<!-- generated: NAME -->` and `<!-- end -->` in a page. Its words are the
code's own: a flag's help, a docstring's first line, and the comment on a setting's line.
"""

import inspect
import re
from pathlib import Path
from typing import Literal, get_args, get_origin

import numpy as np
import typer
from pydantic import BaseModel

from dgbench.harness import list_available
from dgbench.harness.cli import app
from dgbench.harness.config.schema import StudyConfig
from dgbench.harness.core import Dataset
from dgbench.harness.core.registry import DATASETS, METHODS, METRICS
from dgbench.harness.core.settings import Backbone, Training

BLOCK = re.compile(r"(<!-- generated: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)
NOT_EXPANDED = {"datasets", "backbones", "methods", "backbone", "start", "winners", "published"}


def built_in(registry):
    classes = {name: registry[name] for name in registry.names()}
    return {name: cls for name, cls in classes.items() if cls.__module__.startswith("dgbench.")}


def summary(kind):
    return list_available(kind).set_index("name")["description"]


def code(values):
    return ", ".join(f"`{value}`" for value in values)


def as_yaml(value):
    if isinstance(value, list):
        return f"[{', '.join(map(as_yaml, value))}]"
    if isinstance(value, str) and "{" in value:
        return f'"{value}"'
    if isinstance(value, float):
        return np.format_float_positional(value, 4, fractional=False, trim="-")
    return str(value).lower() if isinstance(value, bool) else str(value)


def parts(annotation):
    yield annotation
    for inner in get_args(annotation):
        yield from parts(inner)


def choices_in(annotation):
    literals = (kind for kind in parts(annotation) if get_origin(kind) is Literal)
    return [choice for kind in literals for choice in get_args(kind)]


def comment(model, name):
    for cls in model.__mro__:
        source = inspect.getsource(cls) if name in inspect.get_annotations(cls) else ""
        if found := re.search(rf"^ +{name}: .*  # (.*)", source, re.MULTILINE):
            return re.sub(r"\bNone\b", "unset", found[1])
    return ""


def keys(model, names=None, prefix=""):
    """A line for each: its default, its other choices, its comment and its default search space."""
    lines = []
    for name in model.model_fields if names is None else names:
        if not (field := model.model_fields[name]).repr:  # the harness's own
            continue
        default = None if field.is_required() else field.get_default(call_default_factory=True)
        facts = ["required"] if field.is_required() else []
        if others := [one for one in choices_in(field.annotation) if default not in (one, [one])]:
            facts.append("or " * (default is not None and default != []) + code(others))
        if remark := comment(model, name):
            facts.append(remark)
        for kind, values in (field.json_schema_extra or {}).get("search", {}).items():
            facts.append(f"search: {kind} {as_yaml(values)}")

        is_unset = default in (None, [], {}) or isinstance(default, BaseModel)
        key = prefix + name if is_unset else f"{prefix}{name}: {as_yaml(default)}"
        groups = [] if name in NOT_EXPANDED else list(filter(is_model, parts(field.annotation)))
        if facts or not groups:
            lines.append(f"- `{key}`" + f" ({'; '.join(facts)})" * bool(facts))
        for group in groups:
            lines += keys(group, prefix=f"{prefix}{name}.")
    return lines


def is_model(annotation):
    return inspect.isclass(annotation) and issubclass(annotation, BaseModel)


def commands(group=None, path="dgbench"):
    lines = []
    for name, command in (group or typer.main.get_command(app)).commands.items():
        if hasattr(command, "commands"):
            lines += commands(command, f"{path} {name}")
            continue
        lines += [f"### {path} {name}", "", command.help, ""]
        hints = inspect.get_annotations(inspect.unwrap(command.callback))
        for one in command.params:
            shown = (
                one.opts[0] if one.opts[0][0] == "-" else one.name.upper() + "..." * (one.nargs < 0)
            )
            value = one.metavar or "|".join(map(str, choices_in(hints[one.name])))
            default = f"Default: `{one.default}`." if one.default else ""
            said = " ".join(filter(None, [one.help, default]))
            lines.append(f"- `{' '.join(filter(None, [shown, value]))}`" + f": {said}" * bool(said))
        lines.append("")
    return lines


def needs(cls):
    has = cls.needs(cls.Settings())
    wanted = {
        "per-domain batches": has.fewest_domains_per_batch,
        f"{has.sources} sources": has.sources > max(1, has.fewest_domains_per_batch),
        "objects": has.objects,
        " or ".join(has.inputs): len(has.inputs) < 3,
        "augmented images": has.other_view,
        "trainable features": has.trainable_features,
        "a pretrained backbone": has.pretrained,
        "a text encoder": cls.train_keys(cls.Settings()).get("head") == "text",
        "a search": has.trials > 1,
    }
    return [need for need, applies in wanted.items() if applies]


def methods():
    lines, listed, about = [], {}, summary("methods")
    for name, cls in built_in(METHODS).items():
        own = listed[name] = keys(cls.Settings)
        wanted = ", ".join(needs(cls))
        said = [about[name], f"Needs {wanted}." * bool(wanted)]
        said.append("Also regression." * ("regression" in cls.needs(cls.Settings()).tasks))
        like = [other for other in listed if other != name and len(listed[other]) > 2]
        if like := [other for other in like if set(listed[other]) <= set(own)]:
            said.append(f"Has the settings of `{like[-1]}`.")
            own = [line for line in own if line not in listed[like[-1]]]
        lines += [f"- **`{name}`**: {' '.join(filter(None, said))}", *(f"  {line}" for line in own)]
    return lines


def shared_keys(*names):
    first, *others = (DATASETS[name].model_fields for name in names)
    return [k for k in first if all(k in one for one in others) and k not in Dataset.model_fields]


def datasets():
    common = {*Dataset.model_fields, *shared_keys("table", "manifest")}
    common |= {*shared_keys("image_folder", "manifest"), *shared_keys("pacs", "vlcs")}
    lines, about = [], summary("datasets")
    for name, cls in built_in(DATASETS).items():
        own = keys(cls, [key for key in cls.model_fields if key not in common])
        lines += [f"- **`{name}`**: {about[name]}", *(f"  {line}" for line in own)]
    return lines


def metrics():
    about = summary("metrics")
    return [
        f"- `{name}` ({', '.join(cls.tasks)}{', lower is better' * (not cls.higher_is_better)}): "
        + about[name]
        for name, cls in built_in(METRICS).items()
    ]


LISTS = {
    "commands": commands,
    "study": lambda: keys(StudyConfig),
    "train": lambda: keys(Training),
    "backbone": lambda: keys(Backbone, [key for key in Backbone.model_fields if key != "pinned"]),
    "dataset": lambda: keys(Dataset),
    "table": lambda: keys(DATASETS["table"], shared_keys("table", "manifest")),
    "datasets": datasets,
    "methods": methods,
    "metrics": metrics,
}


def filled(text):
    return BLOCK.sub(lambda at: at[1] + "\n".join(LISTS[at[2]]()).strip() + "\n" + at[3], text)


if __name__ == "__main__":
    for page in Path(__file__).parent.rglob("*.md"):
        page.write_text(filled(page.read_text("utf-8")), "utf-8")
