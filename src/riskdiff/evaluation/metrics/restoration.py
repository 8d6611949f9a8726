"""Damaged numbers beside their truth: how far the damage moved them, and the model moves them back.

All is in standard deviations of the clean columns.
"""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import torch
from torch import Tensor

from riskdiff.codec import Codec
from riskdiff.columns.column_codec import ColumnCodec
from riskdiff.columns.measures import NumberCoder
from riskdiff.data.datamodule import RiskData
from riskdiff.diffusion.samplers import Sampler
from riskdiff.observation.batch import Batch
from riskdiff.observation.kinds import censored

DRAWS = 19
"""So many draws from the right posterior span the truth with a chance of 90%."""
MOST_CELLS = 100_000
"""Of all the draws together."""
SAME = 1e-4
"""Nearer than this, two values differ only by their encoding."""


def restoration(
    model: Any, codec: Codec, data: RiskData, sampler: Sampler, samples: int
) -> dict[str, float]:
    """Return what can be told of the training rows, in about as many draws as `samples`.

    `codec` is the model's.
    """
    damaged, clean = data.splits.train, data.splits.clean_train
    if codec.layout.is_array:  # `evaluate` has restored some, to draw them.
        return {}
    if clean is None or clean.rows != damaged.rows or codec.state() != data.splits.codec.state():
        return {}
    truth, spread = _numbers(clean.x, codec), _spread(clean, codec)
    known = _marks(clean.risk == 0, codec) & (spread > 0)
    spread[spread == 0] = 1
    moved = abs(_numbers(damaged.x, codec) - truth) / spread
    unread = _marks(damaged.gaps | censored(damaged), codec)
    noisy = known & ~unread & (moved > SAME)
    scores = injected(moved[noisy])
    wanted = noisy | known & unread
    most = max(1, min(samples, MOST_CELLS // codec.layout.cells) // DRAWS)
    if len(rows := np.flatnonzero(wanted.any(axis=1))[:most]):
        with suppress(NotImplementedError):  # A user's method need not take evidence.
            x = model.sample_given(sampler, damaged.take(torch.from_numpy(rows)).repeat(DRAWS))
            drawn = _numbers(x, codec, valid=True).reshape(DRAWS, len(rows), -1)
            scores |= restored(((drawn - truth[rows]) / spread)[:, wanted[rows]])
    return scores


def injected(sizes: np.ndarray) -> dict[str, float]:
    if not len(sizes):
        return {}
    return {"noise_rms": np.sqrt(np.mean(sizes**2)), "noise_median": np.median(sizes)}


def restored(errors: np.ndarray) -> dict[str, float]:
    """Score draws minus their truth, (`DRAWS`, cells)."""
    # Among equal values, as counts have, the truth takes each rank with an equal chance.
    least, most = (errors < -SAME).sum(axis=0), (errors <= SAME).sum(axis=0)
    inside = (most.clip(max=DRAWS - 1) - least.clip(min=1) + 1) / (most - least + 1)
    return {
        "restoration_rmse": np.sqrt(np.mean(errors.mean(axis=0) ** 2)),
        "restoration_coverage": inside.mean(),
    }


def _columns(x: Tensor, codec: Codec) -> Iterator[tuple[NumberCoder | None, np.ndarray]]:
    """Yield each number's cells, (values, width). Without columns, all the cells are one."""
    if not isinstance(codec, ColumnCodec):
        yield None, x.double().numpy().reshape(-1, 1)
        return
    for name, coder in codec.coders.items():
        if isinstance(coder, NumberCoder):
            yield coder, codec.cells_of(x, name)


def _numbers(x: Tensor, codec: Codec, valid: bool = False) -> np.ndarray:
    """Return them in their own units. `valid` ones are rounded and clipped, as a user gets them."""

    def values(coder: NumberCoder | None, cells: np.ndarray) -> np.ndarray:
        if coder is None:
            return cells[:, 0]
        return coder.decode(cells) if valid else coder.scale.invert(cells[:, 0])

    return _side_by_side([values(*column) for column in _columns(x, codec)], len(x))


def _marks(marked: Tensor, codec: Codec) -> np.ndarray:
    return _side_by_side([cells[:, 0] for _, cells in _columns(marked, codec)], len(marked)) > 0


def _spread(clean: Batch, codec: Codec) -> np.ndarray:
    """A signal has one for all of its steps."""
    values = np.ma.masked_where(_marks(clean.gaps, codec), _numbers(clean.x, codec))
    sizes = [len(cells) for _, cells in _columns(clean.x[:1], codec)]
    columns = np.split(values, np.cumsum(sizes, dtype=int), axis=1)[:-1]
    return np.repeat([float(np.ma.filled(column.std(), 0)) for column in columns], sizes)


def _side_by_side(columns: list[np.ndarray], rows: int) -> np.ndarray:
    return np.hstack([np.empty((rows, 0)), *(column.reshape(rows, -1) for column in columns)])
