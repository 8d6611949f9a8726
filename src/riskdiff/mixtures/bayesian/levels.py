"""Categories as a chain of multinomial logits, each on the levels of those before it.

A column's odds are a product of one base rate and one factor for each earlier column. Under gamma
priors these have conjugate updates, given a waiting time for each row (Caron and Doucet, 2012).

A column's `odds` are logarithms, (chains, its levels, 1 + all earlier levels), and `levels` is
(chains, columns, rows).
"""

from collections.abc import Sequence
from itertools import accumulate

import torch
from torch import Tensor


def gamma(shape: Tensor) -> Tensor:
    """Draw at unit rate."""
    return torch._standard_gamma(shape)  # `distributions.Gamma` costs more than these small draws.


def choose(log_weights: Tensor, share: Tensor | None = None) -> Tensor:
    """Draw along the second axis, or take the quantile `share` of it."""
    below = (log_weights - log_weights.amax(dim=1, keepdim=True)).exp().cumsum(dim=1)
    share = torch.rand_like(below[:, 0]) if share is None else share
    return (below[:, :-1] < share[:, None] * below[:, -1:]).sum(dim=1)


def look_up(table: Tensor, index: Tensor) -> Tensor:
    """From (chains, anything, entries) and (chains, rows) to (chains, anything, rows)."""
    return table.gather(2, index[:, None].expand(-1, table.shape[1], -1))


def indicators(index: Tensor, size: int) -> Tensor:
    """One-hot, (chains, size, rows)."""
    return (index[:, None] == torch.arange(size, device=index.device)[:, None]).double()


def _by_parent(odds: Sequence[Tensor], column: int) -> list[Tensor]:
    """Return views of a column's base rates, and of its factors for each earlier column."""
    return list(odds[column].split([1, *(table.shape[1] for table in odds[:column])], dim=2))


def even_odds(chains: int, sizes: Sequence[int], device: torch.device) -> list[Tensor]:
    return [
        torch.zeros(chains, size, earlier, dtype=torch.float64, device=device)
        for size, earlier in zip(sizes, accumulate(sizes, initial=1), strict=False)
    ]


def logits(odds: Sequence[Tensor], column: int, levels: Tensor) -> Tensor:
    total, *factors = _by_parent(odds, column)
    for parent, factor in enumerate(factors):
        total = total + look_up(factor, levels[:, parent])
    return total.expand(-1, -1, levels.shape[2])


def fill(odds: Sequence[Tensor], known: Tensor, shares: Tensor | None = None) -> Tensor:
    """Draw each level that is −1 in `known` from the chain, without regard to later columns."""
    levels = known.clone()
    for column in range(known.shape[1]):
        share = None if shares is None else shares[:, column]
        drawn = choose(logits(odds, column, levels), share)
        levels[:, column] = drawn.where(known[:, column] < 0, known[:, column])
    return levels


def log_chance(odds: Sequence[Tensor], levels: Tensor, counted: Tensor) -> Tensor:
    """Return ln p of each row's `counted` levels, each given all before it."""
    return sum(
        counted[:, j] * logits(odds, j, levels).log_softmax(dim=1).gather(1, levels[:, [j]])[:, 0]
        for j in range(levels.shape[1])
    )  # type: ignore[return-value]


def redraw_odds(
    odds: Sequence[Tensor], column: int, levels: Tensor, chosen: Tensor, shapes: Sequence[float]
) -> None:
    """Update a column in place. `shapes` are those of the priors: its base, then each parent's.

    `levels` are patterns of the earlier columns, and `chosen` counts each one's rows at each level.
    """
    exposure = logits(odds, column, levels).softmax(dim=1) * gamma(chosen.sum(dim=1))[:, None]
    parents = [levels.new_zeros(len(levels), levels.shape[2]), *levels[:, :column].unbind(1)]
    for factor, parent, shape in zip(_by_parent(odds, column), parents, shapes, strict=False):
        index = parent[:, None].expand_as(chosen)
        count, spent = (
            torch.zeros_like(factor).scatter_add_(2, index, part) for part in (chosen, exposure)
        )
        # A small shape would underflow, unless drawn as Gamma(shape + 1)·U^(1/shape).
        drawn = gamma(shape + count + 1).log() + torch.rand_like(count).log() / (shape + count)
        drawn = (drawn - (shape + spent / factor.exp()).log()).clamp(min=-100)
        exposure = exposure * (drawn - factor).exp().gather(2, index)
        factor.copy_(drawn)
