"""Vega, from vl-convert: it draws a description as a file, or in the page."""

import functools
import gzip
import math
import textwrap
import zlib
from contextlib import suppress
from importlib.metadata import version
from typing import Any

import platformdirs

from dgbench.harness.reporting.escaping import printable
from dgbench.harness.reporting.figures import Description
from dgbench.harness.reporting.formats import FigureFormat
from dgbench.harness.results.store import Store

TITLE_WIDTH = 56


def draw(description: Description, format: FigureFormat) -> bytes:
    import vl_convert  # large, and no table needs it

    svg = vl_convert.vegalite_to_svg(prepared(description), allowed_base_urls=[])
    return svg.encode() if format == "svg" else vl_convert.svg_to_pdf(svg)


@functools.cache
def script() -> str:
    """It defines `vegaEmbed`. Bundling takes over a second, so the script is kept.

    Pages run it, so it is with the user's trusted code, and not in a cache that others may share.
    """
    kept = Store(platformdirs.user_state_path("dgbench"))
    name = f"vega/{version('vl-convert-python')}.js.gz"
    with suppress(OSError, EOFError, zlib.error):
        if content := kept.read(name):
            return gzip.decompress(content).decode()
    import vl_convert

    bundle: str = vl_convert.javascript_bundle()  # type: ignore[call-arg]
    with suppress(OSError):
        kept.write(name, gzip.compress(bundle.encode(), 1))
    return bundle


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
