"""Estimate the true values behind noisy and missing cells, in a table or in series.

The model says what is likely, but it never overrides a measurement. One that is finer than a
sampler resolves, lies beyond the training range or contradicts the model stands as it is.
"""

import warnings
from collections.abc import Iterator
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from riskdiff.columns.column_codec import ColumnCodec, Values
from riskdiff.columns.enforcement import enforce, skip
from riskdiff.columns.measures import NumberCoder
from riskdiff.columns.scale import mean_and_deviation, rounded
from riskdiff.columns.schema import Name
from riskdiff.columns.stated_errors import Measurements
from riskdiff.diffusion.samplers import Sampler
from riskdiff.inference import extrapolation
from riskdiff.inference.gates import reweighted
from riskdiff.inference.marginals import estimate
from riskdiff.inference.measurements import BEYOND, RESOLUTION, confine, respect
from riskdiff.inference.rooms import answered, determined, rooms, settle
from riskdiff.inference.tails import NO_TAILS, Tails
from riskdiff.models import GenerativeModel
from riskdiff.observation.batch import Batch
from riskdiff.observation.kinds import blunder_chance, described
from riskdiff.progress import in_parts
from riskdiff.seeds import seeded

DRAWS_FOR_A_MEAN, DRAWS_FOR_A_TAIL = 64, 400
CELLS_AT_ONCE = 500_000
ROWS_AT_ONCE = 2048
FAR = 0.25
"""So many standard deviations beyond the training range, a row is extrapolated."""


class Denoising:
    """The posterior of each row of a frame."""

    def __init__(
        self, codec: ColumnCodec, model: GenerativeModel, sampler: Sampler, frame: pd.DataFrame
    ) -> None:
        self.codec, self.model, self.sampler = codec, model, sampler
        self.sheet = codec.open(frame)
        self.readings = determined(codec, Measurements.of(self.sheet.readings))
        self.numbers = {n: c for n, c in codec.coders.items() if isinstance(c, NumberCoder)}
        self.uncertain = {n: np.isnan(v) | (risk > 0) for n, (v, risk) in self.readings.items()}
        self.blunders = {
            name: np.zeros_like(self.readings[name][0])
            for name, coder in self.numbers.items()
            if coder.column.blunders
        }
        """The chance that each cell is a blunder, summed over the draws so far."""
        self.uncertain |= {name: np.ones_like(self.uncertain[name]) for name in self.blunders}
        self.bounds = {name: self.readings.bounds(coder) for name, coder in self.numbers.items()}
        self.todo = np.any([self._by_row(cells) for cells in self.uncertain.values()], axis=0)
        self.objects = self.readings.objects(self.sheet.rows)
        """Repeats of one object share its first row's result."""
        self.evidence, self.excess = self._familiar(
            codec.encode_values(self.readings, self.sheet.rows)
        )
        self.extrapolated = self.excess.any(dim=1).numpy()
        self.contradictions, self.breaches = np.zeros((2, self.sheet.rows))
        if not any(np.isnan(v).any() or r.any() for v, r in self.sheet.readings.values()) and (
            not self.blunders
        ):
            warnings.warn("No cell is missing or has a risk, so none changes.", stacklevel=1)

    def means(self, tails: Tails = NO_TAILS) -> Iterator[pd.DataFrame]:
        """Yield posterior means, or modes for categories, with standard deviations and `tails`."""
        centres = {name: values.copy() for name, (values, _) in self.readings.items()}
        deviations = {name: np.zeros_like(centres[name]) for name in self.numbers}
        left = {name: cells.copy() for name, cells in self.uncertain.items()}
        for name, shares in self.sheet.chances.items():
            shares[:] = self._shares(name, centres[name][None])
        more = {name: tails.of(name, centres[name][None]) for name in tails.columns}
        by_members = self.model.members or self.model.mixture_draws.stands_in
        closed = ~self.extrapolated & (not (self.evidence.kinds or by_members or more))
        for rows in _parts(self.todo & closed, ROWS_AT_ONCE):
            for marginal in self.model.marginals(self.evidence.take(torch.from_numpy(rows))):
                for name, sure, centre, deviation in estimate(
                    self.codec, marginal, self.readings, rows
                ):
                    at = rows[sure := sure & left[name][rows]]
                    centres[name][at], left[name][at] = centre[sure], False
                    if name in deviations:
                        deviations[name][at] = deviation[sure]
                    if name in self.sheet.chances:
                        self.sheet.chances[name][at] = marginal.probabilities.numpy()[sure]
        todo = np.any([self._by_row(cells) for cells in left.values()], axis=0)
        noisy = [self._by_row(left[name] & ~np.isnan(v)) for name, (v, _) in self.readings.items()]
        quick = self.model.stratifies_errors | closed & ~np.any(noisy, axis=0)
        counts = np.where(quick, self.model.strata or DRAWS_FOR_A_MEAN, DRAWS_FOR_A_MEAN)
        if more or self.model.mixture_draws.stands_in:  # A small table can afford as many.
            counts[:] = DRAWS_FOR_A_TAIL
        for rows, count, draws in self._draws_for_moments(todo, counts):
            for name, values in draws.items():
                drawn = values.reshape(count, len(rows), *self.codec.extents[name])
                moments = self._moments(name, rows, drawn) if name in deviations else [_mode(drawn)]
                if name in more:
                    for suffix, found in tails.of(name, drawn).items():
                        more[name][suffix][rows] = found
                if name in self.sheet.chances:
                    at = left[name][rows]
                    self.sheet.chances[name][rows[at]] = self._shares(name, drawn[:, at])
                for result, moment in zip((centres, deviations), moments, strict=False):
                    result[name][rows] = np.where(left[name][rows], moment, result[name][rows])
        self._report(counts)
        settle(self.codec, self.readings, centres, deviations)
        chances = {
            n: (sums / self._by_cell(counts, n)).round(4) for n, sums in self.blunders.items()
        }
        results: list[Any] = [centres, deviations, chances, *more.values()]
        results = [{key: v[self.objects] for key, v in result.items()} for result in results]
        more = dict(zip(more, results[3:], strict=True))
        yield from self.sheet.estimates(results[0], results[1], results[2], more)

    def draws(self, count: int) -> Iterator[pd.DataFrame]:
        """Yield `count` complete copies of the frame, one after another, in parts."""
        total, size = count * self.sheet.rows, CELLS_AT_ONCE // self.codec.layout.cells + 1
        if self.readings.first_rows is not None:
            size += -size % self.sheet.rows
        for part in in_parts(total, size, "Denoising"):
            copies, rows = np.divmod(np.arange(part.start, part.stop), self.sheet.rows)
            values = {name: column[rows] for name, (column, _) in self.readings.items()}
            if (todo := self.todo[rows]).any():
                for name, drawn in self._draw(rows[todo], copies[todo], pooled=True).items():
                    values[name][todo] = drawn
            values = skip(self.codec.rules, values, answered(self.readings, rows))
            first = np.arange(len(rows)) + self.objects[rows] - rows
            yield self.sheet.copies(rows, copies, {name: v[first] for name, v in values.items()})
        self._report(count)

    def _draws_for_moments(
        self, todo: np.ndarray, counts: np.ndarray
    ) -> Iterator[tuple[np.ndarray, int, Values]]:
        """Yield some rows, their number of copies, and the copies."""
        for count in np.unique(counts).tolist():
            size = CELLS_AT_ONCE // (count * self.codec.layout.cells) + 1
            for rows in _parts(todo & (counts == count), size):
                copies, x = np.arange(count).repeat(len(rows)), None
                if count == self.model.strata:
                    x = self.model.sample_strata(self.evidence.take(torch.from_numpy(rows)))
                yield rows, count, self._draw(np.tile(rows, count), copies, x)

    def _familiar(self, evidence: Batch) -> tuple[Batch, Tensor]:
        """Return evidence that the model can take, and how far outside its range the rest lies."""
        edges = torch.tensor([[-torch.inf], [torch.inf]]).repeat(1, self.codec.layout.cells)
        for name, coder in self.numbers.items():
            ends = coder.scale.encode(np.array([[coder.scale.low], [coder.scale.high]]))
            edges[:, self._value_cells(name)] = torch.from_numpy(ends).float()
        x, risk = evidence
        excess = x - x.clamp(*edges)
        excess *= (excess.abs() > BEYOND * risk) & ~described(evidence)
        if self.model.noise.heavy_tailed:
            excess *= risk == 0
        excess *= excess.abs().amax(dim=1, keepdim=True) > FAR
        return evidence.with_cells(
            x - excess, risk.where(risk == 0, risk.clamp(RESOLUTION))
        ), excess

    def _draw(
        self, rows: np.ndarray, copies: np.ndarray, x: Tensor | None = None, pooled: bool = False
    ) -> Values:
        """Draw once for each row, unless the model's draws `x` are at hand."""
        evidence = self.evidence.take(torch.from_numpy(rows))
        sample = partial(self._sample, pooled=pooled)
        x = sample(evidence, torch.from_numpy(copies)) if x is None else x
        x = reweighted(self.codec, self.readings.take(rows), evidence, copies, x, sample)
        chance, x = blunder_chance(evidence, self.model.noise, x), x.double()
        if (far := self.extrapolated[rows]).any():
            chosen = torch.from_numpy(far)
            shift = extrapolation.extrapolate(
                self._samples, evidence.take(chosen), self.excess[rows[far]]
            )
            for span in map(self._value_cells, self.numbers):
                x[chosen, span] += shift[:, span]
        drawn, contradicted = self.codec.decode_columns(x), np.zeros(len(rows), dtype=bool)
        readings = self.readings.take(rows)
        wrong = {name: self._draw_blunders(name, rows, chance) for name in self.numbers}
        for name, (values, risks) in readings.items():
            if name in self.numbers:
                cells = x[:, self._value_cells(name)].numpy().reshape(values.shape)
                detail = readings.details[name]
                values = np.where(wrong[name] | (detail.side != 0), np.nan, values)
                drawn[name], missed = respect(
                    self.numbers[name],
                    self.model.noise,
                    cells,
                    drawn[name],
                    values,
                    risks,
                    self._by_cell(far, name),
                    detail.skew,
                )
                ends = (end[rows] for end in self.bounds[name])
                drawn[name] = confine(self.numbers[name], cells, drawn[name], *ends)
                contradicted |= self._by_row(missed)
            drawn[name] = np.where(np.isnan(values) | (risks > 0), drawn[name], values)
        np.add.at(self.contradictions, rows, contradicted)
        broken = enforce(self.codec.rules, drawn, rooms(self.codec, readings, wrong))
        np.add.at(self.breaches, rows, broken)
        return {name: drawn[name] for name in self.readings}

    def _sample(self, evidence: Batch, copies: Tensor, pooled: bool) -> Tensor:
        """Where copies are to be `pooled`, all the rows of one come from one member."""
        if pooled and (ensemble := self.model.uncertainty):
            return ensemble.complete(
                evidence, copies, partial(self.model.sample_given, self.sampler)
            )
        members: list[Any] = list(getattr(self.model, "members", ())) or [self.model]
        x = torch.empty_like(evidence.x)
        for i, member in enumerate(members):
            at = copies % len(members) == i
            x[at] = member.sample_given(self.sampler, evidence.take(at))
        return x

    def _draw_blunders(self, name: Name, rows: np.ndarray, chance: Tensor) -> np.ndarray | bool:
        if name not in self.blunders:
            return False
        chance = chance[:, self._value_cells(name)].reshape(len(rows), *self.codec.extents[name])
        np.add.at(self.blunders[name], rows, chance.numpy())
        return (torch.rand_like(chance) < chance).numpy()

    def _moments(self, name: Name, rows: np.ndarray, drawn: np.ndarray) -> np.ndarray:
        """Return the mean and the standard deviation of each cell's draws."""
        coder, (values, risks) = self.numbers[name], self.readings[name]
        values, risks = values[rows], risks[rows]
        drawn = coder.circle.gathered(drawn) if coder.circle else drawn
        # Draws that all agree do not rule out another value: one more draw might have differed.
        step = (coder.scale.step or RESOLUTION * coder.scale.spread) * coder.risk_unit
        least = np.where(risks > 0, np.minimum(risks, step), step) / len(drawn) ** 0.5
        moments = mean_and_deviation(drawn, ddof=int(len(drawn) != self.model.strata))
        moments[1] = np.where(np.ptp(drawn, axis=0), moments[1] * coder.risk_unit, least)
        # Draws that pile up at zero, the end of a quantity's support, would hide this doubt.
        doubt = self._by_cell(extrapolation.doubt(self.excess[rows]).numpy(), name)
        slope = coder.scale.invert(np.array(0.5)) - coder.scale.invert(np.array(-0.5))
        moments[1] = np.maximum(moments[1], np.isnan(values) * doubt * slope * coder.risk_unit)
        if coder.scale.decimals is not None:
            tidy = rounded(moments, coder.scale.decimals + 3)
            moments = np.where(moments[1] > 0.1 * coder.scale.step, tidy, moments)
        return moments

    def _shares(self, name: Name, drawn: np.ndarray) -> np.ndarray:
        """Return how often each row's draws take each of a column's few values."""
        count = self.sheet.chances[name].shape[1]
        levels = self.numbers[name].grid if name in self.numbers else np.arange(count)
        return np.asarray((drawn[..., None] == levels).mean(axis=0))

    def _report(self, draws: int | np.ndarray) -> None:
        if far := np.count_nonzero(self.extrapolated | (self.contradictions > draws / 2)):
            warnings.warn(
                f"{far:,} of {self.sheet.rows:,} rows lie far outside what the model has seen. "
                "Their measurements stand as they are, and their gaps are extrapolated.",
                stacklevel=1,
            )

        exact = {
            name: np.where(self.uncertain[name], np.nan, v).ravel()
            for name, (v, _) in self.readings.items()
        }
        broken = self.breaches > draws / 2
        for rule in self.codec.rules:
            broken |= rule.broken(exact).reshape(len(broken), -1).any(axis=1)
        if broken.any():
            warnings.warn(
                f"{broken.sum():,} of {self.sheet.rows:,} rows break a rule of the training table "
                "by their own measurements, which stand.",
                stacklevel=1,
            )

    @cached_property
    def _samples(self) -> Tensor:
        with seeded("extrapolation"):
            return self.model.sample(self.sampler, extrapolation.SAMPLES)

    def _value_cells(self, name: Name) -> slice:
        """Leave out the cell that flags a number's zeros."""
        span = self.codec.spans[name]
        return slice(span.start, span.stop, self.codec.coders[name].width)

    def _by_cell(self, by_row: np.ndarray, name: Name) -> np.ndarray:
        return by_row.reshape(-1, *[1] * len(self.codec.extents[name]))

    def _by_row(self, marked: np.ndarray) -> np.ndarray:
        return np.asarray(marked.reshape(len(marked), -1).any(axis=1))


def _parts(marked: np.ndarray, size: int) -> Iterator[np.ndarray]:
    rows = np.flatnonzero(marked)
    for part in in_parts(len(rows), size, "Denoising"):
        yield rows[part]


def _mode(drawn: np.ndarray) -> np.ndarray:
    votes = (drawn[:, None] == drawn).sum(axis=0)
    return np.take_along_axis(drawn, votes.argmax(axis=0)[None], axis=0)[0]
