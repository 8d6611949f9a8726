import numpy as np
import pandas as pd
import pytest

from riskdiff.errors import InputError
from riskdiff.series.long_file import read_events
from riskdiff.tables.reader import read_table

HEADER = "id,time,variable,value\n"
CLEAN = HEADER + "007,0.5,HR,80\n007,1,Temp,37.5\n7,2,HR,\n"


@pytest.fixture
def read(tmp_path):
    def read(text):
        (tmp_path / "events.csv").write_bytes(text.encode())
        return read_events(read_table(tmp_path / "events.csv"))

    return read


def test_ids_stay_as_typed_and_a_row_without_a_value_stays(read):
    events = read(CLEAN)
    assert events["id"].tolist() == ["007", "007", "7"]
    np.testing.assert_array_equal(
        events[["time", "value", "value_err"]], [[0.5, 80, 0], [1, 37.5, 0], [2, np.nan, 0]]
    )


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace(",", ";").replace(".", ","),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        "Ward 3 export\n# in hours\n" + CLEAN.replace("\n7,", "\n,,,\n\n7,"),
        CLEAN.replace(HEADER, " ID , Time,VARIABLE,Value\n").replace(",HR,", " , HR , "),
        CLEAN.replace("HR,\n", "HR,NA\n"),
    ],
)
def test_a_file_as_people_save_it_gives_the_same_events(read, text):
    pd.testing.assert_frame_equal(read(text), read(CLEAN))


def test_a_typed_frame_is_read_and_left_untouched():
    frame = pd.DataFrame(
        {
            "value": pd.array([1, None], dtype="Int64"),
            "variable": pd.Categorical([220045, 220045]),
            "time": pd.to_timedelta([90, 120], unit="min"),
            "id": [5, 5],
        },
        index=[3, 3],
    )
    before = frame.copy()
    events = read_events(frame)
    assert events["time"].tolist() == [1.5, 2]
    assert events["variable"].tolist() == ["220045", "220045"]
    pd.testing.assert_frame_equal(frame, before)


def test_stray_text_and_a_variable_of_text_are_dropped_and_counted(read):
    rows = "".join(f"1,{hour},HR,80\n" for hour in range(20)) + "1,21,HR,see note\n1,0,Rhythm,AF\n"
    with pytest.warns(
        UserWarning, match=r"2 values of text, such as 'see note' .*line 22.*: Rhythm"
    ):
        assert read(HEADER + rows)["value"].count() == 20


def test_errors_are_read_as_in_a_table(read):
    single = read("id,time,variable,value,value_err\n1,0,HR,80,2\n1,1,HR,82,\n")
    pair = read("id,time,variable,value,value_err1,value_err2\n1,0,HR,80,3,-1\n1,1,HR,82,,\n")
    assert single["value_err"].tolist() == pair["value_err"].tolist() == [2, 0]


def test_limits_and_lopsided_errors_keep_their_details(read):
    events = read(
        "id,time,variable,value,value_err1,value_err2,value_lim\n"
        "1,0,HR,80,3,-1,\n1,1,HR,<=40,,,\n1,2,HR,200,,,-1\n"
    )
    details = events[["value", "up", "down", "side"]].to_numpy().tolist()
    assert details == [[80, 3, 1, 0], [40, 0, 0, 1], [200, 0, 0, -1]]


def test_two_spellings_of_a_variable_are_pointed_out(read):
    with pytest.warns(UserWarning, match="'HR' and 'hr' count as two variables"):
        read(CLEAN + "8,1,hr,70\n")


def test_variables_named_like_a_gap_are_kept(read):
    assert read(HEADER + "1,0,Na,140\n1,0,None,1\n")["variable"].tolist() == ["Na", "None"]


def test_other_columns_are_named(read):
    with pytest.warns(UserWarning, match="not used for series: unit"):
        read("id,time,variable,value,unit\n1,0,HR,80,bpm\n")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,hour,variable,value\n1,0,HR,80\n", "named 'time'.*id, hour, variable"),
        (CLEAN + "8,2024-01-01 10:00,HR,80\n", r"line 5, column 'time'.*hours since"),
        (CLEAN + "8,,HR,80\n", r"line 5, column 'time'.*empty"),
        (CLEAN + ",1,HR,80\n", r"line 5, column 'id'.*empty"),
        (CLEAN + "8,1,,80\n", r"line 5, column 'variable'.*empty"),
        (CLEAN + "8,1,HR,inf\n", r"line 5, column 'value'.*infinite"),
        (CLEAN + "8,1,HR,1e300\n", r"line 5, column 'value'.*too large"),
        (CLEAN + "8,1,HR,low\n", r"line 5, column 'value': 'low'.*10%"),
        ("id,time,variable,value,value_err\n1,0,HR,80,-2\n", r"line 2.*negative"),
    ],
)
def test_a_mistake_is_named_with_its_line(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)
