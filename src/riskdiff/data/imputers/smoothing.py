"""A first guess at clean arrays, for the methods that take neither gaps nor operators."""

import torch
from torch import Tensor

from riskdiff.mixtures.matrix_free import Normal
from riskdiff.models.evidence_channels import interpolated
from riskdiff.observation.batch import Batch, Layout
from riskdiff.observation.operators import operator_of

HIDDEN = 0.1


def impute(rows: Batch, layout: Layout) -> Batch:
    """A gap takes a mean of the measured cells around it, and the error that this makes of those.

    What an operator measured is taken back to the cells as if they were independent.
    """
    if operator_of(rows):
        return Normal.standard(rows.rows, layout.cells, rows.x).moments_given(rows)
    if not rows.gaps.any():
        return rows
    hidden = ~rows.gaps & (torch.rand_like(rows.x) < HIDDEN)
    missed = (_filled(rows.hidden(hidden), layout) - rows.x) ** 2 - rows.risk**2
    risk = missed[hidden].mean().nan_to_num(1).clamp(1e-4, 1).sqrt()
    return Batch(_filled(rows, layout), rows.risk.masked_fill(rows.gaps, risk))


def _filled(rows: Batch, layout: Layout) -> Tensor:
    return interpolated(rows.x * ~rows.gaps, (~rows.gaps).to(rows.x), layout.shape)
