"""What surrounds the data in files that people have worked on, and what libraries misread."""

import io
import sys
import warnings
import zipfile
from datetime import datetime

import numpy as np
import openpyxl
import pandas as pd
import pytest
from astropy.io import fits
from astropy.table import Table

import riskdiff
from riskdiff import InputError
from riskdiff.cli import main
from riskdiff.columns import cells
from riskdiff.data.table import TableData
from riskdiff.tables.reader import read_table

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

RNG = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {
        "x": RNG.normal(50, 15, 24).round(1),
        "n": RNG.integers(0, 90, 24),
        "site": np.repeat(["north", "south", "east"], 8),
    }
)
NUMBERS = TABLE[["x", "n"]]


def text_file(folder, text):
    (folder / "t.csv").write_text(text, encoding="utf-8")
    return folder / "t.csv"


def sheet_file(folder, rows, merged=(), formats=None):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(list(row))
    for block in merged:
        book.active.merge_cells(block)
    for column, form in (formats or {}).items():
        for cell in book.active[column]:
            cell.number_format = form
    book.save(folder / "t.xlsx")
    return folder / "t.xlsx"


def assert_is_the_table(frame):
    assert list(frame["site"]) == list(TABLE.site)
    for name in NUMBERS:
        assert list(cells.numbers(frame[name])) == list(TABLE[name])


@pytest.mark.parametrize("form", ["xlsx", "csv", "German"])
@pytest.mark.parametrize(
    "rows",
    [
        {"Average": NUMBERS.mean(), "SD": NUMBERS.std()},
        {"Mean": NUMBERS.mean().round(1), "Other": NUMBERS.sum().round(1)},
        {"Mittelwert": NUMBERS.mean().round(3)},
        {"Min": NUMBERS.min(), "Max": NUMBERS.max(), "CV": NUMBERS.std() / NUMBERS.mean()},
        {"n": NUMBERS.count()},
        {None: NUMBERS.mean()},
    ],
    ids=lambda rows: str(next(iter(rows))),
)
def test_last_rows_of_statistics_are_skipped_and_named(tmp_path, form, rows):
    summary = pd.DataFrame(list(rows.values())).assign(site=list(rows))
    whole, path = pd.concat([TABLE, summary]), tmp_path / f"t.{form}"
    if form == "xlsx":
        whole.to_excel(path, index=False)
    else:
        whole.to_csv(path, index=False, **{"sep": ";", "decimal": ","} if form == "German" else {})
    with pytest.warns(UserWarning, match=f"26 and all below.*{next(iter(rows)) or ''}"):
        assert_is_the_table(read_table(path))


def test_last_rows_that_are_data_stay(tmp_path):
    for last in ("50.1,40,Max", "50.1,40,SD", f"{TABLE.x.mean():.0f},{TABLE.n.mean():.0f},west"):
        assert len(read_table(text_file(tmp_path, TABLE.to_csv(index=False) + last))) == 25
    rated = TABLE.assign(site=["Average", "Good"] * 12).to_csv(index=False)
    assert len(read_table(text_file(tmp_path, f"{rated}{TABLE.x.max()},,Average"))) == 25
    with pytest.warns(UserWarning, match=r"line 26 \('Weighted mean'\) is kept"):
        read_table(text_file(tmp_path, TABLE.to_csv(index=False) + "1,2,Weighted mean"))


@pytest.mark.parametrize("rule", ["---,---,---", "-----,,=====", 30 * "-", "____,____,____"])
@pytest.mark.parametrize("place", [0, 1, 2, 9, 25])
def test_a_row_of_dashes_is_skipped_anywhere(tmp_path, rule, place):
    lines = TABLE.to_csv(index=False).splitlines()
    lines.insert(place, rule)
    assert_is_the_table(read_table(text_file(tmp_path, "\n".join(lines))))


def test_a_row_of_dashes_keeps_the_row_above_it(tmp_path):
    text = "site,kind,x\nnorth,a,1.5\n---,---,---\nsouth,b,2\n-,-,-\neast,a,3\n"
    assert list(read_table(text_file(tmp_path, text))["site"]) == ["north", "south", "", "east"]


def test_spaces_that_do_not_break_or_have_no_width(tmp_path):
    table = TABLE.assign(
        site=["New York", "New\u00a0York", "\u200bRome\u00a0"] * 8,
        day=[f"{day}\u00a0Jan\u00a02024" for day in range(1, 25)],
        n=["<\u00a05", "1\u202f200", "2 300", "7\u200b"] * 6,
        err=0.5,
    )
    table.columns = ["body\u00a0mass", "n\u200b", "site", "day", "body mass\u00a0err"]
    data = TableData(text_file(tmp_path, table.to_csv(index=False)))
    read = data.codec.read(data.frame)
    assert [c.kind for c in data.schema.columns] == ["real", "integer", "category", "date"]
    assert len(data.codec.coders["site"].levels) == 2
    assert list(read["n"][0][:4]) == pytest.approx([5, 1200, 2300, 7])
    assert (read[data.codec.attribute("body mass")][1] == 0.5).all()


def test_merged_cells_fill_their_blocks(tmp_path):
    top = [["Survey"], ["site", "before", None, "after"], [None, "x", "n", "x", "n"]]
    rows = [[site, x, n, x, n] for x, n, site in TABLE.itertuples(index=False)]
    blocks = ["A1:E1", "A2:A3", "B2:C2", "D2:E2", "A4:A11", "A12:A19", "A20:A27", "D4:E5"]
    frame = read_table(sheet_file(tmp_path, [*top, *rows], blocks))
    assert list(frame) == ["site", "before x", "before n", "after x", "after n"]
    assert_is_the_table(frame.rename(columns={"before x": "x", "before n": "n"}))
    assert (frame.iloc[:2, 3:] == TABLE.x[0]).all(axis=None)


def test_a_sheet_with_names_and_no_rows(tmp_path):
    with pytest.raises(InputError, match="no rows"):
        read_table(sheet_file(tmp_path, [["x", "n"]]))


def test_rows_that_are_merged_whole_count_once(tmp_path):
    rows = [["x", "n"], [], [1.5, 2], [], [3.5, 4], [5.5, 6]]
    frame = read_table(sheet_file(tmp_path, rows, ["A1:A2", "B1:B2", "A3:A4", "B3:B4"]))
    assert frame.to_dict("list") == {"x": [1.5, 3.5, 5.5], "n": [2, 4, 6]}


def test_merged_cells_of_opendocument_get_a_warning(tmp_path):
    cell = '<table:table-cell office:value-type="string" office:string-value="{}" {}/>'.format
    rows = [
        cell("a", "") + cell("b", ""),
        cell("c", 'table:number-rows-spanned="2"') + cell("d", ""),
    ]
    rows.append("<table:covered-table-cell/>" + cell("e", ""))
    body = "".join(f"<table:table-row>{row}</table:table-row>" for row in rows)
    with zipfile.ZipFile(tmp_path / "t.ods", "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        archive.writestr("content.xml", f'<table:table table:name="S">{body}</table:table>')
    with pytest.warns(UserWarning, match="merged over rows"):
        assert list(read_table(tmp_path / "t.ods")["a"]) == ["c", ""]


@pytest.mark.parametrize(
    ("formats", "expected"),
    [({"C": "0%"}, 0.05 * TABLE.x), ({"B": "0%", "C": "0.0%"}, 0.05), ({"C": '0.00"%"'}, 0.05)],
)
def test_an_error_that_a_sheet_shows_in_percent_is_relative(tmp_path, formats, expected):
    rows = [[None, "x", "x_err"], *([None, x, 0.05] for x in TABLE.x)]
    with warnings.catch_warnings(action="ignore"):
        data = TableData(sheet_file(tmp_path, rows, formats=formats))
    np.testing.assert_allclose(data.codec.read(data.frame)["x"][1], expected)


def test_a_date_that_has_lost_its_format_among_others(tmp_path):
    rows = [["x", "day"], [1, datetime(2024, 1, 30)], [2, 45322], [3, 45322.5], [4, None]]
    days = read_table(sheet_file(tmp_path, rows))["day"]
    assert list(days[:3]) == list(
        pd.to_datetime(["2024-01-30 00:00", "2024-01-31 00:00", "2024-01-31 12:00"])
    )


@pytest.mark.parametrize("from_file", [False, True])
def test_serial_dates_are_named_and_can_be_stated(tmp_path, from_file):
    table = TABLE.assign(admitted=45292 + 3 * np.arange(24), x=TABLE.x.mask(TABLE.n < 20))
    table = text_file(tmp_path, table.to_csv(index=False)) if from_file else table
    with pytest.warns(UserWarning, match="from 2024-01-01 to 2024-03-10.*date_format: excel"):
        riskdiff.fit(table, dry_run=True)
    (tmp_path / "s.yaml").write_text("columns: {admitted: {date_format: excel}}")
    xd = ["method=xd", "method.max_components=1", "method.iterations=2"]
    model = riskdiff.fit(table, schema=tmp_path / "s.yaml", overrides=xd)
    rows = model.sample(9, given={"admitted": ("2024-02-01", "2024-02-10")})
    assert rows.admitted.astype(int).between(45323, 45332).all()
    assert list(model.denoise(table).admitted.astype(int)[:2]) == [45292, 45295]


def test_a_folder_of_partitioned_parquet(tmp_path):
    table = TABLE.assign(code=["007", "a/b", None] * 8, year=[2020, 2021] * 12)
    table.to_parquet(folder := tmp_path / "rows", partition_cols=["code", "year"])
    for mark in ("_SUCCESS", ".part.parquet.crc", "README.md"):
        (folder / mark).write_text("")
    (folder / "code=z").mkdir()
    pd.DataFrame({"x": [999], "late": [True]}).to_parquet(folder / "code=z/000000_0")
    frame = read_table(folder).sort_values(["x", "n"], ignore_index=True)
    expected = table.fillna("").sort_values(["x", "n"], ignore_index=True).astype({"year": str})
    pd.testing.assert_frame_equal(frame[list(table)][:-1], expected, check_dtype=False)
    assert frame.iloc[-1][["x", "late", "code"]].tolist() == [999, True, "z"]
    (folder / "_delta_log").mkdir()
    with pytest.raises(InputError, match="Delta"):
        read_table(folder)
    with pytest.raises(InputError, match="folder without Parquet"):
        read_table(folder / "_delta_log")


def test_fits_nulls_are_found_before_scaling(tmp_path):
    stored = {"scaled": [-32768, 4, -32767], "unsigned": [-32768, 32767, 0], "halved": [9, 18, 2]}
    columns = [fits.Column(n, "I", null=v[0], array=np.int16(v)) for n, v in stored.items()]
    columns.append(fits.Column("ok", "L", array=[True, True, False]))
    fits.BinTableHDU.from_columns(columns).writeto(path := tmp_path / "t.fits")
    for key, value in {"TSCAL1": 0.5, "TZERO1": 1, "TZERO2": 32768, "TSCAL3": 0.5}.items():
        fits.setval(path, key, value=value, ext=1)
    path.write_bytes(path.read_bytes().replace(b"\x00\x09T", b"\x00\x09\x00"))
    frame = read_table(path)
    expected = [[np.nan, 3, -16382.5], [np.nan, 65535, 32768], [np.nan, 9, 1]]
    np.testing.assert_array_equal([cells.numbers(frame[name]) for name in stored], expected)
    assert cells.labels(frame["ok"]).fillna("").tolist() == ["", "True", "False"]


def test_the_unsigned_nulls_that_astropy_writes_and_those_of_vectors(tmp_path):
    column = np.ma.array([1, 2, 65535], mask=[0, 1, 0], dtype="u2", fill_value=999)
    Table({"n": column, "v": np.eye(3, 2, dtype="i2")}).write(tmp_path / "t.fits")
    fits.setval(tmp_path / "t.fits", "TNULL2", value=1, ext=1)
    frame = read_table(tmp_path / "t.fits")
    assert list(frame["n"]) == ["1", "", "65535"] and list(frame["v_2"]) == ["0", "", "0"]


@pytest.mark.filterwarnings("ignore:Values with an empty error")
def test_limits_and_nulls_of_a_machine_readable_table(tmp_path):
    rule = 80 * "-"
    rows = [
        f"{'<  >'[i % 4]}{x:5.1f} 0.5{-9.9 if i == 1 else x:7.2f}" for i, x in enumerate(TABLE.x)
    ]
    path = text_file(
        tmp_path,
        f"Title: Fluxes\n{80 * '='}\nByte-by-byte Description of file: t.txt\n{rule}\n"
        f"   Bytes Format Units Label Explanations\n{rule}\n"
        "       1  A1    ---  l_S    Limit flag on S\n"
        "   2-  6  F5.1  mJy    S    Flux\n"
        "   8- 10  F3.1  mJy  e_S    Uncertainty in S\n"
        "  11- 17  F7.2  mag    V    ?=-9.9 Magnitude\n"
        "  18- 24  F7.2  mag    B    *[0/99]?=-9.90 Magnitude\n"
        f"{rule}\n" + "\n".join(row + row[-7:] for row in rows) + "\n\n",
    )
    data = TableData(path)
    read = data.codec.read(data.frame)
    assert list(read) == ["S", "V", "B"] and list(read.details["S"].side) == [1, 0, 0, -1] * 6
    assert [list(np.flatnonzero(np.isnan(read[name][0]))) for name in "VB"] == [[1], [1]]


@pytest.mark.parametrize("version", [114, 117, 118])
def test_stata_text_in_a_code_page(tmp_path, version):
    table = pd.DataFrame({"town": "QQQQ", "kind": pd.Categorical(["QQQQ", "b"])})
    table.to_stata(path := tmp_path / "t.dta", version=version, write_index=False)
    path.write_bytes(path.read_bytes().replace(b"QQQQ", "Омск".encode("cp1251")))
    assert list(read_table(path, encoding="cp1251").iloc[0]) == ["Омск", "Омск"]
    with pytest.warns(UserWarning, match="Latin-1.*--encoding"):
        read_table(path)


def test_a_name_that_the_terminal_cannot_show(tmp_path, monkeypatch):
    path = text_file(tmp_path, TABLE.rename(columns={"x": "Δx"}).to_csv(index=False))
    monkeypatch.setattr(sys, "stdout", screen := io.TextIOWrapper(io.BytesIO(), "cp1252"))
    assert main(["fit", str(path), "--dry-run"]) == 0
    screen.flush()
    assert rb"\u0394x" in screen.buffer.getvalue()
