from datetime import date

import numpy as np
import pandas as pd
import pytest

from riskdiff import InputError
from riskdiff.columns import cells, dates
from riskdiff.columns.recognition import infer_schema
from riskdiff.columns.schema import Column, Schema
from riskdiff.tables.table_codec import TableCodec

RNG = np.random.default_rng(0)
TIMES = pd.Timestamp("2021-01-01") + pd.to_timedelta(RNG.integers(0, 86_400_000, 200), "s")
UTC = TIMES.tz_localize("UTC")
PARIS = UTC.tz_convert("Europe/Paris")


def inferred(values, name="a", **stated):
    frame = pd.DataFrame({name: values}).assign(x=0.5)
    return frame[name], infer_schema(frame, Schema((Column(name, **stated),))).columns[0]


def years(first, last):
    return pd.date_range(f"{first}-01-25", f"{last}-12-25", periods=200).normalize()


DATES = {
    **{
        form: TIMES.strftime(form)
        for form in (
            *("%Y%m%d", "%Y%m%d%H%M%S", "%d-%b-%y", "%d %b %Y", "%d.%m.%y", "%m/%d/%y %H:%M"),
            *("%Y-%m-%dT%H:%M:%SZ", "%Y-%m-%d %H:%M:%S UTC", "%B %d, %Y", "%Y-%m"),
        )
    },
    "typed digits": TIMES.strftime("%Y%m%d").astype(int),
    "SAS": TIMES.strftime("%d%b%Y").str.upper(),
    "Oracle": TIMES.strftime("%d-%b-%y").str.upper(),
    "unpadded": [f"{time.month}/{time.day}/{time.year}" for time in TIMES],
    "summer time": PARIS.strftime("%Y-%m-%dT%H:%M:%S%z"),
    "one offset": [time.isoformat() for time in UTC.tz_convert("+05:30")],
    "milliseconds": [time.isoformat(timespec="milliseconds") for time in PARIS],
    "Arrow times": pd.Series(PARIS).convert_dtypes(dtype_backend="pyarrow"),
    "Arrow dates": pd.Series(TIMES.date).astype("date32[pyarrow]"),
}


@pytest.mark.parametrize("form", DATES)
def test_dates_are_written_as_they_were_read(form):
    series, column = inferred(DATES[form])
    assert column.kind == "date"
    assert Column.from_entry("a", column.entry()).entry() == column.entry()
    times = dates.read(series, column)
    assert (abs(times - TIMES) < pd.Timedelta(days=32)).all()
    written = dates.write(times, column, dates.type_of(series))
    assert list(written) == list(series) and written.dtype == series.dtype


def test_times_from_several_zones_keep_their_instants():
    zones = ["+01:00", "+01:00", "-05:00", "+09:00"]
    series, column = inferred([t.tz_convert(zones[i % 4]).isoformat() for i, t in enumerate(UTC)])
    written = dates.write(dates.read(series, column), column, "str")
    assert written.str.endswith("+01:00").all() and list(pd.to_datetime(written)) == list(UTC)


NOW = date.today().year


@pytest.mark.parametrize(
    ("name", "first", "last"),
    [("a", 1950, 1990), ("a", NOW - 85, 1965), ("dob", NOW - 99, NOW), ("due", NOW - 5, 2060)],
)
def test_two_digit_years_get_their_century_and_a_warning(name, first, last):
    with pytest.warns(UserWarning, match=f"read as {first} to {last}.*first_year"):
        series, column = inferred(years(first, last).strftime("%d/%m/%y"), name)
    assert (dates.read(series, column) == years(first, last)).all()


def test_the_schema_states_a_century():
    series, column = inferred(years(1850, 1890).strftime("%d/%m/%y"), first_year=1800)
    assert (dates.read(series, column) == years(1850, 1890)).all()


@pytest.mark.parametrize(
    ("name", "values", "kind"),
    [
        ("a", 10 * ["007.1", "038.9", "250.00", "401.9"], "category"),
        ("a", 10 * ["007.1", "038.9", "401.9"], "category"),
        ("icd9", 10 * ["250.00", "401.9", "V45.1"], "category"),
        ("ra", [f"{x:010.6f}" for x in RNG.uniform(0, 360, 50)], "real"),
        ("a", 10 * [str(10**18 + 7 * i) for i in range(4)], "category"),
        ("a", 10 * [10**18 + 7 * i for i in range(4)], "category"),
        ("a", [str(10**18 + 7 * i) for i in range(40)], "ignore"),
        ("a", [f"{i}{20 * '0'}" for i in range(1, 80, 2)], "real"),
        ("a", RNG.integers(20_200_000, 20_240_000, 50), "integer"),
        ("a", 3 * [f"{hour}.00.00" for hour in range(24)], "category"),
        ("a", 10 * ["0", "1", "2", "3+"], "category"),
        ("a", 10 * ["1", "2", "3", "Don't know"], "category"),
        ("a", [f"${x:,.2f}" for x in RNG.uniform(5, 3000, 50)], "real"),
        ("a", [f"{x}%" for x in range(0, 100, 2)], "integer"),
    ],
)
def test_what_looks_like_a_number(name, values, kind):
    assert inferred(values, name)[1].kind == kind


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ([*TIMES.strftime("%Y%m%d"), "99999999"], "'99999999' is not a date.*`missing`"),
        ([*(10 * ["1", "2", "3"]), "oops"], "'oops' is not a plain number"),
        (10 * ["1", "2", "#DIV/0!"], "'#DIV/0!' is not a plain number"),
        (10 * ["5%", "0.5", "12.5%"], "'5%' is not a plain number"),
        ([f"{i},234 €" for i in range(1, 40)], "is not a plain number"),
    ],
)
def test_what_stays_in_doubt_is_refused(values, message):
    with pytest.raises(InputError, match=message):
        dates.read(*inferred(values))


def test_an_accent_is_the_same_in_either_unicode_form():
    one, other = "dur\u00e9e", "dure\u0301e"
    frame = pd.DataFrame({one: RNG.normal(size=20), "kind": 10 * [one, other]})
    codec = TableCodec.fit(frame)
    assert len(codec.coders["kind"].levels) == 1
    assert codec.encode(frame.rename(columns={one: other})).x.equal(codec.encode(frame).x)


def test_amounts():
    text = pd.Series(["$1,234.50", "-$2", "$-3", "($4.00)", "$ 5", "0", ""])
    np.testing.assert_array_equal(cells.numbers(text), [1234.5, -2, -3, -4, 5, 0, np.nan])
