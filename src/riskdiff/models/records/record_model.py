"""The parts of a record's model, and how they draw new records and complete given ones."""

from collections.abc import Iterator
from functools import reduce
from typing import Any

import torch
from torch import Tensor

from riskdiff.diffusion.samplers import Sampler
from riskdiff.diffusion.score import Score
from riskdiff.diffusion.sde import SDE
from riskdiff.errors import NotApplicableError
from riskdiff.models.cascade import limited
from riskdiff.models.generative import GenerativeModel, Marginal
from riskdiff.models.records.attributes import Attributes
from riskdiff.models.records.copula import Copula
from riskdiff.models.records.generator import PARTICLES, Generator
from riskdiff.models.records.head import repeated
from riskdiff.models.records.history import Past
from riskdiff.models.records.logistics import LogisticMixture
from riskdiff.models.records.ranked_columns import Cells, RankedColumns
from riskdiff.models.records.smoother import Smoother, Surroundings
from riskdiff.networks.causal import memory_of
from riskdiff.observation import Observation
from riskdiff.observation.batch import Batch, Bounds, Layout
from riskdiff.observation.noise import Noise

CELLS_AT_ONCE, PARTICLE_CELLS = 200_000, 3_000_000
PREDICTED_AT_ONCE = 4096
"""More would leave the CPU's cache."""


class AutoregressiveModel(GenerativeModel):
    """A new record gets its attributes and length, and then its readings in the order of time.

    That is a record as it would be measured. Its gaps are filled as those of a real one are. This
    is no diffusion, so it has no use for the SDE or a sampler.
    """

    takes_conditions = stratifies_errors = True
    strata, cells_at_once = 16, 1_500_000
    least_pool = 256
    """Outcomes are revised among at least so many records, however few are asked for."""

    def __init__(
        self, layout: Layout, sde: SDE, noise: Noise, width: int | None = None, backbone: Any = None
    ) -> None:
        super().__init__(layout, sde, noise)
        self.signals, self.steps = layout.shape
        self.sizes["width"] = width = width or (64 if self.signals <= 16 else 128)
        signals, attributes = layout.tokens[: self.signals], layout.tokens[self.signals :]
        self.ranked = self.make_ranked()
        first, *others = self.make_memories(backbone, width)
        self.attributes = Attributes(attributes, others[0].size + 4 * self.signals + 2)
        self.generator = Generator(signals, self.steps, self.attributes.size, width, first)
        self.smoother = Smoother(signals, self.steps, self.attributes.size, width, others)
        self.copula = Copula(self.signals, self.steps)
        self.outcomes = [i for i, column in enumerate(attributes) if 2 <= len(column.points) <= 3]

    def make_ranked(self) -> RankedColumns:
        return RankedColumns(len(self.layout.tokens) + 1, self.noise)

    def make_memories(self, backbone: Any, width: int) -> list[Any]:
        """The generator's, and the smoother's for earlier and for later steps."""
        memories = [memory_of(backbone, 3 * self.signals) for _ in range(3)]
        self.sizes["backbone"] = memories[0].sizes
        return memories

    def parts(self, rows: Batch) -> tuple[Batch, Batch]:
        """Return the signals as (records, steps, signals), and the attributes with no length."""
        grid, rows = self.signals * self.steps, Observation(rows.x, rows.risk, rows.kinds)
        signals = rows.map(lambda f: f[:, :grid].unflatten(1, self.layout.shape).transpose(1, 2))
        attributes = rows.map(lambda f: torch.cat([f[:, grid:], f[:, :1]], dim=1))
        is_length = (
            torch.arange(self.attributes.count, device=rows.x.device) == self.layout.attributes
        )
        return signals, attributes.hidden(is_length)

    def view(self, attributes: Batch) -> Cells:
        return self.ranked.view(*attributes, first=self.signals)

    def evidence(self, past: Past, row: Tensor, steps: Tensor) -> Tensor:
        """What the first so many steps say. Whether the record goes on is no part of it."""
        read = (steps > 0)[:, None]
        summary = past.summary.detach()[row, steps]
        return torch.cat([summary, read, steps[:, None] / self.steps], dim=1) * read

    def draw(self, sampler: Sampler, n: int) -> Tensor:
        nothing = torch.zeros(n, self.layout.cells, device=self.device)
        return self.draw_given(sampler, Batch(nothing, nothing + torch.inf), None)

    def draw_given(self, sampler: Sampler, evidence: Batch, bounds: Bounds | None) -> Tensor:
        rows = evidence if bounds is None else limited(evidence, bounds)
        if (unread := self.parts(rows)[0].gaps.flatten(1).all(dim=1)).any():
            new, made = self._generate(rows.take(unread)), torch.zeros_like(rows.gaps)
            made[unread] = ~new.gaps
            rows = rows.fixed(made, rows.x.index_put((unread,), new.x))
        size = CELLS_AT_ONCE // self.layout.cells + 1
        return torch.cat([self.complete(part) for part in rows.chunks(size)])

    @torch.no_grad()
    def sample_measured(self, evidence: Batch, bounds: Bounds | None = None) -> Batch:
        """Any readings in the evidence must be the same in every row, as a condition's are."""
        rows = (evidence if bounds is None else limited(evidence, bounds)).to(self.device)
        given = self.parts(rows)[0].map(lambda field: field[0])
        if given.gaps.all():
            return self._generate(rows).to("cpu")
        parts = rows.chunks(PARTICLE_CELLS // (PARTICLES * self.layout.cells) + 1)
        made = (self._joined(*self._new_records(part.repeat(PARTICLES), given)) for part in parts)
        return reduce(Batch.join, made).to("cpu")

    def complete(self, rows: Batch, gaps_too: bool = True) -> Tensor:
        """Draw the noisy cells and the gaps: the attributes first, and the signals given those."""
        signals, attributes = self.parts(rows)
        cells = self.ranked.view(*signals)
        past = self.smoother.earlier(cells)
        attributes = self._draw_attributes(attributes, self._all_evidence(cells, past), False)
        around = self.smoother.read(cells, past, self.attributes.embed(self.view(attributes)))
        x = self._fill(signals, around, self.copula.draw(cells)[None], cells.seen | gaps_too)[0]
        return torch.cat([x.mT.flatten(1), attributes.x[:, :-1]], dim=1)

    @torch.no_grad()
    def sample_strata(self, evidence: Batch) -> Tensor:
        signals, attributes = self.parts(evidence.to(self.device))
        cells, shown = self.ranked.view(*signals), self.view(attributes)
        past, stratum = self.smoother.earlier(cells), torch.arange(self.strata, device=self.device)
        around = self.smoother.read(cells, past, self.attributes.embed(shown))
        shares = (stratum.view(-1, 1, 1, 1) + torch.rand_like(signals.x)) / self.strata
        x = self._fill(signals, around, shares, True)
        own, readings = attributes.x.repeat(self.strata, 1, 1), self._all_evidence(cells, past)
        for i in range(self.layout.attributes):
            row = (attributes.risk[:, i] > 0).nonzero()[:, 0]
            others = torch.arange(self.attributes.count, device=self.device) != i
            at = row.repeat(self.strata), (0 * row + i).repeat(self.strata)
            mixture, _ = self.attributes(self.attributes.embed(shown.only(others)), readings, at)
            share = (stratum.repeat_interleave(len(row)) + 0.5) / self.strata
            own[:, row, i] = self._attribute(mixture, attributes, at, share).view(
                self.strata, len(row)
            )
        return torch.cat([x.mT.flatten(2), own[..., :-1]], dim=2).flatten(0, 1).cpu()

    @torch.no_grad()
    def marginals(self, evidence: Batch) -> Iterator[Marginal]:
        """An outcome's probability takes one pass, and has no noise from drawing."""
        columns = list(enumerate(self.layout.tokens[self.signals :]))
        if not (columns := [(i, column) for i, column in columns if column.points]):
            return
        rows, size = evidence.to(self.device), CELLS_AT_ONCE // self.layout.cells + 1
        views = (self.ranked.view(*self.parts(part)[0]) for part in rows.chunks(size))
        readings = torch.cat([self._all_evidence(v, self.smoother.earlier(v)) for v in views])
        attributes, row = self.parts(rows)[1], torch.arange(rows.rows, device=self.device)
        shown = self.attributes.embed(self.view(attributes))
        for i, column in columns:
            points = torch.tensor(column.points, device=self.device)
            mixture, _ = self.attributes(shown, readings, (row, 0 * row + i))
            ends = self.ranked.interval(points.T, row[:1, None] + self.signals + i)
            is_plain = (attributes.risk[:, i] == 0) | attributes.gaps[:, i]
            chances = mixture.log_mass(*ends).softmax(dim=1) * is_plain[:, None]
            yield Marginal(column.cell, points.T.cpu(), points.T.cpu(), chances.cpu())

    def score(self) -> Score:
        raise NotApplicableError(
            "An autoregressive model has no score. For one, train with method=posterior_diffusion."
        )

    def _fill(
        self, signals: Batch, around: Surroundings, shares: Tensor, wanted: Tensor | bool
    ) -> Tensor:
        """Put each uncertain cell at these quantiles, (copies, records, steps, signals)."""
        x = signals.x.repeat(len(shares), 1, 1, 1)
        for places in ((signals.risk > 0) & wanted).nonzero().split(PREDICTED_AT_ONCE):
            at = places.unbind(1)
            (mixture, originals), each = self.smoother(around, at), signals.take(at)
            copies = mixture.centre[:, -2:] + 0 * originals
            for copy, share in zip(x, shares, strict=True):
                z = self.ranked.draw(mixture, each, at[2], share[at])
                drawn = repeated(z, self.ranked.value(z, at[2]), copies, originals)
                copy[at] = self.ranked.settle(drawn, each)
        return x

    def _attribute(
        self, mixture: LogisticMixture, known: Batch, at: tuple[Tensor, ...], share: Tensor
    ) -> Tensor:
        return self.ranked.posterior(mixture, known.take(at), at[1] + self.signals, share)

    def _all_evidence(self, cells: Cells, past: Past) -> Tensor:
        row = torch.arange(len(cells.z), device=self.device)
        return self.evidence(past, row, length_of(cells.seen))

    def _generate(self, rows: Batch) -> Batch:
        """Rows that are all alike are drawn as a pool, among which the outcomes are revised."""
        alike = all(bool((field == field[0]).all()) for field in rows)
        if not (alike and self.outcomes):
            return self._joined(*self._new_records(rows))
        pool = rows.take(rows.x.new_zeros(max(rows.rows, self.least_pool), dtype=torch.long))
        signals, attributes = self._new_records(pool)
        attributes = self._revise_outcomes(attributes, signals, self.parts(pool)[1].gaps)
        return self._joined(signals, attributes).take(slice(rows.rows))

    def _new_records(self, rows: Batch, given: Batch | None = None) -> tuple[Batch, Batch]:
        nothing = torch.zeros(rows.rows, self.attributes.weigh.in_features, device=self.device)
        attributes = self._draw_attributes(self.parts(rows)[1], nothing, True)
        length = attributes.x[:, -1].round().clamp(1, self.steps)
        shown = self.attributes.embed(self.view(attributes), attributes.gaps)
        signals, origin = self.generator.draw(self.ranked, shown, length, given)
        return signals, attributes.take(origin)

    def _joined(self, signals: Batch, attributes: Batch) -> Batch:
        """The inverse of `parts`."""
        pairs = zip(signals, attributes, strict=True)
        return Batch(*(torch.cat([grid.mT.flatten(1), own[:, :-1]], dim=1) for grid, own in pairs))

    def _revise_outcomes(self, attributes: Batch, signals: Batch, free: Tensor) -> Batch:
        """Draw each attribute of few values again, given the whole record: a step of Gibbs.

        An outcome moves each reading too little for the generator to learn all of it. The
        classifier has learnt just that. It finds generated records milder than real ones, so its
        draws only rank the records, among which the first draws are dealt out again.
        """
        if not self.outcomes:
            return attributes
        cells = self.ranked.view(*signals)
        evidence = self._all_evidence(cells, self.smoother.earlier(cells))
        for i in self.outcomes:
            row = (free[:, i] & ~attributes.gaps[:, i]).nonzero()[:, 0]
            at, here = (row, 0 * row + i), torch.zeros_like(free)
            here[at] = True
            shown = self.attributes.embed(self.view(attributes.hidden(here)), attributes.gaps)
            z = self.attributes(shown, evidence, at)[0].sample()
            x = attributes.x[at].sort().values[z.argsort().argsort()]
            attributes = attributes.fixed(here, attributes.x.index_put(at, x))
        return attributes

    def _draw_attributes(self, attributes: Batch, evidence: Tensor, as_measured: bool) -> Batch:
        """Unmask one after another, starting with those of which something is known.

        `as_measured` also draws which of them are empty, and the length.
        """
        empty, count = torch.zeros_like(attributes.gaps), self.layout.attributes + as_measured
        noisy = (attributes.risk > 0) & ~attributes.gaps
        for i in sorted(range(count), key=lambda i: not noisy[:, i].any()):
            row = (attributes.risk[:, i] > 0).nonzero()[:, 0]
            if not len(row):
                continue
            at, here = (row, 0 * row + i), torch.zeros_like(empty)
            here[at] = True
            shown = self.attributes.embed(self.view(attributes.hidden(here)), empty)
            mixture, gap = self.attributes(shown, evidence, at)
            x = self._attribute(mixture, attributes, at, torch.rand_like(gap))
            empty[at] = as_measured & attributes.gaps[at] & (torch.rand_like(gap) < gap.sigmoid())
            attributes = attributes.fixed(here & ~empty, attributes.x.index_put(at, x))
        return attributes


def length_of(seen: Tensor) -> Tensor:
    """Count each record's steps, up to and with its last reading."""
    return (seen.any(dim=2) * torch.arange(1, seen.shape[1] + 1, device=seen.device)).amax(dim=1)
