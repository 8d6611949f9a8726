import gzip

import pandas as pd
import pytest

from riskdiff import InputError
from riskdiff.columns import cells
from riskdiff.columns import sizes as limits
from riskdiff.tables.reader import read_table
from riskdiff.tables.writer import write_table

CLEAN = "site,mass,count\nNorth,1250.5,3\nSüd,-0.25,4\nEast side,,1200\n"
SAVED_AS = {
    "clean": CLEAN,
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "quoted decimal commas": CLEAN.replace("1250.5", '"1250,5"').replace("-0.25", '"-0,25"'),
    "thousands": CLEAN.replace("1250.5", '"1,250.5"').replace("1200", '"1,200"'),
    "German thousands": "site;mass;count\nNorth;1.250,5;3\nSüd;-0,25;4\nEast side;;1.200\n",
    "spaces": CLEAN.replace(",", " , "),
    "comments": "# Exported, today\n#\n" + CLEAN + "# the end\n",
    "title": "Field results\n\n" + CLEAN,
    "padded title": "Field results,,\n,,\n" + CLEAN,
    "empty rows": CLEAN.replace("3\n", "3\n\n,,\n") + "\n\n",
    "trailing delimiters": CLEAN.replace("\n", ",\n"),
    "typeset minus": CLEAN.replace("-", "−"),
    "no last newline": CLEAN.rstrip(),
    **{f"gap as {gap}": CLEAN.replace(",,", f",{gap},") for gap in ("NA", "n/a", "?", "-", "NULL")},
}


@pytest.fixture
def saved(tmp_path):
    def save(text):
        (tmp_path / "t.csv").write_bytes(text.encode())
        return tmp_path / "t.csv"

    return save


@pytest.mark.parametrize("form", SAVED_AS)
def test_a_file_as_people_save_it_reads_like_the_clean_one(saved, form):
    frame = read_table(saved(SAVED_AS[form]))
    frame = frame[~cells.blank_rows(frame)]
    assert list(frame.columns) == ["site", "mass", "count"]
    assert list(frame["site"]) == ["North", "Süd", "East side"]
    assert list(cells.numbers(frame["count"])) == [3, 4, 1200]
    assert list(cells.numbers(frame["mass"])) == pytest.approx(
        [1250.5, -0.25, float("nan")], nan_ok=True
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("a,b\n", "no rows"),
        ("1.5,2\n2.5,3\n", "line 1 does not look like column names"),
        ("a,a\n1,2\n", "two columns are named 'a'"),
        ("a,b\n1,2\n3,4,5\n6,7\n8,9\n", "line 3 has 3 cells"),
        ('a,b\n1,2\n"3,4\n5,6\n', "line 3.*quotes"),
        ("a;b\n1,234;1\n2,500;2\n", "line 2, column 'a'.*--decimal"),
        ("a,b\nx,1\ny,2\nTotal,3\n", "line 4.*totals"),
    ],
)
def test_a_doubtful_file_is_refused_by_its_cause(saved, text, message):
    with pytest.raises(InputError, match=message):
        read_table(saved(text))


def test_options_settle_what_the_file_does_not(saved):
    path = saved("a;b\n1,234;1\n2,500;2\n")
    assert list(cells.numbers(read_table(path, decimal=",")["a"])) == [1.234, 2.5]
    assert list(cells.numbers(read_table(path, decimal=".")["a"])) == [1234, 2500]
    frame = read_table(saved("by,me\n0.5,1.5\n1,2\n"), header_line=2)
    assert frame.to_dict("list") == {"0.5": ["1"], "1.5": ["2"]}


def test_a_bad_cell_is_named_by_its_line_in_the_file(saved):
    frame = read_table(saved('# note\nname,x\n"two\nlines",1\n\nb,inf\n'))
    with pytest.raises(InputError, match=r"t.csv, line 6, column 'x': 'inf' is infinite"):
        cells.numbers(frame["x"])


def test_unreadable_files_get_an_error(tmp_path):
    (tmp_path / "latin.csv").write_bytes(CLEAN.encode("latin-1"))
    (tmp_path / "bad.parquet").write_text(CLEAN)
    for name, message in [("latin.csv", "UTF-8"), ("bad.parquet", "Cannot"), ("no.csv", "No such")]:
        with pytest.raises(InputError, match=message):
            read_table(tmp_path / name)


def test_a_gzipped_file_is_read(tmp_path, saved):
    (tmp_path / "t.csv.gz").write_bytes(gzip.compress(CLEAN.encode()))
    assert read_table(tmp_path / "t.csv.gz").equals(read_table(saved(CLEAN)))


def test_tables_past_the_limits_are_refused(saved, monkeypatch):
    names = ",".join(f"c{i}" for i in range(limits.MAX_COLUMNS + 1))
    with pytest.raises(InputError, match="2,001 columns"):
        read_table(saved(f"{names}\n{names}\n"))
    monkeypatch.setattr(limits, "MAX_ROWS", 2)
    with pytest.raises(InputError, match="has 3 rows"):
        read_table(saved(CLEAN))


@pytest.mark.parametrize("name", ["o.csv", "o.tsv", "o.csv.gz", "o.parquet"])
def test_parts_are_written_as_one_table(tmp_path, name):
    part = pd.DataFrame({"code": ["007", 'a,"b"'], "x": [0.5, 1e-7]})
    assert write_table([part, part], tmp_path / name) == 4
    frame = read_table(tmp_path / name)
    assert list(frame["code"]) == 2 * list(part["code"])
    assert list(cells.numbers(frame["x"])) == 2 * list(part["x"])


def test_a_failed_write_leaves_the_old_file_and_nothing_else(saved):
    def parts():
        yield pd.DataFrame({"x": [1]})
        raise InputError("stop")

    path = saved(CLEAN)
    with pytest.raises(InputError, match="stop"):
        write_table(parts(), path)
    assert path.read_bytes() == CLEAN.encode()
    assert list(path.parent.iterdir()) == [path]
