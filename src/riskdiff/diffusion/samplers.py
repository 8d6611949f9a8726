"""Solvers of the reverse process. Each carries prior noise to data, given any score."""

import math
from abc import ABC, abstractmethod
from itertools import pairwise

import torch
from torch import Tensor

from riskdiff.diffusion.score import Score
from riskdiff.diffusion.sde import SDE
from riskdiff.errors import InputError


class Sampler(ABC):
    """A solver of the reverse process, which carries prior noise to data in so many `steps`."""

    def __init__(self, steps: int) -> None:
        if steps < 2:
            raise InputError(f"sampler.steps is {steps}; it must be at least 2.")
        self.steps = steps

    @torch.no_grad()
    def __call__(self, score: Score, sde: SDE, noise: Tensor) -> Tensor:
        """Return x(0), given standard normal `noise` of shape (rows, cells)."""
        times = self.times(sde).to(noise)[:, None, None].expand(-1, len(noise), 1)
        x = self.solve(score, sde, sde.prior_std * noise, times)
        return sde.denoised(x, times[-1], score(x, times[-1]))

    def near_gaussian(self, score: Score, sde: SDE, noise: Tensor, variances: Tensor) -> Tensor:
        """The same, for cells that are roughly independent Gaussians with these variances."""
        return self(score, sde, noise)

    def times(self, sde: SDE) -> Tensor:
        """Times from 1 to nearly 0, even in ln σ: thin directions fare as well as wide ones."""
        top = sde.sigma(torch.tensor(1.0)).item()
        return sde.time(torch.logspace(math.log10(top), math.log10(sde.sigma_floor), self.steps))

    @abstractmethod
    def solve(self, score: Score, sde: SDE, x: Tensor, times: Tensor) -> Tensor:
        """Carry x from the first of `times` to the last."""


class EulerMaruyama(Sampler):
    """Algorithm 2."""

    def times(self, sde: SDE) -> Tensor:
        return torch.linspace(1, 1 / self.steps, self.steps)

    def solve(self, score: Score, sde: SDE, x: Tensor, times: Tensor) -> Tensor:
        for t, earlier in pairwise(times):
            drift = sde.backward_drift(x, t, score(x, t))
            eta = (t - earlier).sqrt() * torch.randn_like(x)
            x = x - drift * (t - earlier) - sde.g(t) * eta
        return x


class ProbabilityFlow(Sampler):
    """The ODE dx = (f·x − ½·g²·score) dt, by Heun's method.

    It is solved as d(x/u)/dσ = −v·score, in which the linear drift is exact.
    """

    def solve(self, score: Score, sde: SDE, x: Tensor, times: Tensor) -> Tensor:
        for t, earlier in pairwise(times):
            step, start = sde.sigma(earlier) - sde.sigma(t), x / sde.u(t)
            slope = -sde.v(t) * score(x, t)
            guess = sde.u(earlier) * (start + step * slope)
            slope = (slope - sde.v(earlier) * score(guess, earlier)) / 2
            x = sde.u(earlier) * (start + step * slope)
        return x


class Multistep(Sampler):
    """The reverse SDE by DPM-Solver++(2M) (Lu et al., 2022): one call of the score a step.

    A step heads for the denoised estimate at its middle, which it must extrapolate. The next call
    allows interpolating it instead, so the step is then corrected at no cost.
    """

    def solve(self, score: Score, sde: SDE, x: Tensor, times: Tensor) -> Tensor:
        last: tuple[Tensor, Tensor, Tensor, Tensor] | None = None
        for t, earlier in pairwise(times):
            step = (sde.sigma(t) / sde.sigma(earlier)).log()
            start, share = x / sde.u(t), -(-2 * step).expm1()
            denoised = target = sde.denoised(x, t, score(x, t))
            if last is not None:
                last_denoised, last_target, last_step, last_share = last
                start = start + last_share * ((last_denoised + denoised) / 2 - last_target)
                target = denoised + step / (2 * last_step) * (denoised - last_denoised)
            last = denoised, target, step, share
            spread = sde.v(earlier) * share.sqrt()
            x = sde.u(earlier) * start.lerp(target, share) + spread * torch.randn_like(x)
        return x


class Exponential(Sampler):
    """The reverse process, solved exactly for Gaussian data, so that few steps follow the rest.

    Let a cell have the variance λ. Its state x₀ + σ·η over √(λ + σ²) is w, which stays standard
    normal if the cell is Gaussian. What moves it otherwise is F, the denoiser's departure from the
    Gaussian's, over θ = arctan(σ/√λ). F is extrapolated and corrected as in `Multistep`.

    Noise mends the network's errors, but few steps cannot follow it. So this solves the ODE at up
    to 8 steps, the SDE from 24, and a blend between.
    """

    def __init__(self, steps: int | None = None) -> None:
        super().__init__(24 if steps is None else steps)
        self.churn = min(max((self.steps - 8) / 16, 0), 1)

    @torch.no_grad()
    def __call__(
        self, score: Score, sde: SDE, noise: Tensor, variances: Tensor | None = None
    ) -> Tensor:
        """`variances` are the cells' own, about a mean of zero. The default is 1."""
        variances = noise.new_ones(1) if variances is None else variances
        top = min(2 * variances.max().sqrt().item(), sde.sigma(torch.tensor(1.0)).item())
        least = max(min(0.24 / self.steps, top / 30), sde.sigma_floor)
        sigmas = torch.logspace(math.log10(top), math.log10(least), self.steps).to(noise)
        return self.solve(score, sde, noise, sde.time(sigmas)[:, None, None], variances)

    def near_gaussian(self, score: Score, sde: SDE, noise: Tensor, variances: Tensor) -> Tensor:
        return self(score, sde, noise, variances)

    def solve(
        self, score: Score, sde: SDE, x: Tensor, times: Tensor, variances: Tensor | float = 1.0
    ) -> Tensor:
        """Carry w from the first of `times` to σ = 0, and return x(0)."""
        std, sigmas = variances**0.5, sde.sigma(times)
        angles = torch.cat([sigmas, 0 * sigmas[:1]]).div(std).atan()
        start, end, steps = angles[:-1], angles[1:], -angles.diff(dim=0)
        kept, halfway = ((at.cos() / end.cos()) ** self.churn for at in (start, end + steps / 2))
        gains = (1 + self.churn) * steps * halfway
        w, last = x, None
        for t, sigma, step, keep, gain in zip(times, sigmas, steps, kept, gains, strict=True):
            width = sde.u(t) * (variances + sigma**2).sqrt()
            rate = slope = w.addcmul(width, score(width * w, t.expand(len(w), 1))) * (sigma / std)
            if last is None:  # All of the path so far, if F comes from a shift of the mean.
                w = w.addcmul(std / sigma, rate)
            else:
                last_rate, last_slope, last_step, last_gain = last
                w = w.addcmul(last_gain, last_rate.lerp(rate, 0.5) - last_slope)
                slope = rate.addcmul((step / (2 * last_step)).clamp(max=1), rate - last_rate)
            w = (keep * w).addcmul_(gain, slope).addcmul_((1 - keep**2).sqrt(), torch.randn_like(w))
            last = rate, slope, step, gain
        return std * w
