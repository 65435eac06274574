import bz2
import csv
import gzip
import io
import json
import lzma
import zipfile

import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dgbench.harness.core import InputError
from dgbench.harness.readers.tables import columns
from dgbench.harness.readers.tables.files import read_table
from dgbench.harness.readers.tables.format import TableFormat

CLEAN = "dose,label,domain\n1.5,ill,NA\n,well,007\n-2,ill,1.0\n1200,well,Zürich\n"
NAMES = ["dose", "label", "domain"]


def read(folder, content, required=NAMES, name="t.csv", **settings):
    path = folder / name
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_table(path, TableFormat(**settings), required)


def assert_clean(table):
    assert columns.numbers(table, "dose").fillna(99).tolist() == [1.5, 99, -2, 1200]
    assert columns.names(table, "label").tolist() == ["ill", "well", "ill", "well"]
    assert columns.names(table, "domain").tolist() == ["NA", "007", "1.0", "Zürich"]


SEMICOLONS = CLEAN.replace(",", ";")
SAVED = {
    "clean": (CLEAN, {}),
    "byte-order mark": ("\ufeff" + CLEAN, {}),
    "crlf": (CLEAN.replace("\n", "\r\n"), {}),
    "empty rows": ("\n" + CLEAN.replace("\n", "\n\n,,\n"), {}),
    "header case": (CLEAN.replace("dose,label", " DOSE , Label"), {}),
    "wrapped heading": ('"Weight\n(kg)",' + CLEAN.replace("\n", "\n1,")[:-2], {}),
    "padding": (CLEAN.replace(",", " , "), {}),
    "semicolons": (SEMICOLONS, {}),
    "tabs": (CLEAN.replace(",", "\t"), {}),
    "question mark": (CLEAN.replace("\n,", "\n?,"), {}),
    "NA among numbers": (CLEAN.replace("\n,", "\nNA,"), {}),
    "declared missing": (CLEAN.replace("\n,", "\n-9.0,"), {"missing": [-9]}),
    "decimal comma": (SEMICOLONS.replace("1.5", "1,5").replace("1200", "1.200"), {}),
    "thousands": (CLEAN.replace("1200", '"1,200"'), {}),
    **{
        f"French Excel, {space!a}": (
            SEMICOLONS.replace("1200", f"1{space}200,000").replace("1.5", "1,5"),
            {},
        )
        for space in " \xa0\u202f"
    },
    "a delimiter beyond ASCII": (CLEAN.replace(",", "§"), {"delimiter": "§"}),
    "aligned by spaces": (
        " " + CLEAN.replace("\n,", '\n"",').replace(",", "   "),
        {"delimiter": " "},
    ),
    "title": ("Trial 4, all sites\nlabel means diagnosis\n\n" + CLEAN, {}),
    "Excel's hint": ("sep=;\n" + SEMICOLONS, {}),
    "trailing delimiters": (CLEAN.replace("\n", ",,\n"), {}),
    "joined files": (CLEAN.replace("-2", "dose,label,domain\n-2"), {}),
    "padded quotes": (CLEAN.replace(",ill", ', "ill"'), {}),
    "all quoted": ('"' + CLEAN.replace(",", '","').replace("\n", '"\n"')[:-1], {}),
    "one spare delimiter": (CLEAN.replace("007", "007,"), {}),
    "accent apart": (CLEAN.replace("ü", "u\u0308"), {}),
    "no header": (CLEAN.partition("\n")[2], {"columns": NAMES}),
    "header despite columns": (CLEAN, {"columns": NAMES}),
    "cp1252": (CLEAN.encode("cp1252"), {"encoding": "cp1252"}),
    "utf-16": (CLEAN.encode("utf-16"), {"encoding": "utf-16"}),
}


@pytest.mark.parametrize(("content", "settings"), SAVED.values(), ids=SAVED)
def test_a_file_as_people_save_it_gives_the_clean_result(tmp_path, content, settings):
    assert_clean(read(tmp_path, content, **settings))


@pytest.mark.parametrize("name", ["t.parquet", "t.jsonl", "t.ndjson"])
def test_typed_files_give_the_clean_result(tmp_path, name):
    frame = pd.DataFrame(
        {
            "Dose": [1.5, None, -2, 1200],
            "label": pd.Categorical(["ill", "well"] * 2),
            "domain": ["NA", "007", "1.0", "Zürich"],
        }
    )
    content = frame.to_parquet() if "parq" in name else frame.to_json(orient="records", lines=True)
    assert_clean(read(tmp_path, content, name=name))


@pytest.mark.parametrize(
    "orient", ["records", "columns", "index", "split", "table", "list", "lines"]
)
def test_json_in_each_form_that_pandas_writes(tmp_path, orient):
    frame = pd.read_csv(
        io.StringIO(CLEAN), keep_default_na=False, na_values="", dtype={"domain": str}
    )
    if orient == "list":
        content = json.dumps(frame.to_dict("list"))
    elif orient == "lines":
        content = frame.to_json(orient="records", lines=True)
    else:
        content = frame.to_json(orient=orient, indent=2)
    assert_clean(read(tmp_path, content, name="t.json"))


REFUSED = {
    "cp1252": (CLEAN.encode("cp1252"), "`encoding`"),
    "utf-16": (CLEAN.encode("utf-16"), "`encoding`"),
    "short row": (CLEAN + "3,ill\n", "line 6 has 2"),
    "long row": (CLEAN.replace("1.5", "1,5"), "line 2 has 4"),
    "twin headers": (CLEAN.replace("domain", "domain,Dose"), "2 columns named 'dose'"),
    "misspelt header": (CLEAN.replace("label", "lable"), "no column 'label'. Did you mean 'lable'"),
    "no header": (CLEAN.partition("\n")[2], "`columns`"),
    "open quote": (CLEAN.replace("-2", '"-2'), "line 4.*`quoted: false`"),
    "stray quotes": ('dose\tlabel\tdomain\n1\t"a\tx\n2\tb"\ty\n', "line 2.*`quoted: false`"),
    "no rows": ("dose,label,domain\n", "no rows"),
    "nothing": ("", "no rows"),
    "stray word": (CLEAN.replace("-2", "low"), r"'low' \(.*line 4\)"),
    "infinity": (CLEAN.replace("-2", "1e999"), "too large"),
    "comma in doubt": ('dose,label,domain\n"1,234",a,x\n5,b,y\n', "line 2.*`decimal"),
    "point in doubt": ("dose;label;domain\n1.234;a;x\n5;b;y\n", "line 2.*`decimal"),
    "point beside a comma": (
        "dose\tweight\tlabel\tdomain\n2.107\t316,1\ta\tx\n950\t20\tb\ty\n",
        r"'2.107' .*line 2.*column 'weight' has '316,1'.*`decimal",
    ),
    "both marks": (SEMICOLONS.replace("-2", "2,5"), "`decimal"),
    "no label": (CLEAN.replace("ill,NA", "?,NA"), "'label' is empty at .*line 2"),
}


@pytest.mark.parametrize(("content", "message"), REFUSED.values(), ids=REFUSED)
def test_a_doubtful_file_is_refused_with_its_cause(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        assert_clean(read(tmp_path, content))


@pytest.mark.parametrize(("decimal", "value"), [(",", 1.234), (".", 1234)])
def test_the_decimal_setting_settles_the_doubt(tmp_path, decimal, value):
    table = read(tmp_path, "dose;label\n1,234;a\n", ["dose"], decimal=decimal)
    assert columns.numbers(table, "dose").tolist() == [value]


def test_a_file_may_have_a_decimal_mark_for_each_column(tmp_path):
    content = "dose\tweight\tsum\tslip\n2.107\t316,1\t1,200\t1,200\n9\t20\t5\t1,5\n"
    table = read(tmp_path, content, ["dose", "weight", "sum", "slip"], decimal=".")
    found = [columns.numbers(table, name).tolist() for name in ("dose", "weight", "sum")]
    assert found == [[2.107, 9], [316.1, 20], [1200, 5]]
    with pytest.raises(InputError, match="'1,5'"):
        columns.numbers(table, "slip")


def test_a_point_is_a_fraction_where_nothing_says_otherwise(tmp_path):
    table = read(tmp_path, "dose\tnote\tsum\n2.107\tyes, 1,5\t1,200\n", ["dose"])
    assert columns.numbers(table, "dose").tolist() == [2.107]


def zipped(content, names=("t.csv", "__MACOSX/._t.csv")):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name in names:
            archive.writestr(name, content)
    return buffer.getvalue()


PACKERS = {
    "gz": gzip.compress,
    "bz2": bz2.compress,
    "xz": lzma.compress,
    "zst": lambda content: pa.compress(content, "zstd", asbytes=True),
    "zip": zipped,
}


@pytest.mark.parametrize("suffix", PACKERS)
def test_a_compressed_table_is_read_whole_or_refused(tmp_path, suffix):
    packed, name = PACKERS[suffix](CLEAN.encode()), f"t.csv.{suffix}"
    assert_clean(read(tmp_path, packed, name=name))
    for damaged in (packed[:-12], CLEAN):
        with pytest.raises(InputError, match=f"Cannot read .*{name}"):
            read(tmp_path, damaged, name=name)


def test_the_name_inside_tells_a_compressed_tables_form(tmp_path):
    frame = pd.read_csv(io.StringIO(CLEAN), dtype=str, keep_default_na=False)
    lines = frame.to_json(orient="records", lines=True).encode()
    assert_clean(read(tmp_path, gzip.compress(lines), name="t.jsonl.gz"))
    assert_clean(read(tmp_path, gzip.compress(frame.to_parquet()), name="t.parquet.gz"))
    assert_clean(read(tmp_path, zipped(lines, ["inner.jsonl"]), name="t.zip"))
    with pytest.raises(InputError, match="holds 2 files"):
        read(tmp_path, zipped(lines, ["a.csv", "b.csv"]), name="t.zip")


def test_files_that_are_no_tables(tmp_path):
    for name, message in [("a.parquet", "not a whole Parquet"), ("a.xlsx", "not a whole workbook")]:
        with pytest.raises(InputError, match=message):
            read(tmp_path, CLEAN, name=name)
    for name, content, message in [
        ("a.jsonl", '{"dose": 1}\n\n[2]', "line 3 is not JSON"),
        ("a.json", '[\n{"dose": 1},\n]', "line [23] is not JSON"),
        ("a.json", '{"dose": [1], "label": [], "domain": []}', "differ in length"),
        ("a.json", '[[1, "ill", "x"]]', "row 1 has 3 .*`columns`"),
        ("a.json", " \n", "no rows"),
    ]:
        with pytest.raises(InputError, match=message):
            read(tmp_path, content, name=name)
    for path, message in [(tmp_path, "is a folder"), (tmp_path / "gone.csv", "no file")]:
        with pytest.raises(InputError, match=message):
            read_table(path, TableFormat(), NAMES)


def test_a_last_cell_may_be_empty_or_longer_than_a_block(tmp_path):
    table = read(tmp_path, f'a b\n1 \n2 "{"x" * 3_000_000}"\n "3" ', ["a", "b"], delimiter=" ")
    assert table.text("b").str.len().tolist() == [0, 3_000_000, 0]


def test_lines_are_counted_as_an_editor_does(tmp_path):
    table = read(tmp_path, 'Title\n\ntext,label\n"two\nlines",a\n\nlast,b\n', ["text", "label"])
    assert [origin.rpartition(" ")[2] for origin in table.frame.index] == ["4", "7"]


@pytest.mark.parametrize("spare", ["", ","], ids=["regular", "untidy"])
def test_lines_are_counted_through_a_file_of_many_blocks(tmp_path, spare):
    rows = "".join(f'"{"word " * 20}\r\nend",{row}\r\n' for row in range(12_000))
    table = read(tmp_path, f"text,dose\r\n{rows}\r\nlast,low{spare}", ["text", "dose"])
    assert set(table.text("text")) == {"word " * 20 + "\nend", "last"}
    with pytest.raises(InputError, match=r"'low' \(.*line 24003\)"):
        columns.numbers(table, "dose")


@given(
    st.lists(st.text("ab ,;\t\"'\né|", max_size=8), min_size=1, max_size=5),
    st.sampled_from(",;\t|"),
)
def test_any_text_survives(tmp_path_factory, texts, delimiter):
    buffer = io.StringIO()
    rows = [("text", "label"), *((text, "y") for text in texts)]
    csv.writer(buffer, delimiter=delimiter).writerows(rows)
    table = read(tmp_path_factory.mktemp("t"), buffer.getvalue(), rows[0], quoted=True)
    assert table.text("text").tolist() == [text.strip() for text in texts]


@given(st.lists(st.floats(-1e30, 1e30), min_size=1, max_size=5), st.sampled_from(".,"))
def test_any_number_survives(tmp_path_factory, values, mark):
    content = "x;y\n" + "".join(f"{value!r};a\n".replace(".", mark) for value in values)
    table = read(tmp_path_factory.mktemp("t"), content, ["x", "y"], decimal=mark)
    assert columns.numbers(table, "x").tolist() == values


def test_a_quoted_empty_cell_is_a_row_of_a_single_column(tmp_path):
    table = read(tmp_path, 'text\r\n"a\r\nb"\r\n""\r\n\r\nc\r\n\r\n', ["text"])
    assert table.text("text").tolist() == ["a\nb", "", "c"]


def test_half_an_emoji_is_an_unknown_character(tmp_path):
    row = json.dumps({"text": "😀 \\ud83d \ude00 cut \ud83d"})
    table = read(tmp_path, row, ["text"], "t.jsonl")
    assert table.text("text").tolist() == ["😀 \\ud83d \ufffd cut \ufffd"]
