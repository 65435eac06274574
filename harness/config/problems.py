"""Validation errors as sentences, each with its file and line."""

from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from dgbench.harness.config.document import Document, Location
from dgbench.harness.config.spaces import SPACE_KINDS, is_space
from dgbench.harness.core.errors import InputError, suggest

Model = TypeVar("Model", bound=BaseModel)
SCREEN_LINES, SCREEN_WIDTH = 20, 80
LONGEST_MESSAGE = 800


class Problems:
    """Collects what is wrong with a study, so that the user sees all of it at once."""

    def __init__(self, document: Document) -> None:
        self.document = document
        self.messages: dict[str, None] = {}

    def add(self, location: Location, message: str) -> None:
        self.messages[f"{self.document.where(location)}: {message}"] = None

    @contextmanager
    def at(self, *location: str | int) -> Iterator[None]:
        """An `InputError` ends the block, and is kept with this place."""
        try:
            yield
        except InputError as error:
            self.add(location, str(error))

    def validate(
        self,
        model: type[Model],
        data: Any,
        locate: Callable[[Location], Location],
        also_valid: Iterable[str] = (),
    ) -> Model | None:
        """`locate` takes a place within `data` to its place in the document."""
        try:
            return model.model_validate(data, context={"folder": self.document.folder})
        except ValidationError as error:
            # Each branch of a union complains; the one that got furthest says the most.
            details: dict[Location, ErrorDetails] = {}
            for detail in error.errors():
                known = details.setdefault(path := _data_path(data, detail), detail)
                if known["type"] == "extra_forbidden":  # and perhaps another branch's key
                    details[path] = detail
            for path, detail in details.items():
                if not any(other[: len(path)] == path != other for other in details):
                    valid = [*_keys(model, path[:-1]), *(also_valid if len(path) == 1 else ())]
                    self.add(locate(path), _describe(detail, path, valid))
            return None

    def raise_any(self) -> None:
        if self.messages:
            raise InputError(on_one_screen(self.messages))


def on_one_screen(messages: Collection[str]) -> str:
    """As many as fit, and the number of the others."""
    shown: list[str] = []
    lines = 0
    for message in map(_clipped, messages):
        lines += sum(1 + len(line) // SCREEN_WIDTH for line in message.split("\n"))
        if shown and lines > SCREEN_LINES:
            return "\n".join([*shown, f"... and {len(messages) - len(shown):,} more."])
        shown.append(message)
    return "\n".join(shown)


def _clipped(message: str) -> str:
    """The place is at the start and the fix at the end, so the middle goes."""
    if message.count("\n") >= SCREEN_LINES // 2:
        message = " ".join(message.split())
    half = LONGEST_MESSAGE // 2
    return message if len(message) <= LONGEST_MESSAGE else f"{message[:half]} ... {message[-half:]}"


def _describe(detail: ErrorDetails, path: Location, valid_keys: list[str]) -> str:
    key, kind, given = ".".join(map(str, path)), detail["type"], detail["input"]
    if kind == "extra_forbidden":
        hint = suggest(str(path[-1]), valid_keys) if valid_keys else "Remove it."
        return f"Unknown key '{path[-1]}'. {hint}"
    if kind == "missing":
        return f"The key '{key}' is missing. Add it."
    if kind == "literal_error":
        choices = detail["ctx"]["expected"].replace(" or ", ", ").replace("'", "").split(", ")
        return f"'{key}' cannot be {given!r}. {suggest(str(given), choices)}"
    if kind == "value_error":
        return f"{key + ': ' if key else ''}{str(detail['ctx']['error']).rstrip('.')}."
    reason = detail["msg"].removeprefix("Input ")
    message = f"'{key}' is {str(given)[:60]}, but {reason[0].lower()}{reason[1:]}."
    if isinstance(given, dict) and kind.endswith(("int_type", "float_type")):
        if is_space(given):
            return f"'{key}' cannot be searched. Give one value, or an entry for each value."
        words = [*SPACE_KINDS, "default"]
        if stray := next((name for name in given if name not in words), None):
            return f"{message} For a search space: {suggest(stray, words)}"
    return message


def _data_path(data: Any, detail: ErrorDetails) -> Location:
    """The error's place without the names that pydantic gives to a union's branches."""
    path = []
    for part in detail["loc"]:
        in_list = isinstance(data, list) and isinstance(part, int)
        if in_list or (isinstance(data, dict) and part in data):
            data = data[part]
            path.append(part)
    return (*path, detail["loc"][-1]) if detail["type"] == "missing" else tuple(path)


def _keys(annotation: Any, path: Location) -> list[str]:
    """The keys that are valid at `path` within a model."""
    if not (isinstance(annotation, type) and issubclass(annotation, BaseModel)):
        return [key for inner in get_args(annotation) for key in _keys(inner, path)]
    fields, names = annotation.model_fields, [part for part in path if isinstance(part, str)]
    if not names:
        return list(fields)
    return _keys(fields[names[0]].annotation, tuple(names[1:])) if names[0] in fields else []
