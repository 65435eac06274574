"""A digest of a class as it stands in memory, for one that no file describes, as in a notebook."""

import dis
import importlib.util
import sys
from collections.abc import Iterator, Mapping
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np
from pydantic import BaseModel

from dgbench.harness.core.hashing import content_digest, digest
from dgbench.harness.plugins.sources import INSTALL_FOLDERS, module_files, syntax_digest

# What Python, abc, dataclasses and pydantic add to a class, and what only documents it.
BOOKKEEPING = (
    *("__module__", "__doc__", "__dict__", "__weakref__", "__annotat", "__firstlineno__"),
    *("__slotnames__", "_abc_", "__dataclass_", "__pydantic_", "__signature__"),
)
FRAMEWORKS = {"dgbench", "torch", "pydantic", *sys.stdlib_module_names}
OUTER_LOADS = {"LOAD_GLOBAL", "LOAD_NAME", "LOAD_DEREF"}


def live_digest(cls: type) -> str:
    """Covers its code, with the defaults, closures, globals and helpers that the code uses."""
    return digest(_Describer().describe(cls))


def is_framework(cls: type) -> bool:
    """Whether it is a class of Python's, dgbench's, or the libraries that every method rests on."""
    # One that `exec` made in an empty namespace claims to be a built-in.
    is_stray = vars(cls).get("__module__") == "builtins"
    return cls.__module__.partition(".")[0] in FRAMEWORKS and not is_stray


def _is_library(module: str | None) -> bool:
    top = (module or "__main__").partition(".")[0]
    file = getattr(sys.modules.get(top), "__file__", None)
    return top != "__main__" and (top in FRAMEWORKS or _is_installed(file))


def _is_installed(file: str | None) -> bool:
    return not INSTALL_FOLDERS.isdisjoint(Path(file or "").parts)


class _Describer:
    """Turns any value into JSON-like data with no address in it."""

    def __init__(self) -> None:
        self._open: list[int] = []  # what is being described, to cut cycles
        self._code: dict[Any, int] = {}  # each class and function is described once

    def describe(self, value: Any) -> Any:
        if type(value) in (type(None), bool, int, float, complex, str, type(...)):
            return repr(value)
        if isinstance(value, type | FunctionType):
            if value in self._code:
                return ["code", self._code[value]]
            self._code[value] = len(self._code)
            return self._class(value) if isinstance(value, type) else self._function(value)
        if id(value) in self._open:
            return ["cycle", self._open.index(id(value))]
        self._open.append(id(value))
        content = self._content(value)
        self._open.pop()
        return [self.describe(type(value)), content]

    def _content(self, value: Any) -> Any:
        if isinstance(value, bytes | bytearray):
            return content_digest(bytes(value))
        if isinstance(value, list | tuple):
            return [self.describe(item) for item in value]
        if isinstance(value, set | frozenset):
            return sorted(digest(_Describer().describe(item)) for item in value)
        if type(value) is dict:
            return [[self.describe(key), self.describe(item)] for key, item in value.items()]
        if isinstance(value, CodeType):
            steps = [(step.opname, _argument(step, value)) for step in dis.get_instructions(value)]
            return self.describe([steps, value.co_varnames, value.co_exceptiontable])
        if isinstance(value, ModuleType):
            return value.__name__
        if isinstance(value, np.ndarray):
            items = value.tolist() if value.dtype.hasobject else value.tobytes()
            return self.describe([str(value.dtype), value.shape, items])
        if (torch := sys.modules.get("torch")) and isinstance(value, torch.Tensor):
            plain = value.detach().cpu().to_dense().contiguous().view(-1).view(torch.uint8)
            return self.describe([str(value.dtype), tuple(value.shape), plain.numpy()])
        return self.describe(_state(value))

    def _class(self, cls: type) -> Any:
        if is_framework(cls) or (cls.__module__ != "builtins" and _is_library(cls.__module__)):
            return f"{cls.__module__}.{cls.__qualname__}"
        own = {key: item for key, item in vars(cls).items() if not key.startswith(BOOKKEEPING)}
        if issubclass(cls, BaseModel):  # ids leave out defaults, so the version must hold them
            own |= {key: (f.default, f.default_factory) for key, f in cls.model_fields.items()}
        return self.describe([cls.__bases__, sorted(own.items())])

    def _function(self, function: FunctionType) -> Any:
        if _is_library(function.__globals__.get("__name__")):
            wrapped = getattr(function, "__wrapped__", None)
            return [function.__module__, function.__qualname__, self.describe(wrapped)]
        code, outer = function.__code__, dict(function.__globals__)
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            try:
                outer[name] = cell.cell_contents
            except ValueError:  # not assigned yet
                outer.pop(name, None)
        steps = list(_instructions(code))
        read = {
            step.argval
            for step, following in pairwise(steps)
            if step.opname in OUTER_LOADS
            and step.argval in outer
            and not _only_logs(outer[step.argval], following)
        }
        attributes = {step.argval for step in steps if step.opcode in dis.hasname}
        used = {name: _used_part(outer[name], attributes, ()) for name in sorted(read)}
        imported = [_import_digest(step.argval) for step in steps if step.opname == "IMPORT_NAME"]
        defaults = function.__defaults__, function.__kwdefaults__
        return self.describe([code, defaults, used, imported, vars(function)])


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _instructions(constant)


def _argument(step: dis.Instruction, code: CodeType) -> Any:
    # `argval` lacks the names of a call's keyword arguments.
    return code.co_consts[step.arg or 0] if step.opcode in dis.hasconst else step.argval


def _only_logs(value: Any, following: dis.Instruction) -> bool:
    """What a list held before cannot change what adding to it does."""
    is_attribute = following.opname in ("LOAD_ATTR", "LOAD_METHOD")
    return isinstance(value, list) and is_attribute and following.argval in ("append", "extend")


def _used_part(value: Any, attributes: set[str], within: tuple[ModuleType, ...]) -> Any:
    """Of one of the user's modules, the attributes that the code may ask for."""
    if not isinstance(value, ModuleType) or _is_library(value.__name__) or value in within:
        return value
    names = sorted(attributes & vars(value).keys())
    return {name: _used_part(vars(value)[name], attributes, (*within, value)) for name in names}


def _import_digest(module: str) -> str | None:
    """Of a module that a function imports when it is called, if it is one of the user's."""
    top = module.partition(".")[0]
    try:
        found = None if _is_library(top) else importlib.util.find_spec(top)
    except ValueError:  # it was not imported from anywhere
        return None
    if not (found and found.origin and found.has_location) or _is_installed(found.origin):
        return None
    return syntax_digest(module_files(top, found.origin))


def _state(value: Any) -> Any:
    """What an object is made of."""
    if isinstance(value, property):
        return value.fget, value.fset
    if isinstance(value, cached_property):
        return value.func
    if isinstance(value, classmethod | staticmethod):
        return value.__func__
    try:
        if isinstance(value, BaseModel | Mapping):
            return dict(value)
        if "__wrapped__" in getattr(value, "__dict__", ()):
            return value.__wrapped__
        parts = value.__reduce_ex__(4)
    except Exception:  # an open file or a lock, which has no content to go by
        return getattr(value, "__name__", None)
    if isinstance(parts, str):
        return parts
    return [*parts[:3], *(list(items or ()) for items in parts[3:5])]
