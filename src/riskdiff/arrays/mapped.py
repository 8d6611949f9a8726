"""Arrays that may not fit in memory."""

import math
import tempfile
from collections.abc import Iterator

import numpy as np

CELLS_AT_ONCE = 2**21
CELLS_IN_MEMORY = 2**24


def empty(shape: tuple[int, ...], dtype: np.dtype | type = np.float32) -> np.ndarray:
    """A large one is mapped from a temporary file, which goes when the array does."""
    if math.prod(shape) <= CELLS_IN_MEMORY:
        return np.empty(shape, dtype)
    with tempfile.TemporaryFile() as file:
        return np.memmap(file, dtype, "w+", shape=shape)


def parts(array: np.ndarray) -> Iterator[slice]:
    """Yield runs of rows that are small enough to compute with."""
    size = max(1, CELLS_AT_ONCE // max(1, math.prod(array.shape[1:])))
    return (slice(start, start + size) for start in range(0, len(array), size))


def taken(array: np.ndarray, rows: slice | np.ndarray) -> np.ndarray:
    """Return `array[rows]`. If all the rows are one, as with a shared kernel, they stay so."""
    if isinstance(rows, slice):
        return array[rows]
    if not array.strides[0]:
        return np.broadcast_to(array[:1], (len(rows), *array.shape[1:]))
    chosen = empty((len(rows), *array.shape[1:]), array.dtype)
    for part in parts(chosen):
        chosen[part] = array[rows[part]]
    return chosen


def as_float32(array: np.ndarray) -> np.ndarray:
    converted = empty(array.shape)
    for part in parts(array):
        converted[part] = array[part]
    return converted
