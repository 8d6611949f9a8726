"""Draws from a mixture's posterior under any evidence, by Gibbs sampling.

The chain's state is a clean row. A sweep draws a Gaussian view of the evidence given that row,
then a component, and then the row again.
"""

from functools import reduce
from typing import NamedTuple

import torch
from torch import Tensor

from riskdiff.errors import InputError, NotApplicableError
from riskdiff.mixtures.factors import FactorAnalysers, Latent
from riskdiff.mixtures.gaussian import GaussianMixture
from riskdiff.observation.batch import Batch
from riskdiff.observation.evidence import Observation
from riskdiff.observation.kinds import Correlated, Cut, split_errors
from riskdiff.observation.likelihood import Likelihood
from riskdiff.observation.noise import Gaussian, Noise
from riskdiff.observation.operators import Linear, operator_of

SWEEPS = 8
MOST_IN_TURN = 16
"""So many cells of a row are redrawn one at a time in a sweep."""

USUAL = 4.0
"""A chain starts by doubting any value that is more standard deviations out than this."""


class State(NamedTuple):
    seen: Batch
    """The Gaussian view."""
    component: FactorAnalysers
    log_likelihood: Tensor
    """Of the view and the component. Its gradient estimates that of the evidence's likelihood."""
    clean: Tensor


def is_gaussian(rows: Batch, noise: Noise) -> bool:
    if operator_of(rows) and not isinstance(noise, Gaussian):
        raise NotApplicableError("Under an operator, a mixture takes only Gaussian noise.")
    plain = all(isinstance(kind, Correlated | Cut | Linear) for kind in rows.kinds)
    return plain and isinstance(noise, Gaussian)


def first_guess(rows: Batch, noise: Noise) -> Tensor:
    if not rows.kinds:
        return torch.zeros_like(rows.x)
    cells = Likelihood.of(rows, noise)
    return rows.x.where(rows.x.abs() < USUAL, 0).clamp(cells.low, cells.high)


def run(mixture: FactorAnalysers, rows: Batch, noise: Noise, clean: Tensor | None = None) -> State:
    """Draw from each row's posterior. A chain that goes on from `clean` needs only one sweep."""
    settled = clean is not None or is_gaussian(rows, noise)
    state = sweep(mixture, rows, noise, first_guess(rows, noise) if clean is None else clean)
    for _ in range(0 if settled else SWEEPS):
        state = sweep(mixture, rows, noise, state.clean)
    return state


def rows_at_once(mixture: GaussianMixture) -> int:
    return max(32, 2**22 // mixture.covariances.numel())


def view(mixture: GaussianMixture, rows: Batch, noise: Noise, clean: Tensor | None = None) -> Batch:
    """Draw a Gaussian view of the evidence, under components with full covariances."""
    if is_gaussian(rows, noise):
        return rows
    size, views = rows_at_once(mixture), []
    for i, part in enumerate(rows.chunks(size)):
        start = None if clean is None else clean[i * size : (i + 1) * size]
        views.append(run(FactorAnalysers.of(mixture, part.rows), part, noise, start).seen)
    return reduce(lambda first, rest: first.join(rest), views)


def sweep(mixture: FactorAnalysers, rows: Batch, noise: Noise, clean: Tensor) -> State:
    correlated = tuple(kind for kind in rows.kinds if isinstance(kind, Correlated))
    if correlated and not isinstance(noise, Gaussian):
        raise InputError("Correlated errors are Gaussian. Drop --noise, or the _corr columns.")
    plain = all(isinstance(kind, Correlated | Cut) for kind in rows.kinds)
    if plain and hasattr(noise, "variance_given"):
        seen: Batch = Observation(*as_gaussian(rows, clean, noise), correlated, rows.weight)
        component = mixture.choose(seen)
        return State(seen, component, *component.condition(seen))
    cells = Likelihood.of(rows, noise)
    seen = Observation(*cells.given(clean), correlated, rows.weight)
    if cells.x.shape[2] > 1:
        seen = _swap_terms(mixture, seen, cells, clean)
    if cells.bounded.any():
        # A draw that ignores the limits and happens to keep them owes nothing to the last one.
        with torch.no_grad():
            free = mixture.choose(seen).condition(seen)[1]
        inside = ((free >= cells.low) & (free <= cells.high)).all(dim=1, keepdim=True)
        seen = seen.fixed(cells.bounded, free.where(inside, clean))
    component = mixture.choose(seen)
    seen = _loosen(component, seen, cells)
    return State(seen, component, *component.condition(seen))


def as_gaussian(rows: Batch, clean: Tensor, noise: Noise) -> Batch:
    """Draw each cell's Gaussian given its clean value: half of a Gibbs sweep."""
    if isinstance(noise, Gaussian):
        return Batch(rows.x, rows.risk)
    noisy = (rows.risk > 0) & ~rows.gaps
    residual = torch.where(noisy, (rows.x - clean) / rows.risk, 1.0).clamp(-1e6, 1e6)
    mean, std = noise.gaussian_given(residual)
    return Batch(torch.where(noisy, rows.x - rows.risk * mean, rows.x), rows.risk * std)


def _swap_terms(mixture: FactorAnalysers, seen: Batch, cells: Likelihood, clean: Tensor) -> Batch:
    """A Metropolis step to terms drawn by weight alone, so that a row can change its component."""
    free = ~cells.bounded
    x, risk = cells.term(cells.log_weight)
    other = seen.with_cells(x.where(free, seen.x), risk.where(free, seen.risk))
    old, new = (mixture.log_likelihood(view.fixed(~free, clean)) for view in (seen, other))
    accepted = (torch.rand_like(old).log() < new - old)[:, None]
    return seen.with_cells(other.x.where(accepted, seen.x), other.risk.where(accepted, seen.risk))


@torch.no_grad()
def _loosen(component: FactorAnalysers, seen: Batch, cells: Likelihood) -> Batch:
    """Redraw the views that would hold a clean value in place, by a limit or a narrow term.

    Each is drawn given the row's other cells, with its own value and the factors integrated out.
    """
    risk, _ = split_errors(seen)
    stuck = (cells.bounded | cells.several_terms) & (risk == seen.risk)
    most = int(stuck.sum(dim=1).max())
    if not most:
        return seen
    x, risk = seen.x.clone(), seen.risk.clone()
    if most > MOST_IN_TURN:  # Given the factors, a wide row's cells can all be drawn at once.
        fresh, _ = cells.under(Latent(component, seen).draw_signal(), component.uniqueness)
        x, risk = fresh.x.where(stuck, x), fresh.risk.where(stuck, risk)
    latent, rows = Latent(component, seen.with_cells(x, risk)), torch.arange(seen.rows).to(x.device)
    for cell in (stuck + torch.rand_like(x)).topk(min(most, MOST_IN_TURN)).indices.T:
        fresh, _ = cells.at(rows, cell).under(*latent.predict(cell))
        due = stuck[rows, cell]
        x[rows, cell] = fresh.x.where(due, x[rows, cell])
        risk[rows, cell] = fresh.risk.where(due, risk[rows, cell])
        latent.observe(cell, fresh, due)
    return seen.with_cells(x, risk)
