"""The version of a class's code."""

import functools

from dgbench.harness.core.hashing import digest
from dgbench.harness.identity.live_code import is_framework, live_digest
from dgbench.harness.plugins.loader import is_from_plugin, source_of
from dgbench.harness.plugins.sources import syntax_digest


def code_version(cls: type) -> str:
    """A built-in's version number. For other classes, also a digest of what their code says."""
    own = [base for base in cls.__mro__ if not is_framework(base)]
    number = str(getattr(cls, "version", 1))
    return f"{number}+{digest([_digests(base) for base in own])}" if own else number


def _digests(cls: type) -> list[str]:
    if not (files := source_of(cls)):
        return [live_digest(cls)]
    if "<locals>" in cls.__qualname__ and not is_from_plugin(cls):
        return [syntax_digest(files), _as_first_seen(cls)]  # no file says what it was made from
    return [syntax_digest(files)]


_as_first_seen = functools.cache(live_digest)
