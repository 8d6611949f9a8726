"""Extreme deconvolution (Bovy, Hogg and Roweis, 2011), in float64.

Under component k a row is N(μ, T) with T = V + the errors' covariance, as a rule diag(r²).
A gap has a zero row and column in T⁻¹. A row that is seen through a matrix A is N(A·μ, T) with
T = A·V·Aᵀ + diag(r²), and Aᵀ·T⁻¹ carries its residual back to the cells.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from riskdiff.mixtures.gaussian import GaussianMixture
from riskdiff.observation.batch import Batch
from riskdiff.observation.kinds import split_errors
from riskdiff.observation.operators import operator_of

RIDGE = 1e-3
"""Their regulariser w, which keeps a component of few or identical rows from collapsing."""

LEAST_RISK = 1e-4
"""Of a projection, so that T can be inverted where two exact ones are the same."""

ENTRIES_AT_ONCE = 2**18
"""Rows are taken in chunks whose T fit the CPU's cache."""


class Fit(NamedTuple):
    """How each row lies under each component. Every field starts with (components, rows)."""

    log_joint: Tensor
    precision: Tensor
    """Aᵀ·T⁻¹·A"""
    pull: Tensor
    """Aᵀ·T⁻¹·(x̃₀ − A·μ), so that the posterior mean is μ + V·pull."""
    gain: Tensor
    """Aᵀ·T⁻¹"""


def em_step(mixture: GaussianMixture, rows: Batch) -> GaussianMixture:
    """Their Eq. 16. V is factored out of the sums over rows, which leaves no product per row."""
    _, means, covariances = mixture
    count, first = torch.zeros_like(mixture.weights), torch.zeros_like(means)
    second = torch.zeros_like(covariances)
    unit = 1 if rows.weight is None else rows.weight.mean()
    for chunk in _chunks(mixture, rows):
        log_joint, precision, pull, _ = _expect(mixture, chunk)
        share = log_joint.softmax(dim=0) * (1 if chunk.weight is None else chunk.weight / unit)
        weighted = share[..., None] * pull
        count += share.sum(dim=1)
        first += weighted.sum(dim=1)
        second += weighted.mT @ pull - torch.einsum("kn,knij->kij", share, precision)
    n = count[:, None, None] + 1e-9
    shift = covariances @ first[..., None] / n
    scatter = n * (covariances - shift @ shift.mT) + covariances @ second @ covariances
    # Across a category's cells the scatter is flat, and rounding can take it below zero.
    spreads, axes = torch.linalg.eigh(0.5 * (scatter + scatter.mT))
    scatter = (axes * (spreads.clamp(min=0) + RIDGE)[:, None]) @ axes.mT
    return GaussianMixture((n / n.sum()).flatten(), means + shift[..., 0], scatter / (n + 1))


def beyond(mixture: GaussianMixture, before: GaussianMixture, share: float) -> GaussianMixture:
    """Carry on the step from `before` by this share of it, on scales that keep a mixture valid."""
    logits = mixture.weights.log().lerp(before.weights.log(), -share)
    root = torch.linalg.cholesky(mixture.covariances)
    ratios, axes = torch.linalg.eigh(root.inverse() @ before.covariances @ root.inverse().mT)
    root = root @ (axes * ratios.clamp(0.25, 4)[:, None] ** (-share / 2))
    return GaussianMixture(
        logits.softmax(dim=0), mixture.means.lerp(before.means, -share), root @ root.mT
    )


def log_joint(mixture: GaussianMixture, rows: Batch) -> Tensor:
    """Return ln p(k, x̃₀ | r) as (components, rows)."""
    return torch.cat([_expect(mixture, c).log_joint for c in _chunks(mixture, rows)], dim=1)


def log_likelihood(mixture: GaussianMixture, rows: Batch) -> Tensor:
    """Return ln p(x̃₀ | r) for each row."""
    return log_joint(mixture, rows).logsumexp(dim=0)


def posterior_mean(mixture: GaussianMixture, rows: Batch) -> Tensor:
    """Return E[x₀ | x̃₀, r]."""
    means = []
    for chunk in _chunks(mixture, rows):
        log_joint, _, pull, _ = _expect(mixture, chunk)
        each = mixture.means[:, None] + pull @ mixture.covariances
        means.append((log_joint.softmax(dim=0)[..., None] * each).sum(dim=0))
    return torch.cat(means)


def draw_clean(mixture: GaussianMixture, rows: Batch) -> Tensor:
    """Draw from each row's posterior, by moving a draw from the prior (Matheron's rule)."""
    roots, drawn = torch.linalg.cholesky(mixture.covariances), []
    for chunk in _chunks(mixture, rows):
        log_joint, _, _, gain = _expect(mixture, chunk)
        k = torch.multinomial(log_joint.softmax(dim=0).T, 1)[:, 0]
        prior = mixture.means[k] + (roots[k] @ torch.randn_like(roots[k, :, :1]))[..., 0]
        chunk, matrix = _projection(chunk)
        measured = prior if matrix is None else (matrix @ prior[..., None])[..., 0]
        risk, shared = split_errors(chunk)
        noise = risk.nan_to_num(posinf=0) * torch.randn_like(measured)
        if shared is not None:
            noise += (shared * torch.randn_like(shared[:, :1])).sum(dim=2)
        pull = gain[k, torch.arange(chunk.rows)] @ (chunk.x - measured - noise)[..., None]
        drawn.append(prior + (mixture.covariances[k] @ pull)[..., 0])
    return torch.cat(drawn)


def split(mixture: GaussianMixture) -> GaussianMixture:
    """Halve each component across its longest axis, keeping the mixture's mean and covariance."""
    variances, axes = torch.linalg.eigh(mixture.covariances)
    offset = 0.7 * variances[:, -1:].sqrt() * axes[..., -1]
    narrower = mixture.covariances - offset[..., None] * offset[:, None]
    means = torch.cat([mixture.means - offset, mixture.means + offset])
    return GaussianMixture(mixture.weights.repeat(2) / 2, means, narrower.repeat(2, 1, 1))


def _chunks(mixture: GaussianMixture, rows: Batch) -> list[Batch]:
    return rows.chunks(max(32, ENTRIES_AT_ONCE // mixture.covariances.numel()))


def _projection(rows: Batch) -> tuple[Batch, Tensor | None]:
    """Return the rows and their matrices, with no more measurements than a row has cells."""
    if not (operator := operator_of(rows)):
        return rows, None
    matrix, risk = operator.matrices(rows.x), rows.risk.clamp(min=LEAST_RISK)
    if matrix.shape[1] <= matrix.shape[2]:
        return Batch(rows.x, risk), matrix
    basis, matrix = torch.linalg.qr(matrix / risk[..., None])
    x = ((rows.x / risk)[:, None] @ basis)[:, 0]
    return Batch(x, torch.ones_like(x)), matrix


def _expect(mixture: GaussianMixture, rows: Batch) -> Fit:
    # The rows go last here, so that each operation runs along them.
    (rows, matrix), means = _projection(rows), mixture.means[..., None]
    covariances = mixture.covariances[..., None]
    if matrix is not None:
        means = torch.einsum("nli,ki->kln", matrix, mixture.means)
        covariances = torch.einsum("nli,nmj,kij->klmn", matrix, matrix, mixture.covariances)
    risk, shared = split_errors(rows)
    seen, variance = (~rows.gaps).T.to(rows.x).contiguous(), risk.square().nan_to_num(posinf=1)
    both_seen = seen[:, None] * seen
    total = covariances * both_seen
    total.diagonal(dim1=1, dim2=2).add_(variance)
    if shared is not None:
        total += (shared @ shared.mT).movedim(0, 2)
    inverse, log_determinant = _invert(total)
    precision = inverse.mul_(both_seen)
    offset = rows.x.T.contiguous() - means
    pull = (precision * offset[:, None]).sum(dim=2)
    energy = (offset * pull).sum(dim=1) + log_determinant + math.log(2 * math.pi) * seen.sum(dim=0)
    log_joint, precision = mixture.weights.log()[:, None] - energy / 2, precision.movedim(3, 1)
    if matrix is None:
        return Fit(log_joint, precision, pull.mT, precision)
    gain = torch.einsum("nli,knlm->knim", matrix, precision)
    pull = torch.einsum("nli,kln->kni", matrix, pull)
    return Fit(log_joint, torch.einsum("knim,nmj->knij", gain, matrix), pull, gain)


def _invert(matrices: Tensor) -> tuple[Tensor, Tensor]:
    """Return the inverses and log determinants of (components, cells, cells, rows), in place."""
    cells = matrices.shape[1]
    if cells > 32:
        root = torch.linalg.cholesky(matrices.movedim(3, 1))
        log_determinant = 2 * root.diagonal(dim1=2, dim2=3).log().sum(dim=2)
        return torch.cholesky_inverse(root).movedim(1, 3), log_determinant
    # Gauss-Jordan elimination: LAPACK spends most of its time on a small matrix in calling it.
    pivots = []
    for j in range(cells):
        column = matrices[:, :, j].clone()
        pivots.append(column[:, j])
        matrices[:, :, j], matrices[:, j, j] = 0, 1
        row = matrices[:, j] / pivots[j][:, None]
        matrices.addcmul_(column[:, :, None], row[:, None], value=-1)
        matrices[:, j] = row
    return matrices, torch.stack(pivots).log().sum(dim=0)
