"""Factor analysers, x = μ + W·z + √ψ·ε, seen through Gaussian noise of variance r².

With Λ = 1/(ψ + r²), which is zero at a gap, z has the precision I + WᵀΛW. So a row costs a matrix
the size of z, however many cells it has. Errors that cells share are further factors.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from riskdiff.mixtures import deconvolution
from riskdiff.mixtures.gaussian import GaussianMixture
from riskdiff.observation.batch import Batch
from riskdiff.observation.kinds import Correlated, split_errors

ENTRIES_AT_ONCE = 2**20


class FactorAnalysers(NamedTuple):
    """Each field starts with (components,) or, once every row has chosen one, with (rows,).

    Until then, `log_weight` is (components, rows).
    """

    log_weight: Tensor
    mean: Tensor
    loading: Tensor
    uniqueness: Tensor
    """ψ, the variance of each cell that the factors leave unexplained."""
    shift: Tensor = torch.zeros((), device="cpu")
    """What each row's risks add to every component's mean, (rows, cells), until it has chosen."""

    @classmethod
    def of(cls, mixture: GaussianMixture, rows: int) -> "FactorAnalysers":
        """Write full covariances in this form, with as many factors as cells."""
        variances, axes = torch.linalg.eigh(mixture.covariances)
        uniqueness = variances[:, :1] / 2
        log_weight = mixture.weights.log()[:, None].expand(-1, rows)
        loading = axes * (variances - uniqueness).sqrt()[:, None]
        return cls(log_weight, mixture.means, loading, uniqueness.expand_as(variances))

    @torch.no_grad()
    def log_joint(self, rows: Batch) -> Tensor:
        """Return ln p(k, x̃₀ | r) as (components, rows)."""
        rows = rows.with_cells(rows.x - self.shift, rows.risk)
        if any(isinstance(kind, Correlated) for kind in rows.kinds):
            covariances = self.loading @ self.loading.mT + self.uniqueness.diag_embed()
            each = GaussianMixture(self.mean.new_ones(len(self.mean)), self.mean, covariances)
            return self.log_weight + deconvolution.log_joint(each, rows)
        precision = 1 / (self.uniqueness[..., None] + rows.risk.T**2)
        offset = rows.x.T - self.mean[..., None]
        gram = _gram(self.loading, precision)
        pull = self.loading.mT @ (precision * offset)
        energy = (precision * offset**2 - precision.masked_fill(rows.gaps.T, 1).log()).sum(dim=1)
        # Elimination with the rows last is several times faster than LAPACK on small matrices.
        for j in range(self.loading.shape[2]):
            pivot, rest = 1 + gram[:, j, j].clamp(min=0), slice(j + 1, None)
            column = gram[:, rest, j] / pivot[:, None]
            gram[:, rest, rest].addcmul_(column[:, :, None], gram[:, None, j, rest], value=-1)
            pull[:, rest].addcmul_(column, pull[:, None, j], value=-1)
            energy += pivot.log() - pull[:, j] ** 2 / pivot
        return self.log_weight - 0.5 * (energy + math.log(2 * math.pi) * (~rows.gaps).sum(dim=1))

    @torch.no_grad()
    def log_likelihood(self, rows: Batch) -> Tensor:
        return self.log_joint(rows).logsumexp(dim=0)

    def log_volume(self) -> Tensor:
        """Return half the log-determinant of a component's covariance, on average over the rows."""
        scaled = (self.loading / self.uniqueness.sqrt()[..., None]).double()
        root = torch.linalg.cholesky_ex(
            torch.eye(scaled.shape[2]).to(scaled) + scaled.mT @ scaled
        ).L
        each = root.diagonal(dim1=1, dim2=2).log().sum(dim=1) + self.uniqueness.log().sum(dim=1) / 2
        return each.to(self.uniqueness) @ self.log_weight.detach().exp().mean(dim=1)

    def sample_each(self, n: int) -> Tensor:
        """Return n draws from each component, (components, n, cells)."""
        components, cells, factors = self.loading.shape
        z, own = (torch.randn(components, n, size).to(self.mean) for size in (factors, cells))
        return self.mean[:, None] + z @ self.loading.mT + own * self.uniqueness.sqrt()[:, None]

    def choose(self, rows: Batch) -> "FactorAnalysers":
        """Draw each row's component from its posterior."""
        return self.select(_pick(self.log_joint(rows)))

    def select(self, k: Tensor) -> "FactorAnalysers":
        log_weight = self.log_weight.gather(0, k[None])[0]
        mean, loading, uniqueness = (field.index_select(0, k) for field in self[1:4])
        return FactorAnalysers(log_weight, mean + self.shift, loading, uniqueness)

    def condition(self, rows: Batch) -> tuple[Tensor, Tensor]:
        """For rows that have chosen, return E[ln p(k, x̃₀ | z, r)] and a draw of x₀.

        By Fisher's identity the first has the gradient of the marginal likelihood.
        """
        loading, risk = self.with_errors(rows)
        # Written so that a gap's infinite risk leaves a gradient with respect to risks finite.
        precision = ~rows.gaps / (self.uniqueness + risk.masked_fill(rows.gaps, 1) ** 2)
        offset = rows.x - self.mean
        with torch.no_grad():
            z, spread = (part.to(offset) for part in _factors_given(loading, precision, offset))
            drawn, own = z + spread @ torch.randn_like(z), self.loading.shape[2]
            signal = self.mean + (self.loading @ drawn[:, :own])[..., 0]
            shared_error = (loading[..., own:] @ drawn[:, own:])[..., 0]
            gain = (self.uniqueness * precision).clamp(max=1)
            x = signal.lerp(rows.x - shared_error, gain)
            x += (self.uniqueness * (1 - gain)).sqrt() * torch.randn_like(gain)
        residual = offset - (loading @ z)[..., 0]
        error = residual**2 + (loading @ spread).square().sum(dim=2)
        energy = precision * error - precision.masked_fill(rows.gaps, 1).log()
        return self.log_weight - 0.5 * energy.sum(dim=1), torch.where(rows.risk == 0, rows.x, x)

    @torch.no_grad()
    def moments(self, rows: Batch, strata: int) -> tuple[Tensor, Tensor]:
        """Return x₀'s mean and deviation under components at even quantiles of their posterior."""
        below = self.log_joint(rows).softmax(dim=0).T.cumsum(dim=1)
        levels = (torch.arange(strata).to(below) + torch.rand_like(below[:, :1])) / strata
        k = torch.searchsorted(below, levels).clamp(max=len(self.mean) - 1)
        row = torch.arange(rows.rows, device=k.device)[:, None]
        mean, loading, uniqueness, pair = self._posteriors(rows, row, k)
        return mean[pair], (uniqueness + loading.square().sum(dim=2)).sqrt()[pair]

    @torch.no_grad()
    def draw(self, rows: Batch, row: Tensor) -> Tensor:
        """Draw x₀ for each `row`, a position among `rows`, whose errors are independent."""
        mean, loading, uniqueness, pair = self._posteriors(
            rows, row, _pick(self.log_joint(rows)[:, row])
        )
        factors = [
            (loading[part] * torch.randn_like(loading[0, :1].expand(len(part), 1, -1))).sum(dim=2)
            for part in pair.split(ENTRIES_AT_ONCE // loading[0].numel() + 1)
        ]
        x = mean[pair] + torch.cat(factors)
        return x.addcmul(uniqueness.sqrt()[pair], torch.randn_like(x))

    def _posteriors(self, rows: Batch, row: Tensor, k: Tensor) -> tuple[Tensor, ...]:
        """Under a component, x₀'s posterior is a factor analyser too.

        Return those of the distinct pairs of `row` and `k`, and which of them each pair has.
        """
        pairs, pair = (len(self.mean) * row + k).unique(return_inverse=True)
        row, k = pairs // len(self.mean), pairs % len(self.mean)
        (x, risk), (mean, loading, uniqueness) = rows.take(row), (f[k] for f in self[1:4])
        mean = mean + self.shift.to(mean).expand_as(rows.x)[row]
        precision = 1 / (uniqueness + risk**2)
        z, spread = (part.to(x) for part in _factors_given(loading, precision, x - mean))
        gain = (uniqueness * precision).clamp(max=1).masked_fill(risk == 0, 1)
        mean = (mean + (loading @ z)[..., 0]).lerp(x, gain)
        return mean, (1 - gain)[..., None] * (loading @ spread), (1 - gain) * uniqueness, pair

    def with_errors(self, rows: Batch) -> tuple[Tensor, Tensor]:
        """Return the loadings with those of any shared errors, and the risks that remain."""
        risk, shared = split_errors(rows)
        return self.loading if shared is None else torch.cat([self.loading, shared], dim=2), risk


class Latent:
    """The posterior of z for rows that have chosen, which can take in one cell at a time."""

    def __init__(self, component: FactorAnalysers, rows: Batch) -> None:
        loading, risk = component.with_errors(rows)
        self.component, self.loading = component, loading.double()
        self.rows = torch.arange(rows.rows, device=risk.device)
        self.precision = 1 / (component.uniqueness + risk**2).double()
        self.offset = (rows.x - component.mean).double()
        self.z, spread = _factors_given(self.loading, self.precision, self.offset)
        self.covariance = spread @ spread.mT
        self._spread = spread

    def draw_signal(self) -> Tensor:
        """Draw μ + W·z given the cells that it started with."""
        z = self.z + self._spread @ torch.randn_like(self.z)
        return self.component.mean + (self.loading @ z)[..., 0].to(self.component.mean)

    def predict(self, cell: Tensor) -> tuple[Tensor, Tensor]:
        """Return the mean and variance of one cell of each row, given the row's other cells."""
        at = self.rows, cell
        _, mean, variance = self._project(cell)
        rest = (1 - self.precision[at] * variance).clamp(min=1e-12)
        mean = (mean - self.precision[at] * variance * self.offset[at]) / rest
        centre, uniqueness = self.component.mean[at], self.component.uniqueness[at]
        return centre + mean.to(centre), uniqueness + (variance / rest).to(uniqueness)

    def observe(self, cell: Tensor, seen: Batch, due: Tensor) -> None:
        """Replace what is known of one cell of each row that is `due`."""
        at = self.rows, cell
        old_precision, old_offset = self.precision[at], self.offset[at]
        precision = (
            (1 / (self.component.uniqueness[at] + seen.risk**2)).double().where(due, old_precision)
        )
        offset = (seen.x - self.component.mean[at]).double().where(due, old_offset)
        self.precision[at], self.offset[at] = precision, offset
        along, mean, variance = self._project(cell)
        added = precision - old_precision
        gain = along / (1 + added * variance).clamp(min=1e-12)[:, None, None]
        pull = precision * offset - old_precision * old_offset - added * mean
        self.z += gain * pull[:, None, None]
        self.covariance.addcmul_(gain, (along * added[:, None, None]).mT, value=-1)

    def _project(self, cell: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return Cov(z, w·z), E[w·z] and Var(w·z) for the cell's loading w."""
        w = self.loading[self.rows, cell, :, None]
        along = (self.covariance * w.mT).sum(dim=2, keepdim=True)
        return along, (w * self.z).sum(dim=(1, 2)), (w * along).sum(dim=(1, 2)).clamp(min=0)


def _gram(loading: Tensor, precision: Tensor) -> Tensor:
    """Return WᵀΛW as (components, factors, factors, rows), by way of the smaller product."""
    factors, rows = loading.shape[2], precision.shape[2]

    def product(middle: Tensor, last: Tensor) -> Tensor:
        pairs = (loading.mT[:, :, None] * middle.mT[:, None]).flatten(1, 2)
        return (pairs @ last).unflatten(1, (factors, -1))

    return product(precision, loading).mT if rows < factors else product(loading, precision)


def _pick(log_weights: Tensor) -> Tensor:
    """Draw along the first axis, several times faster than `multinomial` does along the last."""
    below = log_weights.softmax(dim=0).cumsum(dim=0)
    return (below < torch.rand_like(below[0]) * below[-1]).sum(dim=0)


def _factors_given(loading: Tensor, precision: Tensor, offset: Tensor) -> tuple[Tensor, Tensor]:
    """Return the posterior mean of z, and a root of its covariance, in double precision."""
    loading = loading.double()
    weighted = (loading * precision[..., None]).mT
    identity = torch.eye(loading.shape[2]).to(loading)
    root = torch.linalg.cholesky_ex(identity + weighted @ loading).L
    spread = torch.linalg.solve_triangular(root, identity, upper=False).mT
    return spread @ (spread.mT @ (weighted @ offset.double()[..., None])), spread
