"""How `posterior` learns arrays: from their measurements alone, and then also by EM."""

import warnings
from typing import Any

import torch
from torch import Tensor

from riskdiff.methods.diffusion import STEPS_PER_ROW, log_normal_levels
from riskdiff.methods.stage import Group, Stage
from riskdiff.mixtures.matrix_free import measure
from riskdiff.models.evidence_channels import typical_precision
from riskdiff.models.restorer import Restorer
from riskdiff.observation import Batch, Observation
from riskdiff.observation.batch import Layout
from riskdiff.observation.noise import Gaussian
from riskdiff.observation.operators import operator_of

LEAST_STEPS = 1000
KEPT_BATCHES = 24
"""The M step learns from the draws of so many of the latest E steps."""
BLOCK = 0.3
"""The most that a hidden box reaches from its centre, as a share of the side."""
FIRST_CELLS = 2**19
"""Of the arrays that the first E step completes."""


class ArrayStage(Stage):
    share: float
    """Of the backbone's default steps."""

    def __init__(self, model: Restorer) -> None:
        self.model = model

    def groups(self) -> list[Group]:
        return [(self.model.parameters(), 1 / 3)]

    def default_steps(self, rows: int) -> int:
        most = max(LEAST_STEPS, STEPS_PER_ROW * rows)
        return round(self.share * min(self.model.backbone.steps, most))

    def measured_loss(self, batch: Batch) -> Tensor:
        """Predict each measurement y from a coarser copy y′: −ln q(y | y′) = ln q(y′) − ln q(y).

        This is a likelihood of what was really seen, so no guess can confirm itself in it.
        """
        model, seen = self.model, self.model.as_gaussian(batch)
        coarse = coarsened(seen, model.layout)
        belief = model(model.no_view(seen.rows), coarse)
        own, shown = (typical_precision(rows, model.layout.shape) for rows in (seen, coarse))
        weight = tempered(1 / (1 / belief.variance + shown), 1 / own)
        return (weight * (belief.log_evidence(coarse) - belief.log_evidence(seen))).mean()


class MeasuredStage(ArrayStage):
    name, share = "measured", 0.4

    def prepare(self, rows: Batch) -> None:
        if not isinstance(self.model.noise, Gaussian):
            warnings.warn("For arrays, posterior takes the nearest Gaussian noise.", stacklevel=1)

    def loss(self, batch: Batch) -> Tensor:
        return self.measured_loss(batch)

    def held_out_loss(self, rows: Batch) -> Tensor:
        """The squared error with which a tenth of the measurements follow from the others."""
        model, hidden = self.model, (torch.rand_like(rows.x) < 0.1) & ~rows.gaps
        shown = model.as_gaussian(rows.hidden(hidden))
        guess = measure(rows, model(model.no_view(rows.rows), shown).mean_given(shown))
        return ((guess - rows.x) ** 2 / (1 + rows.risk**2))[hidden].mean()


class CompletedStage(ArrayStage):
    """Online EM. Now and then a batch is drawn from its posterior, and replaces the oldest draws.

    A third of each batch goes on with the measured loss. The rest learn the draws from the
    diffusion's state: half from it alone, and half also measured anew, as other rows were.
    """

    name, share, stretches, every = "completed", 0.6, True, 12

    def __init__(self, model: Restorer, guess_weight: float) -> None:
        super().__init__(model)
        self.guess_weight = guess_weight

    def prepare(self, rows: Batch) -> None:
        self.rows = rows
        self.is_clean = not (operator_of(rows) or any(p.risk.any() for p in rows.chunks(256)))

    def begin(self, steps: int) -> int:
        model, count = self.model, min(FIRST_CELLS // self.model.layout.cells, 4 * steps) + 1
        first = self.rows.take(torch.randint(self.rows.rows, (count,))).chunks(model.rows_at_once)
        self.draws = torch.cat([self._completed(part.to(model.device)) for part in first])
        return steps

    def goes_on(self, taken: int) -> bool:
        if not self.is_clean:
            kept = torch.cat([self.draws, self._completed(self.latest)])
            self.draws = kept[-KEPT_BATCHES * self.latest.rows :]
        return True

    def loss(self, batch: Batch) -> Tensor:
        self.latest, third = batch, batch.rows // 3
        others = self.model.as_gaussian(batch.take(slice(third, None)))
        if self.is_clean:
            seen = coarsened(others, self.model.layout)
            loss = self._completed_loss(others.x, 1.0, seen, log_normal_levels(others.x))
        else:
            chosen = torch.randint(len(self.draws), (others.rows,), device=self.draws.device)
            x, precision = self.draws[chosen].unbind(dim=1)
            sigma, seen = log_normal_levels(x), Observation.of(others).simulate(x)
            loss = self._completed_loss(x, self._trust(precision, sigma), seen, sigma)
        return (2 * loss + self.measured_loss(batch.take(slice(third)))) / 3 if third else loss

    def state_dict(self) -> dict[str, Any]:
        return {"draws": self.draws}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.draws = state["draws"].to(self.model.device)

    def _completed(self, rows: Batch) -> Tensor:
        """The E step. Beside each draw is the precision with which its cells were measured."""
        seen = self.model.as_gaussian(rows)
        x = seen.x if self.is_clean else self.model.complete(seen)
        return torch.stack([x, typical_precision(seen, self.model.layout.shape)], dim=1)

    def _completed_loss(
        self, x: Tensor, trust: Tensor | float, seen: Batch, sigma: Tensor
    ) -> Tensor:
        """The M step's −ln q(x | state, y).

        Every row has a state. `denoise` has none, and so rests on the measured loss alone: draws
        would lock in whatever bias and confidence the network had when it made them.
        """
        model = self.model
        seen = seen.hidden((torch.rand_like(sigma) < 0.55).expand_as(seen.x))
        state = Batch(x + sigma * torch.randn_like(x), sigma.expand_as(x))
        belief = model.belief(state, seen)
        weight = tempered(1 / (1 / belief.variance + typical_precision(seen, model.layout.shape)))
        error = belief.log_evidence(seen) - belief.log_evidence(Batch.exact(x))
        return (trust * weight * error).mean()

    def _trust(self, precision: Tensor, sigma: Tensor) -> Tensor:
        """σ² / (σ² + r²) as for tables, over that of a typical cell."""
        own, usual = sigma**2 * precision, sigma**2 * precision.mean() + 1e-6
        return self.guess_weight + (1 - self.guess_weight) * own / (1 + own) * (1 + usual) / usual


def coarsened(seen: Batch, layout: Layout) -> Batch:
    """Return the measurements with more gaps and more noise, by amounts that differ among rows."""
    hidden, noisy = torch.rand_like(seen.x[:, :1].expand(2, -1, 1))
    factor, level = torch.randn_like(seen.x[:, :1].expand(2, -1, 1))
    # Each cell has a factor of its own, since an error such as √N would give its value away.
    factor = (0.5 * factor + 0.25 * torch.randn_like(seen.x) - 0.35).exp()
    extra = (factor * seen.risk).where(seen.risk > 0, (level - 1.5).exp() * (noisy < 0.5))
    extra = extra.masked_fill(seen.gaps, 0)
    coarse = seen.with_cells(seen.x + extra * torch.randn_like(extra), seen.risk.hypot(extra))
    gaps = torch.rand_like(extra) < 0.5 * hidden
    return coarse.hidden(gaps if operator_of(seen) else gaps | _blocks(seen.x, layout.shape))


def _blocks(x: Tensor, shape: tuple[int, ...]) -> Tensor:
    """A box in each array, since scattered gaps alone would never teach it to fill a wide one."""
    inside = torch.ones(len(x), *shape, dtype=torch.bool, device=x.device)
    for axis, side in enumerate(shape[1:], start=2):
        centre, reach = side * torch.rand(2, len(x), *[1] * len(shape), device=x.device)
        places = torch.arange(side, device=x.device).view(-1, *[1] * (len(shape) - axis))
        inside &= (places - centre).abs() < BLOCK * reach
    return inside.flatten(1)


def tempered(doubt: Tensor, noise: Tensor | float = 0.0) -> Tensor:
    """A likelihood weighs a cell by its precision, so a blank background would swamp the rest."""
    return (1 / (1 + doubt.mean(dim=1, keepdim=True) / (doubt + noise))).detach()
