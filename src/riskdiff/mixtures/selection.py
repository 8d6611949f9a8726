"""Fitting to a catalogue that lists a row only if its measurement passed a cut.

Each row's likelihood is divided by its chance of passing. A fit by gradients subtracts `log_pass`.
A fit to completed rows adds the `lost_rows` to them (Melchior and Goulding, 2018).
"""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.special import log_ndtr, ndtri

from riskdiff.mixtures import deconvolution
from riskdiff.mixtures.factors import FactorAnalysers
from riskdiff.mixtures.gaussian import GaussianMixture
from riskdiff.observation.batch import Batch
from riskdiff.observation.kinds import cut_of
from riskdiff.observation.noise import Gaussian, Noise

PARTICLES = 64
ROWS = 256
"""So many rows stand for the errors of all."""
DEPTH = 2.0
"""A priori, ln of a component's chance to pass is within about so much of 0. Without that, one that
is all but hidden could hold any share of the population."""
MOST_LOST = 50
"""For each row that was kept."""
ROUGH_STEPS = 30
FAR = 1e4


def log_pass(mixture: FactorAnalysers, rows: Batch, noise: Noise) -> Tensor:
    """Return ln P(a row with these errors passes). It is 0 without a cut."""
    if cut_of(rows) is None:
        return torch.zeros_like(rows.x[:, 0])
    return (mixture.log_weight + component_chances(mixture, rows, noise)).logsumexp(dim=0)


def component_chances(mixture: FactorAnalysers, rows: Batch, noise: Noise) -> Tensor:
    covariances = mixture.loading @ mixture.loading.mT + mixture.uniqueness.diag_embed()
    return log_chances(mixture.mean, covariances, rows, noise)


def depth_prior(chances: Tensor) -> Tensor:
    """Return minus the log-prior of components that have these `log_chances`."""
    return (chances.mean(dim=1) / DEPTH).square().sum() / 2


def log_chances(means: Tensor, covariances: Tensor, rows: Batch, noise: Noise) -> Tensor:
    """Return ln P(pass | component) as (components, rows).

    It is exact for one Gaussian cell. Several are taken in turn, on fixed points, by the
    simulator of Geweke, Hajivassiliou and Keane.
    """
    cut = cut_of(rows)
    assert cut is not None
    at = (cut.low.isfinite() | cut.high.isfinite()).any(dim=0).nonzero()[:, 0]
    low, high, error = (f[:, None, at].clamp(-FAR, FAR).to(means) for f in vars(cut).values())
    if not len(at):
        return means.new_zeros(len(means), rows.rows)
    gaussian = isinstance(noise, Gaussian)
    count = 1 if gaussian and len(at) == 1 else PARTICLES
    points = torch.quasirandom.SobolEngine(2 * len(at)).draw(count).to(means) + 0.5 / count
    mean, std = means[:, None, None, at], error
    if not gaussian:
        log_weight, shift, width = (field[0].to(means) for field in noise.gaussians)
        term = torch.bucketize(
            points[:, len(at) :].contiguous(), log_weight.softmax(0).cumsum(0)[:-1]
        )
        mean, std = mean + error * shift[term], error * width[term]
    root = torch.linalg.cholesky(
        covariances[:, None, None, at[:, None], at] + (std**2).diag_embed()
    )
    total = torch.zeros_like(root[..., 0, 0])
    for j in range(len(at)):
        a, b = ((end[..., j] - mean[..., j]) / root[..., j, j] for end in (low, high))
        side = torch.where(a > -b, -1, 1)  # Probabilities are precise in the left tail alone.
        a, b = torch.minimum(side * a, side * b), torch.maximum(side * a, side * b)
        share = -(log_ndtr(a.clamp(min=b.clamp(max=0) - 10)) - log_ndtr(b)).expm1()
        total = total + log_ndtr(b) + share.clamp(min=1e-12).log()
        below = (log_ndtr(b).exp() * (1 - share * points[:, j])).clamp(1e-30, 1 - 1e-6)
        mean = mean + root[..., j] * (side * ndtri(below))[..., None]
    return total.logsumexp(dim=2) - torch.tensor(total.shape[2]).log()


def before_cut(
    listed: GaussianMixture, start: GaussianMixture, rows: Batch, noise: Noise
) -> GaussianMixture:
    """EM's M step under a cut: the population whose passing rows have the moments of `listed`.

    Adding the lost rows would end at the same place, but only after hundreds of steps.
    """
    some, identity = rows.take(slice(ROWS)), torch.eye(start.means.shape[1]).to(start.means)
    weight = torch.ones_like(some.x[:, 0]) if some.weight is None else some.weight
    base = torch.linalg.cholesky(start.covariances)
    free = [torch.zeros_like(field, requires_grad=True) for field in start]
    units = (listed.weights + 1 / rows.rows).rsqrt()  # They make the curvature alike for all.

    def mixture() -> tuple[GaussianMixture, Tensor]:
        logits, shift, shape = (part * units.view(-1, *[1] * (part.ndim - 1)) for part in free)
        root = base @ (shape.tril(-1) + identity * shape.exp())
        weights = (start.weights.log() + logits).softmax(dim=0)
        return GaussianMixture(
            weights, start.means + (base @ shift[..., None])[..., 0], root @ root.mT
        ), root

    def loss() -> Tensor:
        solver.zero_grad()
        (weights, means, covariances), root = mixture()
        offset = (listed.means - means)[..., None]
        spread = (root.cholesky_inverse() * (listed.covariances + offset @ offset.mT)).sum((1, 2))
        each = weights.log() - root.diagonal(dim1=1, dim2=2).log().sum(dim=1) - spread / 2
        chances = log_chances(means, covariances, some, noise)
        passing = (weights.log()[:, None] + chances).logsumexp(dim=0) @ weight / weight.sum()
        (value := passing - listed.weights @ each + depth_prior(chances) / rows.rows).backward()
        return value

    solver = torch.optim.LBFGS(free, max_iter=15, line_search_fn="strong_wolfe")
    solver.step(loss)
    with torch.no_grad():
        return mixture()[0]


@torch.no_grad()
def lost_rows(draw: Callable[[int], Tensor], rows: Batch, noise: Noise) -> tuple[Tensor, Tensor]:
    """Draw the clean rows that the cut removed, and the row whose errors each had.

    Each row's errors measure new draws from the model, until one of those passes.
    """
    lost, owners = [rows.x[:0]], [torch.arange(0, device=rows.x.device)]
    if (cut := cut_of(rows)) is not None:
        waiting = torch.arange(rows.rows, device=rows.x.device)
        for _ in range(MOST_LOST):
            x, own = draw(len(waiting)).to(rows.x), cut.map(lambda field: field[waiting])
            missed = ~own.passes(x + own.error * noise.sample(tuple(x.shape)).to(x))
            lost.append(x[missed])
            owners.append(waiting := waiting[missed])
            if not len(waiting):
                break
    return torch.cat(lost), torch.cat(owners)


def with_rough_lost_rows(seen: Batch, rows: Batch, noise: Noise) -> Batch:
    """Add to plain rows those that one Gaussian would have lost, for a fit to start from.

    From the listed rows alone, a flexible model would stay with their shape.
    """
    if cut_of(rows) is None:
        return seen
    at = torch.randperm(rows.rows)[: int(max(ROWS, 1e7 / rows.x.shape[1] ** 2))]
    some = rows.take(at).to("cpu", torch.float64)
    one = GaussianMixture.standard(rows.x.shape[1])
    for _ in range(ROUGH_STEPS):
        one = before_cut(deconvolution.em_step(one, some), one, some, noise)
    lost, _ = lost_rows(one.sample, some, noise)
    return Batch(*seen).take(at).join(Batch.exact(lost.to(seen.x)))
