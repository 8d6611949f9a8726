"""Risk-sensitive SDEs on t in [0, 1] (Li et al., Corollaries 3 to 5).

    dx = f(t)·x dt + g(r, t) dw        x(t) ~ N(u(t)·x(0), v(r, t)²)

Risk enters through `psi`, the variance ψ(r) that a cell's noise stands in for (see `noise`).
With ψ = 0 these are the ordinary SDEs. Times broadcast against cells, so pass t as (rows, 1).
"""

import math
from abc import ABC, abstractmethod

import torch
from torch import Tensor

from riskdiff.errors import InputError

Psi = Tensor | float


class SDE(ABC):
    """A forward process on t in [0, 1], which takes a clean row to N(u(t)·x₀, (u(t)·σ(t))²)."""

    sigma_floor = 0.002
    """Training and sampling stop at this noise level, since the score is singular at t = 0."""

    @abstractmethod
    def u(self, t: Tensor) -> Tensor:
        """The kernel's scale."""

    @abstractmethod
    def sigma(self, t: Tensor) -> Tensor:
        """The noise level v(0, t) / u(t), in the data's units."""

    @abstractmethod
    def time(self, sigma: Tensor) -> Tensor:
        """The inverse of `sigma`."""

    @abstractmethod
    def f(self, t: Tensor) -> Tensor:
        """The drift coefficient, d ln u / dt, which is the same at every risk."""

    @abstractmethod
    def g0(self, t: Tensor) -> Tensor:
        """The diffusion coefficient at zero risk."""

    @property
    @abstractmethod
    def prior_std(self) -> float:
        """Sampling starts from N(0, prior_std²)."""

    def v(self, t: Tensor, psi: Psi = 0.0) -> Tensor:
        """Eq. 3: v(r, t)² = max(v(0, t)² − u(t)²·ψ(r), 0)."""
        return self.u(t) * (self.sigma(t) ** 2 - psi).clamp(min=0).sqrt()

    def g(self, t: Tensor, psi: Psi = 0.0) -> Tensor:
        """A noisy cell waits until the clean process has caught up with it."""
        return self.g0(t) * (self.sigma(t) ** 2 >= psi)

    def kernel(self, x0: Tensor, t: Tensor, eta: Tensor, psi: Psi = 0.0) -> Tensor:
        """Draw x(t) given x(0), from the standard normal `eta` (Algorithm 1, line 4)."""
        return self.u(t) * x0 + self.v(t, psi) * eta

    def interval_start(self, psi: Tensor) -> Tensor:
        """Each row's stability interval is (start, 1], which is empty if start is 1 or more."""
        return self.time(psi.amax(dim=-1, keepdim=True).sqrt())

    def backward_drift(self, x: Tensor, t: Tensor, score: Tensor, psi: Psi = 0.0) -> Tensor:
        """Eq. 90: dx = (f·x − g²·score) dt + g dw̄."""
        return self.f(t) * x - self.g(t, psi) ** 2 * score

    def denoised(self, x: Tensor, t: Tensor, score: Tensor) -> Tensor:
        """Tweedie's formula: E[x(0) | x(t)] from the score."""
        return (x + self.v(t) ** 2 * score) / self.u(t)

    def score(self, x: Tensor, t: Tensor, denoised: Tensor) -> Tensor:
        """The inverse of `denoised`."""
        return (self.u(t) * denoised - x) / self.v(t) ** 2


class VP(SDE):
    """Variance preserving, with β(t) linear and α(t) = exp(−∫β)."""

    def __init__(self, beta_min: float = 0.1, beta_max: float = 20.0) -> None:
        _check_range("beta", beta_min, beta_max)
        self.beta_min = beta_min
        self.slope = beta_max - beta_min

    def beta(self, t: Tensor) -> Tensor:
        return self.beta_min + self.slope * t

    def beta_integral(self, t: Tensor) -> Tensor:
        return t * (self.beta_min + 0.5 * self.slope * t)

    def u(self, t: Tensor) -> Tensor:
        return (-0.5 * self.beta_integral(t)).exp()

    def sigma(self, t: Tensor) -> Tensor:
        return self.beta_integral(t).expm1().sqrt()

    def time(self, sigma: Tensor) -> Tensor:
        # The quadratic's root, in the form that keeps its digits near zero.
        integral = sigma.square().clamp(max=torch.finfo(sigma.dtype).max).log1p()
        beta = (self.beta_min**2 + 2 * self.slope * integral).sqrt()
        return 2 * integral / (self.beta_min + beta)

    def f(self, t: Tensor) -> Tensor:
        return -0.5 * self.beta(t)

    def g0(self, t: Tensor) -> Tensor:
        return self.beta(t).sqrt()

    @property
    def prior_std(self) -> float:
        return 1.0


class VE(SDE):
    """Variance exploding, with v(0, t)² = σ(t)² − σ(0)² and σ(t) geometric."""

    def __init__(self, sigma_min: float = 0.01, sigma_max: float = 50.0) -> None:
        _check_range("sigma", sigma_min, sigma_max)
        self.sigma_min = sigma_min
        self.sigma_max = sigma_max
        self.rate = math.log(sigma_max / sigma_min)

    def u(self, t: Tensor) -> Tensor:
        return torch.ones_like(t)

    def sigma(self, t: Tensor) -> Tensor:
        return self.sigma_min * (2 * self.rate * t).expm1().sqrt()

    def time(self, sigma: Tensor) -> Tensor:
        return (sigma / self.sigma_min).square().log1p() / (2 * self.rate)

    def f(self, t: Tensor) -> Tensor:
        return torch.zeros_like(t)

    def g0(self, t: Tensor) -> Tensor:
        return self.sigma_min * (self.rate * t).exp() * math.sqrt(2 * self.rate)

    @property
    def prior_std(self) -> float:
        return self.sigma_max


def _check_range(name: str, low: float, high: float) -> None:
    if not 0 < low < high < math.inf:
        raise InputError(
            f"sde.{name}_min is {low} and sde.{name}_max is {high}; "
            "they must be positive, and the first must be the smaller."
        )
