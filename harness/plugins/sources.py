"""A module's source files, and what they say apart from comments and layout."""

import ast
from pathlib import Path
from typing import TypeAlias

from dgbench.harness.core.hashing import digest

Files: TypeAlias = dict[str, bytes]  # by path within the folder that they are imported from
INSTALL_FOLDERS = {"site-packages", "dist-packages"}


def module_files(name: str, file: str) -> Files:
    depth = name.count(".") + (Path(file).stem == "__init__")
    parents = Path(file).parents
    return with_neighbours(Path(file), parents[min(depth, len(parents) - 1)])


def with_neighbours(path: Path, folder: Path) -> Files:
    """A module's file, and those of every module or package in `folder` that it leads to."""
    files: Files = {}
    top = path.relative_to(folder).parts[0].removesuffix(".py")
    # In site-packages the neighbours are other people's libraries.
    installed = folder.name in INSTALL_FOLDERS
    todo, seen = [top], {top}
    while todo:
        name = todo.pop()
        is_package = (folder / name / "__init__.py").is_file()
        found = sorted((folder / name).rglob("*.py")) if is_package else [folder / f"{name}.py"]
        for file in filter(Path.is_file, [*found, path]):
            content = files[file.relative_to(folder).as_posix()] = file.read_bytes()
            new = set() if installed else _imported_names(content) - seen
            seen |= new
            todo += new
    return files


def syntax_digest(files: Files) -> str:
    """Unchanged by comments, docstrings, layout and the files' names."""
    return digest(sorted(statements(files).values()))


def statements(files: Files) -> dict[str, str]:
    return {name: _without_prose(files[name]) for name in sorted(files)}


class _ProseRemover(ast.NodeTransformer):
    def visit_Expr(self, node: ast.Expr) -> ast.Expr | None:
        return None if isinstance(node.value, ast.Constant) else node

    def visit_Pass(self, node: ast.Pass) -> None:
        return None


def _without_prose(source: bytes) -> str:
    try:
        return ast.unparse(_ProseRemover().visit(ast.parse(source)))
    except (SyntaxError, ValueError, RecursionError):
        return source.hex()


def _imported_names(source: bytes) -> set[str]:
    try:
        nodes = list(ast.walk(ast.parse(source)))
    except (SyntaxError, ValueError):
        return set()  # importing it reports the line
    names = [alias.name for n in nodes if isinstance(n, ast.Import) for alias in n.names]
    names += [n.module for n in nodes if isinstance(n, ast.ImportFrom) and n.module and not n.level]
    return {name.partition(".")[0] for name in names}
