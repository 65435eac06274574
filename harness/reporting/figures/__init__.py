"""Charts as Vega-Lite descriptions of tidy tables. `plots` makes those of a leaderboard."""

from typing import Any

Description = dict[str, Any]  # a Vega-Lite specification, or a part of one
