"""The likelihood of any evidence under a mixture, with the clean row integrated out."""

import math

import torch
from torch import Tensor

from riskdiff.mixtures import gibbs
from riskdiff.mixtures.factors import FactorAnalysers, Latent
from riskdiff.observation import Batch
from riskdiff.observation.likelihood import Likelihood
from riskdiff.observation.noise import Noise

PARTICLES = 32


@torch.no_grad()
def log_likelihood(mixture: FactorAnalysers, rows: Batch, noise: Noise) -> Tensor:
    """Exact for Gaussian cells. Any others are taken in one at a time, by importance sampling."""
    if gibbs.is_gaussian(rows, noise):
        return mixture.log_likelihood(rows)
    cells = Likelihood.of(rows, noise)
    awkward = cells.bounded | cells.several_terms
    seen = rows.with_cells(cells.x[..., 0], cells.risk[..., 0]).hidden(awkward)
    log_joint = mixture.log_joint(seen)
    guess = mixture.log_joint(gibbs.run(mixture, rows, noise).seen)
    proposal = (log_joint.softmax(dim=0) + mixture.log_joint(rows).softmax(dim=0)) / 4
    proposal += guess.softmax(dim=0) / 2
    order = awkward.float().topk(int(awkward.sum(dim=1).max())).indices.T
    each, particles = torch.arange(rows.rows), []
    for k in torch.multinomial(proposal.T, PARTICLES, replacement=True).T:
        latent, total = (
            Latent(mixture.select(k), seen),
            log_joint[k, each] - proposal[k, each].log(),
        )
        for cell in order:
            view, log_mean = cells.at(each, cell).under(*latent.predict(cell))
            latent.observe(cell, view, awkward[each, cell])
            total += log_mean.where(awkward[each, cell], 0)
        particles.append(total)
    return torch.stack(particles).logsumexp(dim=0) - math.log(PARTICLES)
