"""Solvers of the reverse process. Each carries prior noise to data, given any score."""

from abc import ABC, abstractmethod
from itertools import pairwise

import torch
from torch import Tensor

from riskdiff.errors import InputError
from riskdiff.score import Score
from riskdiff.sde import SDE


class Sampler(ABC):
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

    def times(self, sde: SDE) -> Tensor:
        """Times from 1 down to nearly 0, evenly spaced in σ^(1/7) (Karras et al., 2022)."""
        top = sde.sigma(torch.tensor(1.0)).item()
        roots = torch.linspace(top ** (1 / 7), sde.sigma_floor ** (1 / 7), self.steps)
        return sde.time(roots**7)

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
    """The reverse SDE by DPM-Solver++(2M) (Lu et al., 2022): one call of the score a step."""

    def solve(self, score: Score, sde: SDE, x: Tensor, times: Tensor) -> Tensor:
        last: tuple[Tensor, Tensor] | None = None
        for t, earlier in pairwise(times):
            step = (sde.sigma(t) / sde.sigma(earlier)).log()
            denoised = target = sde.denoised(x, t, score(x, t))
            if last is not None:
                last_denoised, last_step = last
                target = denoised + step / (2 * last_step) * (denoised - last_denoised)
            last, kept = (denoised, step), (-2 * step).exp()
            mean = kept * x / sde.u(t) + (1 - kept) * target
            x = sde.u(earlier) * mean + sde.v(earlier) * (1 - kept).sqrt() * torch.randn_like(x)
        return x
