"""Values so far out that, where blunders are expected, no scale should be learnt from them."""

import numpy as np


def wild(values: np.ndarray) -> np.ndarray:
    """Mark values over six standard deviations out, unless the column has a long tail anyway."""
    low, middle, high = np.nanquantile(values, [0.05, 0.5, 0.95])
    is_compact = low < high and high - middle < 5 * (middle - low)
    return is_compact & (np.abs(values - middle) > 2 * (high - low))


def spikes(values: np.ndarray, series: np.ndarray) -> np.ndarray:
    """Mark wild readings whose neighbours are not. They are in order of series, then of time."""
    far = wild(values)
    paired = far[1:] & far[:-1] & (series[1:] == series[:-1])
    lasting = np.append(paired, False) | np.append(False, paired)
    # Blunders too fall side by side now and then.
    return far & ~lasting if lasting.sum() > 0.3 * far.sum() else far
