"""Fill the gaps of real series, and forecast their remaining hours."""

import warnings
from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd
from torch import Tensor

from riskdiff.errors import InputError
from riskdiff.observation.batch import Batch
from riskdiff.series.codec import SeriesCodec
from riskdiff.series.events import read_events
from riskdiff.series.grid import to_events, to_grid

DRAWS_FOR_A_MEAN = 32
CHUNK_CELLS = 500_000


def denoise_series(
    codec: SeriesCodec,
    draw: Callable[[Batch], Tensor],
    frame: pd.DataFrame,
    draws: int | None = None,
) -> Iterator[pd.DataFrame]:
    """Yield every variable at every step for each id, a few series at a time.

    `draw` returns one posterior draw for each row. The result is their mean, with their standard
    deviation in `value_err`; or, with `draws`, that many complete copies tagged by `_draw`.
    """
    events = read_events(frame)
    _report_unused(events, codec)
    ids = pd.Index(events["id"].drop_duplicates())
    values, risks = to_grid(events, codec.names, codec.clock)
    count = draws or DRAWS_FOR_A_MEAN
    size = max(1, CHUNK_CELLS // (count * codec.layout.cells))
    for start in range(0, len(ids), size):
        chunk = slice(start, start + size)
        read, exact = values[chunk], risks[chunk] == 0
        evidence = codec.encode_grid(read, risks[chunk]).repeat(count)
        drawn = codec.in_units(draw(evidence), rounded=bool(draws)).reshape(count, *read.shape)
        if draws is None:
            mean = np.where(exact, read, drawn.mean(0))
            deviation = np.where(exact, 0, drawn.std(0, ddof=1))
            yield to_events(ids[chunk], codec.names, codec.clock, value=mean, value_err=deviation)
        else:
            for i, copy in enumerate(drawn):
                value = np.where(exact, read, copy)
                yield to_events(ids[chunk], codec.names, codec.clock, value=value).assign(_draw=i)


def _report_unused(events: pd.DataFrame, codec: SeriesCodec) -> None:
    read, hours = events["value"].notna(), codec.clock.hours
    known = events["variable"].isin(codec.names)
    inside = events["time"].between(0, hours, inclusive="left")
    if read.any() and not (read & known & inside).any():
        raise InputError(
            f"No reading can be used. The model knows {', '.join(codec.names)}, "
            f"from hour 0 up to hour {hours:g}."
        )
    if (unknown := read & ~known).any():
        names = ", ".join(events["variable"][unknown].unique()[:10])
        note = f"Left out {unknown.sum():,} readings of variables not in the model: {names}."
        warnings.warn(note, stacklevel=2)
    if outside := (read & known & ~inside).sum():
        note = f"Left out {outside:,} readings before hour 0, or at or after hour {hours:g}."
        warnings.warn(note, stacklevel=2)
