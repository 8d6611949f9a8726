"""The sizes past which a table is refused."""

from riskdiff.errors import InputError

MIN_ROWS = 10
"""A sheet with fewer is taken for notes, beside one that has more."""
FEWEST_ROWS, SMALL_TABLE = 3, 100
"""A table of so many rows is modelled by the posterior predictive of a mixture."""
MAX_ROWS = 10_000_000
MAX_COLUMNS = 2_000
MAX_CELLS = 200_000_000
MAX_LEVELS = 5_000


def check_size(rows: int, columns: int, source: str = "The table") -> None:
    if columns > MAX_COLUMNS:
        raise InputError(
            f"{source} has {columns:,} columns, and the limit is {MAX_COLUMNS:,}. "
            "Keep only those that you need."
        )
    if rows > MAX_ROWS or rows * columns > MAX_CELLS:
        raise InputError(
            f"{source} has {rows:,} rows of {columns:,} columns, and the limits are {MAX_ROWS:,} "
            f"rows and {MAX_CELLS:,} cells. Use a part of the rows."
        )
