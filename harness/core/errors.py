"""The error for a user's mistake."""

import difflib
from collections.abc import Iterable


class InputError(Exception):
    """Bad input. The message names the cause and the fix, and is shown without a traceback."""


class ChangedInput(InputError):
    """A file is no longer the one that a trial's id was made from. It stops the whole run."""


class Unsuitable(InputError):
    """The study cannot meet a method's needs. `reason` follows the method's name."""

    def __init__(self, method: str, reason: str, fix: str) -> None:
        super().__init__(f"Method '{method}' {reason}. {fix}".rstrip())
        self.reason = reason


class EndsInWarmup(Unsuitable):
    def __init__(self, method: str, warmup: int, steps: int) -> None:
        reason = f"would never act: its warm-up takes {warmup:,} steps, of a budget of {steps:,}"
        fix = "Train for longer, or shorten its warm-up or train.head_first."
        super().__init__(method, reason, fix)


def suggest(word: str, valid: Iterable[str]) -> str:
    """A sentence that gives the nearest valid spelling, or else the choices."""
    choices = {choice.lower(): choice for choice in valid}
    if nearest := difflib.get_close_matches(word.lower(), choices, n=1):
        return f"Did you mean '{choices[nearest[0]]}'?"
    shown = sorted(choices.values())
    return f"Choose from: {', '.join(shown[:25])}{', ...' if len(shown) > 25 else ''}."
