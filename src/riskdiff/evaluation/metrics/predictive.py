"""How well samples predict rows that were seen with damage. It needs no truth, and no density."""

import math

import torch
from torch import Tensor

from riskdiff.codec import Codec
from riskdiff.columns.categories import CategoryCoder
from riskdiff.columns.column_codec import ColumnCodec
from riskdiff.observation.batch import Batch
from riskdiff.observation.kinds import Cut, censored, cut_of, split_errors
from riskdiff.observation.likelihood import Likelihood
from riskdiff.observation.noise import Noise
from riskdiff.observation.operators import Linear, operator_of
from riskdiff.seeds import seeded

CELLS = 4
"""In one view. Samples are too sparse in more dimensions, and too narrow a model would win."""
BLURS = (1 / 2, 1 / 4, 1 / 8, 1 / 16, 1 / 32)
"""In standard deviations: from the bulk's shape down to thin relations and spikes."""
MOST_VIEWS, VIEWS_OF_A_ROW, MOST_SAMPLES = 6000, 40, 1000
STRAY = 0.1
"""One more sample gives each cell this density, so that no single outlier decides the score."""
LEVELS_APART = 10.0
"""No blur reaches from one level of a category to the next."""
VIEWS_AT_ONCE = 32


def predictive_score(samples: Tensor, rows: Batch, codec: Codec, noise: Noise) -> float:
    """The log score of views of `rows`, in nats for each cell: −ln mean over x of p(view | x).

    A view is a few of a row's seen cells, with Gaussian blur added to their own errors. Its
    likelihood allows for both, so the clean distribution has the best expected score.
    """
    rows = rows.take(~rows.gaps.all(dim=1))
    if not rows.rows:
        return math.nan
    with seeded("predictive score"):
        operator = operator_of(rows)
        cells = torch.arange(rows.x.shape[1]) if operator else value_cells(codec)
        if cut := cut_of(rows):
            samples, rows = _as_listed(samples, rows, cut, noise)
        samples = _with_levels(samples[:MOST_SAMPLES], codec).T.contiguous()
        risk, shared = split_errors(rows)
        # A correlated error is drawn with each sample, and leaves its cells exact.
        seen = Likelihood.of(rows.with_cells(_with_levels(rows.x, codec), risk), noise)
        measured = ~censored(rows)
        weight = torch.ones(rows.rows) if rows.weight is None else rows.weight
        views = torch.arange(min(MOST_VIEWS, VIEWS_OF_A_ROW * rows.rows))
        total = count = 0.0
        for view in views.split(VIEWS_AT_ONCE):
            row = (view // len(BLURS) % rows.rows)[:, None]
            cell = cells[_choose(rows.gaps[row, cells])]
            blur = torch.tensor(BLURS)[view % len(BLURS), None, None] * measured[row, cell, None]
            x = (
                _matrix_rows(operator, row, cell, len(cells)) @ samples
                if operator
                else samples[cell]
            )
            offset = blur * torch.randn(*cell.shape, 1)
            if shared is not None:
                errors = torch.randn(len(view), shared.shape[2], x.shape[2])
                offset = offset + shared[row, cell] @ errors
            known = (~rows.gaps[row, cell]).sum(dim=1)
            log_p = _log_likelihood(seen.at(row[..., None], cell[..., None]), x, offset, blur)
            log_sum = log_p.logsumexp(dim=1).logaddexp(known * math.log(STRAY))
            total += float(weight[row[:, 0]] @ (math.log(x.shape[2] + 1) - log_sum))
            count += float(weight[row[:, 0]] @ known.float())
    return total / count


def value_cells(codec: Codec) -> Tensor:
    """One cell for each value. A codec's other cells depend on the method that it serves."""
    cells = torch.arange(codec.layout.cells)
    if not isinstance(codec, ColumnCodec):
        return cells
    return torch.cat([cells[codec.spans[name]][:: c.width] for name, c in codec.coders.items()])


def _matrix_rows(operator: Linear, row: Tensor, cell: Tensor, measurements: int) -> Tensor:
    """Return the rows of A that gave these measurements, as (*cell.shape, cells)."""
    each = operator.map(lambda field: field[row.expand_as(cell).flatten()])
    units = torch.nn.functional.one_hot(cell.flatten(), measurements).float()
    return each.back_project(units).view(*cell.shape, -1)


def _as_listed(samples: Tensor, rows: Batch, cut: Cut, noise: Noise) -> tuple[Tensor, Batch]:
    """Measure the samples' cut cells and keep those that pass. The rows' then count as exact."""
    some = torch.randint(rows.rows, (len(samples),))
    like = cut.map(lambda field: field[some])
    measured = samples + like.error * noise.sample(tuple(samples.shape))
    is_cut = (cut.error > 0) & ~rows.gaps
    return measured[like.passes(measured)], rows.fixed(is_cut, rows.x)


def _with_levels(x: Tensor, codec: Codec) -> Tensor:
    """Put each category's level into its first cell."""
    numbered = x.clone()
    if isinstance(codec, ColumnCodec):
        for name, coder in codec.coders.items():
            if isinstance(coder, CategoryCoder):
                levels = torch.tensor(coder.decode(codec.cells_of(x, name)))
                first = numbered[:, codec.spans[name]][:, :: coder.width]
                first.copy_(LEVELS_APART * levels.view(first.shape))
    return numbered


def _choose(gaps: Tensor) -> Tensor:
    """Pick seen cells at random or, in half of the views, neighbours, as in time."""
    order = torch.rand(gaps.shape) + gaps
    distance = (torch.arange(gaps.shape[1]) - order.argmin(dim=1, keepdim=True)).abs()
    near = (distance + order / 2) / (gaps.shape[1] + 1) + gaps
    order = near.where(torch.rand(len(gaps), 1) < 0.5, order)
    return order.topk(min(CELLS, gaps.shape[1]), largest=False).indices


def _log_likelihood(seen: Likelihood, x: Tensor, offset: Tensor, blur: Tensor) -> Tensor:
    """From (views, cells, samples) to (views, samples)."""
    terms = seen.log_terms(x + offset, blur**2)
    each = terms[..., 0] if terms.shape[-1] == 1 else terms.clamp(min=-80).logsumexp(dim=-1)
    return each.masked_fill((x < seen.low) | (x > seen.high), -torch.inf).sum(dim=1)
