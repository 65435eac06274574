"""Charts as Vega-Lite descriptions of tidy tables. Nothing here knows where a table came from."""

from typing import Any

Description = dict[str, Any]  # a Vega-Lite specification, or a part of one
