"""A Bayesian mixture of factor analysers, fitted to the likelihood of the damaged rows.

Each component is a departure from one shared basis A, under a prior whose width is learnt, so that
few rows can support many components:

    μₖ = μ + A·mₖ        Wₖ = sₖ·A·(I + Δₖ)        √ψₖ = sₖ·exp(p + δₖ)

The components' weights may lean on a row's risks, under the same kind of prior, since noise and
gaps often strike some kinds of row more than others.

Gradient ascent finds thin directions under heavy noise, which EM approaches only very slowly.
"""

import math
from copy import deepcopy

import torch
from torch import Tensor, nn

from riskdiff.mixtures import gibbs
from riskdiff.mixtures.calibration import Calibration
from riskdiff.mixtures.factors import FactorAnalysers
from riskdiff.observation.batch import Batch
from riskdiff.observation.kinds import censored, correlated
from riskdiff.observation.noise import Noise
from riskdiff.progress import tracked
from riskdiff.seeds import seeded

LEAST_VARIANCE = 1e-4
SPREAD_PRIOR = 2.0
"""A flat prior on each variance. Where noise swamps one, the likeliest value would often be 0."""
MOST_ROWS_FOR_INFORMATION = 5000
PREDICTIVE_DRAWS = 4
STRATA = 12
DOUBT = 0.7
"""Inference draws the parameters with this share of their standard deviation. The fit has widened
each component to cover their scatter, so a full draw would count that twice."""


def mixture_sizes(cells: int, components: int | None, factors: int | None) -> dict[str, int]:
    factors = min(cells, factors or max(16, round(3 * math.sqrt(cells))))
    return {"components": components or max(4, min(32, 192 // factors)), "factors": factors}


class Uncertain(nn.Module):
    """Values with a Gaussian posterior, and a prior N(0, τ²) shared along the `pooled` axes."""

    def __init__(self, *shape: int, pooled: tuple[int, ...]) -> None:
        super().__init__()
        self.mean = nn.Parameter(torch.zeros(shape))
        self.log_std = nn.Parameter(torch.full(shape, math.log(0.05)))
        self.pooled = pooled

    def forward(self, doubt: float = 1.0) -> Tensor:
        return self.mean + doubt * self.log_std.exp() * torch.randn_like(self.mean)

    def divergence(self) -> Tensor:
        """KL(posterior ‖ prior), with τ at its best value."""
        tau2 = (self.mean**2 + (2 * self.log_std).exp()).mean(dim=self.pooled, keepdim=True)
        return (0.5 * tau2.log() - self.log_std).sum()


class VariationalMixture(nn.Module):
    usual_damage: Tensor
    damage_spread: Tensor

    def __init__(self, cells: int, components: int, factors: int) -> None:
        super().__init__()
        self.logit = nn.Parameter(torch.zeros(components))
        self.centre = nn.Parameter(torch.zeros(cells))
        self.axes = nn.Parameter(torch.eye(cells, factors))
        self.log_length = nn.Parameter(torch.zeros(factors))
        self.log_unique = nn.Parameter(torch.full((cells,), -2.0))
        self.log_size = nn.Parameter(torch.full((components, 1), -0.7))
        self.place = Uncertain(components, factors, pooled=(0,))
        self.shape = Uncertain(components, factors, factors, pooled=(0, 1, 2))
        self.unique = Uncertain(components, cells, pooled=(0, 1))
        self.leaning = Uncertain(components, cells, pooled=(0, 1))
        self.register_buffer("usual_damage", torch.zeros(cells))
        self.register_buffer("damage_spread", torch.ones(cells))
        self.doubt = DOUBT
        self.batch = max(64, min(256, 2**21 // (cells * factors**2) * 8))
        self.requires_grad_(False)
        self._unfitted = deepcopy(self.state_dict())

    def forward(self, risk: Tensor, doubt: float = 1.0) -> FactorAnalysers:
        """Draw the components from their posterior, with their weights for rows of such risks."""
        damage = (risk.tanh() - self.usual_damage) / self.damage_spread
        basis, size = self.axes * self.log_length.exp(), self.log_size.exp()
        return FactorAnalysers(
            (self.logit[:, None] + self.leaning(doubt) @ damage.T).log_softmax(dim=0),
            self.centre + self.place(doubt) @ basis.T,
            size[..., None] * (basis + basis @ self.shape(doubt)),
            (size * (self.log_unique + self.unique(doubt)).exp()) ** 2 + LEAST_VARIANCE,
        )

    def predictive(self, risk: Tensor) -> FactorAnalysers:
        """Return one mixture of several draws, which are the same at every call."""
        with seeded("predictive"):
            draws = [self(risk, self.doubt) for _ in range(PREDICTIVE_DRAWS)]
        joined = FactorAnalysers(*map(torch.cat, zip(*draws, strict=True)))
        return joined._replace(log_weight=joined.log_weight - math.log(PREDICTIVE_DRAWS))

    def moments(self, rows: Batch) -> tuple[Tensor, Tensor]:
        """Under Gaussian errors, return each row's posterior as equally likely Gaussians.

        Their means and standard deviations are (rows, `STRATA`, cells).
        """
        parts = [self(part.risk, 0).moments(part, STRATA) for part in rows.chunks(2 * self.batch)]
        mean, std = map(torch.cat, zip(*parts, strict=True))
        return mean, std

    def posterior(self, rows: Batch, noise: Noise, start: Tensor | None = None) -> Tensor:
        """Draw once from each row's posterior, the mixture's own doubt included.

        An earlier draw, or what `fit` returned, is a `start` that spares most of the work.
        """
        return self.infer(rows, noise, start)[1]

    def infer(self, rows: Batch, noise: Noise, start: Tensor | None = None) -> tuple[Batch, Tensor]:
        """Return a Gaussian view of the evidence, with independent errors, and a draw given it."""
        seen, clean = Batch(rows.x.clone(), rows.risk.clone()), rows.x.clone()
        for first in range(0, rows.rows, self.batch):
            at = slice(first, first + self.batch)
            part = rows.take(at)
            mixture = self(part.risk, self.doubt)
            state = gibbs.run(mixture, part, noise, None if start is None else start[at])
            seen.x[at], seen.risk[at], clean[at] = *state.seen, state.clean
        return seen.fixed(correlated(rows), clean), clean

    def fit(
        self, rows: Batch, noise: Noise, steps: int, errors: Calibration | None = None
    ) -> Tensor:
        """Maximise the evidence bound from a new start, and return a guess at each clean row."""
        clean = gibbs.first_guess(rows, noise)
        self.load_state_dict(self._unfitted)
        self._start_from(
            Batch(clean, rows.risk) if rows.kinds else gibbs.as_gaussian(rows, clean, noise)
        )
        spread, usual = torch.std_mean(rows.risk.tanh(), dim=0, correction=0)
        self.usual_damage.copy_(usual)
        self.damage_spread.copy_(spread.clamp(min=0.1).where(spread > 0.01, 1e9))
        # A cell is a limit because of its value, which the likelihood already tells.
        self.damage_spread[censored(rows).any(dim=0)] = 1e9
        return self.refit(rows, noise, steps, clean, errors)

    def refit(
        self,
        rows: Batch,
        noise: Noise,
        steps: int,
        clean: Tensor,
        errors: Calibration | None = None,
    ) -> Tensor:
        """Go on from the present parameters and these guesses at the clean rows."""
        clean = clean.clone()
        weight = torch.ones_like(clean[:, 0]) if rows.weight is None else rows.weight
        weight = weight / weight.mean()
        effective_rows = rows.rows / weight.square().mean()
        self.requires_grad_(True)
        others = [part for part in self.parameters() if part is not self.axes]
        groups = [{"params": others, "lr": 0.03}, {"params": [self.axes], "lr": 0.01}]
        if errors is not None:
            groups.append(
                {"params": [p for p in errors.parameters() if p.requires_grad], "lr": 0.03}
            )
        adam = torch.optim.Adam(groups, betas=(0.9, 0.99), fused=True)
        warm_up = min(30, steps // 10 + 1)
        schedule = torch.optim.lr_scheduler.LambdaLR(
            adam, lambda step: min((step + 1) / warm_up, 1, 2 * (1 - step / max(steps, 1)))
        )
        for _ in tracked(range(steps), "Fitting the mixture"):
            chosen = torch.randint(rows.rows, (self.batch,)).unique()
            batch = rows.take(chosen)
            drawn = self(batch.risk)
            batch = batch if errors is None else errors(batch)
            state = gibbs.sweep(drawn, batch, noise, clean[chosen])
            clean[chosen], log_likelihood = state.clean, state.log_likelihood
            uncertain = (self.place, self.shape, self.unique, self.leaning)
            divergence = sum(part.divergence() for part in uncertain)
            divergence -= SPREAD_PRIOR * drawn.log_volume()
            if errors is not None:
                log_likelihood = log_likelihood + errors.log_likelihood(batch, state)
                divergence += errors.divergence()
            adam.zero_grad()
            (divergence / effective_rows - (weight[chosen] * log_likelihood).mean()).backward()
            nn.utils.clip_grad_norm_(self.parameters(), 5, foreach=True)
            adam.step()
            schedule.step()
        self.requires_grad_(False).zero_grad()
        return clean

    def calibrate(
        self, rows: Batch, noise: Noise, steps: int, errors: Calibration
    ) -> tuple[Tensor, Tensor]:
        """Fit together with `errors`. Also return the standard error of each log factor."""
        clean = self.fit(rows, noise, steps, errors)
        some = torch.randperm(rows.rows)[
            : min(MOST_ROWS_FOR_INFORMATION, 2**24 // self.axes.numel())
        ]
        mixture = self(rows.risk[some])
        state = gibbs.sweep(mixture, errors(rows.take(some)), noise, clean[some])
        chosen = state.component.mean.unique(dim=0, return_inverse=True)[1]
        return clean, errors.information(state, chosen).rsqrt()

    def _start_from(self, rows: Batch) -> None:
        """Take the principal axes for the basis, and put each component on a random row."""
        components, factors = self.place.mean.shape
        x = (rows.x / (1 + rows.risk**2)).clamp(-6, 6)
        self.centre.copy_(x.mean(dim=0))
        x = x - self.centre
        variances, axes = torch.linalg.eigh((x.T @ x).double() / rows.rows)
        self.axes.copy_(axes[:, -factors:])
        self.log_length.copy_(variances[-factors:].clamp(min=1e-3).log() / 2)
        anchors = x[torch.randint(rows.rows, (components,))]
        self.place.mean.copy_(0.7 * anchors @ self.axes / self.log_length.exp())
