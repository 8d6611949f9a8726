"""Rough estimates from damaged rows, from which a mixture's fit starts."""

import torch
from torch import Tensor, nn

from riskdiff.mixtures.matrix_free import Normal
from riskdiff.observation.batch import Batch
from riskdiff.observation.kinds import censored
from riskdiff.observation.likelihood import Likelihood
from riskdiff.observation.noise import Noise


def slopes(rows: Batch, predictor: Tensor) -> Tensor:
    """Regress each cell on its own predictor, under a standard normal prior."""
    weight = 1 / (1 + rows.risk**2)
    offset = predictor - (weight * predictor).sum(dim=0) / (1 + weight.sum(dim=0))
    return (weight * offset * rows.x).sum(dim=0) / (1 + (weight * offset**2).sum(dim=0))


def k_means(rows: Batch, clusters: int, spread: float = 0.15) -> Tensor:
    """A cell counts by its precision about a centre, and so does a row as a whole."""
    x, risk = rows
    weight = 1 / (spread**2 + risk.clamp(max=1).square().mean(dim=1))
    precision = weight[:, None] / (spread**2 + risk**2)
    centres = x[torch.multinomial(weight, clusters, replacement=True)]
    for _ in range(10):
        distances = precision @ centres.T**2 - 2 * (precision * x) @ centres.T
        members = nn.functional.one_hot(distances.argmin(dim=1), clusters).T.to(x)
        centres = (centres + members @ (precision * x)) / (1 + members @ precision)
    return centres


def chance_of_a_tie(rows: Batch) -> Tensor:
    others = rows.take(torch.randperm(rows.rows, device=rows.x.device))
    exact = (rows.risk == 0) & (others.risk == 0)
    return (exact & (rows.x == others.x)).sum(dim=0) / exact.sum(dim=0).clamp(min=1)


def normal_past_limits(rows: Batch, noise: Noise) -> Tensor:
    """Draw each cell from its posterior, if its column's measurements were standard normal."""
    noise_share = rows.risk.square().masked_fill(rows.gaps | censored(rows), torch.nan).nanmean(0)
    variance = (1 - noise_share.nan_to_num()).clamp(min=0.1)
    prior = Normal(torch.zeros_like(rows.x), variance.expand_as(rows.x))
    return prior.draw_given(Likelihood.of(rows, noise).under(prior.mean, prior.variance)[0])
