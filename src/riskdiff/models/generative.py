"""What sampling and inference ask of any model."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from riskdiff.diffusion.guidance import guided, within
from riskdiff.diffusion.samplers import Sampler
from riskdiff.diffusion.score import Score
from riskdiff.diffusion.sde import SDE
from riskdiff.errors import DivergedError, InputError
from riskdiff.mixtures.factors import FactorAnalysers
from riskdiff.mixtures.variational import VariationalMixture, mixture_sizes
from riskdiff.models.uncertainty import Members, MixtureDraws, Tilts
from riskdiff.observation.batch import Batch, Bounds, Layout
from riskdiff.observation.noise import Noise
from riskdiff.observation.operators import operator_of
from riskdiff.progress import in_parts

GPU_CELLS = 2**18
"""A GPU is bound by its kernel launches, so it takes more rows at once."""
UNSEEN = -9.0
"""The log-probability of a level or a value that a model never gives."""
ARRAY_CELLS = 2**16
"""Of the arrays that a CPU samples together."""
MIMICKED_ROWS, MIMICKED_CELLS, MIMICKING_STEPS = 10_000, 500_000, 400


class Marginal(NamedTuple):
    """One column's posterior in each row, as the probabilities of levels, points or intervals."""

    cell: int
    low: Tensor
    high: Tensor
    """The ends of each, (rows, tokens), or (1, tokens) if all the rows share them."""
    probabilities: Tensor
    """(rows, tokens). A row of zeros says nothing."""


class GenerativeModel(nn.Module):
    """The distribution of the clean rows. Its `state_dict` is all that sampling needs."""

    takes_conditions = False
    """Whether its draws given levels and ranges are as good as those that rejection keeps."""

    rows_at_once = 1024
    """Rows that are sampled together. More would leave the CPU's cache and run slower."""

    cells_at_once = 0
    """How many to ask it for at a time, if the usual number would be slow."""

    strata = 0
    """The number of copies that `sample_strata` gives, if the model has it."""

    stratifies_errors = False
    """Whether those serve noisy cells too, or only the gaps that `marginals` leaves."""

    anchor: Tensor

    def __init__(self, layout: Layout, sde: SDE, noise: Noise) -> None:
        super().__init__()
        self.layout = layout
        self.sde = sde
        self.noise = noise
        if layout.is_array:
            self.rows_at_once = min(self.rows_at_once, ARRAY_CELLS // layout.cells + 1)
        self.sizes: dict[str, Any] = {}
        """The arguments that were left to a default rule, as the rule settled them."""
        self.members = nn.ModuleList()
        """The ensemble of a model that an earlier release stored."""
        self.mixture_draws, self.tilts = MixtureDraws(layout, noise), Tilts(layout, noise)
        self.register_load_state_dict_pre_hook(_make_members)
        self.register_buffer("anchor", torch.empty(0), persistent=False)

    @property
    def device(self) -> torch.device:
        return self.anchor.device

    @property
    def uncertainty(self) -> Members | None:
        """The ensemble, if one was asked for."""
        return self.mixture_draws if self.mixture_draws.asked else self.tilts or None

    def new_member(self) -> "GenerativeModel":
        """Return a copy of what a member of the ensemble draws with."""
        raise NotImplementedError

    def score(self) -> Score:
        """The score to sample clean rows with."""
        raise NotImplementedError

    def score_given(self, evidence: Batch) -> Score:
        """The score of p(x₀ | evidence), with one row of evidence for each row of x."""
        raise NotImplementedError

    def solve(self, sampler: Sampler, score: Score, n: int) -> Tensor:
        return sampler(score, self.sde, torch.randn(n, self.layout.cells, device=self.device))

    def draw(self, sampler: Sampler, n: int) -> Tensor:
        return self.solve(sampler, self.score(), n)

    def draw_given(self, sampler: Sampler, evidence: Batch, bounds: Bounds | None) -> Tensor:
        score = self.score_given(evidence)
        if bounds is not None:
            score = guided(score, within(score, self.sde, bounds))
        return self.solve(sampler, score, evidence.rows)

    @torch.no_grad()
    def sample(self, sampler: Sampler, n: int) -> Tensor:
        """Return n clean rows, encoded."""
        parts = in_parts(n, self._chunk, "Sampling")
        if (draws := self.mixture_draws).stands_in:
            return self._gather([draws.predictive(at.stop - at.start).cpu() for at in parts])
        return self._gather([self.draw(sampler, at.stop - at.start).cpu() for at in parts])

    @torch.no_grad()
    def sample_given(
        self, sampler: Sampler, evidence: Batch, bounds: Bounds | None = None
    ) -> Tensor:
        """Draw once from each row's posterior. `bounds` steers, and a few draws may miss them."""
        if bounds is not None:
            bounds = Bounds(*(edge.to(self.device) for edge in bounds))
        if self.mixture_draws.stands_in:
            return self._gather([self.mixture_draws.predictive_given(evidence, bounds).cpu()])
        chunks = [chunk.to(self.device) for chunk in evidence.chunks(self._chunk) if chunk.rows]
        drawn = self._gather([self.draw_given(sampler, chunk, bounds).cpu() for chunk in chunks])
        if operator_of(evidence):
            return drawn
        return torch.where(evidence.risk.cpu() == 0, evidence.x.cpu(), drawn)

    def moments(self, sampler: Sampler, evidence: Batch) -> Batch:
        """Return each cell's posterior mean and standard deviation."""
        draws = max(16, 512 // self.layout.cells)
        drawn = self.sample_given(sampler, evidence.repeat(draws)).to(self.device)
        spread, mean = torch.std_mean(drawn.view(draws, evidence.rows, -1), dim=0)
        return Batch(mean, spread)

    def as_gaussian(self, rows: Batch) -> Batch:
        """Any other noise counts as the Gaussian that it stands in for."""
        risk = self.noise.psi(rows.risk.nan_to_num(posinf=0)).sqrt()
        return rows.with_cells(rows.x, risk.masked_fill(rows.gaps, torch.inf))

    def marginals(self, evidence: Batch) -> Iterator[Marginal]:
        """Yield the posteriors that the model knows without drawing."""
        yield from ()

    def as_mixture(self, sampler: Sampler) -> Callable[[Tensor], FactorAnalysers]:
        """Give likelihoods, for rows of such risks. By default it is fitted to the samples."""
        cells = self.layout.cells
        samples = self.sample(sampler, min(MIMICKED_ROWS, MIMICKED_CELLS // cells + 200))
        mixture = VariationalMixture(cells, **mixture_sizes(cells, None, None))
        mixture.fit(Batch.exact(samples), self.noise, MIMICKING_STEPS)
        return mixture.predictive

    def token_likelihood(self, rows: Batch) -> tuple[Tensor, Tensor]:
        """Mark the cells that are modelled as tokens, and return their ln p given the others."""
        return torch.zeros(self.layout.cells, dtype=torch.bool), torch.zeros(rows.rows)

    def sample_strata(self, evidence: Batch) -> Tensor:
        """Return copies of the rows, in which each cell runs through its posterior's quantiles.

        They give means for far less work than draws do, and say nothing of how cells go together.
        """
        raise NotImplementedError

    def sample_measured(self, evidence: Batch, bounds: Bounds | None = None) -> Batch | None:
        """Draw new rows with their gaps, if the model draws the two together."""
        return None

    def draw_gaps(self, x: Tensor, never: Tensor) -> Tensor:
        """Tell which cells of complete rows would be gaps, given that those in `never` are not."""
        raise InputError(
            "This model has not learnt where gaps fall. Fit it again with the default method."
        )

    @property
    def _chunk(self) -> int:
        on_gpu = 0 if self.device.type == "cpu" else GPU_CELLS // self.layout.cells
        return max(self.rows_at_once, on_gpu)

    def _gather(self, chunks: list[Tensor]) -> Tensor:
        x = torch.cat([torch.empty(0, self.layout.cells), *chunks]).float()
        if not x.isfinite().all():
            raise DivergedError("Sampling gave values that are not finite. Try more sampler.steps.")
        return x


def _make_members(model: GenerativeModel, state: dict[str, Tensor], prefix: str, *_: Any) -> None:
    """A stored model brings its own number of members."""
    start = f"{prefix}members."
    stored = {key.removeprefix(start).split(".")[0] for key in state if key.startswith(start)}
    model.members.extend(model.new_member() for _ in range(len(stored) - len(model.members)))
