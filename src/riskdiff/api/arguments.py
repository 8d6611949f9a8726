"""Checks on what a caller passes in."""

from numbers import Integral
from os import PathLike
from pathlib import Path

import numpy as np
import pandas as pd

from riskdiff.errors import InputError
from riskdiff.tables import risks
from riskdiff.tables.reader import read_table

Table = pd.DataFrame | str | PathLike[str]
Risk = pd.DataFrame | np.ndarray | None


def frame_with_risks(table: Table, risk: Risk) -> pd.DataFrame:
    if isinstance(table, str | PathLike):
        if risk is not None:
            raise InputError("`risk` goes with a DataFrame. In a file, use <column>_err columns.")
        return read_table(Path(table))
    if not isinstance(table, pd.DataFrame):
        raise InputError(f"Pass a pandas DataFrame or a file's path, not {type(table).__name__}.")
    return risks.attach(table, risk)


def whole_number(name: str, value: object, least: int) -> int:
    if not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{name} must be a whole number from {least} up, not {value!r}.")
    return int(value)
