"""The paper's imputer for tables: the median of the nearest rows, and their spread as the risk."""

import torch
from torch import Tensor

from riskdiff.observation.batch import Batch, Layout

MAX_DONORS = 6000
"""More donors are thinned at random, so that time grows with the rows and not their square."""

CHUNK_ROWS = 1024


def impute(rows: Batch, donors: Batch, layout: Layout, neighbours: int = 10) -> Batch:
    """Fill each gap from the nearest donors that have its column. Other cells stay as they are.

    A number gets the neighbours' median, and their median absolute deviation as its risk. A
    category gets their mode, and their root mean square deviation from it. A column that no
    donor has gets the value 0 and the risk 1, the centre and scale of encoded cells.
    """
    shuffled = torch.randperm(donors.rows, generator=torch.Generator().manual_seed(0))
    donors = donors.take(shuffled[:MAX_DONORS])
    filled = Batch(rows.x.clone(), rows.risk.clone())
    for chunk in rows.gaps.any(dim=1).nonzero().flatten().split(CHUNK_ROWS):
        filled.x[chunk], filled.risk[chunk] = _fill(rows.take(chunk), donors, layout, neighbours)
    return filled


def _fill(rows: Batch, donors: Batch, layout: Layout, neighbours: int) -> Batch:
    distances, gaps = _distances(rows, donors), rows.gaps
    x, risk = rows.x.clone(), rows.risk.masked_fill(gaps, 1.0)
    start = 0
    for width in layout.columns().bincount().tolist():
        cells = slice(start, start + width)
        needy, lacking = gaps[:, start], donors.risk[:, start].isinf()
        count = min(neighbours, int((~lacking).sum()))
        if count and needy.any():
            candidates = distances[needy].masked_fill_(lacking, torch.inf)
            nearest = candidates.topk(count, largest=False).indices
            summarise = _mode if (cells.start, cells.stop) in layout.categories else _median
            x[needy, cells], risk[needy, cells] = summarise(donors.x[:, cells][nearest])
        start += width
    return Batch(x, risk)


def _distances(rows: Batch, donors: Batch) -> Tensor:
    """Mean squared difference over the cells that both rows have. With none shared, very far."""
    a, b = rows.x.double(), donors.x.double()
    in_a, in_b = (~rows.gaps).double(), (~donors.gaps).double()
    # Gaps hold 0, so Σ (a − b)² over the shared cells is one matrix product.
    squares = torch.cat([a**2, in_a, -2 * a], dim=1) @ torch.cat([in_b, b**2, b], dim=1).T
    shared = in_a @ in_b.T
    return squares.div_(shared).float().masked_fill_(shared == 0, torch.finfo().max)


def _median(values: Tensor) -> Batch:
    """Summarise `values`, (rows, neighbours, cells). `Tensor.median` would lean low."""
    median = values.quantile(0.5, dim=1)
    return Batch(median, (values - median[:, None]).abs().quantile(0.5, dim=1))


def _mode(codes: Tensor) -> Batch:
    """Summarise `codes`, (rows, neighbours, cells). The nearest neighbour breaks a tie."""
    votes = (codes[:, :, None] == codes[:, None]).all(dim=-1).sum(dim=-1)
    mode = codes[torch.arange(len(codes)), votes.argmax(dim=1)]
    return Batch(mode, (codes - mode[:, None]).square().mean(dim=1).sqrt())
