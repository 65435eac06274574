"""How charts look, and the colour and the marker that a method has in every table and chart."""

import colorsys
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from dgbench.harness.results.leaderboard import Leaderboard

PALETTE = (
    *("#3b6fe0", "#ee8a1d", "#16a085", "#dd4466", "#8e5bd6"),
    *("#9a6b45", "#3cb4e0", "#e583c4", "#6fa82a", "#c4a90e"),
)
MARKERS = {"circle": "●", "square": "■", "triangle-up": "▲", "diamond": "◆", "triangle-down": "▼"}
GREY = "#9aa3b5"
INK = "currentColor"  # black in a file; on the page it follows the dark mode

_TEXT = {"labelColor": INK, "labelFontSize": 11, "titleColor": INK, "titleFontWeight": "normal"}
THEME = {
    "font": "Helvetica, Arial, 'Liberation Sans', sans-serif",
    "background": None,
    "aria": False,  # which would put titles into expressions
    "view": {"stroke": None},
    "title": {"color": INK, "fontSize": 12, "anchor": "start"},
    "text": {"color": INK},
    "rule": {"color": INK},
    "axis": _TEXT
    | {"domain": False, "ticks": False, "labelPadding": 6}
    | {"gridColor": INK, "gridOpacity": 0.14},
    "axisQuantitative": {"tickCount": 5, "labelSeparation": 8, "labelOverlap": True},
    "legend": _TEXT
    | {"orient": "bottom", "offset": 8, "labelLimit": 0, "columnPadding": 12}
    | {"symbolOpacity": 1, "symbolSize": 70, "titleFontStyle": "italic"},
}


@dataclass(frozen=True)
class Style:
    place: int  # no two have the same

    @property
    def colour(self) -> str:
        if self.place < len(PALETTE):
            return PALETTE[self.place]
        hue = self.place * 0.381966 % 1  # the golden angle keeps neighbours far apart
        shares = colorsys.hls_to_rgb(hue, (0.38, 0.5, 0.62)[self.place % 3], 0.6)
        return "#" + bytes(round(255 * share) for share in shares).hex()

    @property
    def shape(self) -> str:
        return list(MARKERS)[self.place % len(MARKERS)]

    @property
    def character(self) -> str:
        return MARKERS[self.shape]


Styles = dict[str, Style]  # by label, in the order of their places


def styles_of(boards: Sequence[Leaderboard]) -> Styles:
    """Where methods are many, the baselines and the leaders get the palette."""
    ranks: dict[str, list[int]] = defaultdict(list)
    for board in boards:
        ranked = {label: rank for rank, label in enumerate(board.ranking(board.headline))}
        for row in board.rows:
            rank = ranked.get(row.label, len(board.rows))
            ranks[row.label].append(-1 if row.label == board.baseline else rank)
    labels = list(ranks)
    if len(labels) > len(PALETTE):
        labels.sort(key=lambda label: fmean(ranks[label]))
    return {label: Style(place) for place, label in enumerate(labels)}
