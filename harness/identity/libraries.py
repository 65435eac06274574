"""The versions of the libraries that a trial runs on. Records have them, and ids do not."""

import functools
import platform
import re
from importlib import metadata

NUMERICAL_LIBRARIES = ("dgbench", "torch", "timm", "numpy", "scikit-learn", "lightgbm")


@functools.cache
def installed_versions() -> dict[str, str]:
    """Of Python, dgbench and every installed library that it requires for use."""
    required = (line for line in metadata.requires("dgbench") or [] if _is_for_use(line))
    names = {*NUMERICAL_LIBRARIES, *(re.split(r"[^\w.-]", line)[0] for line in required)}
    found = ((name, list(metadata.distributions(name=name))) for name in sorted(names))
    return {"python": platform.python_version()} | {n: each[0].version for n, each in found if each}


def library_versions() -> dict[str, str]:
    """Those that every node of a cluster must share."""
    return {name: installed_versions()[name] for name in ("python", *NUMERICAL_LIBRARIES)}


def _is_for_use(requirement: str) -> bool:
    return "extra ==" not in requirement or requirement.endswith('"text"')
