"""Whether a model's mean, spread and tails agree with noisy rows, by a score test.

If the model is right, a statistic has one expectation in its samples and in rows that it has
completed. Noise hides part of any difference, so that is divided by the share which shows.
"""

from typing import NamedTuple

import numpy as np
from scipy import stats

TAIL = 0.05
TOLERANCES = {"shift": 0.04, "width": 0.04, "low_tail": 0.25, "high_tail": 0.25}
"""In standard deviations of normal scores for the shift, and as a share for the rest."""
FALSE_ALARMS = 0.005
"""For all the columns together."""
LEAST_SHOWN = 0.1
"""Of a figure that noise or limits hide further, the rows say nothing."""


class Difference(NamedTuple):
    """The rows' population less the model's, in the units of `TOLERANCES`."""

    value: float
    error: float

    def is_fault(self, figure: str, columns: int) -> bool:
        chance = stats.norm.isf(FALSE_ALARMS / 2 / len(TOLERANCES) / columns)
        return bool(abs(self.value) > np.hypot(TOLERANCES[figure], chance * self.error))


def differences(samples: np.ndarray, completed: np.ndarray, luck: float) -> dict[str, Difference]:
    """Compare one column's samples, (n, ...), with draws of the rows, (draws, rows, ...).

    `luck` is the variance by which a good model may miss the rows, over that of their own mean.
    """
    ordered, found = np.sort(samples, axis=None), {}
    made, real = (_statistics(ordered, values) for values in (samples, completed))
    draws, rows = completed.shape[:2]
    for figure, unit in zip(TOLERANCES, (1, 2, TAIL, TAIL), strict=True):
        own = made[figure].reshape(len(samples), -1).mean(axis=1)
        each = real[figure].reshape(draws, rows, -1).mean(axis=2)
        mean, of_draws = each.mean(axis=0), each.var(axis=0, ddof=1).mean() / draws
        if not own.var() or (shown := 1 - draws * of_draws / own.var()) < LEAST_SHOWN:
            continue
        variance = (luck * max(mean.var() - of_draws, shown * own.var()) + of_draws) / rows
        variance += own.var() / len(own)
        difference = mean.mean() - own.mean()
        found[figure] = Difference(difference / shown / unit, variance**0.5 / shown / unit)
    return found


def describe(name: object, figure: str, difference: Difference) -> str:
    size, low = abs(difference.value), difference.value > 0
    if figure == "shift":
        side = "low" if low else "high"
        return f"The model's mean of {name!r} is too {side}, by about {size:.2f} of its spread."
    if figure == "width":
        return f"The model's spread of {name!r} is too {'narrow' if low else 'wide'} for the rows."
    side, share = figure.removesuffix("_tail"), np.clip(TAIL * (1 + difference.value), 0, 1)
    return f"The model's {side}est {TAIL:.0%} of {name!r} hold about {share:.1%} of the rows."


def _statistics(ordered: np.ndarray, values: np.ndarray) -> dict[str, np.ndarray]:
    """They are of ranks among the samples, so that no scale or stray value decides."""
    below, up_to = (np.searchsorted(ordered, values, side) for side in ("left", "right"))
    rank = (below + up_to + 1) / (2 * len(ordered) + 2)
    score = stats.norm.ppf(rank).clip(-3, 3)
    return dict(zip(TOLERANCES, (score, score**2, rank < TAIL, rank > 1 - TAIL), strict=True))
