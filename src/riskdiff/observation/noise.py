"""Noise families. A cell's noise is its risk r times an independent draw at unit scale."""

import math
from abc import ABC, abstractmethod
from functools import cached_property

import torch
from torch import Tensor
from torch.distributions import Gamma

from riskdiff.errors import InputError
from riskdiff.observation import densities


class Noise(ABC):
    """A symmetric family. A new one needs only `characteristic` and `sample`."""

    heavy_tailed = True
    """Whether a noisy value can land so far out that it says nothing of the data's range."""

    @abstractmethod
    def characteristic(self, y: Tensor) -> Tensor:
        """φ(y) = E[exp(i·y·ε)] at unit scale."""

    @abstractmethod
    def sample(self, shape: tuple[int, ...]) -> Tensor:
        """Draw at unit scale."""

    def weight(self, y: Tensor) -> Tensor:
        """One cell's factor of Ω in Eq. 14. A Gaussian keeps every family's integrals finite."""
        return (-0.5 * y**2).exp()

    def psi(self, risk: Tensor) -> Tensor:
        """ψ(r) = c·r², the variance that the noise best stands in for; Theorem 5's Ψ is −u²·ψ."""
        return self.coefficient(risk.shape[-1]) * risk**2

    def coefficient(self, cells: int) -> float:
        """Theorem 5. Its linear system has one unknown, as Ω and φ are products over the cells."""
        y2, y4, cross, mean = self._integrals
        return -2 * (cross + (cells - 1) * y2 * mean) / (y4 + (cells - 1) * y2**2)

    @cached_property
    def _integrals(self) -> list[float]:
        weight, y, log_phi = self.quadrature
        return (torch.stack([y**2, y**4, y**2 * log_phi, log_phi]) @ weight).tolist()

    @cached_property
    def quadrature(self) -> tuple[Tensor, Tensor, Tensor]:
        """Weights that sum to one under Ω, their nodes y > 0, and ln |φ(y)| there."""
        y = (torch.arange(10_000, dtype=torch.float64) + 0.5) / 200
        weight = self.weight(y)
        log_phi = self.characteristic(y).abs().clamp(min=1e-300).log()
        return weight / weight.sum(), y, log_phi

    def deviation(self) -> float:
        """The standard deviation at unit scale, from φ's curvature at 0. It may be infinite."""
        y = torch.tensor([1e-4, 1e-5], dtype=torch.float64)
        coarse, fine = ((-2 * self.characteristic(y).log()).sqrt() / y).tolist()
        return fine if fine < 1.02 * coarse else math.inf

    def log_density(self, value: Tensor) -> Tensor:
        """ln f at unit scale. Unless a family defines it, φ is inverted."""
        return densities.look_up(self._inverted, value)

    def cdf(self, value: Tensor) -> Tensor:
        """P(ε ≤ value) at unit scale. Unless a family defines it, f is integrated."""
        beyond = densities.look_up(self._log_tails, value).exp()
        return torch.where(value < 0, beyond, 1 - beyond)

    def gaussian_given(self, residual: Tensor) -> tuple[Tensor, Tensor]:
        """Read ε as N(m, s²) with a random m and s, and draw those given ε = `residual`.

        A family for which m is always 0 may define `variance_given`, which draws s² exactly.
        """
        if hasattr(self, "variance_given"):
            return torch.zeros_like(residual), self.variance_given(residual).clamp(min=1e-12).sqrt()
        log_weight, mean, std = (field[0].to(residual) for field in self.gaussians)
        distance = (residual[..., None] - mean) / std
        term = densities.pick(log_weight - std.log() - 0.5 * distance**2)[..., 0]
        return mean[term], std[term]

    @cached_property
    def gaussians(self) -> densities.Gaussians:
        """The family as a sum of Gaussians, for each of `densities.SKEWS`."""
        return densities.as_gaussians(self.log_density(densities.nodes()))

    @cached_property
    def step(self) -> tuple[densities.Gaussians, float]:
        """`cdf` as a sum of Gaussians, and the point under which it is all but 0."""
        return densities.step_as_gaussians(self.cdf)

    @cached_property
    def _inverted(self) -> Tensor:
        return densities.invert(self.characteristic)

    @cached_property
    def _log_tails(self) -> Tensor:
        mass = densities.masses(self.log_density(densities.nodes()))
        return (mass.flip(0).cumsum(dim=0).flip(0) - mass / 2).clamp(min=1e-300).log()


class Gaussian(Noise):
    """r is the standard deviation."""

    heavy_tailed = False

    def characteristic(self, y: Tensor) -> Tensor:
        return (-0.5 * y**2).exp()

    def sample(self, shape: tuple[int, ...]) -> Tensor:
        return torch.randn(shape)

    def coefficient(self, cells: int) -> float:
        return 1.0

    def log_density(self, value: Tensor) -> Tensor:
        return -0.5 * (value**2 + math.log(2 * math.pi))

    def cdf(self, value: Tensor) -> Tensor:
        # Past 12 a single-precision result is denormal, and slow.
        return 0.5 * (value.clamp(min=-12) / -math.sqrt(2)).erfc()

    def variance_given(self, residual: Tensor) -> Tensor:
        return torch.ones_like(residual)


class Laplace(Noise):
    """r is the scale b."""

    heavy_tailed = False

    def characteristic(self, y: Tensor) -> Tensor:
        return 1 / (1 + y**2)

    def sample(self, shape: tuple[int, ...]) -> Tensor:
        return torch.empty(shape).exponential_() - torch.empty(shape).exponential_()

    def log_density(self, value: Tensor) -> Tensor:
        return -value.abs() - math.log(2)

    def variance_given(self, residual: Tensor) -> Tensor:
        # 1/s² is inverse Gaussian; this is the draw of Michael, Schucany and Haas, inverted.
        size, half = residual.abs(), torch.randn_like(residual) ** 2 / 2
        root = (size + half + (half * (half + 2 * size)).sqrt()).clamp(min=1e-12)
        return torch.where(torch.rand_like(size) * (root + size) <= root, root, size**2 / root)


class StudentT(Noise):
    """r is the scale, and `df` the degrees of freedom."""

    def __init__(self, df: float = 3.0) -> None:
        if not 0 < df < math.inf:
            raise InputError(f"noise.df is {df}; it must be a positive number.")
        self.df = float(df)

    def characteristic(self, y: Tensor) -> Tensor:
        # ε is N(0, 1/λ) with λ ~ Gamma(df/2, df/2): average that Gaussian's φ over ln λ.
        log_precision = torch.linspace(-25, 10, 700, dtype=y.dtype)
        weight = (self.df / 2 * (log_precision - log_precision.exp())).softmax(0)
        return (-0.5 * y[..., None] ** 2 / log_precision.exp()).exp() @ weight

    def sample(self, shape: tuple[int, ...]) -> Tensor:
        return torch.distributions.StudentT(self.df).sample(shape)

    def deviation(self) -> float:
        return math.sqrt(self.df / (self.df - 2)) if self.df > 2 else math.inf

    def log_density(self, value: Tensor) -> Tensor:
        power = (self.df + 1) / 2
        peak = math.lgamma(power) - math.lgamma(self.df / 2) - math.log(math.pi * self.df) / 2
        return peak - power * (value**2 / self.df).log1p()

    def variance_given(self, residual: Tensor) -> Tensor:
        precision = Gamma((self.df + 1) / 2, (self.df + residual**2) / 2, validate_args=False)
        return 1 / precision.sample()


class Cauchy(StudentT):
    """r is the half width at half height."""

    def __init__(self) -> None:
        super().__init__(df=1.0)

    def characteristic(self, y: Tensor) -> Tensor:
        return (-y.abs()).exp()

    def sample(self, shape: tuple[int, ...]) -> Tensor:
        return (math.pi * (torch.rand(shape) - 0.5)).tan()

    def weight(self, y: Tensor) -> Tensor:
        """|φ|, as in the proof of Corollary 5."""
        return self.characteristic(y)

    def coefficient(self, cells: int) -> float:
        """Corollary 5, with its right-hand matrix transposed back."""
        return (cells + 2) / (cells + 5)
