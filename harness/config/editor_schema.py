"""The JSON Schema of a study, with which an editor completes keys and marks mistakes."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any, TypeAlias

from pydantic import BaseModel
from pydantic.json_schema import GenerateJsonSchema, models_json_schema
from pydantic_core import core_schema

from dgbench.harness.config.all_methods import ALL, SHARED_KEYS
from dgbench.harness.config.schema import StudyConfig
from dgbench.harness.config.spaces import SPACE_KINDS
from dgbench.harness.core.registry import BACKBONES, DATASETS, METHODS
from dgbench.harness.core.settings import Backbone, Training
from dgbench.harness.plugins.loader import load_named

Schema: TypeAlias = dict[str, Any]

TEXT: Schema = {"type": ["string", "number"]}  # a name such as 2012 needs no quotes
SHORTHAND: Schema = {"type": ["string", "number", "boolean"]}
SPACE: Schema = {
    "type": "object",
    "description": "A space to search.",
    "properties": {
        **{kind: {"type": "array", "minItems": 1} for kind in SPACE_KINDS},
        "default": {"description": "The first sample."},
    },
    "additionalProperties": False,
    "oneOf": [{"required": [kind]} for kind in SPACE_KINDS],
}


class AsWritten(GenerateJsonSchema):
    """What a user may write, which is more than the types that it becomes."""

    def str_schema(self, schema: core_schema.StringSchema) -> Schema:
        return super().str_schema(schema) | TEXT

    def function_before_schema(self, schema: core_schema.BeforeValidatorFunctionSchema) -> Schema:
        full = super().function_before_schema(schema)
        if "properties" in full:  # a model's own validator
            return full
        return {"anyOf": [full, SHORTHAND, *([full["items"]] if "items" in full else [])]}

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def study_schema(*, plugins: Iterable[str | Path] = ()) -> Schema:
    """The JSON Schema of a study, with the settings of every method and dataset."""
    load_named(plugins)
    methods = {name: METHODS[name].Settings for name in METHODS.names()}
    datasets = {name: DATASETS[name] for name in DATASETS.names()}
    searchable = _Definitions([Training, Backbone, *methods.values()], "searchable")
    fixed = _Definitions([StudyConfig, *datasets.values()], "fixed")
    for definition in searchable.by_name.values():
        for key, value in definition.get("properties", {}).items():
            default = {"default": value["default"]} if "default" in value else {}
            definition["properties"][key] = {"anyOf": [value, {"$ref": "#/$defs/Space"}]} | default

    study = fixed.of(StudyConfig)
    train = searchable.of(Training)
    own = fixed.by_name["MethodEntry"]["properties"] | {"train": {"$ref": "#/$defs/Train"}}
    each_method = {name: _with(searchable.of(cls), own) for name, cls in methods.items()}
    entries = {
        "Method": _entry({ALL: _all_methods(methods, own), **each_method}),
        "Dataset": _entry({name: _with(fixed.of(cls), {}) for name, cls in datasets.items()}),
        "Backbone": {"anyOf": [_name(BACKBONES.names()), _with(searchable.of(Backbone), {})]},
    }
    lists = {
        f"{kind.lower()}s": {"anyOf": [{"type": "array", "items": one, "minItems": 1}, one]}
        for kind in entries
        for one in [{"$ref": f"#/$defs/{kind}"}]
    }
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        **study,
        "title": "A dgbench study",
        "required": [],
        "anyOf": [{"required": study["required"]}, {"required": ["extends"]}],
        "properties": study["properties"] | lists | {"train": own["train"]},
        "$defs": {**entries, "Space": SPACE, "Train": train, **searchable.kept, **fixed.kept},
    }


class _Definitions:
    """Models' schemas, and those of the models within them, under names with a prefix."""

    def __init__(self, models: Iterable[type[BaseModel]], prefix: str) -> None:
        self.references, found = models_json_schema(
            [(model, "validation") for model in dict.fromkeys(models)],
            ref_template=f"#/$defs/{prefix}.{{model}}",
            schema_generator=AsWritten,
        )
        self.by_name: dict[str, Schema] = found["$defs"]
        self.prefix = prefix

    def of(self, model: type[BaseModel]) -> Schema:
        return self.by_name[self.references[model, "validation"]["$ref"].partition(".")[2]]

    @property
    def kept(self) -> dict[str, Schema]:
        return {f"{self.prefix}.{name}": schema for name, schema in self.by_name.items()}


def _entry(settings: dict[str, Schema]) -> Schema:
    """A name, or a name with its settings. An unknown name may be a plugin's."""
    cases = [
        {"if": {"properties": {"name": {"const": name}}}, "then": schema}
        for name, schema in settings.items()
    ]
    full = {"type": "object", "required": ["name"], "properties": {"name": _name(settings)}}
    return {"anyOf": [_name(settings), full | {"allOf": cases}]}


def _all_methods(names: Iterable[str], entry_keys: dict[str, Schema]) -> Schema:
    left_out = {"anyOf": [{"type": ["array", "null"], "items": (one := _name(names))}, one]}
    shared = {key: entry_keys[key] for key in SHARED_KEYS}
    return {
        "description": "Every method that suits the study.",
        "properties": {"name": TEXT, "except": left_out, **shared},
        "additionalProperties": False,
    }


def _name(known: Iterable[str]) -> Schema:
    return {"anyOf": [{"enum": list(known)}, {"type": "string"}]}


def _with(schema: Schema, shared: dict[str, Schema]) -> Schema:
    return schema | {"properties": {**shared, "name": TEXT, "label": TEXT, **schema["properties"]}}
