"""Whether samples repeat training rows."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from riskdiff.observation.batch import Batch

COPY_RATIO = 1 / 3
MIN_HELD_OUT = 10
MAX_TRAINING_ROWS = 20_000
ROWS_AT_ONCE = 128


class Nearness(NamedTuple):
    """For each row, its distance to the nearest training row over that to the next nearest.

    A row that lies on one training row, and on no other, has a small ratio. So has a share of any
    new rows, by chance, and the held-out rows show what share that is.
    """

    samples: Tensor
    held_out: Tensor

    @property
    def shares(self) -> tuple[float, float]:
        """The share of copies among the samples, and among the held-out rows."""
        samples, held_out = ((ratios < COPY_RATIO).float().mean().item() for ratios in self)
        return samples, held_out

    @property
    def copies(self) -> bool:
        samples, held_out = self.shares
        error = math.sqrt(samples * (1 - samples) / len(self.held_out))
        return samples - held_out > max(0.05, 2 * error)


def nearness(samples: Tensor, train: Batch, held_out: Batch) -> Nearness | None:
    """Return None if too few rows were held out to tell."""
    # A row of a few values would be near to almost anything.
    known = (~train.gaps).sum(dim=1)
    train = train.take(known >= known.median())
    train = train.take(torch.randperm(train.rows)[:MAX_TRAINING_ROWS])
    if held_out.rows < MIN_HELD_OUT:
        return None
    # Samples get the held-out rows' gaps, so that both are measured on as many cells.
    gaps = held_out.risk[torch.arange(len(samples)) % held_out.rows]
    return Nearness(_ratios(Batch(samples, gaps), train), _ratios(held_out, train))


def _ratios(rows: Batch, train: Batch) -> Tensor:
    y, y_known = train.x.double(), (~train.gaps).double()
    ratios = []
    for chunk in rows.chunks(ROWS_AT_ONCE):
        known = (~chunk.gaps).double()
        x = chunk.x.double() * known
        squares = x.square() @ y_known.T - 2 * x @ y.T + known @ y.square().T
        # The small term makes rows that repeat in the table equally near, and so no copies.
        distances = ((squares + 1e-9) / (known @ y_known.T)).topk(2, largest=False).values.sqrt()
        ratios.append((distances[:, 0] / distances[:, 1]).nan_to_num(1.0))
    return torch.cat(ratios)
