"""What the cells of a table's column mean: names, splits, numbers or categories."""

import contextlib
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Annotated, Any, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import AfterValidator

from dgbench.harness.core.errors import InputError
from dgbench.harness.readers.tables.distinct_cells import Spellings, some_cells
from dgbench.harness.readers.tables.files import TableFile
from dgbench.harness.readers.tables.format import column_key
from dgbench.harness.readers.tables.threads import side_by_side

Cells: TypeAlias = "pd.Series[str]"

EMPTY = ("", "?")
# Missing among numbers and ids only: NA and None are good names for a domain or a category.
NOT_AVAILABLE = (*EMPTY, "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "-", ".")
# How programs and spreadsheets write a gap, and nobody a name.
NEVER_A_NAME = r"(?:nan|NaN|NAN|null|NULL|<NA>|#N/A|#(?:VALUE|REF|DIV/0|NUM|NULL)!|#NAME\?|\\N)"
# Gaps too, but perhaps names where another is spelt like this: NA beside EU, None beside Mild.
GAPS_OR_NAMES = {"NA": "[A-Z]{2,5}", "na": "[a-z]{2}", "None": "[A-Z][a-z].*", ".": r"\W"}
USUAL_GAPS = (*NOT_AVAILABLE, *map(str.upper, NOT_AVAILABLE), "NaN", "None")
SPLITS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("validation", "valid", "val", "dev", "development"), "validation"),
    **dict.fromkeys(("crossval", "id_val"), "validation"),
    **dict.fromkeys(("test", "testing", "id_test"), "test"),
}
NUMBERED_SPLITS = {"0": "train", "1": "validation", "2": "test"}

NUMBER = r"[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?"
SPACERS = " '\u2019\xa0\u2009\u202f"  # between thousands
GROUPS = f"(?:(?:,[0-9]{{3}})+|(?:[{SPACERS}][0-9]{{3}})+)"
GROUPED = f"[-+]?[1-9][0-9]{{0,2}}{GROUPS}(?:[.][0-9]+)?"  # 12,345.6
WITH_COMMA = f"[-+]?[0-9.,{SPACERS}]*,[0-9.]+(?:[eE][-+]?[0-9]+)?"
STARTS_AS_NUMBER = r"[-+(<>~$€£¥ ]*[.,]?[0-9]"
HEAD = 100  # cells that are tried before a whole column is


def _split_named(name: str) -> str:
    if name.lower() not in SPLITS:
        raise ValueError(f"'{name}' is not train, validation, test or null")
    return SPLITS[name.lower()]


# What a value or a folder's name means. None leaves its examples out.
SplitMap: TypeAlias = dict[str, Annotated[str, AfterValidator(_split_named)] | None]


class ColumnErrors(list[str]):
    """Gathers the errors of several columns, so that the user sees them all at once."""

    @contextlib.contextmanager
    def gather(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            self.append(str(error))

    def of_each(
        self, read: Callable[[str], "pd.Series[Any]"], names: Collection[str], table: TableFile
    ) -> dict[str, "pd.Series[Any]"]:
        """The columns that can be read. The errors of the others are gathered in their order."""

        def attempt(name: str) -> "pd.Series[Any] | str":
            try:
                return read(name)
            except InputError as error:
                return str(error)

        found = dict(zip(names, side_by_side(attempt, names, len(table.frame)), strict=True))
        self.extend(error for error in found.values() if isinstance(error, str))
        return {name: values for name, values in found.items() if not isinstance(values, str)}

    def check(self) -> None:
        if self:
            raise InputError("\n".join(self))


def names(table: TableFile, column: str) -> Cells:
    """A column that every row must fill. NA, 007 and 1.0 are names like any other."""
    written = _required(table, column)
    return written.spread(written.cells.str.normalize("NFC"))  # macOS stores accents apart


def labels(
    table: TableFile,
    column: str,
    missing: Sequence[str] = (),
    meanings: Mapping[str, str] | None = None,
) -> Cells:
    """Names of classes, with NaN where one is missing.

    `meanings` gives every label its class, or only those that would be taken for gaps.
    """
    written, meanings = table.spellings(column), meanings or {}
    cells = written.cells.str.normalize("NFC")
    declared, meant = is_one_of(cells, missing), is_one_of(cells, list(meanings))
    absent = cells.str.lower().isin(NOT_AVAILABLE) | cells.str.fullmatch(NEVER_A_NAME) | declared
    others = cells[~absent]
    gaps = absent & ~meant
    if not (len(others) and others.str.fullmatch(NUMBER).all()):
        gaps &= declared | ~cells.isin(["none", "-"])  # as good as any word, and the twin of +
        for name, alike in GAPS_OR_NAMES.items():
            if (doubted := gaps & ~declared & (cells == name)).any() and (
                others.str.fullmatch(alike).any()
            ):
                raise InputError(
                    f"Column '{column}' has '{name}' at {written.where(doubted)}, which may be a "
                    f"class or a missing label. Give `label_map: {{{name}: {name}}}` for a class, "
                    f"or else `missing_labels: [{name}]` and `skip_unlabelled: true`."
                )
    if meanings:
        if all(key.lower() in NOT_AVAILABLE for key in meanings):
            meanings = {**{name: name for name in cells[~gaps & ~meant]}, **meanings}
        advice = "Give it a class in `label_map`."
        return written.spread(translate(cells.mask(gaps), meanings, advice))
    # 1 and 1.0 are one class, under its first spelling.
    classes = cells.groupby(whole_numbers(cells).to_numpy()).transform("first")
    return written.spread(classes.mask(gaps))


def domains(table: TableFile, column: str) -> Cells:
    """NA is a region or a country, unless it is the only code, and rare as gaps are."""
    written = table.spellings(column)
    cells = written.cells
    gaps, doubted = cells.str.fullmatch(NEVER_A_NAME) | (cells == "N/A"), cells == "NA"
    if doubted.any() and not cells[~doubted].str.fullmatch(GAPS_OR_NAMES["NA"]).any():
        gaps |= doubted & bool(2 * written.count(doubted) < np.median(np.bincount(written.codes)))
    if gaps.any():
        raise InputError(
            f"Column '{column}' has '{cells[gaps].iloc[0]}' at {written.where(gaps)}, as programs "
            "write a gap. Write the domain's name in full there, or remove those rows."
        )
    totals = cells.str.lower().isin(["total", "totals", "grand total", "sum"])
    if written.count(totals) == 1:
        where = written.where(totals)
        raise InputError(f"The row at {where} is a total, not an example. Remove it.")
    return names(table, column)


def paths(table: TableFile, column: str) -> Cells:
    written = _required(table, column)
    return written.spread(written.cells.str.replace("\\", "/"))


def ids(table: TableFile, column: str) -> Cells:
    """A column that rows may leave empty."""
    written = table.spellings(column)
    cells = written.cells
    return written.spread(whole_numbers(cells).mask(cells.str.lower().isin(NOT_AVAILABLE)))


def splits(table: TableFile, column: str, meanings: Mapping[str, str] | None = None) -> Cells:
    """train, validation or test, or what `meanings` says; NaN where a row leaves it open."""
    written, own = table.spellings(column), meanings or {}
    cells = written.cells
    cells = cells.mask(cells.str.lower().isin(NOT_AVAILABLE) & ~is_one_of(cells, list(own)))
    redefined = {key.lower() for key in own}
    usual = {key: split for key, split in SPLITS.items() if key not in redefined}
    advice = (
        "Say what each means in `split_map`, such as {0: train, 1: validation, 2: test}, or ignore "
        "the column with `split_column: null`."
    )
    return written.spread(translate(cells, {**usual, **own}, advice))


def translate(cells: Cells, meanings: Mapping[str, str], advice: str = "") -> Cells:
    """Each cell's meaning, whatever its case, unless the case tells two meanings apart."""
    keys = whole_numbers(pd.Series(list(meanings), dtype=str)).str.strip()
    exact = dict(zip(keys, meanings.values(), strict=True))
    alike: dict[str, set[str]] = {}
    for key, meaning in exact.items():
        alike.setdefault(key.lower(), set()).add(meaning)
    loose = {key: min(found) for key, found in alike.items() if len(found) == 1}
    written = Spellings.of(cells.fillna(""))
    found = whole_numbers(written.cells).map(lambda one: exact.get(one, loose.get(one.lower())))
    if len(unknown := written.cells[found.isna() & (written.cells != "")]):
        advice = advice or f"Expected one of: {', '.join(meanings)}."
        raise InputError(f"Column '{cells.name}' has {some_cells(unknown)}. {advice}")
    return written.spread(found)


def whole_numbers(cells: Cells) -> Cells:
    """1.0 as 1: tools write a code either way, depending on whether its column has gaps."""
    return cells.str.replace(r"^(-?[0-9]+)[.,]0{1,2}$", r"\1", regex=True)


def categories(table: TableFile, column: str) -> "pd.Series[Any]":
    written = table.spellings(column)
    cells = written.cells.str.normalize("NFC")
    gaps = cells.isin(EMPTY) | is_one_of(cells, table.format.missing)
    return written.spread(whole_numbers(cells).mask(gaps).astype("category"))


def looks_numeric(table: TableFile, column: str) -> bool:
    """Whether half of the values start as numbers do; a stray word must not make categories."""
    if pd.api.types.is_numeric_dtype(table.frame[column_key(column)]):
        return True
    written = table.spellings(column)
    cells = _number_cells(written.cells, table.format.missing)
    numeric = cells.str.match(STARTS_AS_NUMBER, na=False)
    by_rows = 2 * written.count(numeric) >= written.count(cells.notna())
    return by_rows or 2 * cells[numeric].nunique() >= cells.nunique()


def numbers(
    table: TableFile, column: str, advice: str = "", missing: Sequence[str] | None = None
) -> "pd.Series[float]":
    """A column of numbers, with NaN where one is missing. `missing` replaces the table's own."""
    stored = table.frame[column_key(column)]
    if table.files:  # each has its own decimal mark
        problems, parts = ColumnErrors(), []
        for file in table.files:
            with problems.gather():
                parts.append(numbers(file, column, advice, missing).to_numpy())
        problems.check()
        return pd.Series(np.concatenate(parts), stored.index, name=stored.name)
    key = "missing" if missing is None else "missing_labels"
    missing = table.format.missing if missing is None else missing
    if missing or (values := _plain_numbers(table, stored)) is None:
        written = table.spellings(column)
        advice = f"list the value in `{key}` if it stands for none. {advice}"
        values = written.spread(_parse_numbers(table, written.cells, missing, advice))
    elif not pd.api.types.is_numeric_dtype(stored) and (values > np.floor(values)).any():
        table.notations[column] = "."
    if (huge := np.abs(values.to_numpy()) > np.finfo(np.float32).max).any():
        raise InputError(
            f"Column '{column}' has {some_cells(table.text(column)[huge])}, too large to train on. "
            "Correct it, or leave the cell empty."
        )
    return values


def _required(table: TableFile, column: str) -> Spellings:
    written = table.spellings(column)
    if (empty := written.cells.isin(EMPTY)).any():
        raise InputError(
            f"Column '{column}' is empty at {written.where(empty)}. "
            "Fill it in, or remove those rows."
        )
    return written


def is_one_of(cells: Cells, values: Sequence[str]) -> "pd.Series[bool]":
    listed = whole_numbers(pd.Series(values, dtype=str)).str.lower()
    return (whole_numbers(cells).str.lower() if values else cells).isin(listed)


def _plain_numbers(table: TableFile, stored: "pd.Series[Any]") -> "pd.Series[float] | None":
    """In one pass, where a column is written as programs write numbers."""
    if pd.api.types.is_numeric_dtype(stored):
        return stored.astype(float)
    if table.format.decimal == "," or not pd.api.types.is_string_dtype(stored):
        return None
    cells = pa.array(stored.array)  # given the Series, Arrow would have its index hashed
    if not _are_numbers(_without_gaps(cells[:HEAD])):
        return None
    if (values := _finite(cells)) is None:
        cells = _without_gaps(cells)
        if (values := _finite(cells)) is None:
            return None
    written = pd.Series(pd.arrays.ArrowExtensionArray(cells))
    if not table.format.decimal and _points_in_doubt(table, written):
        return None
    return pd.Series(np.asarray(values), stored.index, name=stored.name, copy=False)


def _without_gaps(cells: pa.Array) -> pa.Array:
    return pc.if_else(pc.is_in(cells, pa.array(USUAL_GAPS, cells.type)), None, cells)


def _are_numbers(cells: pa.Array) -> bool:
    """Asked of the first few, so that a column of words fails at once."""
    with contextlib.suppress(pa.ArrowInvalid):
        cells.cast(pa.float64())
        return True
    return False


def _finite(cells: pa.Array) -> "pa.Array | None":
    try:
        values = cells.cast(pa.float64())
    except pa.ArrowInvalid:
        return None
    return values if pc.all(pc.is_finite(values)).as_py() else None


def _number_cells(cells: Cells, missing: Sequence[str]) -> Cells:
    """With truth values as 1 and 0, and NaN where a number is missing."""
    cells = cells.str.replace("\N{MINUS SIGN}", "-")
    lower = cells.str.lower()
    cells = cells.mask(lower == "true", "1").mask(lower == "false", "0")
    return cells.mask(lower.isin(NOT_AVAILABLE) | is_one_of(cells, missing))


def _parse_numbers(
    table: TableFile, column: Cells, missing: Sequence[str], advice: str
) -> "pd.Series[float]":
    column = _number_cells(column, missing)
    written = cells = column.dropna()
    is_stored = pd.api.types.is_numeric_dtype(table.frame[column_key(str(column.name))])
    mark = "." if is_stored else _decimal_mark(table, cells)
    if not is_stored and cells.str.contains("[.,]").any():
        table.notations[str(column.name)] = mark
    if mark == ",":
        cells = _swap_marks(cells)
    if not (valid := cells.str.fullmatch(NUMBER)).all():
        grouped = cells.str.fullmatch(GROUPED)
        if len(stray := written[~valid & ~grouped]):
            raise InputError(
                f"Column '{column.name}' holds numbers, but has {some_cells(stray)}. Write a plain "
                f"number there, or {advice}"
            )
        cells = cells.mask(grouped, cells.str.replace(r"[^-0-9.]", "", regex=True))
    values = np.full(len(column), np.nan)
    values[column.notna()] = cells.astype(float)
    return pd.Series(values)


def _decimal_mark(table: TableFile, cells: Cells) -> str:
    """The mark, where the file leaves no doubt: 1,234 alone could be either number."""
    if table.format.decimal:
        # So that a file with 2.107 for a fraction in one column and 316,1 in another can be read.
        marked = cells[cells.str.contains("[.,]")]
        in_doubt = marked.str.contains(".", regex=False) | marked.str.fullmatch(GROUPED)
        return table.format.decimal if in_doubt.any() else ","
    if len(doubtful := cells[cells.str.fullmatch(WITH_COMMA)]):
        commas_may_group, reason = doubtful.str.fullmatch(GROUPED).all(), ""
        if commas_may_group != _points_may_group(cells):
            return "." if commas_may_group else ","
    elif reason := _points_in_doubt(table, cells):
        doubtful = cells[cells.str.contains(".", regex=False)]
    else:
        return "."
    raise InputError(
        f"Column '{cells.name}' has {some_cells(doubtful.iloc[:1])}, which can be read in two ways"
        f'{reason}. Give the file\'s decimal mark, as `decimal: ","` or `decimal: "."`.'
    )


def _points_may_group(cells: Cells) -> bool:
    points = cells[cells.str.contains(".", regex=False, na=False)]
    return bool(_swap_marks(points).str.fullmatch(GROUPED).all())


def _points_in_doubt(table: TableFile, cells: Cells) -> str:
    """Why 2.107 may be two thousand in this column, if it may."""
    has_points = (part.str.contains(".", regex=False).any() for part in (cells.iloc[:HEAD], cells))
    if not (_points_may_group(cells.iloc[:HEAD]) and any(has_points) and _points_may_group(cells)):
        return ""
    if table.format.delimiter == ";":
        return ", as files with semicolons often write a thousand as 1.000"
    for frame in (table.frame, table.unread):
        for key, other in () if frame is None else frame.items():
            if pd.api.types.is_string_dtype(other):
                commas = other[other.str.contains(",", regex=False, na=False)].str.strip()
                sure = commas[~commas.str.fullmatch(GROUPED)]
                if len(sure) and _swap_marks(sure).str.fullmatch(f"(?:{NUMBER}|{GROUPED})").all():
                    return f", as column '{key}' has {some_cells(sure.iloc[:1])}"
    return ""


def _swap_marks(cells: Cells) -> Cells:
    return cells.str.replace(".", "\0").str.replace(",", ".").str.replace("\0", ",")
