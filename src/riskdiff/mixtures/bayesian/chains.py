"""Markov chains over populations, advanced together. docs/posterior.md has the model.

Plain Gibbs sampling crawls wherever noise is wider than the population, as with a scatter near
zero. So the means are drawn with the clean values integrated out, and each covariance twice: given
the clean values, and given only their standardised deviations (Yu and Meng, 2011).
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from riskdiff.mixtures.bayesian import levels as chain
from riskdiff.mixtures.bayesian.levels import gamma, indicators
from riskdiff.mixtures.bayesian.populations import (
    FINEST,
    Completion,
    Populations,
    Seen,
    accept,
    apply,
    inverse,
    root,
)
from riskdiff.mixtures.bayesian.strata import stratum_of, strides_for

# The priors. Sizes are in standard deviations of the measured values.
CONCENTRATION = 0.2
"""Of the components' Dirichlet prior in all. It is sparse, so that few rows use one component."""
SCALE = 3.0
"""Of the normal prior on a component's mean."""
SPREAD = 1.0
"""The prior on a component's standard deviation is flat up to about this, and then falls."""
EFFECT = 0.5
"""The variance of a category's effects is learnt, from a guess that counts as two levels."""
TREND, TREND_ODDS = 0.5, 0.1
"""The size of the slope of the values on their errors, and the odds that there is one at all."""
FIRMNESS, ERRORS_FIRMNESS = 1.0, 4.0
"""The gamma shape of the factor by which a level, or a class of errors, changes another's odds."""
ALIKE = 3
"""The prior that a stratum has the spread of the rest counts as so many rows."""

NARROW = 4
"""With more numbers, integrating them out under every component would take most of a sweep."""


class Chains:
    """`scores` has one entry for each of the last categories, which are classes of errors.

    Their effects are a slope times the class's score. `weight` is each row's, with Σw = Σw².
    """

    def __init__(
        self,
        seen: Seen,
        sizes: Sequence[int],
        scores: Sequence[Tensor],
        weight: Tensor,
        chains: int,
        components: int,
    ) -> None:
        self.sizes, self.scores, self.weight = [*sizes, components], scores, weight
        self.plain = len(sizes) - len(scores)
        numbers, self.sweeps = len(seen.numbers.x), 0
        strides, self.strata = strides_for(sizes[: self.plain], len(weight), numbers)
        self.strides = weight.new_tensor(strides, dtype=torch.long)
        self.identity = torch.eye(numbers).to(weight)
        self.now = Populations(
            chain.even_odds(chains, self.sizes, weight.device),
            [weight.new_zeros(chains, numbers, size) for size in sizes],
            weight.new_zeros(chains, numbers, components),
            self.identity.repeat(chains, components, 1, 1) / 2,
            weight.new_zeros(chains, numbers, numbers + 1, 0),
        )
        self.rows = Completion(seen, self.now, collapsed=numbers <= NARROW)
        # Surplus components die out more readily than missing ones are born, so all start alive.
        anchors = torch.randint(len(weight), (chains, components), device=weight.device)
        self.now.mean.copy_(chain.look_up(self.rows.clean, anchors))
        self.widest = 10 * SPREAD + self.rows.x[0].abs().amax(dim=1)
        """Bounds each spread, which could otherwise blow up in a component of one row."""

    def sweep(self) -> None:
        now, rows = self.now, self.rows
        fit = rows.draw_levels(now)
        self._move_weight(fit)
        rows.draw_component(now, fit)
        self._draw_odds()
        member = indicators(rows.component, self.sizes[-1])
        self._draw_means(member)
        rows.draw_clean(now)
        member *= self.weight
        self.counts = member.sum(dim=2)
        self.scatter = _scatter(rows.deviation, member)
        self._draw_covariance()
        if len(self.identity):
            self._stretch(self.sweeps % len(self.identity), member)
        self.sweeps += 1

    def draw(self) -> Populations:
        """Return each chain's population, without the components that no row is in.

        The prior that keeps noise from collapsing a covariance of many numbers would also inflate
        each of their variances. So it is drawn again, as if the table had at most three.
        """
        now, surplus = self.now.map(torch.clone), len(self.identity) - 3
        if surplus > 0:
            ridge = self.ridge / (2 * self._prior()[1][..., None])
            freedom = self.counts + self._prior()[0].clamp(min=surplus)
            self._keep(now.covariance, _inverse_wishart(self.scatter + ridge.diag_embed(), freedom))
        now.odds[-1][..., 0].masked_fill_(self.counts == 0, -1e3)
        return now._replace(strata=self._draw_strata(now.covariance)) if self.strata > 1 else now

    def _draw_strata(self, covariance: Tensor) -> Tensor:
        rows, numbers = self.rows, len(self.identity)
        each = torch.linalg.solve_triangular(root(covariance), rows.deviation[:, None], upper=False)
        standard = each.gather(1, rows.component[:, None, None].expand_as(each[:, :1]))[:, 0]
        member = indicators(stratum_of(rows.levels, self.strides), self.strata) * self.weight
        counts = member.sum(dim=2)[..., None, None].clamp(min=1)
        mean = (member @ standard.mT)[..., None] / counts
        scatter = _scatter(standard, member) - counts * mean @ mean.mT + ALIKE * self.identity
        lower = root(_inverse_wishart(scatter, counts[..., 0, 0] + ALIKE + max(1, numbers - 2)))
        mean += lower @ torch.randn_like(mean) / counts.sqrt()
        return torch.cat([lower, mean], dim=3).movedim(1, 3)

    def _move_weight(self, fit: Tensor) -> None:
        """Rescale one component's odds, with the rows' components integrated out.

        Gibbs sampling alone moves about √n rows in a sweep between components that overlap.
        """
        base = self.now.odds[-1][..., 0]
        gate = self.rows.gate(self.now, self.rows.levels)
        k = torch.randint_like(base[:, :1, None], base.shape[1], dtype=torch.long)
        at = k.expand(-1, -1, gate.shape[2])
        before, after = (
            gate.gather(1, at)[:, 0].exp(),
            (gate + fit).softmax(dim=1).gather(1, at)[:, 0],
        )
        old = base.gather(1, k[:, 0])
        step, shape = 1.5 * torch.randn_like(old), CONCENTRATION / self.sizes[-1]
        gain = ((after * step.expm1()).log1p() - (before * step.expm1()).log1p()) @ self.weight
        prior = shape * (step - old.exp() * step.expm1())
        base.scatter_add_(1, k[:, 0], step * accept(gain[:, None] + prior))

    def _draw_odds(self) -> None:
        rows, firmness = self.rows, self.plain * [FIRMNESS] + len(self.scores) * [ERRORS_FIRMNESS]
        patterns = rows.levels[..., rows.examples]
        for column, level in enumerate([*rows.levels.unbind(1), rows.component]):
            size, place = self.sizes[column], level * len(rows.examples) + rows.pattern
            counts = self.weight.new_zeros(len(level), size, len(rows.examples))
            counts.flatten(1).scatter_add_(1, place, self.weight.expand_as(place))
            base = (CONCENTRATION if column == len(self.sizes) - 1 else 1) / size
            chain.redraw_odds(self.now.odds, column, patterns, counts, [base, *firmness])

    def _draw_means(self, design: Tensor) -> None:
        now, rows = self.now, self.rows
        precision = rows.precision * self.weight
        self._regress(now.mean, design, precision, now.mean.new_tensor(SCALE**2))
        for column, effects in enumerate(now.effects[: self.plain]):
            squares = 2 * EFFECT + effects.square().sum(dim=2)
            variance = squares / 2 / gamma(torch.full_like(squares, 1 + effects.shape[2] / 2))
            design = indicators(rows.levels[:, column], effects.shape[2])
            self._regress(effects, design, precision, variance[:, None])
        for column, score in enumerate(self.scores, self.plain):
            slope = (now.effects[column] @ score / score.square().sum())[..., None]
            design = score[rows.levels[:, column, None]]
            self._regress(slope, design, precision, slope.new_tensor(TREND**2), TREND_ODDS)
            now.effects[column].copy_(slope * score)

    def _regress(
        self, old: Tensor, design: Tensor, precision: Tensor, prior: Tensor, odds: float = math.inf
    ) -> None:
        """Redraw (chains, numbers, groups) in place, where no row is in two groups of `design`.

        `prior` is the coefficients' variance, and `odds` are those of their not being all zero.
        """
        offset = self.rows.offset + old @ design
        prior = prior.expand(len(old), 1, old.shape[1])
        gram = (design.square() @ precision.flatten(1, 2).mT).unflatten(2, self.identity.shape)
        lower = torch.linalg.cholesky_ex(gram + prior.reciprocal().diag_embed()).L
        pull = (design @ apply(precision, offset).mT)[..., None]
        pull = torch.linalg.solve_triangular(lower, pull, upper=False)
        new = torch.linalg.solve_triangular(lower.mT, pull + torch.randn_like(pull), upper=True)
        new = new[..., 0]
        if odds < math.inf:
            evidence = pull[..., 0] ** 2 - (prior * lower.diagonal(dim1=2, dim2=3) ** 2).log()
            chance = (evidence.sum(dim=2, keepdim=True) / 2 + math.log(odds)).sigmoid()
            new = new * (torch.rand_like(chance) < chance)
        old.copy_(new.mT)
        self.rows.offset = offset - old @ design

    def _prior(self) -> tuple[Tensor, Tensor]:
        """Return m and c of p(Σ) ∝ |Σ|^−(m+d+1)/2 · Π(Σ⁻¹ⱼⱼ + SPREAD⁻²)^−c, for each component.

        With m = 0 and c = ½ it is flat in the scatter about any line or plane, down to zero. Many
        numbers need c > d/8 to be proper. With no rows it becomes Huang and Wand's (2013) prior.
        """
        numbers = len(self.identity)
        freedom = (numbers - self.counts / 2).clamp(min=0)
        return freedom, max(1 / 2, numbers / 6) + freedom / 2

    def _draw_covariance(self) -> None:
        freedom, shape = self._prior()
        rate = _precisions(root(self.now.covariance)) + SPREAD**-2
        self.ridge = 2 * gamma(shape[..., None].expand_as(rate)) / rate
        scale = self.scatter + self.ridge.diag_embed()
        self._keep(self.now.covariance, _inverse_wishart(scale, self.counts + freedom))

    def _log_prior(self, covariance: Tensor) -> Tensor:
        lower, (freedom, shape) = root(covariance), self._prior()
        volume = lower.diagonal(dim1=-2, dim2=-1).log().sum(dim=-1)
        rates = (_precisions(lower) + SPREAD**-2).log().sum(dim=-1)
        return -(freedom + len(self.identity) + 1) * volume - shape * rates

    def _stretch(self, cell: int, member: Tensor) -> None:
        """Move one cell's deviations by a linear function of the row's, and the covariance too.

        The proposal is the regression of the cell's errors on the deviations, so that only the
        prior can refuse it.
        """
        rows, old = self.rows, self.now.covariance
        error = rows.x - rows.clean
        if rows.seen.shared is None:
            sharpness = rows.risk[:, cell] ** -2
            pull = sharpness * error[:, cell]
        else:
            line = inverse(rows.errors())[:, cell]
            sharpness, pull = line[:, cell], (line * error).sum(dim=1)
        lower = root(_scatter(rows.deviation, member * sharpness[:, None]))
        pull = ((member * pull[:, None]) @ rows.deviation.mT)[..., None]
        pull = torch.linalg.solve_triangular(lower, pull, upper=False)
        step = torch.linalg.solve_triangular(lower.mT, pull + torch.randn_like(pull), upper=True)
        move = self.identity + self.identity[:, cell, None] * step.mT
        new = move @ old @ move.mT
        gain = self._log_prior(torch.stack([old, new])).diff(dim=0)[0]
        gain += move[..., cell, cell].abs().log()
        enough = (member > 0).sum(dim=2) > len(self.identity)
        accepted = (accept(gain) & enough & self._is_allowed(new))[..., None, None]
        move = move.where(accepted, self.identity)
        old.copy_(new.where(accepted, old))
        self.scatter = move @ self.scatter @ move.mT
        slopes = chain.look_up((step * accepted)[..., 0].mT, rows.component)
        rows.clean[:, cell] += (moved := (slopes * rows.deviation).sum(dim=1))
        rows.deviation[:, cell] += moved

    def _keep(self, old: Tensor, new: Tensor) -> None:
        old.copy_(new.where(self._is_allowed(new)[..., None, None], old))

    def _is_allowed(self, covariance: Tensor) -> Tensor:
        return (covariance.diagonal(dim1=2, dim2=3) < self.widest**2).all(dim=2)


def _scatter(deviation: Tensor, member: Tensor) -> Tensor:
    return (deviation[:, None] * member[:, :, None]) @ deviation[:, None].mT


def _precisions(lower: Tensor) -> Tensor:
    """The diagonal of the inverse of lower @ lowerᵀ."""
    identity = torch.eye(lower.shape[-1]).to(lower)
    return torch.linalg.solve_triangular(lower, identity, upper=False).square().sum(dim=-2)


def _inverse_wishart(scale: Tensor, freedom: Tensor) -> Tensor:
    """By Bartlett's decomposition."""
    squares = 2 * gamma((freedom[..., None] - torch.arange(scale.shape[-1]).to(scale)) / 2)
    bartlett = torch.randn_like(scale).tril(-1) + (squares + FINEST**2).sqrt().diag_embed()
    half = torch.linalg.solve_triangular(bartlett, root(scale).mT, upper=False)
    return half.mT @ half
