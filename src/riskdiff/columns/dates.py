"""How a column spells its dates: finding that out, reading them, and writing them the same way."""

import re
import warnings
from dataclasses import replace
from datetime import date
from zoneinfo import available_timezones

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype, is_numeric_dtype, pandas_dtype
from pandas.tseries.api import guess_datetime_format

from riskdiff.columns import cells
from riskdiff.columns.schema import Column, schema_line
from riskdiff.errors import InputError

ISO = "ISO8601"
OFFSET = r"(?<=\d)\s?(Z|[-+]\d\d(?::?\d\d)?)$"
WITH_OFFSET = r".*\d:\d\d[\d:.,]*\s?(?:Z|[-+]\d\d(?::?\d\d)?)"
SHORT_YEAR = re.compile(
    r"^(\d\d?/\d\d?/|\d\d\.\d\d\.|\d\d-\d\d-|\d\d?[-/ ]?[A-Za-z]{3}[-/ ]?)(\d\d)(?=$|[ :])"
)
"""Spreadsheets write years of two digits, for which pandas guesses no format."""
SAS_FORMATS = ("%d%b%Y", "%d%b%Y:%H:%M:%S")
DIGITS = {"%Y%m%d": 8, "%Y%m%d%H": 10, "%Y%m%d%H%M": 12, "%Y%m%d%H%M%S": 14}
DIGITS_IF_NAMED = {"%Y%m": 6, "%d%m%Y": 8, "%m%d%Y": 8}
DATE_NAME = re.compile(r"(?i)dat[eu]|day|month|period|born|birth|dob")
SERIAL, SERIAL_ORIGIN = "excel", pd.Timestamp("1899-12-30")
"""The `date_format` of a spreadsheet's serial numbers, and the day that they count from."""
BIRTH_NAME = re.compile(r"(?i)born|birth|(^|[\W_])dob|geburt|naissance|nacimiento")
STYLES = {"%d": "%-d", "%m": "%-m", "%H": "%-H", "%I": "%-I", "%b": "%^b", "%z": "%:z", "%f": "%3f"}
"""Ways to write a field that reading need not know of: unpadded, in capitals, +01:00, in ms."""
STYLED = f"({'|'.join(map(re.escape, STYLES.values()))})"
FIELD = re.compile(r"\d+|\D+")
USUAL_ZONES = (
    *("Europe/London", "Europe/Paris", "Europe/Athens", "Australia/Sydney", "Pacific/Auckland"),
    *("America/New_York", "America/Chicago", "America/Denver", "America/Los_Angeles"),
)


def read(series: pd.Series, column: Column) -> np.ndarray:
    """Return datetime64[us] values on the column's own clock, with NaT for a gap."""
    if series.dtype.kind == "M":
        times = pd.DatetimeIndex(series)
        if column.time_zone and times.tz:
            times = times.tz_convert(_zone(column))
        return times.tz_localize(None).to_numpy(dtype="datetime64[us]")
    text, date_format = _text(series, column), column.date_format or ISO
    try:
        times = _parse(text, date_format)
        if column.time_zone:
            local = times.dt.tz_localize("UTC").dt.tz_convert(_zone(column)).dt.tz_localize(None)
            times = times.mask(cells.matches(text, WITH_OFFSET), local)
    except (ValueError, LookupError) as error:
        key = "time_zone" if isinstance(error, LookupError) else "date_format"
        raise InputError(f"Column {series.name!r}: correct its {key} ({error}).") from None
    cells.refuse(
        series,
        text.notna() & times.isna(),
        f"is not a date of the form {date_format}. Correct it, or the schema's date_format, "
        "or list it under `missing`.",
    )
    if column.first_year and "%y" in date_format:
        times = times.dt.as_unit("us")  # pandas 2 parses into nanoseconds, which start in 1677.
        centuries = (times.dt.year - column.first_year) // 100
        for count in set(centuries.dropna()) - {0}:
            times = times.mask(centuries == count, times - pd.DateOffset(years=100 * int(count)))
    return times.to_numpy(dtype="datetime64[us]")


def write(times: np.ndarray, column: Column, dtype: str) -> pd.Series:
    """Return dates or timestamps if `dtype` is a type of them, and otherwise the column's text."""
    series = pd.Series(times)
    if dtype == "date" or dtype.startswith(("date32", "date64")):
        return series.dt.date if dtype == "date" else series.dt.date.astype(dtype)
    if dtype.startswith(("datetime64", "timestamp")):
        typed = pandas_dtype(dtype)
        zone = getattr(getattr(typed, "pyarrow_dtype", typed), "tz", None)
        if zone and column.time_zone:
            return _localised(series, _zone(column)).dt.tz_convert(zone).astype(typed)
        return _localised(series, zone).astype(typed)
    if column.date_format == SERIAL:
        days = ((series - SERIAL_ORIGIN) / pd.Timedelta(days=1)).round(6)
        return days.astype(dtype) if _is_numeric(dtype) else cells.labels(days)
    if column.date_format in (None, ISO):
        return (_localised(series, _zone(column)) if column.time_zone else series).astype(str)
    text = _spelt(series, column)
    is_digits = column.date_format in DIGITS | DIGITS_IF_NAMED
    return pd.to_numeric(text).astype(dtype) if is_digits and _is_numeric(dtype) else text


def type_of(series: pd.Series) -> str:
    return "date" if series.dtype == object and infer_dtype(series) == "date" else str(series.dtype)


def infer(column: Column, series: pd.Series) -> Column | None:
    """Return the column with the spelling of its dates, if most of its cells are dates."""
    text = _text(series, column)
    distinct = text.dropna().drop_duplicates()
    date_format = column.date_format or _format(series, text, distinct)
    if date_format is None:
        return None
    found = replace(column, kind="date", date_format=date_format)
    if not found.time_zone and len(distinct) and cells.matches(distinct, WITH_OFFSET).all():
        found = replace(found, time_zone=_time_zone(distinct))
    if "%y" in date_format and not found.first_year:
        found = replace(found, first_year=_first_year(found, distinct))
    return found if column.date_format else _styled(found, distinct.iloc[:200])


def in_digits(column: Column, series: pd.Series) -> bool:
    """Tell whether whole numbers such as 20230805 are dates, which few other numbers could be."""
    some = series.iloc[:: len(series) // 1000 + 1]
    if cells.holds_numbers(some) and not (some >= 100_000).any():
        return False
    sample = _text(some, column).dropna().drop_duplicates()
    is_long = len(sample) > 2 and cells.matches(sample, "[0-9]{6,}").any()
    return bool(is_long and _digit_formats(column.name, sample))


def warn_of_serials(name: object, values: np.ndarray) -> None:
    """Other programs count days from other origins, so only the user can say that these are."""
    # From 1910 for births, from 1970 under a date's name, and from 1990 to 2035 under any.
    first, last = (25_569, 55_000) if DATE_NAME.search(str(name)) else (32_800, 49_500)
    if (3_650 if BIRTH_NAME.search(str(name)) else first) < values.min() < values.max() < last:
        span = from_serials(pd.Series([values.min(), values.max()])).dt.date
        warnings.warn(
            f"{name!r} is modelled as numbers. If they are a spreadsheet's dates, from {span[0]} "
            f"to {span[1]}, {schema_line(name, f'date_format: {SERIAL}')}.",
            stacklevel=1,
        )


def from_serials(days: pd.Series) -> pd.Series:
    return SERIAL_ORIGIN + pd.to_timedelta((days * 86_400).round(), unit="s")


def _text(series: pd.Series, column: Column) -> pd.Series:
    return cells.text(
        cells.labels(series) if cells.holds_numbers(series) else series, column.missing
    )


def _is_numeric(dtype: str) -> bool:
    return dtype != "category" and is_numeric_dtype(pandas_dtype(dtype))


def _parse(text: pd.Series, date_format: str) -> pd.Series:
    """Return UTC times without a zone, and NaT for text of another form."""
    if date_format == SERIAL:
        is_serial = cells.matches(text, r"[0-9]{1,5}(?:\.[0-9]*)?")
        return from_serials(text.where(is_serial).astype(float)).fillna(
            _parse(text.mask(is_serial), ISO)
        )
    plain = re.sub(STYLED, lambda field: f"%{field[0][-1]}", date_format)
    return pd.to_datetime(text, format=plain, errors="coerce", utc=True).dt.tz_localize(None)


def _zone(column: Column) -> str:
    return "UTC" if column.time_zone in (None, "Z") else str(column.time_zone)


def _localised(times: pd.Series, zone: object) -> pd.Series:
    summer = np.ones(len(times), dtype=bool)
    return times.dt.tz_localize(zone, summer, nonexistent="shift_forward")


def _spelt(times: pd.Series, column: Column) -> pd.Series:
    times, date_format = _localised(times, _zone(column)), str(column.date_format)
    if column.time_zone == "Z":
        date_format = re.sub("%:?z", "Z", date_format)
    pieces = []
    for field in filter(None, re.split(STYLED, date_format)):
        style = field[1] if field in STYLES.values() else ""
        piece = times.dt.strftime(f"%{field[-1]}" if style else field)
        if style == "^":
            piece = piece.str.upper()
        elif style:
            old, new = {"-": ("^0", ""), ":": ("(..)$", r":\1"), "3": ("...$", "")}[style]
            piece = piece.str.replace(old, new, regex=True)
        pieces.append(piece)
    return sum(pieces[1:], pieces[0])


def _styled(column: Column, sample: pd.Series) -> Column:
    """Take up each style that writes more of the cells as they were typed."""
    if column.date_format == ISO:
        return column
    sample = sample[_parse(sample, str(column.date_format)).notna()]
    times = pd.Series(read(sample, column))

    def misfit(trial: Column) -> int:
        pairs = zip(_spelt(times, trial), sample, strict=True)
        return sum(len(set(FIELD.findall(a)) ^ set(FIELD.findall(b))) for a, b in pairs)

    for plain, styled in STYLES.items():
        if plain in (date_format := str(column.date_format)):
            trial = replace(column, date_format=date_format.replace(plain, styled))
            column = min(column, trial, key=misfit)
    return column


def _format(series: pd.Series, text: pd.Series, distinct: pd.Series) -> str | None:
    """Return the one format that reads most of a column as dates, if there is one."""
    formats = _digit_formats(series.name, distinct) or _guesses(distinct)
    times = {guess: _parse(distinct, guess) for guess in formats}
    best = max(formats, key=lambda guess: times[guess].count(), default=None)
    if best is None or times[best].count() < len(distinct) / 2:
        return None
    for other in formats:
        if times[other].count() == times[best].count() and not times[other].equals(times[best]):
            fix = schema_line(series.name, f'date_format: "{best}"')
            differing = distinct[(times[other] != times[best]).to_numpy()]
            cells.refuse(series, text.isin(differing), f"could be {best} or {other}. Choose: {fix}")
    return best


def _guesses(distinct: pd.Series) -> list[str]:
    found = set()
    for cell in distinct.iloc[:: len(distinct) // 20 + 1]:
        long, short = SHORT_YEAR.subn(
            r"\g<1>1999", re.sub("[A-Z]{3}(?=[-/ ]?\\d)", _title, cell, count=1)
        )
        with warnings.catch_warnings(action="ignore"):  # pandas remarks on the order of the fields.
            guesses = {guess_datetime_format(long, dayfirst=first) for first in (False, True)}
        if re.match(r"\d\d[A-Za-z]{3}\d{4}", long):
            guesses = set(SAS_FORMATS)
        for guess in filter(None, guesses):
            if re.search("%[mbB]", guess) and "%Y" in guess and not re.match("%Y.?%d", guess):
                found.add(guess.replace("%Y", "%y") if short else guess)
    found |= {f"%y-%m-%d{guess[8:]}" for guess in found if guess.startswith("%d-%m-%y")}
    formats = sorted(found)
    # It also reads a mix of dates and times.
    return [*formats, ISO] if any(guess.startswith("%Y-%m-%d") for guess in formats) else formats


def _title(word: re.Match[str]) -> str:
    return word[0] if word[0] in ("UTC", "GMT") else word[0].title()


def _digit_formats(name: object, distinct: pd.Series) -> list[str]:
    lengths = DIGITS | (DIGITS_IF_NAMED if DATE_NAME.search(str(name)) else {})
    formats = []
    for guess, length in lengths.items():
        whole = distinct[cells.matches(distinct, f"[0-9]{{{length}}}")]
        # A few cells such as 99999999 may mark gaps, and are then named in an error.
        if len(whole) >= 0.9 * len(distinct) > 0:
            fits = _parse(whole, guess).dt.year.between(1800, 2200).sum() >= 0.9 * len(distinct)
            formats += [guess] if fits else []
    return formats


def _time_zone(distinct: pd.Series) -> str:
    """Return the one offset, or a zone whose summer time explains them, or else the commonest."""
    sample = distinct.iloc[:: len(distinct) // 500 + 1]
    written = pd.Series([re.findall(OFFSET, cell)[0] for cell in sample])
    digits = written.str.replace("Z", "+").str.replace(":", "").str.ljust(5, "0")
    if digits.nunique() > 1:
        times = pd.to_datetime(sample, format="mixed", errors="coerce", utc=True).dropna()
        offsets = digits[sample.index.get_indexer(times.index)].tolist()
        for zone in (*USUAL_ZONES, *sorted(available_timezones() - {"Factory", "localtime"})):
            local = (time.tz_convert(zone).strftime("%z") for time in times)
            if all(a == b for a, b in zip(local, offsets, strict=True)):
                return zone
    commonest = digits.mode()[0]
    return "Z" if (written == "Z").all() else f"{commonest[:3]}:{commonest[3:]}"


def _first_year(column: Column, distinct: pd.Series) -> int | None:
    """Choose the century of two-digit years, where 1969 to 2068 would put some in the future."""
    years = np.unique(_parse(distinct, str(column.date_format)).dropna().dt.year)
    now = date.today().year
    if not len(years) or years[-1] <= now:
        return None
    first = now - 99
    if not BIRTH_NAME.search(str(column.name)):
        # They lie as close together as they can, and start no more than a few years from now.
        start = years[np.diff(years, prepend=years[-1] - 100).argmax()]
        reach = ((years - start) % 100).max()
        start -= 100 if start > now + 5 or start + reach > 2068 else 0
        first = int(min(start, max(start + reach, now) - 99))
    placed = first + (years - first) % 100
    warnings.warn(
        f"The two-digit years of {column.name!r} are read as {placed.min()} to {placed.max()}. If "
        f"that is wrong, {schema_line(column.name, 'first_year: YEAR')}.",
        stacklevel=1,
    )
    return first
