"""From a row's cells to the levels and numbers of a population, and back."""

from typing import NamedTuple, Self

import torch
from torch import Tensor

from riskdiff.mixtures.bayesian.populations import Seen
from riskdiff.observation.batch import Batch, Layout
from riskdiff.observation.kinds import censored, split_errors, stated_noise
from riskdiff.observation.likelihood import Likelihood
from riskdiff.observation.noise import Noise

FEW_VALUES = 8
"""An exact number with no more values than this is a category, if they repeat."""
REPEATS = 5
"""So many rows make a level, a class of errors, or a floor on which values pile up."""
MOST_TRENDS, CLASSES = 3, 6
"""The values may depend on so many principal components of the logarithms of their errors, each
cut into so many classes."""
SMALL_RISK = 0.05
"""Errors well under this count as alike."""


class Variables(NamedTuple):
    spans: Tensor
    """(categories, 2): the cells [start, stop) of each, from the one with the most levels."""
    codes: Tensor
    """The cells of each level of each category, one after another and padded with zeros."""
    sizes: Tensor
    """The number of levels of each category, and then of each class of errors."""
    numbers: Tensor
    """The cells that are numbers."""
    grain: Tensor
    """The error of rounding each. Without it a component would collapse onto tied values."""
    ends: Tensor
    """(2, numbers): a floor and a ceiling, such as zero, or else ∓∞. Values pile up on them..."""
    thresholds: Tensor
    """...because they stand for all that lies beyond these."""
    usual_errors: Tensor
    axes: Tensor
    """(numbers, trends): the principal axes of the errors' logarithms about their usual ones."""
    class_edges: Tensor
    """(trends, edges), padded with ∞."""

    @classmethod
    def fit(cls, rows: Batch, layout: Layout) -> Self:
        x, exact = rows.x.double(), rows.risk == 0
        spans, numbers = list(layout.categories), []
        taken = {cell for start, stop in spans for cell in range(start, stop)}
        for cell in sorted(set(range(x.shape[1])) - taken):
            values = x[exact[:, cell], cell]
            few = 0 < len(values.unique()) <= max(1, min(FEW_VALUES, len(values) / REPEATS))
            if few and (exact | rows.gaps)[:, cell].all():
                spans.append((cell, cell + 1))
            else:
                numbers.append(cell)
        levels = {(a, b): x[exact[:, a], a:b].unique(dim=0) for a, b in spans}
        spans = sorted((s for s in spans if len(levels[s])), key=lambda s: -len(levels[s]))
        width = max((stop - start for start, stop in spans), default=0)
        codes = [torch.nn.functional.pad(levels[a, b], (0, width - b + a)) for a, b in spans]
        ties = torch.tensor([_ties(x[exact[:, j], j], rows.rows) for j in numbers]).to(x)
        grain, ends, thresholds = ties.view(-1, 5).T.split([1, 2, 2])

        cells = torch.tensor(numbers, dtype=torch.long, device=x.device)
        usual, axes, edges = _classes_of_errors(rows, cells, layout.dependent_risks)
        sizes = [*map(len, codes), *(1 + edges.isfinite().sum(dim=1)).tolist()]
        return cls(
            cells.new_tensor(spans).view(-1, 2),
            torch.cat([x.new_zeros(0, width), *codes]),
            cells.new_tensor(sizes),
            *(cells, grain[0], ends, thresholds, usual, axes, edges),
        )

    def read(self, rows: Batch, noise: Noise, training: bool = False) -> Seen:
        """A new row without error bars, such as a condition, has no known class of errors."""
        levels = [
            torch.cdist(rows.x[:, span].double(), codes).argmin(dim=1).where(known, -1)
            for span, codes in self._categories()
            for known in [rows.risk[:, span.start] == 0]
        ]
        trends = self.trends(rows).T.contiguous()
        classes = torch.searchsorted(self.class_edges.contiguous(), trends)
        levels += classes.where(stated_noise(rows).any(dim=1) | training, -1)

        rows = rows.to(torch.float64)
        each = Likelihood(*(f[:, self.numbers].transpose(0, 1) for f in Likelihood.of(rows, noise)))
        x, exact = rows.x.T[self.numbers], rows.risk.T[self.numbers] == 0
        floor, ceiling = self.thresholds[..., None]
        under, over = exact & (x < floor), exact & (x > ceiling)
        risk = each.risk.hypot(self.grain[:, None, None] * exact[..., None])
        each = each._replace(
            risk=risk.masked_fill((under | over)[..., None], torch.inf),
            low=ceiling.where(over, each.low),
            high=floor.where(under, each.high),
        )
        shared = split_errors(rows)[1]
        return Seen(
            torch.stack(levels) if levels else self.sizes.new_zeros(0, rows.rows),
            each,
            None if shared is None else shared[:, self.numbers].permute(1, 2, 0),
        )

    def write(self, levels: Tensor, numbers: Tensor, cells: int) -> Tensor:
        """Return (populations, rows, cells)."""
        x = numbers.new_zeros(len(numbers), numbers.shape[2], cells)
        for level, (span, codes) in zip(levels.unbind(1), self._categories(), strict=False):
            x[..., span] = codes[level]
        numbers = numbers.mT.where(numbers.mT > self.thresholds[0], self.ends[0])
        x[..., self.numbers] = numbers.where(numbers < self.thresholds[1], self.ends[1])
        return x.float()

    def trends(self, rows: Batch) -> Tensor:
        return (_log_errors(rows, self.numbers) - self.usual_errors).nan_to_num() @ self.axes

    def _categories(self) -> list[tuple[slice, Tensor]]:
        codes = self.codes.split(self.sizes[: len(self.spans)].tolist()) if len(self.spans) else ()
        pairs = zip(self.spans.tolist(), codes, strict=True)
        return [(slice(a, b), each[:, : b - a]) for (a, b), each in pairs]


def _ties(exact: Tensor, rows: int) -> list[float]:
    """Return a number's grain, its two ends, and their thresholds."""
    values, counts = exact.unique(return_counts=True)
    ends, thresholds = [-torch.inf, torch.inf], [-torch.inf, torch.inf]
    if len(values) < 2:
        return [0.0, *ends, *thresholds]
    steps, ordinary = values.diff(), torch.ones_like(counts, dtype=torch.bool)
    for end, inner in ((0, 1), (-1, -2)):
        if counts[end] >= max(REPEATS, rows / 100):
            ends[end], thresholds[end] = float(values[end]), float(values[end] + values[inner]) / 2
            ordinary[end] = False
    nearest = torch.cat([steps[:1], steps]).minimum(torch.cat([steps, steps[-1:]]))
    tied = nearest[ordinary & (counts > 1)]
    step = min(float(tied.median()), 1.0) if len(tied) else 0.0
    return [step / 12**0.5, *ends, *thresholds]


def _log_errors(rows: Batch, cells: Tensor) -> Tensor:
    """NaN where a cell has no error bar to speak of."""
    logs = (rows.risk.double() ** 2 + SMALL_RISK**2).log() / 2
    return logs.masked_fill(rows.gaps | censored(rows), torch.nan)[:, cells]


def _classes_of_errors(
    rows: Batch, cells: Tensor, dependent: tuple[int, ...]
) -> tuple[Tensor, Tensor, Tensor]:
    logs = _log_errors(rows, cells)
    usual = logs.nanmean(dim=0).nan_to_num()
    logs = (logs - usual).nan_to_num()
    # A cell is a limit because of its value, and an error may follow from the value, as any does
    # on a logarithmic scale. The likelihood already tells both.
    limited = censored(rows).any(dim=0)
    for j, cell in enumerate(cells.tolist()):
        seen = ~rows.gaps[:, cell]
        ranks = torch.stack([rows.x[seen, cell].double(), logs[seen, j]]).argsort().argsort()
        follows = seen.sum() > 1 and ranks.double().corrcoef()[0, 1].abs() > 0.9
        if limited[cell] or cell in dependent or follows:
            logs[:, j] = 0
    variances, axes = torch.linalg.eigh(logs.T @ logs / rows.rows)
    classes = min(CLASSES, rows.rows // REPEATS)
    axes = axes[:, (variances > 0.01) & (classes > 1)][:, -MOST_TRENDS:]
    edges = logs.new_full((axes.shape[1], max(classes - 1, 0)), torch.inf)
    for line, trend in zip(edges, (logs @ axes).T, strict=True):
        values, counts = trend.round(decimals=6).unique(return_counts=True)
        due = (classes * (counts.cumsum(dim=0) - counts / 2) / rows.rows).floor()
        between = ((values[1:] + values[:-1]) / 2)[due.diff() > 0]
        line[: len(between)] = between
    return usual, axes[:, edges.isfinite().any(dim=1)], edges[edges.isfinite().any(dim=1)]
