"""Cells that hold more than a number, such as `5.0 ± 0.3`, spread over columns of their own."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from riskdiff.columns import cells, limits, pairing
from riskdiff.columns.schema import NUMBERS, Column, Name, schema_line
from riskdiff.errors import InputError

SIZE = r"(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?"
VALUE = rf"(?P<value>[-+]?{SIZE})(?P<sign>%?)"
UP, DOWN = rf"\+(?P<up>{SIZE})", rf"-(?P<down>{SIZE})"
POWER = r"(?:(?:[eE]|[×x*]10\^?)(?P<power>[-+]?[0-9]{1,3}))?"
FORMS = (
    rf"\(?{VALUE}\(?±(?P<up>{SIZE})(?P<percent>%?)\)?{POWER}",
    rf"\(?{VALUE}[(^]?{UP}[/,;_]?{DOWN}\)?{POWER}",
    rf"\(?{VALUE}_{DOWN}\^{UP}\)?{POWER}",
    rf"(?P<value>[-+]?[0-9]*\.(?P<decimals>[0-9]+))\((?P<last_digits>[0-9]{{1,3}})\){POWER}",
)
"""5.0±0.3, 5.0+0.3-0.2, its form in LaTeX, and 1.234(5), all without their spaces."""
PLUS_MINUS = r"±|\+/?[-−]|\\pm"
WITH_ERROR = (
    rf"[$(]*[-+−]?\.?[0-9][0-9.,eE+−%-]*[\s(${{}}]*(?:{PLUS_MINUS})[\s$]*\.?[0-9].*"
    r"|[$(]*[-+−]?[0-9.]+[\s(^${]*\+ ?[0-9.]+[\s/,;_{}]*[-−] ?[0-9.]+[})$]*(?:[eE ×x*\\].*)?"
    r"|[$(]*[-+−]?[0-9.]+\$?_\{[-−].*\^\{\+.*"
    r"|[-+−]?[0-9]*\.[0-9]+\([0-9]{1,3}\)(?:[eE][-+]?[0-9]+)?"
)
"""What is meant as one of the `FORMS`, though it may be spoilt."""


def spell_out(frame: pd.DataFrame, known: Iterable[Column] = ()) -> pd.DataFrame:
    """Return the frame with written errors in `<column>_err`, and limits as flags."""
    columns = {cells.composed(column.name): column for column in known}
    for name, series in frame.items():
        column = columns.get(cells.composed(name), Column(name))
        if series.dtype.kind != "O" or column.kind not in (None, *NUMBERS):
            continue
        if cells.plain_numbers(series) is not None:
            continue
        text = cells.text(series, column.missing)
        if not (written := cells.matches(text, WITH_ERROR)).any():
            continue
        numeric = written | cells.matches(text, f"(?:{limits.SIGN})?(?:{cells.NUMBER})")
        if column.kind or 2 * numeric.sum() > text.count():
            frame = split_errors(frame, name)
    return limits.spell_out(frame, columns.values())


def split_errors(frame: pd.DataFrame, name: Name) -> pd.DataFrame:
    """Move the errors out of one column's cells. Its other cells stay as they are."""
    if cells.holds_numbers(frame[name]):
        return frame
    text = cells.text(frame[name])
    if not (written := cells.matches(text, WITH_ERROR)).any():
        return frame
    values, errors = _parse(text[written])
    problem = "is not a value with its error, as in 5.0 ± 0.3. Correct it, or "
    cells.refuse(frame[name][written], values.isna(), problem + schema_line(name, "kind: ignore"))
    if others := pairing.named_errors(name, frame.columns):
        raise InputError(f"{name!r} has errors in its cells and in {others[0]!r}. Keep one.")
    frame, text = frame.copy(deep=False), frame[name].astype(cells.TEXT).copy()
    text[written] = values.to_numpy()
    frame[name] = text
    ends = [""] if np.array_equal(*errors) else ["1", "2"]
    for end, error in zip(ends, errors, strict=False):
        column = np.full(len(frame), np.nan)
        column[written] = error
        frame[f"{name}_err{end}"] = column
    return frame


def _parse(text: pd.Series) -> tuple[pd.Series, np.ndarray]:
    """Return each cell's value as text or NA, and its upper and lower error, (2, cells)."""
    for old, new in ((PLUS_MINUS, "±"), ("−", "-"), (r"\\times", "×"), (r"[\s${}]", "")):
        text = text.str.replace(old, new, regex=True)
    text = text.reset_index(drop=True).astype(object)
    found = [text.str.extract(f"^{form}$").dropna(subset="value") for form in FORMS]
    parts = pd.concat(found).groupby(level=0).first().reindex(text.index)

    def number(part: str) -> np.ndarray:
        return parts[part].astype(float).to_numpy()

    up = number("last_digits") / 10.0 ** parts["decimals"].fillna("").map(len).to_numpy(int)
    up = np.where(np.isnan(up), number("up"), up)
    errors = np.array([up, np.where(np.isnan(number("down")), up, number("down"))])
    # Beside a value in percent, an error in percent is in points.
    relative = parts["percent"].eq("%") & parts["sign"].ne("%")
    errors *= np.where(relative, np.abs(number("value")) / 100, 1)
    values = parts["value"].astype(cells.TEXT)
    values += ("e" + parts["power"].astype(cells.TEXT)).fillna("")
    values += parts["sign"].astype(cells.TEXT).fillna("")
    return values, errors * 10.0 ** np.nan_to_num(number("power"))
