"""Gaussian mixtures, whose score and posterior are known in closed form."""

from typing import NamedTuple

import torch
from torch import Tensor

from riskdiff.diffusion.score import Score
from riskdiff.diffusion.sde import SDE


class GaussianMixture(NamedTuple):
    weights: Tensor
    """(components,)"""
    means: Tensor
    """(components, cells)"""
    covariances: Tensor
    """(components, cells, cells)"""

    @classmethod
    def standard(cls, cells: int) -> "GaussianMixture":
        """One standard normal, in float64."""
        fields = torch.ones(1), torch.zeros(1, cells), torch.eye(cells)[None]
        return cls(*(field.double() for field in fields))

    def sample(self, n: int) -> Tensor:
        variances, axes = torch.linalg.eigh(self.covariances)
        roots = axes * variances.clamp(min=0).sqrt()[:, None]
        chosen = torch.multinomial(self.weights, n, replacement=True)
        x = torch.randn(n, self.means.shape[1], dtype=roots.dtype, device=roots.device)
        for k, (mean, root) in enumerate(zip(self.means, roots, strict=True)):
            x[chosen == k] = mean + x[chosen == k] @ root.T
        return x

    def score(self, sde: SDE) -> Score:
        """The exact score: at time t each component is N(u·mean, u²·covariance + v²·I)."""
        variances, axes = torch.linalg.eigh(self.covariances)

        def score(x: Tensor, t: Tensor) -> Tensor:
            u, v = sde.u(t).to(axes), sde.v(t).to(axes)
            offset = (x.to(axes) - u * self.means[:, None]) @ axes
            variance = u**2 * variances.clamp(min=0)[:, None] + v**2
            log_density = -0.5 * (offset**2 / variance + variance.log()).sum(dim=2)
            responsibility = (log_density + self.weights.log()[:, None]).softmax(dim=0)
            return -(responsibility[..., None] * (offset / variance) @ axes.mT).sum(dim=0).to(x)

        return score

    def given(self, observed: Tensor, operator: Tensor, risk: Tensor) -> "GaussianMixture":
        """The posterior after seeing `observed` = `operator` @ x + `risk`·ε."""
        cross = self.covariances @ operator.T
        covariance = operator @ cross + torch.diag(risk**2)
        gain = torch.linalg.solve(covariance, cross, left=False)
        predicted = self.means @ operator.T
        evidence = torch.distributions.MultivariateNormal(predicted, covariance).log_prob(observed)
        return GaussianMixture(
            (self.weights.log() + evidence).softmax(dim=0),
            self.means + (gain @ (observed - predicted)[..., None])[..., 0],
            self.covariances - gain @ cross.mT,
        )
