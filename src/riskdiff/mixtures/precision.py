"""Errors that tell about the truth, as where large objects are measured best.

A mixture then models p(x | r): each telling cell's risk joins the row as one more cell, the normal
score of its rank. Samples leave those cells out, which averages over the table's own errors.
"""

import torch
from torch import Tensor
from torch.special import ndtri

from riskdiff.observation import Batch, Observation
from riskdiff.observation.kinds import Limits, censored, cut_of, stated_noise

LEVELS = 256
TIED = 8
"""A risk that so many of the `LEVELS` share, as 0 often is, only bounds its score."""
MOST_CELLS = 8
CHANCE = 4.0
"""Standard errors."""


def quantiles(rows: Batch) -> Tensor:
    """Return the `LEVELS` quantiles of each cell's risk, (cells, LEVELS)."""
    levels = (torch.arange(LEVELS).to(rows.x) + 0.5) / LEVELS
    return _risks(rows).nanquantile(levels, dim=0, interpolation="nearest").T.contiguous()


def telling_cells(rows: Batch, estimates: Tensor, left_out: tuple[int, ...]) -> Tensor:
    """Return the cells whose risks are correlated with estimates from a model that ignores them.

    Under independence, a posterior mean has the same expectation whatever the error.
    """
    usable = stated_noise(rows).any(dim=0) & ~censored(rows).any(dim=0)
    usable[list(left_out)] = False
    # Limits and cuts strike wide errors more than narrow ones, which would pass for a dependence.
    cells = (usable & (cut_of(rows) is None)).nonzero()[:, 0]
    low, high = _ranks(rows, cells, quantiles(rows)[cells])
    weight = torch.ones_like(rows.x[:, :1]) if rows.weight is None else rows.weight[:, None]
    scores, estimates = (
        weight.sqrt() * (field - (weight * field).sum(dim=0) / weight.sum())
        for field in ((low + high) / 2, estimates)
    )
    chosen: list[int] = []
    while len(chosen) < min(MOST_CELLS, len(cells)):
        error = (scores.T**2 @ estimates**2).sqrt() + 1e-6
        strength, best = ((scores.T @ estimates).abs() / error).amax(dim=1).max(dim=0)
        if strength < CHANCE:
            break
        chosen.append(int(best))
        known = scores[:, best, None] / scores[:, best].norm()
        scores, estimates = (field - known @ (known.T @ field) for field in (scores, estimates))
    return cells[chosen]


def with_scores(rows: Batch, cells: Tensor, table: Tensor) -> Batch:
    """Append the scores of these cells' risks, by their `quantiles`."""
    if not len(cells):
        return rows
    low, high = _ranks(rows, cells, table)
    unknown, tied = rows.gaps[:, cells], (high - low) * LEVELS >= TIED
    x = ndtri(((low + high) / 2).clamp(0.25 / LEVELS, 1 - 0.25 / LEVELS))
    risk = (0.5 * tied).to(x).masked_fill(unknown, torch.inf)
    limits = Limits(ndtri(low * tied), ndtri(high.where(tied, 1)), (~tied).to(x))
    return Observation.of(rows).beside(
        Observation(x, risk, (limits,) if (tied & ~unknown).any() else ())
    )


def _risks(rows: Batch) -> Tensor:
    return (
        rows.risk.where(stated_noise(rows), 0).masked_fill(rows.gaps, torch.nan).float().to(rows.x)
    )


def _ranks(rows: Batch, cells: Tensor, table: Tensor) -> tuple[Tensor, Tensor]:
    """Return the shares of the table's risks that are under each one, and not over it."""
    risks, gaps = _risks(rows)[:, cells].T.contiguous(), rows.gaps[:, cells]
    low, high = (torch.searchsorted(table, risks, right=side).T / LEVELS for side in (False, True))
    return low.masked_fill(gaps, 0).to(rows.x), high.masked_fill(gaps, 1).to(rows.x)
