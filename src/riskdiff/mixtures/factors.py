"""Factor analysers, x = μ + W·z + √ψ·ε, seen through Gaussian noise of variance r².

With Λ = 1/(ψ + r²), which is zero at a gap, z has the precision I + WᵀΛW. So a row costs a matrix
the size of z, however many cells it has.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from riskdiff.observation.batch import Batch


class FactorAnalysers(NamedTuple):
    """Each field starts with (components,) or, once every row has chosen one, with (rows,).

    Until then, `log_weight` is (components, rows).
    """

    log_weight: Tensor
    mean: Tensor
    loading: Tensor
    psi: Tensor

    @torch.no_grad()
    def log_joint(self, rows: Batch) -> Tensor:
        """Return ln p(k, x̃₀ | r) as (components, rows), up to a constant for each row."""
        components, _, factors = self.loading.shape
        precision = 1 / (self.psi[..., None] + rows.risk.T**2)
        offset = rows.x.T - self.mean[..., None]
        outer = (self.loading.mT[:, :, None] * self.loading.mT[:, None]).flatten(1, 2)
        gram = (outer @ precision).view(components, factors, factors, -1)
        pull = self.loading.mT @ (precision * offset)
        energy = (precision * offset**2 - precision.masked_fill(rows.gaps.T, 1).log()).sum(dim=1)
        # Elimination with the rows last is several times faster than LAPACK on small matrices.
        for j in range(factors):
            pivot, rest = 1 + gram[:, j, j].clamp(min=0), slice(j + 1, None)
            column = gram[:, rest, j] / pivot[:, None]
            gram[:, rest, rest].addcmul_(column[:, :, None], gram[:, None, j, rest], value=-1)
            pull[:, rest].addcmul_(column, pull[:, None, j], value=-1)
            energy += pivot.log() - pull[:, j] ** 2 / pivot
        return self.log_weight - 0.5 * energy

    def choose(self, rows: Batch) -> "FactorAnalysers":
        """Draw each row's component from its posterior."""
        k = torch.multinomial(self.log_joint(rows).softmax(dim=0).T, 1)[:, 0]
        log_weight = self.log_weight.gather(0, k[None])[0]
        return FactorAnalysers(log_weight, *(field.index_select(0, k) for field in self[1:]))

    def condition(self, rows: Batch) -> tuple[Tensor, Tensor]:
        """For rows that have chosen, return E[ln p(k, x̃₀ | z, r)] and a draw of x₀.

        By Fisher's identity the first has the gradient of the marginal likelihood.
        """
        precision, offset = 1 / (self.psi + rows.risk**2), rows.x - self.mean
        with torch.no_grad():
            loading = self.loading.double()
            weighted = (loading * precision[..., None]).mT
            identity = torch.eye(loading.shape[2]).to(loading)
            root = torch.linalg.cholesky_ex(identity + weighted @ loading).L
            spread = torch.linalg.solve_triangular(root, identity, upper=False).mT
            z = spread @ (spread.mT @ (weighted @ offset.double()[..., None]))
            z, spread = z.to(offset), spread.to(offset)
            signal = self.mean + (self.loading @ (z + spread @ torch.randn_like(z)))[..., 0]
            gain = (self.psi * precision).clamp(max=1)
            x = signal.lerp(rows.x, gain) + (self.psi * (1 - gain)).sqrt() * torch.randn_like(gain)
        residual = offset - (self.loading @ z)[..., 0]
        error = residual**2 + (self.loading @ spread).square().sum(dim=2)
        energy = precision * error - precision.masked_fill(rows.gaps, 1).log()
        return self.log_weight - 0.5 * energy.sum(dim=1), torch.where(rows.risk == 0, rows.x, x)
