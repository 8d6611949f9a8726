"""The model of a table: a discrete stage, then a continuous one. See docs/posterior.md."""

import warnings
from collections.abc import Callable, Iterator
from copy import deepcopy
from itertools import compress

import torch
from torch import Tensor, nn

from riskdiff.diffusion.samplers import Exponential, Sampler
from riskdiff.diffusion.score import Score
from riskdiff.diffusion.sde import SDE
from riskdiff.mixtures.factors import FactorAnalysers
from riskdiff.mixtures.variational import VariationalMixture, mixture_sizes
from riskdiff.models.continuous import ContinuousModel
from riskdiff.models.discrete import MaskedModel
from riskdiff.models.generative import GenerativeModel, Marginal
from riskdiff.models.mixture_model import MixtureModel
from riskdiff.models.vocabulary import UNKNOWN, Vocabulary
from riskdiff.networks import Backbone
from riskdiff.observation import Batch, Evidence
from riskdiff.observation.batch import Bounds, Layout
from riskdiff.observation.kinds import Limits
from riskdiff.observation.noise import Gaussian, Noise
from riskdiff.observation.tokens import Tokens

FLAG = ((-1.0,), (1.0,))


class Cascade(GenerativeModel):
    """Each stage makes some cells exact, and hands the row on.

    The discrete stage draws levels, counts and atoms. The mixture draws the noisy measurements.
    The continuous stage draws the measurements of which nothing was seen.
    """

    takes_conditions = True
    rows_at_once, strata = 2048, 16
    binned: Tensor

    def __init__(
        self,
        layout: Layout,
        sde: SDE,
        noise: Noise,
        backbone: Callable[..., Backbone],
        components: int | None = None,
        factors: int | None = None,
        width: int | None = None,
        depth: int = 3,
        gap_width: int = 96,
        gap_depth: int = 2,
    ) -> None:
        super().__init__(layout, sde, noise)
        columns, width = layout.tokens, width or 128
        self.vocabulary = Vocabulary(columns)
        sizes = mixture_sizes(layout.cells, components, factors)
        self.mixture = VariationalMixture(layout.cells, **sizes)
        self.sizes |= sizes | {"width": width, "depth": depth}
        self.sizes |= {"gap_width": gap_width, "gap_depth": gap_depth}
        self.discrete = (
            MaskedModel(columns, width, depth) if any(c.points for c in columns) else None
        )
        self.continuous = (
            ContinuousModel(layout, backbone) if any(c.edges for c in columns) else None
        )
        if self.continuous:
            self.sizes["backbone"] = getattr(self.continuous.backbone, "sizes", {})
        # The measurements that the discrete stage's bins describe better than the mixture does.
        self.register_buffer("binned", torch.zeros(len(columns), dtype=torch.bool))
        self.gappy = [j for j, column in enumerate(columns) if column.has_gaps]
        flags = [Tokens(layout.cells + i, FLAG, is_number=False) for i in range(len(self.gappy))]
        self.gap_model = MaskedModel([*columns, *flags], gap_width, gap_depth) if flags else None

    def new_member(self) -> "Cascade":
        """A member has no continuous stage. Its mixture, which is quick to refit, fills gaps."""
        left_out = {id(self.continuous): None, id(self.gap_model): None}
        member = deepcopy(self, left_out | {id(self.members): nn.ModuleList()})
        member.mixture.temperature = 0
        return member

    def as_mixture(self, sampler: Sampler) -> Callable[[Tensor], FactorAnalysers]:
        return self.mixture.predictive

    def token_likelihood(self, rows: Batch) -> tuple[Tensor, Tensor]:
        if self.discrete is None:
            return super().token_likelihood(rows)
        vocabulary, (cells, total) = self.vocabulary, super().token_likelihood(rows)
        known = vocabulary.identify(rows)
        chosen = [bool(c.points) or c.scaled_by is not None for c in self.layout.tokens]
        likelihood = vocabulary.likelihood(rows, known, self.noise)
        joint = self.discrete.eval().chain(likelihood, torch.tensor(chosen))
        joint += vocabulary.log_likelihood(rows, known, self.noise)
        for column, span in compress(
            zip(self.layout.tokens, vocabulary.spans, strict=True), chosen
        ):
            cells[column.cells] = True
            total += joint[span].logsumexp(dim=0)
        return cells, total

    def draw(self, sampler: Sampler, n: int) -> Tensor:
        nothing = torch.zeros(n, self.layout.cells, device=self.device)
        return self.draw_given(sampler, Batch(nothing, nothing + torch.inf), None)

    def draw_given(self, sampler: Sampler, evidence: Batch, bounds: Bounds | None) -> Tensor:
        return self._draw(sampler, evidence if bounds is None else limited(evidence, bounds))

    @torch.no_grad()
    def sample_strata(self, evidence: Batch) -> Tensor:
        """Only the continuous stage is stratified. Moments need few of its steps."""
        parts, size = [], self._chunk // self.strata
        for rows in evidence.to(self.device).chunks(size):
            x = self._draw(Exponential(8), rows.repeat(self.strata), self.strata)
            parts.append(x.view(self.strata, *rows.x.shape).cpu())
        return self._gather([torch.cat(parts, dim=1).flatten(0, 1)])

    def _draw(self, sampler: Sampler, rows: Batch, strata: int = 1) -> Tensor:
        stage = self.continuous
        if stage is None or not stage.is_fitted:
            return self.complete(rows)
        rows = self.draw_discrete(rows)
        x = self._draw_noisy(rows, (rows.risk > 0) & ~rows.gaps)
        if (some := rows.gaps.any(dim=1)).any():
            free = rows.gaps[some][:, stage.measured]
            noise = _stratified_normal(x[:, stage.measured], strata)[some]
            x = x.index_put((some,), stage.draw(sampler, self.sde, x[some], free, noise))
        return x

    def complete(self, rows: Batch, start: Tensor | None = None) -> Tensor:
        """Draw the rows without the diffusion, which learns from these draws."""
        rows = self.draw_discrete(rows, gaps_too=True)
        return self._draw_noisy(rows, rows.risk > 0, start)

    def _draw_noisy(self, rows: Batch, cells: Tensor, start: Tensor | None = None) -> Tensor:
        if not (some := cells.any(dim=1)).any():
            return rows.x
        start = None if start is None else start.where(rows.risk > 0, rows.x)[some]
        drawn = self.mixture.posterior(rows.take(some), self.noise, start)
        return rows.x.index_put((some,), drawn).where(cells, rows.x)

    def draw_discrete(self, rows: Batch, gaps_too: bool = False) -> Batch:
        """Settle levels, counts, atoms, and the noisy cells of the `binned` columns."""
        if self.discrete is None:
            return rows
        vocabulary = self.vocabulary
        alike = not rows.kinds and all((field == field[:1]).all() for field in rows)
        distinct, copies = (rows.take(slice(1)), rows.rows) if alike else (rows, 1)
        known = vocabulary.identify(distinct)
        binned = self.binned & (~distinct.gaps[:, vocabulary.first_cells] | gaps_too)
        wanted = (known == UNKNOWN) & (vocabulary.has_points | binned)
        likelihood = vocabulary.likelihood(distinct, known, self.noise)
        tokens = self.discrete.eval().draw(likelihood, wanted, copies)
        return vocabulary.settle(rows, tokens, binned, self.noise)

    @torch.no_grad()
    def marginals(self, evidence: Batch) -> Iterator[Marginal]:
        """Each comes from the part that would draw it. The continuous stage has only draws."""
        rows, columns = evidence.to(self.device), self.layout.tokens
        noisy = ((rows.risk > 0) & ~rows.gaps)[:, self.vocabulary.first_cells]
        by_tokens = [not c.edges or b for c, b in zip(columns, self.binned.tolist(), strict=True)]
        if self.discrete:
            vocabulary, seen = self.vocabulary, noisy & noisy.new_tensor(by_tokens)
            likelihood = vocabulary.likelihood(rows, vocabulary.identify(rows), self.noise)
            p = vocabulary.normalised(
                self.discrete.eval().prediction(likelihood, seen) * likelihood
            )
            p, low, high = p.cpu(), vocabulary.low.cpu(), vocabulary.high.cpu()
            for column, span in compress(zip(columns, vocabulary.spans, strict=True), by_tokens):
                if column.scaled_by is None:
                    yield Marginal(column.cell, low[None, span], high[None, span], p[span].T)
        rest = [j for j, done in enumerate(by_tokens) if not done and noisy[:, j].any()]
        if rest and isinstance(self.noise, Gaussian):
            mean, std = (part.cpu() for part in self.mixture.moments(rows))
            for j in rest:
                centre, half = mean[..., columns[j].cell], 3**0.5 * std[..., columns[j].cell]
                shares = noisy[:, j, None].cpu().expand_as(centre) / centre.shape[1]
                yield Marginal(columns[j].cell, centre - half, centre + half, shares)

    @torch.no_grad()
    def draw_gaps(self, x: Tensor, never: Tensor) -> Tensor:
        gaps = torch.zeros_like(x, dtype=torch.bool)
        if self.gap_model is None:
            return gaps
        cells, vocabulary = self.vocabulary.first_cells[self.gappy].cpu(), self.gap_model.vocabulary
        risk = torch.where(never[cells], 0, torch.inf).expand(len(x), -1)
        rows = Batch(torch.cat([x, torch.full_like(risk, -1)], 1), torch.cat([0 * x, risk], 1))
        flags = []
        for part in rows.to(self.device).chunks(4096):
            known = vocabulary.identify(part)
            likelihood = vocabulary.likelihood(part, known, self.noise)
            tokens = self.gap_model.eval().draw(likelihood, known == UNKNOWN)
            unused = torch.zeros_like(known, dtype=torch.bool)
            flags.append(vocabulary.settle(part, tokens, unused, self.noise).x[:, x.shape[1] :] > 0)
        gaps[:, cells] = torch.cat(flags).cpu()
        return gaps

    def score(self) -> Score:
        return self._smooth().score()

    def score_given(self, evidence: Batch) -> Score:
        return self._smooth().score_given(evidence)

    def _smooth(self) -> MixtureModel:
        warnings.warn(
            "Levels and atoms have no score, so this is the coarser one of the model's Gaussian "
            "mixture. For a network's, train with method.cascade=false.",
            stacklevel=3,
        )
        usual = self.mixture.usual_damage.clamp(max=1 - 1e-6).atanh()[None]
        log_weight, mean, loading, uniqueness, _ = self.mixture.predictive(usual)
        model = MixtureModel(self.layout, self.sde, self.noise)
        model.keep([log_weight[:, 0].exp(), mean, loading @ loading.mT + uniqueness.diag_embed()])
        return model


def _stratified_normal(like: Tensor, strata: int) -> Tensor:
    """A Latin hypercube: each cell's copies fall one in each of so many equally likely parts."""
    if strata == 1:
        return torch.randn_like(like)
    order, within = torch.rand(2, strata, like.numel() // strata, device=like.device)
    shares = (order.argsort(dim=0) + within) / strata
    return torch.special.ndtri(shares.clamp(1e-6, 1 - 1e-6)).view(like.shape)


def limited(rows: Batch, bounds: Bounds) -> Evidence:
    """A range is evidence like any other."""
    low, high = (edge.expand_as(rows.x) for edge in bounds)
    ranged = low.isfinite() | high.isfinite()
    x, risk = rows.x.clamp(low, high), rows.risk.masked_fill(ranged, 1)
    return Evidence(x, risk, (Limits(low, high, (~ranged).float()),))
