"""Write the text that pandas' `to_csv` would, a column at a time, which is several times faster."""

import os
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from riskdiff.columns import cells


def write(parts: Iterable[pd.DataFrame], path: Path, delimiter: str = ",") -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        for number, part in enumerate(parts):
            if number == 0:
                part.head(0).to_csv(file, sep=delimiter, index=False)
            # A line with one empty cell would be a blank line, which readers skip.
            gap = '""' if part.shape[1] == 1 else ""
            columns = [_spelt(column, delimiter).fill_null(gap) for _, column in part.items()]
            lines = pc.binary_join_element_wise(*columns, delimiter)
            file.write(os.linesep.join([*lines.to_pylist(), ""]))


def _spelt(column: pd.Series, delimiter: str) -> pa.Array:
    if column.dtype == np.float64:
        return _floats(column.to_numpy())
    if column.dtype == np.int64:
        return pa.array(column).cast(pa.string())
    text = pa.array(column.astype(cells.TEXT).replace("", None)).cast(pa.string())
    quoted = pc.binary_join_element_wise('"', pc.replace_substring(text, '"', '""'), '"', "")
    return pc.if_else(pc.match_substring_regex(text, f'["\r\n{delimiter}]'), quoted, text)


def _floats(values: np.ndarray) -> pa.Array:
    """Arrow and Python agree on the digits, but not on `1.0` or on when to use an exponent."""
    text = pa.array(values, from_pandas=True).cast(pa.string())
    text = pc.if_else(values == np.trunc(values), pc.binary_join_element_wise(text, ".0", ""), text)
    extreme = (values != 0) & (abs(values) < 1e-4) | (abs(values) >= 1e9)
    spelt = pa.array(map(repr, values[extreme].tolist()), pa.string())
    return pc.replace_with_mask(text, pa.array(extreme), spelt)
