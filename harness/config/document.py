"""A study's YAML as plain data that remembers where each value came from."""

import copy
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from importlib import resources
from pathlib import Path
from typing import Any, TypeAlias

from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode

from dgbench.harness.config.eval_every import drop_outdated, intervals
from dgbench.harness.core.errors import InputError, suggest

Config: TypeAlias = str | Path | Mapping[str, Any]
Location: TypeAlias = tuple[str | int, ...]

MAX_VALUES = 200_000
MAX_DEPTH = 50
TAG = "tag:yaml.org,2002:"
# What is written under these keys is a name, so 007 and 1.10 must not be read as numbers.
NAME_KEY = re.compile(
    r"label|label_map|sources|targets|validation_domains|dataset|missing|missing_labels|columns"
    r"|(?!(max|min|n|num)_columns)\w+_columns?"
)
RIVAL_BUDGET = {"epochs": "steps", "steps": "epochs"}


@dataclass
class Document:
    name: str
    origin: str
    folder: Path  # that relative paths start from
    data: dict[str, Any]
    places: dict[Location, str] = field(default_factory=dict)
    overridden: set[str] = field(default_factory=set)  # top-level keys

    def where(self, location: Location) -> str:
        """The file and line, or the --set option, of a value or else of what holds it."""
        prefixes = (location[:length] for length in range(len(location), 0, -1))
        return next((self.places[p] for p in prefixes if p in self.places), self.origin)

    def override(self, assignment: str) -> None:
        """Apply KEY=VALUE. In a list, a key is a position, a name, a label, or * for all."""
        key, equals, text = assignment.partition("=")
        origin = f"--set {assignment}"
        path = key.strip().split(".")
        if not equals or not all(path):
            raise InputError(f"{origin}: write KEY=VALUE, such as train.epochs=2.")
        value, _ = _parse(text, origin, is_name=bool(NAME_KEY.fullmatch(path[-1])))
        self.overridden.add(path[0])
        earlier = intervals(self.data)
        self._assign(self.data, (), path, value, origin)
        given = {at for at in earlier if self.where((*at, "eval_every")).startswith("--set ")}
        drop_outdated(self.data, {at: earlier[at] for at in earlier.keys() - given})

    def _assign(self, holder: Any, at: Location, path: list[str], value: Any, origin: str) -> None:
        keys: list[Any] = (
            _positions(holder, path[0], origin) if isinstance(holder, list) else path[:1]
        )
        for key in keys:
            here = (*at, key)
            if len(path) == 1:
                holder[key] = copy.deepcopy(value)
                if key in RIVAL_BUDGET:
                    holder.pop(RIVAL_BUDGET[key], None)
                self.places = {p: w for p, w in self.places.items() if p[: len(here)] != here}
                self.places[here] = origin
                continue
            if isinstance(holder, dict) and holder.get(key) is None:
                holder[key], self.places[here] = {}, origin
            if isinstance(holder[key], str) and (isinstance(holder, list) or key == "backbone"):
                holder[key] = {"name": holder[key]}
            if not isinstance(holder[key], dict | list):
                raise InputError(f"{origin}: '{key}' is {holder[key]!r}, which has no keys.")
            self._assign(holder[key], here, path[1:], value, origin)


def shipped_studies() -> dict[str, Path]:
    files = (Path(str(file)) for file in resources.files("dgbench.tune_configs").iterdir())
    return {file.stem: file for file in sorted(files) if file.suffix == ".yaml"}


def read_document(config: Config) -> Document:
    """From a file, the name of a shipped study, or the data itself."""
    if isinstance(config, Mapping):
        return Document("study", "config", Path.cwd(), _plain(config))
    path, shipped = Path(config).expanduser(), shipped_studies()
    folder = path.absolute().parent
    if not path.is_file():
        if str(config) not in shipped:
            nearby = [*shipped, *(str(file) for file in path.parent.glob("*.y*ml"))]
            raise InputError(
                f"'{config}' is neither a file nor a shipped study. {suggest(str(config), nearby)}"
            )
        path, folder = shipped[str(config)], Path.cwd()
    try:
        data, places = _parse(path.read_bytes(), str(path))
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    if not isinstance(data, dict):
        raise InputError(f"{path}: a study has the keys `datasets`, `backbones` and `methods`.")
    return Document(path.stem, str(path), folder, data, places)


def _parse(
    text: str | bytes, origin: str, is_name: bool = False
) -> tuple[Any, dict[Location, str]]:
    yaml = YAML(typ="safe", pure=True)
    places: dict[Location, str] = {}

    def walk(node: Node, at: Location, is_name: bool) -> None:
        # An alias is walked each time it is used, so these limits bound the expanded size.
        if len(places) > MAX_VALUES or len(at) > MAX_DEPTH:
            raise RecursionError
        if isinstance(node, ScalarNode) and node.tag == f"{TAG}timestamp":
            is_name = True
        if isinstance(node, ScalarNode) and is_name and node.tag != f"{TAG}null":
            node.tag = f"{TAG}str"
        elif isinstance(node, SequenceNode):
            for position, item in enumerate(node.value):
                places[*at, position] = f"{origin}:{item.start_mark.line + 1}"
                walk(item, (*at, position), is_name)
        elif isinstance(node, MappingNode):
            seen = set()
            for key, item in node.value:
                place = f"{origin}:{key.start_mark.line + 1}"
                if not isinstance(key, ScalarNode):
                    raise InputError(f"{place}: a key must be a single word.")
                if key.value in seen:
                    raise InputError(f"{place}: '{key.value}' is given twice. Keep one.")
                seen.add(key.value)
                places[*at, key.value] = place
                walk(key, at, is_name=key.tag != f"{TAG}merge")
                walk(item, (*at, key.value), is_name or bool(NAME_KEY.fullmatch(key.value)))

    try:
        root = yaml.compose(text)
        if root is None:
            return None, places
        walk(root, (), is_name)
        return _plain(yaml.constructor.construct_document(root)), places
    except RecursionError:
        raise InputError(
            f"{origin}: with its aliases expanded, this passes the limit of {MAX_VALUES:,} values "
            f"or {MAX_DEPTH} levels. Write it with fewer aliases."
        ) from None
    except MarkedYAMLError as error:
        line = f":{error.problem_mark.line + 1}" if error.problem_mark else ""
        fix = " Indent with spaces, not tabs." if "'\\t'" in str(error.problem) else ""
        raise InputError(
            f"{origin}{line}: this is not valid YAML: {error.problem}.{fix}"
        ) from error
    except (YAMLError, ValueError) as error:
        reason = str(error).splitlines()[0]
        raise InputError(f"{origin}: {reason}. Save the study as YAML in UTF-8.") from error


def _plain(value: Any) -> Any:
    """A copy in which no two places share an object, as they do after a YAML alias."""
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return str(value) if isinstance(value, Path) else value


def _positions(items: list[Any], key: str, origin: str) -> list[int]:
    def names(position: int, item: Any) -> list[str]:
        own = [item.get("name"), item.get("label")] if isinstance(item, dict) else [item]
        return [str(position), *(name for name in own if isinstance(name, str))]

    valid = [names(position, item) for position, item in enumerate(items)]
    if found := [i for i, own in enumerate(valid) if key == "*" or key in own]:
        return found
    hint = suggest(key, (name for own in valid for name in own))
    raise InputError(f"{origin}: the list has no entry '{key}'. {hint}")
