"""Vega, from vl-convert: it draws a description as a file, or in the page."""

import functools
import math
import textwrap
from typing import Any

from dgbench.harness.reporting.escaping import printable
from dgbench.harness.reporting.figures import Description
from dgbench.harness.reporting.formats import FigureFormat

TITLE_WIDTH = 56


def draw(description: Description, format: FigureFormat) -> bytes:
    import vl_convert  # large, and no table needs it

    svg = vl_convert.vegalite_to_svg(prepared(description), allowed_base_urls=[])
    return svg.encode() if format == "svg" else vl_convert.svg_to_pdf(svg)


@functools.cache
def script() -> str:
    """It defines `vegaEmbed`."""
    import vl_convert

    return vl_convert.javascript_bundle()  # type: ignore[call-arg]


def prepared(description: Description) -> Description:
    """With its title in lines that fit, and without what JSON or SVG cannot hold."""
    lines = textwrap.wrap(description["title"], TITLE_WIDTH)
    whole = description | {"title": [f"{line} " for line in lines]}  # as in an axis's title
    return {key: _cleaned(part) for key, part in whole.items()}


def _cleaned(part: Any) -> Any:
    if isinstance(part, dict):
        return {key: _cleaned(value) for key, value in part.items()}
    if isinstance(part, list):
        return [_cleaned(value) for value in part]
    if isinstance(part, float):
        return part if math.isfinite(part) else None
    return printable(part) if isinstance(part, str) else part
