"""Images with more than 8 bits: which of their values are black, and which white."""

from collections.abc import Iterable
from typing import NamedTuple

from dgbench.harness.core.dataset import PixelRange

WHITE = {"integer": 65535, "float": 1}  # where no range is given; black is 0
FAINT = 1 / 16  # of white: 12 bits in 16 stay below it
DIM = 1 / 4  # and 14 bits below this
OVERSHOOT = 0.01  # of white, which resampling may leave beyond either end


class Span(NamedTuple):
    """The lowest and the highest value of one such image, or of several."""

    kind: str  # integer or float
    low: float
    high: float

    @property
    def is_clipped(self) -> bool:
        white = WHITE[self.kind]
        below = -OVERSHOOT if self.kind == "float" else 0
        return self.low < below or self.high > (1 + OVERSHOOT) * white

    @property
    def is_faint(self) -> bool:
        return self.high < FAINT * WHITE[self.kind]

    def __str__(self) -> str:
        return f"{self.kind} values from {self.low:.6g} to {self.high:.6g}"


def range_problem(spans: Iterable[Span], given: PixelRange | None) -> str | None:
    """Why a set of images cannot be read. One dark image is natural, so the set is what counts."""
    for span in _by_kind(spans):
        if given and (span.high <= given[0] or span.low >= given[1]):
            shade = "black" if span.high <= given[0] else "white"
            return (
                f"The images have {span}, so `pixel_range: [{given[0]:g}, {given[1]:g}]` would "
                f"make them all {shade}. Correct it."
            )
        if not given and (span.is_clipped or span.is_faint):
            harm = "clip them" if span.is_clipped else "leave them dark, with few shades"
            low, high = _suggested(span)
            return (
                f"The images have {span}, and the usual 0 to {WHITE[span.kind]} would {harm}. "
                f"Say what is black and what is white, such as `pixel_range: [{low}, {high}]`."
            )
    return None


def range_doubt(spans: list[Span], given: PixelRange | None) -> str | None:
    """What to warn of in a set that can be read."""
    if given and not spans:
        return "`pixel_range` has no effect, as no image has more than 8 bits. Remove it."

    def is_lost(span: Span) -> bool:
        low, high = given or (0, WHITE[span.kind])
        return span.high - low <= FAINT * (high - low) or span.low >= high

    lost = [span for span in spans if is_lost(span)]
    if 10 * len(lost) > len(spans):
        return (
            f"{len(lost):,} images come out nearly black or plain white: they have "
            f"{_by_kind(lost)[0]}. Check `pixel_range`, and that all images are on one scale."
        )
    for span in _by_kind(spans):
        if not given and span.high < DIM * WHITE[span.kind]:
            low, high = _suggested(span)
            return (
                f"The images have {span}, so they come out dark. For more shades, give "
                f"`pixel_range: [{low}, {high}]`."
            )
    return None


def _by_kind(spans: Iterable[Span]) -> list[Span]:
    whole: dict[str, Span] = {}
    for span in spans:
        seen = whole.get(span.kind, span)
        whole[span.kind] = Span(span.kind, min(seen.low, span.low), max(seen.high, span.high))
    return list(whole.values())


def _suggested(span: Span) -> tuple[str, str]:
    if span.kind == "integer" and span.low >= 0:
        return "0", str(2 ** max(int(span.high), 1).bit_length() - 1)
    return f"{span.low:.6g}", f"{max(span.high, span.low + (span.high == span.low)):.6g}"
