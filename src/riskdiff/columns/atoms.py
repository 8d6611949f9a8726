"""Divide a number's values into atoms, which many rows have exactly, and bins for the rest."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

MAX_ATOMS = 128
FEW = 32
"""A column of fractions is discrete if it has no more values than this."""
UNSEEN_SHARE = 0.02
"""A column is discrete only if a new row would have a new value less often than this."""
LARGE_SPIKE, LEAST_SPIKE = 0.04, 0.003
"""Shares of the rows."""
MAX_SPIKES = 32


def find_atoms(exact: np.ndarray, whole: bool) -> tuple[np.ndarray, bool]:
    """Return the atoms among exact values, and whether the column has no other values."""
    distinct, counts = np.unique(exact, return_counts=True)
    if not len(distinct):
        return distinct, False
    # Good and Turing: the values seen once tell how likely a new one is.
    unseen = np.count_nonzero(counts == 1) / len(exact)
    if len(distinct) <= (MAX_ATOMS if whole else FEW) and unseen <= UNSEEN_SHARE:
        step = np.diff(distinct).min(initial=np.inf)
        if whole and step == 1 and np.ptp(distinct) < min(2 * len(distinct), MAX_ATOMS):
            # A count may well take the values between those that it was seen to take.
            return (np.arange(distinct[0], distinct[-1] + 1) if unseen else distinct), True
        return distinct, True
    around = sliding_window_view(np.pad(counts, 5, mode="reflect"), 11)
    # A small spike is better placed among its neighbours, as a measurement. But a column that is
    # often zero or capped is partly discrete anyway, and its small spikes tend to follow counts.
    ends = np.isin(distinct, [0, distinct[0], distinct[-1]])
    small = ends | (counts[ends].max() >= LARGE_SPIKE * len(exact))
    least = np.where(small, LEAST_SPIKE, LARGE_SPIKE) * len(exact)
    often = np.flatnonzero(counts >= np.maximum(5, least))
    usual = np.median(around[often], axis=1)
    spikes = often[counts[often] > 2 * usual + 4 * np.sqrt(usual)]
    spikes = np.sort(spikes[np.argsort(-counts[spikes])[:MAX_SPIKES]])
    return distinct[spikes], len(spikes) == len(distinct)


def bin_edges(values: np.ndarray, bins: int) -> np.ndarray:
    """Return quantiles, closer together in the tails, where one bin would span the most."""
    levels = (1 - np.cos(np.linspace(0, np.pi, bins + 1))) / 2
    edges = np.unique(np.quantile(values, levels).astype(np.float32))
    return edges if len(edges) > 1 else edges.repeat(2)
