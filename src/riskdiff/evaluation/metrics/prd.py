"""Precision and recall for distributions (Sajjadi et al., 2018)."""

from typing import NamedTuple

import numpy as np
import torch
from sklearn.cluster import KMeans
from torch import Tensor

from riskdiff.evaluation.metrics.two_sample import TwoSampleMetric


class Curve(NamedTuple):
    precision: Tensor
    recall: Tensor

    def f_score(self, beta: float) -> float:
        """The largest Fβ on the curve. F₈ stands for recall, and F₁/₈ for precision."""
        weighted = (beta**2 * self.precision + self.recall).clamp(min=1e-12)
        return float(((1 + beta**2) * self.precision * self.recall / weighted).max())


class PRD(TwoSampleMetric[Curve]):
    """Clusters equally many rows of each set together, and compares the sets' histograms."""

    max_rows = 2000
    clusters = 20
    clusterings = 10
    angles = 201

    def compare(self, generated: np.ndarray, real: np.ndarray) -> Curve:
        rows = min(len(generated), len(real))
        both = np.concatenate([generated[:rows], real[:rows]])
        clusters = min(self.clusters, len(np.unique(both, axis=0)))
        slopes = np.tan(np.linspace(1e-6, np.pi / 2 - 1e-6, self.angles))
        precision = np.zeros(self.angles)
        for seed in range(self.clusterings):
            labels = KMeans(clusters, n_init=1, max_iter=30, random_state=seed).fit_predict(both)
            q, p = (np.bincount(half, minlength=clusters) / rows for half in np.split(labels, 2))
            precision += np.minimum(slopes[:, None] * p, q).sum(axis=1) / self.clusterings
        return Curve(torch.tensor(precision), torch.tensor(precision / slopes))
