import datetime
import zipfile

import pandas as pd
import pytest

from dgbench.datasets.own_data import FeatureTable
from dgbench.harness.core import InputError
from dgbench.harness.data.loading import fingerprint
from dgbench.harness.starter.datasets import survey

HEADER = ["Dose", "seen", "code", "label", "domain"]
ROWS = [
    [1.234, datetime.date(2021, 2, 1), "NA", 1, 2020],
    ["", datetime.datetime(2021, 3, 4, 12), "b", 0, 2020],
    [1200, datetime.date(2021, 5, 6), "b", 1, 2021],
]
TABLE, NOTES = [HEADER, *ROWS], [["label"], ["1 means ill"]]


def cell(value):
    if isinstance(value, datetime.date):
        content = f'office:value-type="date" office:date-value="{value.isoformat()}">'
    elif isinstance(value, str):
        content = f'office:value-type="string"><text:p>{value}</text:p>' if value else ">"
    else:
        content = f'office:value-type="float" office:value="{value}">'
    return f"<table:table-cell {content}</table:table-cell>"


@pytest.fixture
def book(tmp_path):
    def save(**sheets):
        content = ""
        for name, rows in sheets.items():
            lines = (f"<table:table-row>{''.join(map(cell, r))}</table:table-row>" for r in rows)
            content += f'<table:table table:name="{name}">{"".join(lines)}</table:table>'
        with zipfile.ZipFile(tmp_path / "t.ods", "w") as archive:
            archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
            archive.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
            archive.writestr("content.xml", f"<office:spreadsheet>{content}</office:spreadsheet>")
        return tmp_path / "t.ods"

    return save


@pytest.mark.parametrize(
    "sheets",
    [
        {"data": TABLE},
        {"notes": NOTES, "empty": [], "data": TABLE},
        {
            "data": [
                ["Trial 4"],
                [""],
                *(["", *row] for row in TABLE[:2]),
                [""],
                *(["", *row] for row in TABLE[2:]),
            ]
        },
    ],
    ids=["plain", "beside notes", "under a title"],
)
def test_a_workbook_gives_what_its_csv_gives(sheets, book, tmp_path):
    pd.DataFrame(ROWS, columns=HEADER).to_csv(tmp_path / "t.csv", index=False)
    path = book(**sheets)
    assert fingerprint(FeatureTable(path=path)) == fingerprint(
        FeatureTable(path=tmp_path / "t.csv")
    )
    assert FeatureTable(path=path, decimal=",").load(0).inputs.frame["dose"][0] == 1.234
    assert survey([path], "label", "domain").settings == {"name": "table", "path": path}


def test_sheets_that_are_alike_are_chosen_or_are_the_domains(book):
    path = book(raw=TABLE, clean=TABLE[:3])
    with pytest.raises(InputError, match=r"raw; clean.*`sheet`"):
        FeatureTable(path=path).load(0)
    assert len(FeatureTable(path=path, sheet="clean").load(0).table) == 2
    with pytest.raises(InputError, match="Did you mean 'clean'"):
        FeatureTable(path=path, sheet="claen").load(0)
    table = FeatureTable(path=path, domain_column="sheet").load(0).table
    assert table["domain"].tolist() == ["raw"] * 3 + ["clean"] * 2


def test_a_bad_cell_is_named_by_its_sheet_and_row(book):
    with pytest.raises(InputError, match=r"'low' .*sheet data, row 6"):
        FeatureTable(path=book(data=[["Title"], *TABLE, ["low", *ROWS[0][1:]]])).load(0)
