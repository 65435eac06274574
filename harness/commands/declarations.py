"""What a package registers, read from its source, since importing it would import torch.

tests/commands/test_listing.py holds what is read here to what the imported classes say.
"""

import ast
from collections.abc import Iterator, Mapping
from importlib import import_module, resources
from pathlib import Path
from typing import Any, NamedTuple, get_args

from dgbench.harness.core.registry import Registry
from dgbench.harness.core.settings import TaskKind


class Declaration(NamedTuple):
    doc: str
    tasks: tuple[str, ...] = ()


def declarations(registry: Registry[Any]) -> dict[str, Declaration]:
    """By name. A module that registers other than by `@register_...("name")` is imported."""
    root, register = Path(str(resources.files(registry.package))), f"register_{registry.noun}"
    modules = {file: ast.parse(file.read_bytes()) for file in root.rglob("[!.]*.py")}
    classes = {file: _classes(module) for file, module in modules.items()}
    everywhere = {name: cls for own in classes.values() for name, cls in own.items()}
    found = {}
    for file, own in classes.items():
        named = {name: cls for cls in own.values() for name in _names(cls, register)}
        text = file.read_text("utf-8")
        if text.count(f"{register}(") + text.count("register_estimator(") > len(named):
            parts = file.relative_to(root).with_suffix("").parts
            import_module(".".join([registry.package, *parts]))
        for name, cls in named.items():
            lineage = list(_lineage(cls, everywhere | own))
            doc = next(filter(None, map(ast.get_docstring, lineage)), "")
            found[name] = Declaration(doc, next(_tasks(lineage), ("classification",)))
    return found


def _classes(module: ast.Module) -> dict[str, ast.ClassDef]:
    return {node.name: node for node in module.body if isinstance(node, ast.ClassDef)}


def _names(cls: ast.ClassDef, register: str) -> Iterator[str]:
    for decorator in cls.decorator_list:
        match decorator:
            case ast.Call(ast.Name(called), [ast.Constant(str(name))]) if called == register:
                yield name


def _lineage(cls: ast.ClassDef, known: Mapping[str, ast.ClassDef]) -> Iterator[ast.ClassDef]:
    yield cls
    for base in map(ast.unparse, cls.bases):
        if base in known and base != cls.name:
            yield from _lineage(known[base], known)


def _tasks(lineage: list[ast.ClassDef]) -> Iterator[tuple[str, ...]]:
    """Of each `needs` that names its tasks or starts anew, the nearest first."""
    for statement in (statement for cls in lineage for statement in cls.body):
        match statement:
            case ast.FunctionDef("needs") | ast.Assign([ast.Name("needs")]):
                source = ast.unparse(statement)
                if named := tuple(task for task in get_args(TaskKind) if repr(task) in source):
                    yield named
                elif "Needs(" in source:
                    yield ("classification",)
