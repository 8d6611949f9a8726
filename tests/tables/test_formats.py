import sys
import zipfile
from datetime import datetime

import numpy as np
import openpyxl
import pandas as pd
import pyreadstat
import pytest
from astropy.io import fits
from astropy.table import Table

from riskdiff import InputError
from riskdiff.columns import cells
from riskdiff.columns.recognition import infer_schema
from riskdiff.tables.formats import excel
from riskdiff.tables.reader import read_table
from riskdiff.tables.writer import write_table

TABLE = pd.DataFrame(
    {
        "site": ["North", "East side", "North", None],
        "mass": [5.1, np.nan, -0.25, 1250.5],
        "n": [3, 4, 1200, 0],
    }
)


def astropy_table():
    return Table.from_pandas(TABLE.fillna({"site": ""}).astype({"mass": "float32", "n": "int16"}))


SAVE = {
    "t.xlsx": lambda path: TABLE.to_excel(path, index=False, engine="openpyxl"),
    "t.xls": lambda path: TABLE.to_csv(path, index=False, sep="\t"),
    "t.dta": lambda path: TABLE.astype({"mass": "float32"}).to_stata(path, write_index=False),
    "t.dta.xz": lambda path: TABLE.to_stata(path, write_index=False),
    "t.sav": lambda path: pyreadstat.write_sav(TABLE, path),
    "t.xpt": lambda path: pyreadstat.write_xport(TABLE, path),
    "t.fits": lambda path: astropy_table().write(path),
    "t.fits.gz": lambda path: astropy_table().write(path),
    "t.xml": lambda path: astropy_table().write(path, format="votable"),
    "t.ecsv": lambda path: astropy_table().write(path),
    "t.tbl": lambda path: astropy_table().write(path, format="ipac"),
    "t.csv.zst": lambda path: write_table([TABLE], path),
}


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


@pytest.mark.parametrize("name", SAVE)
def test_each_format_gives_the_same_values(tmp_path, name):
    SAVE[name](tmp_path / name)
    frame = read_table(tmp_path / name)
    assert list(frame["site"]) == ["North", "East side", "North", ""]
    np.testing.assert_array_equal(cells.numbers(frame["mass"]), TABLE["mass"])
    np.testing.assert_array_equal(cells.numbers(frame["n"]), TABLE["n"])
    assert [column.kind for column in infer_schema(frame).columns] == [
        "category",
        "real",
        "integer",
    ]


@pytest.mark.parametrize("name", ["t.xlsx", "t.dta", "t.sav", "t.fits", "t.csv.zst"])
def test_a_truncated_file_gets_a_message(tmp_path, name):
    SAVE[name](path := tmp_path / name)
    path.write_bytes(path.read_bytes()[:40])
    with pytest.raises(InputError, match=f"Cannot read .*{name}"):
        read_table(path)


@pytest.mark.parametrize(
    ("name", "library", "extra"), [("t.fits", "astropy", "astro"), ("t.sav", "pyreadstat", "stats")]
)
def test_a_missing_library_names_its_extra(tmp_path, monkeypatch, name, library, extra):
    SAVE[name](tmp_path / name)
    monkeypatch.setitem(sys.modules, library, None)
    with pytest.raises(InputError, match=f"`{extra}` extra"):
        read_table(tmp_path / name)


def test_an_archive_holds_one_table(tmp_path):
    SAVE["t.dta"](tmp_path / "t.dta")
    with zipfile.ZipFile(tmp_path / "Archive.zip", "w") as archive:
        archive.write(tmp_path / "t.dta", "study/t.dta")
        archive.writestr("__MACOSX/study/._t.dta", "")
    assert read_table(tmp_path / "Archive.zip").equals(read_table(tmp_path / "t.dta"))
    with zipfile.ZipFile(tmp_path / "Archive.zip", "a") as archive:
        archive.writestr("notes.txt", "")
    with pytest.raises(InputError, match="holds 2 files"):
        read_table(tmp_path / "Archive.zip")


def test_a_sheet_with_titles_dates_and_notes(tmp_path):
    rows = [[None, f"00{i % 3}", i + 0.125, datetime(2024, 1, i + 1)] for i in range(12)]
    rows[1][2:] = "0,5", "n/a"
    top = [[], [None, "Visits"], [None, "Exported", "today"], [None, "code", "dose", "day"]]
    path = workbook(tmp_path / "t.xlsx", notes=[["Read me"]], data=[*top, *rows, [None, "Source"]])
    with pytest.warns(UserWarning, match="row 17 .'Source'. and all below it are skipped"):
        frame = read_table(path)
    assert list(frame["code"][:2]) == ["000", "001"]
    assert list(cells.numbers(frame["dose"])[:3]) == [0.125, 0.5, 2.125]
    assert frame["day"].isna().sum() == 1 and frame["day"].max() == datetime(2024, 1, 12)
    with pytest.raises(InputError, match=r"t.xlsx, sheet 'data', row 5, column 'day'"):
        cells.numbers(frame["day"])


def test_sheets_are_chosen_by_name_or_number(tmp_path):
    sheets = {name: [["x", name], [1, 2], [3, 4]] for name in ("first", "second")}
    path = workbook(tmp_path / "t.xlsx", **sheets)
    with pytest.warns(UserWarning, match=r"2 'second'. Reading 1 'first'.*--sheet"):
        assert "first" in read_table(path)
    assert "second" in read_table(path, sheet=2) and "second" in read_table(path, sheet="Second")
    assert read_table(path, sheet=1, no_header=True, header_line=2)["column2"].tolist() == [2, 4]
    with pytest.raises(InputError, match=r"no sheet 'third'. It has 1 'first', 2 'second'"):
        read_table(path, sheet="third")


def test_labels_are_levels_and_missing_codes_are_gaps(tmp_path):
    coded = pd.DataFrame({"sex": [1.0, 2, 9, 1, 2], "age": [31.0, 45, 999, 90, 52]})
    labels = {"sex": {1: "male", 2: "female", 9: "refused"}, "age": {90: "90 or older"}}
    gaps = {"sex": [9], "age": [{"lo": 900, "hi": 999}]}
    pyreadstat.write_sav(
        coded, tmp_path / "t.sav", variable_value_labels=labels, missing_ranges=gaps
    )
    tagged = coded.astype(object).replace({9: "a", 999: "b"})
    labels["sex"]["a"] = labels["sex"].pop(9)
    pyreadstat.write_dta(
        tagged,
        tmp_path / "t.dta",
        variable_value_labels=labels,
        missing_user_values={"sex": ["a"], "age": ["b"]},
    )
    for name in ("t.sav", "t.dta"):
        with pytest.warns(UserWarning, match=r"90 \(90 or older\) in 'age'"):
            frame = read_table(tmp_path / name)
        assert list(frame["sex"].cat.categories) == ["male", "female"]
        assert list(frame["sex"].cat.codes) == [0, 1, -1, 0, 1]
        np.testing.assert_array_equal(cells.numbers(frame["age"]), [31, 45, np.nan, 90, 52])


def test_stata_dates_and_long_text(tmp_path):
    table = pd.DataFrame({"month": pd.to_datetime(["1958-03-01", "2024-01-01"]), "s": ["a", "b"]})
    options = {"convert_dates": {"month": "tm"}, "version": 118, "convert_strl": ["s"]}
    table.to_stata(tmp_path / "t.dta", write_index=False, **options)
    assert read_table(tmp_path / "t.dta").to_dict("list") == table.to_dict("list")


def test_nulls_vectors_and_long_ids_in_fits(tmp_path):
    ids = np.ma.array([2**62 + 1, 0], mask=[False, True])
    Table({"id": ids, "mag": np.eye(2), "spectrum": np.zeros((2, 100))}).write(tmp_path / "t.fits")
    with pytest.warns(UserWarning, match="columns of arrays: 'spectrum'"):
        frame = read_table(tmp_path / "t.fits")
    assert frame.to_dict("list") == {"id": [str(2**62 + 1), ""], "mag_1": [1, 0], "mag_2": [0, 1]}

    column = fits.Column("n", "I4", null="*", array=[7777, 8888, 5])
    fits.TableHDU.from_columns([column]).writeto(path := tmp_path / "ascii.fits")
    path.write_bytes(path.read_bytes().replace(b"7777", b"   *").replace(b"8888", b"    "))
    assert list(read_table(path)["n"]) == ["", "", "5"]


def test_a_votable_that_links_to_its_rows_is_not_followed(tmp_path):
    astropy_table().write(tmp_path / "rows.fits")
    (tmp_path / "t.vot").write_text(
        '<VOTABLE><RESOURCE><TABLE><FIELD name="n" datatype="int"/><DATA><FITS>'
        f'<STREAM href="{(tmp_path / "rows.fits").as_uri()}"/>'
        "</FITS></DATA></TABLE></RESOURCE></VOTABLE>"
    )
    with pytest.raises(InputError, match="links to its rows"):
        read_table(tmp_path / "t.vot")


AWKWARD = pd.DataFrame(
    {
        "=name": ["#1", "=1+1", "{=A1}", "https://example.org", "007", 'a, "b"'],
        "account": 10**18 + np.arange(6),
        "x": [0.1, np.nan, 1e-300, 3, 4, 5],
        "ok": True,
        "day": pd.Timestamp("1958-03-25"),
        "at": pd.Timestamp("2024-07-01 10:00+05:30"),
    }
)


def test_text_stays_text_in_a_workbook(tmp_path):
    write_table([AWKWARD, AWKWARD], tmp_path / "o.xlsx")
    sheet = openpyxl.load_workbook(tmp_path / "o.xlsx").active
    assert [cell.value for cell in sheet["A"]] == ["=name", *2 * list(AWKWARD["=name"])]
    assert all(cell.data_type == "s" and not cell.hyperlink for cell in sheet["A"])
    row = [str(10**18 + 1), None, True, datetime(1958, 3, 25), "2024-07-01T10:00:00+05:30"]
    assert [cell.value for cell in sheet[3]][1:] == row


def test_astropy_reads_the_ecsv_that_is_written(tmp_path):
    write_table([AWKWARD, AWKWARD], tmp_path / "o.ecsv")
    frame = Table.read(tmp_path / "o.ecsv").to_pandas()
    assert len(frame) == 12
    pd.testing.assert_frame_equal(frame.iloc[:6, :4], AWKWARD.iloc[:, :4], check_dtype=False)


def test_what_cannot_be_written_is_refused(tmp_path, monkeypatch):
    for name in ("o.fits", "o.dta", "o.xls", "o.json.gz", "o.h5"):
        with pytest.raises(InputError, match="Cannot write"):
            write_table([TABLE], tmp_path / name)
    monkeypatch.setattr(excel, "MAX_ROWS", 8)
    with pytest.raises(InputError, match="holds 7 rows"):
        write_table([TABLE, TABLE], tmp_path / "o.xlsx")
    assert not list(tmp_path.iterdir())


def test_a_cds_catalogue_is_read_by_its_read_me(tmp_path):
    rule = 80 * "-"
    (tmp_path / "ReadMe").write_text(
        f"Byte-by-byte Description of file: table1.dat\n{rule}\n"
        f"   Bytes Format Units   Label     Explanations\n{rule}\n"
        "   1-  6  A6    ---     Name      Name\n"
        f"   7- 11  F5.2  mag     Vmag      ? Magnitude\n{rule}\n"
    )
    (tmp_path / "table1.dat").write_text("HD 12311.25\nHD 7\n")
    frame = read_table(tmp_path / "table1.dat")
    assert list(frame["Name"]) == ["HD 123", "HD 7"]
    np.testing.assert_array_equal(frame["Vmag"], [11.25, np.nan])


@pytest.mark.parametrize(("name", "delimiter"), [("o.csv", ","), ("o.tsv", "\t")])
def test_text_is_written_as_pandas_writes_it(tmp_path, name, delimiter):
    rng, edges = np.random.default_rng(0), [0, -0.0, np.nan, np.inf, 1e-4, 1e9, 1e16, 5e-324]
    sizes = np.r_[edges, rng.normal(size=592) * 10.0 ** rng.integers(-12, 20, 592)]
    words = ["a,b", 'say "so"', "two\nlines", "a\tb", " é", "", None, 2.5]
    table = AWKWARD.sample(600, replace=True, random_state=0).assign(
        size=sizes,
        rounded=sizes.round(2),
        single=sizes.astype("float32"),
        whole=rng.integers(-(10**18), 10**18, 600),
        nullable=pd.array([1.0, None, 0.1] * 200, dtype="Float64"),
        word=words * 75,
        level=pd.Categorical([1, 3, 5] * 200),
        time=pd.date_range("2020-01-01", periods=600, freq="1500ms"),
        day=pd.date_range("2020-01-01", periods=600),
        span=pd.to_timedelta(np.arange(600), "h"),
    )
    for frame in (table, table[["size"]], table[["word"]], table.head(0)):
        write_table([frame], tmp_path / name)
        assert (tmp_path / name).read_bytes().decode() == frame.to_csv(sep=delimiter, index=False)
