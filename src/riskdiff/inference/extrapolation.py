"""Rows with a measurement beyond all that the model has seen.

A network says nothing reliable there. So it is asked about the nearest row that it knows, and its
draws are carried the rest of the way along the model's own regression, with doubt that grows with
the distance.
"""

import torch
from torch import Tensor

from riskdiff.observation.batch import Batch

SAMPLES = 256
"""The model's samples from which the regression is taken."""
RIDGE = 0.05
SLOPE_DOUBT = 0.15
"""The standard deviation of each slope, between cells of unit scale."""


def extrapolate(samples: Tensor, evidence: Batch, excess: Tensor) -> Tensor:
    """Draw how far each cell moves when the measured ones move by `excess`, (rows, cells).

    This is the ensemble Kalman update, whose cost is linear in the cells.
    """
    anomalies = (samples - samples.mean(dim=0)).double() / len(samples) ** 0.5
    identity = torch.eye(len(samples), dtype=torch.float64)
    cases, which = torch.cat([evidence.risk, excess], dim=1).unique(dim=0, return_inverse=True)
    shifts = []
    for risk, moved in cases.double().unflatten(1, (2, -1)):
        weighted = anomalies / (risk**2 + RIDGE)
        weights = torch.linalg.solve(identity + weighted @ anomalies.T, weighted @ moved)
        shifts.append(weights @ anomalies)
    return torch.stack(shifts)[which] + doubt(excess) * evidence.gaps * torch.randn_like(excess)


def doubt(excess: Tensor) -> Tensor:
    """The standard deviation that extrapolating adds to each row's gaps, (rows, 1)."""
    return SLOPE_DOUBT * excess.abs().amax(dim=1, keepdim=True)
