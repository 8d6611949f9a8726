"""Maximum mean discrepancy (Gretton et al., 2012)."""

import numpy as np
import torch
from scipy.spatial.distance import pdist
from sklearn.metrics.pairwise import rbf_kernel
from torch import Tensor

from riskdiff.evaluation.metrics.two_sample import TwoSampleMetric


class MMD(TwoSampleMetric[Tensor]):
    """The unbiased estimate of MMD², which can fall a little below zero.

    The kernel is exp(−|a − b|² / 2h²), with h the median distance between distinct real rows.
    """

    higher_is_better = False
    max_rows = 2000

    def compare(self, generated: np.ndarray, real: np.ndarray) -> Tensor:
        distances = pdist(real[:500])
        bandwidth = np.median(distances[distances > 0]) if distances.any() else 1.0
        gamma = 0.5 / bandwidth**2

        def within(rows: np.ndarray) -> float:
            n = len(rows)
            return (rbf_kernel(rows, gamma=gamma).sum() - n) / (n * (n - 1))

        across = rbf_kernel(generated, real, gamma=gamma).mean()
        return torch.tensor(within(generated) + within(real) - 2 * across)
