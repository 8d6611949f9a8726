"""Whether samples repeat training rows."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from riskdiff.observation.batch import Batch

COPY_RATIO = 1 / 3
MAX_TRAINING_ROWS = 20_000
MAX_COMPARED = 1000
ROWS_AT_ONCE = 128
LEAST_OVERLAP = 0.75
"""Rows that share far fewer known cells than is usual would be near by chance."""


class Nearness(NamedTuple):
    """For each row, its distance to the nearest training row over that to the next nearest.

    A row that lies on one training row, and on no other, has a small ratio. So has a share of any
    new rows, by chance. The training rows, each measured against the others, show what share.
    """

    samples: Tensor
    real: Tensor
    shuffled: float = 0.0
    """The share of copies among rows made of the columns' own values, each from another row. With
    one column, or few levels, a model that knows no more than those lands on training rows."""

    @property
    def shares(self) -> tuple[float, float]:
        """The share of copies among the samples, and among the real rows."""
        samples, real = ((ratios < COPY_RATIO).float().mean().item() for ratios in self[:2])
        return samples, real

    @property
    def copies(self) -> bool:
        samples, real = self.shares
        chance = max(real, self.shuffled)
        error = math.sqrt((samples * (1 - samples) + chance * (1 - chance)) / len(self.real))
        return samples - chance > max(0.05, 2.5 * error)


def nearness(samples: Tensor, train: Batch, columns: Tensor | None = None) -> Nearness:
    """`columns` numbers the cells so that those of one column share a number."""
    train = train.take(torch.randperm(train.rows)[:MAX_TRAINING_ROWS])
    samples, real = samples[:MAX_COMPARED], train.take(slice(MAX_COMPARED))
    # Samples get the real rows' gaps, so that both are measured on as many cells.
    gapped = Batch(samples, real.risk[torch.arange(len(samples)) % real.rows])
    columns = torch.arange(train.x.shape[1]) if columns is None else columns
    donors = torch.randint(train.rows, (real.rows, len(columns)))[:, columns]
    shuffled = _ratios(Batch(*(field.gather(0, donors) for field in train)), train, among=False)
    return Nearness(
        _ratios(gapped, train, among=False),
        _ratios(real, train, among=True),
        (shuffled < COPY_RATIO).float().mean().item(),
    )


def _ratios(rows: Batch, train: Batch, among: bool) -> Tensor:
    """`among` says that `rows` are the first of `train`, and must not find themselves."""
    y_known = (~train.gaps).double()
    y, ratios = train.x.double() * y_known, []
    terms = torch.cat([y_known, -2 * y, y.square()], dim=1).T
    for places in torch.arange(rows.rows).split(ROWS_AT_ONCE):
        known = (~rows.take(places).gaps).double()
        x, shared = rows.x[places].double() * known, known @ y_known.T
        squares = torch.cat([x.square(), x, known], dim=1) @ terms
        # The small term makes rows that repeat in the table equally near, and so no copies.
        squares.add_(1e-9).div_(shared)
        squares.masked_fill_(shared < LEAST_OVERLAP * shared.mean(dim=1, keepdim=True), torch.inf)
        if among:
            squares[torch.arange(len(places)), places] = torch.inf
        first, second = squares.topk(2, largest=False).values.T
        ratios.append(torch.where(second.isinf(), 1, first / second).sqrt())
    return torch.cat(ratios)
