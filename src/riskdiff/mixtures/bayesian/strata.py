"""Give each combination of the smaller categories its own mean and covariance.

In the chains a category only shifts the numbers. By that alone, groups would have one spread and
one slope, and an interval for their difference would be confidently nil. So at each draw, every
stratum's standardised deviations get a mean and a covariance from that stratum's completed rows.
"""

from collections.abc import Sequence

from torch import Tensor

from riskdiff.mixtures.bayesian.levels import look_up

FEWEST_ROWS = 6
"""In a stratum, on average."""
MOST_ENTRIES = 2**11


def strides_for(sizes: Sequence[int], rows: int, numbers: int) -> tuple[list[int], int]:
    """Return what a level of each category adds to a row's stratum, and the number of strata."""
    most = min(rows / FEWEST_ROWS, MOST_ENTRIES / (numbers**2 + 1)) if numbers else 1
    strides, count = [0] * len(sizes), 1
    for column in sorted(range(len(sizes)), key=sizes.__getitem__):
        if count * sizes[column] <= most:
            strides[column], count = count, count * sizes[column]
    return strides, count


def stratum_of(levels: Tensor, strides: Tensor) -> Tensor:
    return (levels[:, : len(strides)] * strides[:, None]).sum(dim=1)


def reshaped(normal: Tensor, stratum: Tensor, maps: Tensor) -> Tensor:
    """`maps` is (populations, numbers, numbers + 1, strata): a root, and then a mean."""
    total = look_up(maps[:, :, -1], stratum)
    for column, draws in zip(maps.unbind(2), normal.unbind(1), strict=False):
        total += look_up(column, stratum) * draws[:, None]
    return total
