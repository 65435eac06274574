"""The paths in a list of images: built from its columns, and found from the right folder."""

import os
import re
from pathlib import Path
from string import Formatter
from typing import Any

import pandas as pd

from dgbench.harness.core.errors import InputError
from dgbench.harness.readers.images.folders import IMAGE_SUFFIXES, subfolders
from dgbench.harness.readers.tables import columns
from dgbench.harness.readers.tables.columns import Cells
from dgbench.harness.readers.tables.decompression import open_table
from dgbench.harness.readers.tables.files import NOT_TABLES, READERS, TableFile

PADDING = re.compile(r"(?:0(\d{1,2})d?)?")
LEVELS_UP = 3
SUFFIX = "|".join(map(re.escape, IMAGE_SUFFIXES))
PATH_AND_LABEL = re.compile(rf'[^\t\n]+(?:{SUFFIX})"?([ \t,;]) *[^\s,;]+ *$', re.I | re.M)


def list_format(file: Path, names: list[str], encoding: str = "utf-8") -> dict[str, Any]:
    """The settings that read a file whose first line is such as "dog/1.jpg 0"; else none."""
    with open_table(file) as source:
        is_text = source.suffix not in (*READERS, *NOT_TABLES)
        start = next(source.text(encoding), "") if is_text else ""
    found = PATH_AND_LABEL.match(start.lstrip())
    return {"columns": names, "delimiter": found[1]} if found else {}


def template_columns(template: str) -> list[str]:
    """Raises `ValueError` unless it is like "{site}/patient_{id:03}.png"."""
    fields = [field for field in Formatter().parse(template) if field[1] is not None]
    if not fields or not all(n and PADDING.fullmatch(s or "") and not c for _, n, s, c in fields):
        raise ValueError('name columns in braces, as in "{site}/{id}.png"; {id:03} pads with zeros')
    return [name for _, name, _, _ in fields if name]


def filled_template(table: TableFile, template: str) -> Cells:
    paths = pd.Series("", table.frame.index, dtype=str)
    for text, name, padding, _ in Formatter().parse(template):
        paths += text.replace("\\", "/")
        if name:
            cells = columns.paths(table, name)
            if width := int((padding or "0").rstrip("d")):
                cells = columns.whole_numbers(cells).str.zfill(width)
            paths += cells.to_numpy()
    return paths


def find_root(folder: Path, name: str) -> Path | None:
    """A folder near this one from which a listed path does lead to a file."""
    for above in (folder, *folder.parents[:LEVELS_UP]):
        try:
            near = [above, *subfolders(above)]
        except InputError:
            return None
        if found := next((f for f in near if os.path.isfile(f / name)), None):  # noqa: PTH113
            return found
    return None
