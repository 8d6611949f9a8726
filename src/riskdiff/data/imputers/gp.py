"""Gaussian-process interpolation of series on a regular grid."""

from collections.abc import Iterator
from typing import Any

import gpytorch
import torch
from gpytorch.constraints import GreaterThan
from gpytorch.kernels import ConstantKernel, MaternKernel, ScaleKernel
from scipy.stats import norm
from torch import Tensor, nn

from riskdiff.observation.batch import Batch, Layout

UNREAD = 1e10
"""The noise variance of a gap. It lets series with different gaps share one batch."""

TIME_UNIT = 10
"""Steps. In this unit length scales are near 1, where the optimiser starts."""

FIT_ENTRIES = 600_000
"""Covariance entries that a variable's fit may use: 260 series of 48 readings, or more of fewer."""

CHUNK_ENTRIES = 300_000
"""Covariance entries in one batch of an interpolation, few enough to stay in the CPU's cache."""


class VariableProcess(gpytorch.Module):
    """One variable in all series: a level of the series' own, a drift around it, and noise.

    A series has too few readings to fit a kernel, so all of them share these hyperparameters.
    """

    def __init__(self, steps: int) -> None:
        super().__init__()
        self.times = torch.arange(steps, dtype=torch.float64) / TIME_UNIT
        self.mean = gpytorch.means.ConstantMean()
        self.level = ConstantKernel()
        self.drift = ScaleKernel(MaternKernel(nu=0.5, lengthscale_constraint=GreaterThan(0.1)))
        self.likelihood = gpytorch.likelihoods.GaussianLikelihood()
        self.double()

    def covariance(self) -> Tensor:
        """Return the covariance of the noiseless signal between steps."""
        return (self.level(self.times) + self.drift(self.times)).to_dense()

    def fit(self, x: Tensor, risk: Tensor) -> None:
        """Maximise the marginal likelihood of (series, steps) readings."""
        readings = risk.isfinite().sum()
        read, x, risk = _readings_first(x, risk)
        optimizer = torch.optim.LBFGS(
            self.parameters(),
            max_iter=30,
            tolerance_grad=3e-4,
            tolerance_change=1e-6,
            line_search_fn="strong_wolfe",
        )

        def loss() -> Tensor:
            optimizer.zero_grad()
            marginal = gpytorch.distributions.MultivariateNormal(
                self.mean.constant.expand_as(x), self._among(self.covariance(), read, risk)
            )
            # A weak prior keeps a variable with a handful of readings from a degenerate fit.
            prior = sum(raw.square().sum() for raw in self.parameters()) / 20
            value = (prior - marginal.log_prob(x).sum()) / readings
            value.backward()
            return value.detach()

        with torch.enable_grad():
            optimizer.step(loss)

    @torch.no_grad()
    def posterior(self, x: Tensor, risk: Tensor) -> tuple[Tensor, Tensor]:
        """Return the mean and variance of the noiseless signal, each (series, steps)."""
        prior, level = self.covariance(), self.mean.constant
        mean, variance = torch.empty_like(x), torch.empty_like(x)
        # Series with as many readings go together, so that little of a batch is padding.
        for rows in risk.isfinite().sum(1).argsort().split(max(1, CHUNK_ENTRIES // prior.numel())):
            read, values, risks = _readings_first(x[rows], risk[rows])
            root = torch.linalg.cholesky(self._among(prior, read, risks))
            residual = (values - level)[..., None]
            weights = torch.linalg.solve_triangular(root, prior[read], upper=False)
            whitened = torch.linalg.solve_triangular(root, residual, upper=False)
            mean[rows] = level + (weights * whitened).sum(1)
            variance[rows] = prior.diagonal() - weights.square().sum(1)
        return mean, variance.clamp(min=0)

    def _among(self, prior: Tensor, read: Tensor, risk: Tensor) -> Tensor:
        """Return each series' covariance of the noisy readings at the steps `read`."""
        noise = self.likelihood.noise + risk.square().clamp(max=UNREAD)
        return prior[read[:, :, None], read[:, None, :]] + noise.diag_embed()


def _readings_first(x: Tensor, risk: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Return the steps, values and risks of each series' readings, padded with its gaps."""
    width = max(1, int(risk.isfinite().sum(1).max()))
    read = risk.argsort(dim=1, stable=True)[:, :width]
    return read, x.gather(1, read), risk.gather(1, read)


class Interpolator(nn.Module):
    """An independent process for each variable. Its `state_dict` holds no readings."""

    def __init__(self, layout: Layout) -> None:
        super().__init__()
        self.layout = layout
        variables, steps = layout.shape
        self.processes = nn.ModuleList(VariableProcess(steps) for _ in range(variables))

    def fit(self, rows: Batch) -> None:
        order = torch.randperm(rows.rows, generator=torch.Generator().manual_seed(0))
        for process, x, risk in self._by_variable(rows):
            counts = risk.isfinite().sum(1)
            if counts.any():
                chosen = order[counts[order] > 0][: max(16, FIT_ENTRIES // int(counts.max()) ** 2)]
                process.fit(x[chosen].double(), risk[chosen].double())

    @torch.no_grad()
    def impute(self, rows: Batch, keep_readings: bool = True) -> Batch:
        """Fill each gap with the mean and deviation of a reading there.

        Without `keep_readings`, every cell gets those of the noiseless signal instead.
        """
        if rows.rows == 0:
            return rows
        means, risks = [], []
        for process, x, risk in self._by_variable(rows):
            mean, variance = process.posterior(x.double(), risk.double())
            if keep_readings:
                variance += process.likelihood.noise
            means.append(mean.to(x.dtype))
            risks.append(variance.sqrt().to(x.dtype))
        filled = Batch(torch.cat(means, 1), torch.cat(risks, 1))
        if not keep_readings:
            return filled
        return Batch(filled.x.where(rows.gaps, rows.x), filled.risk.where(rows.gaps, rows.risk))

    def coverage(self, rows: Batch, level: float = 0.9, hidden_share: float = 0.1) -> float:
        """Hide some exact readings, and return how many fall in their central intervals."""
        draws = torch.rand(rows.x.shape, generator=torch.Generator().manual_seed(0))
        hidden = (rows.risk == 0) & (draws < hidden_share)
        guess = self.impute(Batch(rows.x * ~hidden, rows.risk.masked_fill(hidden, torch.inf)))
        inside = (guess.x - rows.x).abs() <= norm.ppf(0.5 + level / 2) * guess.risk
        return inside[hidden].float().mean().item()

    def _by_variable(self, rows: Batch) -> Iterator[tuple[Any, Tensor, Tensor]]:
        steps = self.layout.shape[1]
        return zip(self.processes, rows.x.split(steps, 1), rows.risk.split(steps, 1), strict=True)
