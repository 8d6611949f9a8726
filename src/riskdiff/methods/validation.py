"""A loss of any score on rows as they were observed, with their noise and their gaps."""

import torch
from torch import Tensor

from riskdiff.diffusion.score import Score
from riskdiff.diffusion.sde import SDE
from riskdiff.observation.batch import Batch
from riskdiff.observation.noise import Noise

SIGMAS = (4.0, 2.0, 1.0, 0.5, 0.25, 0.125, 0.0625, 0.03125)
"""The noise levels, in standard deviations of the data. Each weighs the same."""


def denoising_loss(score: Score, sde: SDE, rows: Batch, noise: Noise) -> Tensor:
    """Eq. 68, (η + v·s)², averaged over the levels and over the cells that are measured finer.

    One path of noise runs down through the levels to each measurement. Once it passes a cell's
    own noise, and from the start in a gap, the cell follows the model's reverse process instead.
    So the model always sees a whole row, and no imputer is needed.
    """
    x, weight = rows.x, 1.0 if rows.weight is None else rows.weight.view(-1, 1)
    psi = noise.psi(rows.risk.nan_to_num(posinf=0)).masked_fill(rows.gaps, torch.inf)
    times = sde.time(x.new_tensor(SIGMAS)).clamp(max=1)
    end, end_variance = x, torch.where(psi.isinf(), 1, psi)
    z, total, count = None, x.new_zeros(()), x.new_zeros(())
    before = end_variance
    for t in times.view(-1, 1, 1).expand(-1, len(x), 1):
        variance, u = sde.sigma(t) ** 2, sde.u(t)
        measured = psi < variance
        if z is None:
            z = x + (variance - end_variance).clamp(min=0).sqrt() * torch.randn_like(x)
        else:  # a Brownian bridge from the last level to the measurement, or to the model's guess
            floor = torch.where(measured, psi, 0)
            kept = (variance - floor) / (before - floor)
            z = torch.where(measured, x, end).lerp(z, kept)
            z = z + (kept * (before - variance)).sqrt() * torch.randn_like(x)
        end, before = sde.denoised(u * z, t, score(u * z, t)), variance
        v = (variance - psi).clamp(min=1e-12).sqrt()
        error = (z - x) / v + v * (end - z) / variance
        total = total + torch.where(measured, weight * error**2, 0).sum()
        count = count + (weight * measured).sum()
    return total / count
