"""Gives the columns of a binary format the types that the same table has as text."""

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api.types import infer_dtype

from riskdiff.columns import cells
from riskdiff.columns.sizes import check_size
from riskdiff.errors import InputError
from riskdiff.tables.source import Source


def table(source: Source, frame: pd.DataFrame) -> pd.DataFrame:
    check_size(len(frame), frame.shape[1], str(source))
    if frame.empty:
        raise InputError(f"{source} has no rows. Add the data.")
    return numbered(source, pd.DataFrame({name: plain(column) for name, column in frame.items()}))


def numbered(source: Source, frame: pd.DataFrame) -> pd.DataFrame:
    return frame.set_axis(pd.RangeIndex(1, len(frame) + 1, name=f"{source}, row"))


def plain(column: pd.Series) -> pd.Series:
    if isinstance(column.dtype, pd.CategoricalDtype) or column.dtype.kind in "bMm":
        return column
    if cells.holds_numbers(column):
        return _numbers(column)
    if infer_dtype(column) in ("date", "datetime"):
        return pd.Series(
            column.where(column.notna(), None).to_numpy("datetime64[us]"), column.index
        )
    return column.astype(cells.TEXT).str.strip().fillna("")


def _numbers(column: pd.Series) -> pd.Series:
    if column.dtype.kind == "f":
        values = column.to_numpy(f"f{max(column.dtype.itemsize, 4)}", na_value=np.nan)
        # A float32 stands for the shortest decimal that gives it: 5.1, and not 5.099999904.
        wide = pa.array(values).cast("string").cast("float64") if values.itemsize == 4 else values
        column = pd.Series(np.asarray(wide, np.float64), column.index)
        known = column.dropna()
        if known.empty or known.abs().max() >= 2**53 or (known % 1).any():
            return column
        column = column.astype("Int64")
    if column.hasnans or column.max() >= 2**63:
        return column.astype(cells.TEXT).fillna("")
    return column.astype(np.int64)
