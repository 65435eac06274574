"""The version of a class's code."""

import functools
from collections.abc import Callable

from dgbench.harness.core.hashing import digest
from dgbench.harness.identity.live_code import is_framework, live_digest
from dgbench.harness.plugins.loader import is_from_plugin, source_of
from dgbench.harness.plugins.sources import Files, bytes_digest, syntax_digest


def code_version(cls: type, digest_of: Callable[[Files], str] = bytes_digest) -> str:
    """A built-in's version number. For other classes, also a digest of their code."""
    own = [base for base in cls.__mro__ if not is_framework(base)]
    one_per_module = {base.__module__: base for base in own}.values()
    digests = [digest_of(files) for base in one_per_module if (files := source_of(base))]
    for base in own:
        if not source_of(base):
            digests.append(live_digest(base))
        elif "<locals>" in base.__qualname__ and not is_from_plugin(base):
            digests.append(_as_first_seen(base))  # its file does not say what it was made from
    number = str(getattr(cls, "version", 1))
    return f"{number}+{digest(digests)}" if own else number


_as_first_seen = functools.cache(live_digest)


class CodeVersions:
    """The versions of one plan. Code that says the same keeps the version that it first had."""

    def __init__(self, first_versions: dict[str, str]) -> None:
        self.first_versions = first_versions  # by a digest that leaves out comments
        self._by_class: dict[type, str] = {}  # training may change a notebook's globals

    def of(self, cls: type) -> str:
        if cls not in self._by_class:
            version = code_version(cls)
            if "+" in version:
                version = self.first_versions.setdefault(code_version(cls, syntax_digest), version)
            self._by_class[cls] = version
        return self._by_class[cls]
