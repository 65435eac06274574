"""Tables and sentences as files, which `api.render` writes. Nothing here works out a figure."""

from typing import Literal

Format = Literal["terminal", "markdown", "csv", "json", "latex", "html"]
FigureFormat = Literal["pdf", "svg"]
AnyFormat = Literal[Format, FigureFormat]
BY_SUFFIX: dict[str, AnyFormat] = {
    ".md": "markdown",
    ".csv": "csv",
    ".json": "json",
    ".tex": "latex",
    ".html": "html",
    ".pdf": "pdf",
    ".svg": "svg",
}
