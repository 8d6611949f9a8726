"""A Bayesian mixture of factor analysers, fitted to the likelihood of the damaged rows.

Each component is a departure from one shared basis A, under a prior whose width is learnt, so that
few rows can support many components:

    μₖ = μ + A·mₖ        Wₖ = sₖ·A·(I + Δₖ)        √ψₖ = sₖ·exp(p + δₖ)

It models p(x | r), since errors often tell about the truth. Under the same kind of prior, the
components' weights depend on which cells are damaged, and their means move with ln r.

Gradient ascent finds thin directions under heavy noise, which EM approaches only very slowly.
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from riskdiff.mixtures import gibbs, guesses, selection
from riskdiff.mixtures.calibration import Calibration
from riskdiff.mixtures.factors import FactorAnalysers
from riskdiff.newer_weights import added_in_format_3
from riskdiff.observation.batch import Batch
from riskdiff.observation.kinds import censored, correlated, cut_of, stated_noise
from riskdiff.observation.noise import Gaussian, Noise
from riskdiff.progress import tracked

LEAST_VARIANCE = 1e-4
TIED_VARIANCE = 0.05
"""Times the chance that two of a column's values are equal, this is its least variance. Spikes on
levels and atoms would pay so well that every component shrank, and lost its correlations."""
SPREAD_PRIOR = 2.0
"""A flat prior on each variance. Where noise swamps one, the likeliest value would often be 0."""
MOST_CLUSTERED, MOST_ROWS_FOR_INFORMATION = 5000, 5000
STRATA = 12
EASED, EASED_UNTIL = 10, 0.6
"""The prior starts so many times weaker, and has its full weight from this share of the steps on.
Otherwise it would empty most components before they had found their rows."""
ANCHORED = 0.02
"""No row tells where the mass past a limit lies, so a component would drift there at will. As a
prior, this share of such cells is drawn from the column's own censored normal fit."""


def mixture_sizes(cells: int, components: int | None, factors: int | None) -> dict[str, int]:
    factors = min(cells, factors or max(16, round(3 * math.sqrt(cells))))
    return {"components": components or max(4, min(32, 192 // factors)), "factors": factors}


def effective_rows(rows: Batch) -> float:
    """Kish's size of a weighted sample."""
    weight = rows.weight
    return rows.rows if weight is None else (weight.sum() ** 2 / weight.square().sum()).item()


class Uncertain(nn.Module):
    """Values with a Gaussian posterior, and a prior N(0, τ²) shared along the `pooled` axes."""

    def __init__(self, *shape: int, pooled: tuple[int, ...], std: float = 0.05) -> None:
        super().__init__()
        self.mean = nn.Parameter(torch.zeros(shape))
        self.log_std = nn.Parameter(torch.full(shape, math.log(std)))
        self.pooled = pooled

    def forward(self, temperature: float = 1.0) -> Tensor:
        return self.mean + temperature * self.log_std.exp() * torch.randn_like(self.mean)

    @property
    def variance(self) -> Tensor:
        return (2 * self.log_std).exp()

    def divergence(self) -> Tensor:
        """KL(posterior ‖ prior), with τ at its best value."""
        tau2 = (self.mean**2 + self.variance).mean(dim=self.pooled, keepdim=True)
        return (0.5 * tau2.log() - self.log_std).sum()


class VariationalMixture(nn.Module):
    usual_damage: Tensor
    damage_spread: Tensor
    usual_log_risk: Tensor
    log_risk_spread: Tensor
    least_variance: Tensor
    is_of_format_2: Tensor

    def __init__(self, cells: int, components: int, factors: int) -> None:
        super().__init__()
        self.logit = nn.Parameter(torch.zeros(components))
        self.centre = nn.Parameter(torch.zeros(cells))
        self.axes = nn.Parameter(torch.eye(cells, factors))
        self.log_length = nn.Parameter(torch.zeros(factors))
        self.log_unique = nn.Parameter(torch.full((cells,), -2.0))
        self.usual_size = nn.Parameter(torch.tensor(-0.7))
        self.size = Uncertain(components, 1, pooled=(0, 1), std=0.3)
        self.place = Uncertain(components, factors, pooled=(0,))
        self.shape = Uncertain(components, factors, factors, pooled=(0, 1, 2))
        self.unique = Uncertain(components, cells, pooled=(0, 1))
        self.leaning = Uncertain(components, cells, pooled=(0, 1))
        self.slopes = Uncertain(factors, cells, pooled=(0, 1))
        self.register_buffer("usual_log_risk", torch.zeros(cells))
        self.register_buffer("log_risk_spread", torch.full((cells,), torch.inf))
        self.register_buffer("usual_damage", torch.zeros(cells))
        self.register_buffer("damage_spread", torch.ones(cells))
        self.register_buffer("least_variance", torch.full((cells,), LEAST_VARIANCE))
        # A model of format 2 draws its parameters, at this temperature, in place of `predictive`.
        self.register_buffer("is_of_format_2", torch.tensor(False))
        self.temperature = 0.7
        added = (
            "slopes.mean",
            "slopes.log_std",
            "size.log_std",
            "usual_log_risk",
            "log_risk_spread",
            "least_variance",
        )
        added_in_format_3(
            self, *added, usual_size=torch.tensor(0.0), is_of_format_2=torch.tensor(True)
        )
        self.batch = max(64, min(512, 2**21 // (cells * factors**2) * 8))

    def forward(self, risk: Tensor, temperature: float = 1.0) -> FactorAnalysers:
        """Draw the components from their posterior, as they are for rows of such risks."""
        drawn = [part(temperature) for part in (self.leaning, self.place, self.shape, self.unique)]
        newer = [
            p.mean if self.is_of_format_2 else p(temperature) for p in (self.size, self.slopes)
        ]
        return self._components(risk, drawn + newer)

    @property
    def uncertain(self) -> list[Uncertain]:
        return [self.leaning, self.place, self.shape, self.unique, self.size, self.slopes]

    @torch.no_grad()
    def predictive(self, risk: Tensor) -> FactorAnalysers:
        """Return the components, each widened by the uncertainty of its place and shape.

        Where components overlap, that uncertainty is part of the population's spread.
        """
        leaning, place, shape, unique, size, slopes = (p.mean.detach() for p in self.uncertain)
        if not self.is_of_format_2:  # A log-normal scale's mean square is exp(2·(mean + variance)).
            unique, size = unique + self.unique.variance, size + self.size.variance
        mixture = self._components(risk, [leaning, place, shape, unique, size, slopes])
        size = (self.usual_size + size).exp()
        root = size[..., None] * (torch.eye(len(self.log_length)).to(size) + shape)
        added = self.place.variance + size**2 * self.shape.variance.sum(dim=2)
        root = torch.linalg.cholesky_ex((root @ root.mT + added.diag_embed()).double()).L
        return mixture._replace(loading=self.axes * self.log_length.exp() @ root.to(size))

    def _components(self, risk: Tensor, values: list[Tensor]) -> FactorAnalysers:
        leaning, place, shape, unique, size, slopes = values
        damage = (risk.tanh() - self.usual_damage) / self.damage_spread
        basis, size = self.axes * self.log_length.exp(), (self.usual_size + size).exp()
        return FactorAnalysers(
            (self.logit[:, None] + leaning @ damage.T).log_softmax(dim=0),
            self.centre + place @ basis.T,
            size[..., None] * (basis + basis @ shape),
            (size * (self.log_unique + unique).exp()) ** 2 + self.least_variance,
            self._log_risk(risk) @ (basis @ slopes).T,
        )

    def _for_inference(self, risk: Tensor, temperature: float) -> FactorAnalysers:
        return self(risk, temperature) if self.is_of_format_2 else self.predictive(risk)

    @torch.no_grad()
    def moments(self, rows: Batch) -> tuple[Tensor, Tensor]:
        """Under Gaussian errors, return each row's posterior as equally likely Gaussians.

        Their means and standard deviations are (rows, `STRATA`, cells).
        """
        parts = [
            self._for_inference(part.risk, 0).moments(part, STRATA)
            for part in rows.chunks(2 * self.batch)
        ]
        mean, std = map(torch.cat, zip(*parts, strict=True))
        return mean, std

    @torch.no_grad()
    def posterior(self, rows: Batch, noise: Noise, start: Tensor | None = None) -> Tensor:
        """Draw once from each row's posterior, with the uncertainty of the mixture itself.

        An earlier draw is a `start` that spares most of the work, and copies of a row share it.
        """
        is_plain = isinstance(noise, Gaussian) and not rows.kinds
        if start is not None or not is_plain or self.is_of_format_2:
            return self.infer(rows, noise, start)[1]
        both, row = torch.cat([*rows], dim=1).unique(dim=0, return_inverse=True)
        x = torch.empty_like(rows.x)
        for i, part in enumerate(Batch(*both.chunk(2, dim=1)).chunks(self.batch)):
            at = row // self.batch == i
            x[at] = self.predictive(part.risk).draw(part, row[at] % self.batch)
        return x

    @torch.no_grad()
    def infer(
        self,
        rows: Batch,
        noise: Noise,
        start: Tensor | None = None,
        errors: Calibration | None = None,
    ) -> tuple[Batch, Tensor]:
        """Return a Gaussian view of the evidence, with independent errors, and a draw given it.

        Chains that go on from a `start` draw the components too, as they did in training.
        """
        seen, clean = Batch(rows.x.clone(), rows.risk.clone()), rows.x.clone()
        for first in range(0, rows.rows, self.batch):
            at = slice(first, first + self.batch)
            part = rows.take(at)
            if start is None:
                state = gibbs.run(self._for_inference(part.risk, self.temperature), part, noise)
            else:
                measured = errors(part) if errors else part
                state = gibbs.run(self(part.risk), measured, noise, start[at])
            seen.x[at], seen.risk[at], clean[at] = *state.seen, state.clean
        return seen.fixed(correlated(rows), clean), clean

    @torch.no_grad()
    def start(self, rows: Batch, noise: Noise, dependent_risks: Sequence[int] = ()) -> None:
        """Start from a regression on ln r, and the principal axes and clusters that it leaves."""
        self.least_variance.copy_(LEAST_VARIANCE + TIED_VARIANCE * guesses.chance_of_a_tie(rows))
        self._scale_risks(rows, dependent_risks)
        clean = gibbs.first_guess(rows, noise)
        seen = Batch(clean, rows.risk) if rows.kinds else gibbs.as_gaussian(rows, clean, noise)
        if (limited := censored(rows)).any():
            seen = seen.fixed(limited, guesses.normal_past_limits(rows, noise))
        log_risk = self._log_risk(rows.risk)
        slopes = guesses.slopes(seen, log_risk)
        seen = seen.with_cells(seen.x - slopes * log_risk, seen.risk)
        self._start_from(selection.with_rough_lost_rows(seen, rows, noise))
        self.slopes.mean.copy_(self.axes.T * slopes / self.log_length.exp()[:, None])

    def _scale_risks(self, rows: Batch, dependent_risks: Sequence[int]) -> None:
        spread, usual = torch.std_mean(rows.risk.tanh(), dim=0, correction=0)
        self.usual_damage.copy_(usual)
        self.damage_spread.copy_(spread.clamp(min=0.1).where(spread > 0.01, 1e9))
        log_risk = rows.risk.log().where(stated_noise(rows), torch.nan)
        usual = log_risk.nanmean(dim=0)
        spread = (log_risk - usual).square().nanmean(dim=0).sqrt()
        self.usual_log_risk.copy_(usual.nan_to_num())
        self.log_risk_spread.copy_(spread.clamp(min=0.1).where(spread > 0.01, torch.inf))
        # A cell is a limit because of its value, which the likelihood already tells. And a cut
        # lists rows with wide errors from further down.
        silent = censored(rows).any(dim=0) | bool(cut_of(rows))
        silent[list(dependent_risks)] = True
        self.damage_spread[silent], self.log_risk_spread[silent] = 1e9, torch.inf

    def _log_risk(self, risk: Tensor) -> Tensor:
        standard = (risk.log() - self.usual_log_risk) / self.log_risk_spread
        return standard.nan_to_num(0, 0, 0).clamp(-4, 4)

    def loss(
        self,
        batch: Batch,
        noise: Noise,
        clean: Tensor,
        rows: float,
        progress: float = 1.0,
        errors: Calibration | None = None,
    ) -> tuple[Tensor, gibbs.State]:
        """Return minus the evidence bound for one of so many rows, and a sweep on from `clean`."""
        drawn = self(batch.risk)  # As stated, or a change of `errors` would move the components.
        batch = seen = errors(batch) if errors else batch
        if (limited := censored(batch)).any():
            anchors = limited & (torch.rand_like(clean) < ANCHORED)
            seen = batch.fixed(anchors, guesses.normal_past_limits(batch, noise))
        state = gibbs.sweep(drawn, seen, noise, clean)
        likelihood = state.log_likelihood
        divergence = sum(p.divergence() for p in self.uncertain) - SPREAD_PRIOR * drawn.log_volume()
        if cut_of(batch):  # Past it only the prior speaks, which therefore is never eased.
            chances = selection.component_chances(drawn, batch, noise)
            likelihood = likelihood - (drawn.log_weight + chances).logsumexp(dim=0)
            divergence += selection.depth_prior(chances)
        else:
            divergence /= EASED ** max(0, 1 - progress / EASED_UNTIL)
        if errors:
            likelihood = likelihood + errors.log_likelihood(batch, state)
            divergence += errors.divergence()
        return divergence / rows - _mean(likelihood, batch), state

    def fit(
        self, rows: Batch, noise: Noise, steps: int, errors: Calibration | None = None
    ) -> Tensor:
        """Fit a mixture that answers one question and is not kept. Return a draw of each row."""
        self.start(rows, noise)
        clean, size = gibbs.first_guess(rows, noise), effective_rows(rows)
        weights = [*self.parameters(), *(errors.parameters() if errors else ())]
        others = [weight for weight in weights if weight is not self.axes and weight.requires_grad]
        groups = [{"params": others, "lr": 0.045}, {"params": [self.axes], "lr": 0.015}]
        adam = torch.optim.Adam(groups, betas=(0.9, 0.99), fused=True)
        schedule = torch.optim.lr_scheduler.LambdaLR(
            adam, lambda step: min((step + 1) / 30, 1, 2 * (1 - step / steps))
        )
        for _ in tracked(range(steps), "Fitting a mixture"):
            at = torch.randint(rows.rows, (self.batch,)).unique()
            with torch.enable_grad():
                loss, state = self.loss(rows.take(at), noise, clean[at], size, errors=errors)
            clean[at] = state.clean
            adam.zero_grad()
            loss.backward()
            adam.step()
            schedule.step()
        self.requires_grad_(False).zero_grad()
        return clean

    def calibrate(
        self, rows: Batch, noise: Noise, steps: int, errors: Calibration
    ) -> tuple[Batch, Tensor, Tensor]:
        """Fit along with `errors`. Return what `infer` does, and the log factors' errors."""
        clean = self.fit(rows, noise, steps, errors)
        some = torch.randperm(rows.rows)[
            : min(MOST_ROWS_FOR_INFORMATION, 2**24 // self.axes.numel())
        ]
        mixture = self(rows.risk[some])
        state = gibbs.sweep(mixture, errors(rows.take(some)), noise, clean[some])
        chosen = state.component.uniqueness.unique(dim=0, return_inverse=True)[1]
        return *self.infer(rows, noise, clean, errors), errors.information(state, chosen).rsqrt()

    def _start_from(self, rows: Batch) -> None:
        """Take the principal axes for the basis, and put each component on a cluster."""
        components, factors = self.place.mean.shape
        x = (rows.x / (1 + rows.risk**2)).clamp(-6, 6)
        self.centre.copy_(x.mean(dim=0))
        x = x - self.centre
        variances, axes = torch.linalg.eigh((x.T @ x).double() / rows.rows)
        self.axes.copy_(axes[:, -factors:])
        self.log_length.copy_(variances[-factors:].clamp(min=1e-3).log() / 2)
        some = torch.randperm(rows.rows, device=x.device)[:MOST_CLUSTERED]
        centres = guesses.k_means(Batch(x, rows.risk).take(some), components)
        self.place.mean.copy_(centres @ self.axes / self.log_length.exp())


def _mean(values: Tensor, rows: Batch) -> Tensor:
    return values.mean() if rows.weight is None else values @ rows.weight / rows.weight.sum()
