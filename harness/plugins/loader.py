"""Users' own Python files: importing, trusting and versioning them, and carrying them elsewhere.

Code runs only if the user has named it, now or earlier, or agreed to it. This machine remembers
such code by its digest, so nothing that a results folder says can make code run.
"""

import contextlib
import functools
import importlib
import os
import sys
import traceback
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeAlias

import platformdirs

from dgbench.harness.core.dataset import cache_folder
from dgbench.harness.core.errors import InputError
from dgbench.harness.core.hashing import content_digest, digest
from dgbench.harness.core.index import StoredPlugin, StudyIndex
from dgbench.harness.core.registry import REGISTRIES
from dgbench.harness.plugins.sources import Files, module_files, statements, with_neighbours
from dgbench.harness.readers.locks import file_lease

Consent: TypeAlias = Callable[[str], bool]  # asked a question about code that is not trusted

_loaded: dict[str, "Plugin"] = {}  # by module name


@dataclass(frozen=True)
class Plugin:
    """A file, with the modules beside it that it imports, as they were when the study began."""

    path: Path
    files: Files

    @classmethod
    def read(cls, path: Path) -> "Plugin":
        path = path.expanduser().absolute()
        if not path.is_file():
            raise InputError(f"The plugin {path} does not exist. Paths start at the study's file.")
        if path.suffix != ".py" or "." in path.stem:
            raise InputError(f"The plugin {path} must be named like my_method.py. Rename it.")
        return cls(path, with_neighbours(path, path.parent))

    @classmethod
    def from_stored(cls, stored: StoredPlugin) -> "Plugin":
        """The file at its path if that still says the same, and otherwise the stored source."""
        path = Path(stored.path)
        files = {name: text.encode(stored.encoding) for name, text in stored.files.items()}
        if path.is_file():
            here = cls.read(path)
            if not files or statements(here.files) == statements(files):  # format 1 has no source
                return here
        return cls(path, files)

    def to_stored(self) -> StoredPlugin:
        try:
            files = {name: content.decode() for name, content in self.files.items()}
        except UnicodeDecodeError:
            raise InputError(
                f"The plugin {self.path}, or a module that it imports, is not UTF-8. Save it so."
            ) from None
        return StoredPlugin(path=str(self.path), files=files)

    def trust(self) -> None:
        with contextlib.suppress(OSError):  # with a read-only home, the user is asked next time
            self._trust_file.parent.mkdir(parents=True, exist_ok=True)
            self._trust_file.touch()

    @functools.cached_property
    def _trust_file(self) -> Path:
        """Its folder stands for the code, and its name for a place where the user keeps that."""
        code = content_digest(repr((self.path.name, statements(self.files))).encode())
        place = digest(os.path.realpath(self.path.parent))
        return platformdirs.user_state_path("dgbench") / "trusted" / code / place

    def _if_trusted(self) -> "Plugin | None":
        if os.path.exists(self._trust_file):  # noqa: PTH110, as it never raises
            return self
        if os.path.exists(self._trust_file.parent):  # noqa: PTH110
            # In a stranger's folder, bytecode or other modules could be imported in its stead.
            return replace(self, path=self._write_copy() / self.path.name)
        return None

    @property
    def modules(self) -> set[str]:
        return {Path(name).parts[0].removesuffix(".py") for name in self.files}

    def load(self) -> None:
        """Import it under its own name: afresh if it changed, and from a copy if it isn't here."""
        if _loaded.get(self.path.stem) == self:
            return
        folder = self.path.parent if self._is_on_disk() else self._write_copy()
        self._unload_older(folder)
        # Cached bytecode is judged by size and whole seconds, and would miss a quick edit.
        cached, sys.dont_write_bytecode = sys.dont_write_bytecode, True
        sys.path.insert(0, str(folder))
        importlib.invalidate_caches()
        try:
            importlib.import_module(self.path.stem)
        except (Exception, SystemExit) as error:
            frames = traceback.extract_tb(error.__traceback__)
            own = [f"{f.filename}:{f.lineno}" for f in frames if f.filename.startswith(str(folder))]
            place = own[-1] if own else self.path
            message = f"{place}: {type(error).__name__}: {error}"
            raise InputError(f"The plugin failed to load. {message}") from error
        finally:
            sys.dont_write_bytecode = cached
            # Last in the path, it serves imports inside functions and can shadow nothing.
            sys.path.remove(str(folder))
            sys.path.append(str(folder))
        _loaded[self.path.stem] = self

    def unload(self) -> None:
        if _loaded.pop(self.path.stem, None):
            for name in [name for name in sys.modules if name.partition(".")[0] in self.modules]:
                _forget(name)

    def _unload_older(self, folder: Path) -> None:
        older = {module: plugin for plugin in _loaded.values() for module in plugin.modules}
        for name, module in list(sys.modules.items()):
            top = name.partition(".")[0]
            if top not in self.modules:
                continue
            file = str(getattr(module, "__file__", ""))
            if top in older and (top == self.path.stem or not self._agrees_with(older[top])):
                _forget(name)
            elif top not in older and not file.startswith(str(folder)):
                raise InputError(
                    f"The plugin's module '{top}' has the name of one that Python has already "
                    "imported. Rename its file."
                )

    def _agrees_with(self, other: "Plugin") -> bool:
        shared = self.files.keys() & other.files.keys()
        same = all(self.files[name] == other.files[name] for name in shared)
        return same and self.path.parent == other.path.parent

    def _is_on_disk(self) -> bool:
        paths = {self.path.parent / name: content for name, content in self.files.items()}
        return all(path.is_file() and path.read_bytes() == text for path, text in paths.items())

    def _write_copy(self) -> Path:
        folder = cache_folder() / "plugins" / content_digest(repr(self.files).encode())
        folder.mkdir(parents=True, exist_ok=True)
        with file_lease(folder / "copy.lease"):
            for name, content in self.files.items():
                path = folder / name
                if not path.is_file() or path.read_bytes() != content:
                    path.parent.mkdir(parents=True, exist_ok=True)
                    path.write_bytes(content)
        return folder


def load_named(paths: Iterable[str | Path]) -> list[Plugin]:
    """Import files that the user has named."""
    plugins = [Plugin.read(Path(path)) for path in paths]
    for plugin in plugins:
        plugin.trust()
        plugin.load()
    return plugins


def vetted(plugin: Plugin, consent: Consent) -> Plugin:
    """A plugin that a results folder names, fit to load. Raises `InputError` without consent."""
    if known := plugin._if_trusted():
        return known
    cause = (
        f"The results folder asks for the plugin {plugin.path}, whose code you have not run on "
        "this machine. It can do anything that you can. Its source is stored under studies/."
    )
    if not consent(cause):
        raise InputError(
            f"{cause} If you trust it, give `dgbench run` --trust-code, or trust_code=True in "
            "Python. To use your own files, give --set plugins=[FILE]."
        )
    plugin.trust()
    return plugin


def own_plugins(studies: Iterable[StudyIndex]) -> list[Plugin]:
    """The studies' plugins that are trusted, and that their files still hold. The latest first."""
    runs = (run for study in studies for run in reversed(study.runs.values()))
    found = (Plugin.from_stored(stored) for run in runs for stored in reversed(run.plugins))
    present = {plugin.path: plugin for plugin in found if plugin.files and plugin._is_on_disk()}
    return list(filter(None, map(Plugin._if_trusted, present.values())))


def is_of_another_study(cls: type, own: Iterable[Plugin]) -> bool:
    """Whether only a plugin that an earlier study left in this process defines it."""
    module = cls.__module__.partition(".")[0]
    is_loaded = any(module in plugin.modules for plugin in _loaded.values())
    return is_loaded and not any(module in plugin.modules for plugin in own)


def _forget(module: str) -> None:
    del sys.modules[module]
    for registry in REGISTRIES:
        registry.forget(module)


def is_from_plugin(cls: type) -> bool:
    return cls.__module__.partition(".")[0] in _loaded


@functools.cache
def source_of(cls: type) -> Files | None:
    """Cached by class, so it stays true to the code that was imported.

    A script's class has none, since one script can define it in several ways.
    """
    if plugin := _loaded.get(cls.__module__.partition(".")[0]):
        return plugin.files
    file = getattr(sys.modules.get(cls.__module__), "__file__", None)
    return module_files(cls.__module__, file) if file and cls.__module__ != "__main__" else None
