import gzip

import pandas as pd
import pytest

from riskdiff import InputError
from riskdiff.columns import cells
from riskdiff.columns import sizes as limits
from riskdiff.tables.reader import read_table
from riskdiff.tables.writer import write_table

CLEAN = "site,mass,count\nNorth,1250.5,3\nSüd,-0.25,4\nEast side,,1200\n"
FIXED = """\
site         mass  count
North      1250.5      3
Süd         -0.25      4
East side           1200
"""
VIZIER = (
    "#\n#   VizieR Astronomical Server\n\n#Table\tJ_first:\n#Column\tmass\t(F7.2)\tMass\n"
    "site\tmass\tcount\n \tMsun\t \n---------\t-------\t----\n"
    "North    \t1250.50\t   3\nSüd      \t  -0.25\t   4\nEast side\t       \t1200\n\n"
)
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
    "aligned": 'site  mass   count\nNorth 1250.5 3\nSüd\t-0.25 4\n"East side" NA 1200\n',
    "names in a comment": '# site mass count\nNorth 1250.5 3\nSüd -0.25 4\n"East side" - 1200',
    "names and units in comments": "#site mass count\n#- kg m2\nNorth 1250.5 3\n"
    'Süd -0.25 4\n"East side" - 1200',
    "fixed width": FIXED,
    "fixed width below a title": "Field results\n\n"
    + FIXED.replace("count\n", "count\n" + 24 * "-" + "\n"),
    "fixed width below comments": 80 * "# note\n" + FIXED,
    "units": CLEAN.replace("count\n", "count\n,kg,1/m2\n"),
    "VizieR": VIZIER,
    "VizieR with semicolons": VIZIER.replace("\t", ";"),
    "a long preamble": 1500 * "# a, b\n" + CLEAN,
    "no last newline": CLEAN.rstrip(),
    **{f"gap as {gap}": CLEAN.replace(",,", f",{gap},") for gap in ("NA", "n/a", "?", "-", "NULL")},
}


@pytest.fixture
def saved(tmp_path):
    def save(text, name="t.csv"):
        (tmp_path / name).write_bytes(text.encode())
        return tmp_path / name

    return save


@pytest.mark.parametrize("form", SAVED_AS)
def test_a_file_as_people_save_it_reads_like_the_clean_one(saved, form):
    frame = read_table(saved(SAVED_AS[form], "t.txt"))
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
        ("a;b\n12.345;1\n950;2\n", "line 2, column 'a'.*thousands.*--decimal"),
        ("a;b\n1,234 €;1\n2,500 €;2\n", "line 2, column 'a'.*--decimal"),
        ("1.5 2 3\n2.5 3 4\n", "line 1 does not look like column names.*--no-header"),
        ("a b c\n1.5 22 3\n22.5 3\n1 2 333\n4 5 6\n", "line 3 has 2 cells"),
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


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a;b\n12.345;1\n1.234.567;2\n", [12345, 1234567]),
        ("a;b\n12.345;0,5\n950;2\n", [12345, 950]),
        ("a;b\n12.345;0.5\n950;2\n", [12.345, 950]),
        ("a,b\n12.345,1\n950,2\n", [12.345, 950]),
        ("a;b\n1.234,50 €;1\n-3,00 €;2\n", [1234.5, -3]),
        ("a;b\n12,5 %;1\n3 %;2\n", [12.5, 3]),
        ('a,b\n"$1,234",1\n($5),2\n', [1234, -5]),
        ("a b c\n1,5 1,25 31\n2,5 2,25 32\n", [1.5, 2.5]),
        ("a;icd\n0,5;007.1\n2;250.00\n", [0.5, 2]),
    ],
)
def test_other_cells_settle_what_a_point_or_a_comma_means(saved, text, expected):
    assert list(cells.numbers(read_table(saved(text))["a"])) == expected


@pytest.mark.parametrize(
    "text",
    [
        "full name\nAda King\nMary Anning\n",
        "date of visit\n31 Jan 2024\n1 Feb 2024\n",
        "visit time\n2024-01-31 10:00\n2024-02-01 11:30\n",
        "age group\n18 to 24\n25 to 34\n",
    ],
)
def test_one_column_with_spaces_stays_one_column(saved, text):
    name, *rows = text.splitlines()
    assert read_table(saved(text)).to_dict("list") == {name: rows}


def test_tables_as_pandas_and_r_print_them(saved):
    times = ["2024-01-31 10:00:00", "2024-02-01 11:30:00"]
    table = pd.DataFrame({"x": ["1.5", "22.5"], "at": times, "body mass": ["7", "8"]})
    for index in (False, True):
        read = read_table(saved(table.to_string(index=index), "t.dat"))
        assert read.iloc[:, int(index) :].to_dict("list") == table.to_dict("list")
    for gap in " \t":
        read = read_table(saved('"a" "b"\n"1" 5 7.5\n"2" 6 8\n'.replace(" ", gap), "r.txt"))
        assert read.iloc[0].to_dict() == {"Unnamed: 0": "1", "a": "5", "b": "7.5"}


@pytest.mark.parametrize("gap", [",", "  "])
def test_a_file_without_names(saved, gap):
    frame = read_table(saved("# note\nM,0.5,3\nF,1.5,4\n".replace(",", gap)), no_header=True)
    assert frame.loc[2].to_dict() == {"column1": "M", "column2": "0.5", "column3": "3"}
    with pytest.warns(UserWarning, match="holds numbers.*--no-header"):
        read_table(saved("1,5,7\n2,1,3\n".replace(",", gap)))


def test_aligned_numbers_below_prose_are_not_given_its_words_as_names(saved):
    rows = '18.0   8   307.0  3504.\t"one two"\n15.5   4   97.00  2130.\t"three"\n'
    path = saved("# Taken from the annual survey\n" + rows, "t.data")
    with pytest.raises(InputError, match="--no-header"):
        read_table(path)
    assert list(read_table(path, no_header=True).loc[2]) == [
        "18.0",
        "8",
        "307.0",
        "3504.",
        "one two",
    ]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_is_asked_for(tmp_path, saved, encoding):
    (tmp_path / "other.csv").write_bytes(CLEAN.encode(encoding))
    with pytest.raises(InputError, match="--encoding"):
        read_table(tmp_path / "other.csv")
    assert read_table(tmp_path / "other.csv", encoding=encoding).equals(read_table(saved(CLEAN)))


def test_one_of_several_tables_from_vizier(saved):
    path = saved(VIZIER + "#Table\tJ_second:\nx\ty\nmag\tmag\n---\t---\n1\t2\n")
    with pytest.warns(UserWarning, match="'J_second'.*--sheet"):
        assert list(read_table(path)) == ["site", "mass", "count"]
    assert read_table(path, sheet="J_second").to_dict("index") == {17: {"x": "1", "y": "2"}}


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


@pytest.mark.parametrize(
    "name",
    ["o.csv", "o.tsv", "o.dat", "o.parquet", "o.xlsx", "o.ecsv", "o.zip", "o.tsv.zip", "o.xlsx.gz"]
    + [f"o.csv.{suffix}" for suffix in ("gz", "bz2", "xz", "zst")],
)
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


@pytest.mark.parametrize("name", ["t.txt", "t.csv"])
def test_what_write_table_of_r_writes(tmp_path, name):
    (tmp_path / name).write_text('"rent" "tax"\n"Aberdeen City" 27.5 712\n"Angus" 29.7 643\n')
    frame = read_table(tmp_path / name)
    assert list(frame) == ["Unnamed: 0", "rent", "tax"]
    assert list(frame.iloc[0]) == ["Aberdeen City", "27.5", "712"]
