"""A digest of a class as it stands in memory, for one that no file describes, as in a notebook."""

import dis
import importlib.util
import sys
from collections.abc import Iterator, Mapping
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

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


def live_digest(root: object) -> str:
    """Covers its code, with the defaults, closures, globals and helpers that the code uses."""
    seen: dict[int, tuple[int, object]] = {}  # it holds each object, so that no id is used twice

    def describe(value: Any) -> Any:
        if type(value) in (type(None), bool, int, float, complex, str, type(...)):
            return repr(value)
        if isinstance(value, bytes):
            return content_digest(value)
        if isinstance(value, set | frozenset):
            return sorted(map(live_digest, value))
        if type(value) is tuple:
            return [describe(item) for item in value]
        if id(value) in seen:
            return seen[id(value)][0]
        seen[id(value)] = len(seen), value
        return [type(value).__name__, describe(_parts(value))]

    return digest(describe(root))


def is_framework(cls: type) -> bool:
    """Whether it is a class of Python's, dgbench's, or the libraries that every method rests on."""
    # One that `exec` made in an empty namespace claims to be a built-in.
    is_stray = vars(cls).get("__module__") == "builtins"
    return cls.__module__.partition(".")[0] in FRAMEWORKS and not is_stray


def _is_library(module: str | None) -> bool:
    top = (module or "__main__").partition(".")[0]
    file = Path(getattr(sys.modules.get(top), "__file__", None) or "")
    return top != "__main__" and (top in FRAMEWORKS or not INSTALL_FOLDERS.isdisjoint(file.parts))


def _parts(value: Any) -> Any:
    """What an object is made of: a library's code by name, and plain data as pickle takes it."""
    match value:
        case type() if is_framework(value) or (
            value.__module__ != "builtins" and _is_library(value.__module__)
        ):
            return value.__module__, value.__qualname__
        case type():
            own = {key: v for key, v in vars(value).items() if not key.startswith(BOOKKEEPING)}
            if issubclass(value, BaseModel):  # ids leave out defaults, so the version holds them
                own |= {k: (f.default, f.default_factory) for k, f in value.model_fields.items()}
            return value.__bases__, *sorted(own.items())
        case FunctionType() if _is_library(value.__globals__.get("__name__")):
            return value.__module__, value.__qualname__, getattr(value, "__wrapped__", None)
        case FunctionType():
            defaults = value.__defaults__, value.__kwdefaults__
            return value.__code__, defaults, vars(value), *_used_by(value)
        case CodeType():  # by its steps, which leave out docstrings and line numbers
            steps = (
                (s.opname, value.co_consts[s.arg or 0] if s.opcode in dis.hasconst else s.argval)
                for s in dis.get_instructions(value)
            )
            return value.co_varnames, value.co_exceptiontable, *steps
        case ModuleType():
            return value.__name__
        case property():
            return value.fget, value.fset
        case cached_property():
            return value.func
        case classmethod() | staticmethod():
            return value.__func__
        case BaseModel() | Mapping():
            return type(value), *dict(value).items()
    if (torch := sys.modules.get("torch")) and isinstance(value, torch.Tensor):
        plain = value.detach().cpu().to_dense().contiguous().view(-1).view(torch.uint8)
        return str(value.dtype), tuple(value.shape), plain.numpy()
    try:
        parts = getattr(value, "__dict__", {}).get("__wrapped__") or value.__reduce_ex__(4)
    except Exception:  # an open file or a lock, which has no content to go by
        return getattr(value, "__name__", None)
    return (*parts[:3], *(tuple(p or ()) for p in parts[3:5])) if type(parts) is tuple else parts


def _used_by(function: FunctionType) -> Iterator[Any]:
    """The values that it reads from outside, and the user's modules that it imports."""
    code, outer = function.__code__, dict(function.__globals__)
    cells = zip(code.co_freevars, function.__closure__ or (), strict=True)
    outer |= {name: cell.cell_contents for name, cell in cells if cell != CellType()}
    steps = list(_instructions(code))
    attributes = sorted({step.argval for step in steps if step.opcode in dis.hasname})
    for step, following in pairwise(steps):
        if step.opname == "IMPORT_NAME":
            yield _import_digest(step.argval.partition(".")[0])
        elif step.opname in OUTER_LOADS and step.argval in outer:
            value = outer[step.argval]
            # What a list held before cannot change what adding to it does, as to a log.
            is_added_to = following.opname in ("LOAD_ATTR", "LOAD_METHOD") and following.argval
            if not (isinstance(value, list) and is_added_to in ("append", "extend")):
                yield _used_part(value, attributes, ())


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _instructions(constant)


def _used_part(value: Any, attributes: list[str], within: tuple[ModuleType, ...]) -> Any:
    """Of one of the user's modules, the attributes that the code may ask for."""
    if not isinstance(value, ModuleType) or _is_library(value.__name__) or value in within:
        return value
    names = [name for name in attributes if name in vars(value)]
    return {name: _used_part(vars(value)[name], attributes, (*within, value)) for name in names}


def _import_digest(module: str) -> str | None:
    try:
        found = None if _is_library(module) else importlib.util.find_spec(module)
    except ValueError:  # it was not imported from anywhere
        return None
    if not (found and found.has_location and found.origin):
        return None
    is_own = INSTALL_FOLDERS.isdisjoint(Path(found.origin).parts)
    return syntax_digest(module_files(module, found.origin)) if is_own else None
