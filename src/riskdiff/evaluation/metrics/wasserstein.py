"""Three things that are called the Wasserstein distance."""

import numpy as np
import torch
from sklearn.metrics import euclidean_distances
from torch import Tensor

from riskdiff.evaluation.metrics.two_sample import TwoSampleMetric, covariance


class Wasserstein(TwoSampleMetric[Tensor]):
    """The exact 1-Wasserstein distance, with Euclidean cost, between equally many rows.

    That is the mean distance between partners under the best one-to-one matching.
    """

    higher_is_better = False
    max_rows = 1500

    def compare(self, generated: np.ndarray, real: np.ndarray) -> Tensor:
        import ot  # Slow to load, and `fit` has no use for it.

        rows = min(len(generated), len(real))
        cost = euclidean_distances(generated[:rows], real[:rows])
        return torch.tensor(ot.emd2([], [], cost, numItermax=10**8), dtype=torch.float64)


class SlicedWasserstein(TwoSampleMetric[Tensor]):
    """The mean 1-Wasserstein distance between the sets' projections on random unit directions."""

    higher_is_better = False
    directions = 256

    def compare(self, generated: np.ndarray, real: np.ndarray) -> Tensor:
        directions = np.random.default_rng(0).standard_normal((self.directions, real.shape[1]))
        directions /= np.linalg.norm(directions, axis=1, keepdims=True)
        a, b = np.sort(directions @ generated.T), np.sort(directions @ real.T)
        # W₁ = ∫ |F⁻¹ − G⁻¹|, and both are constant between these levels, in units of 1/(nm).
        n, m = len(generated), len(real)
        levels = np.union1d(np.arange(n) * m, np.arange(m) * n)
        widths = np.diff(levels, append=n * m) / (n * m)
        return torch.tensor((np.abs(a[:, levels // m] - b[:, levels // n]) @ widths).mean())


class Frechet(TwoSampleMetric[Tensor]):
    """The squared 2-Wasserstein distance between Gaussians fitted to the sets, as in FID.

    |μ₁ − μ₂|² + tr(Σ₁ + Σ₂ − 2 (Σ₁^½ Σ₂ Σ₁^½)^½)
    """

    higher_is_better = False

    def compare(self, generated: np.ndarray, real: np.ndarray) -> Tensor:
        a, b = covariance(generated), covariance(real)
        shift = np.square(generated.mean(axis=0) - real.mean(axis=0)).sum()
        root = _square_root(a)
        return torch.tensor(shift + np.trace(a + b - 2 * _square_root(root @ b @ root))).clamp(0)


def _square_root(matrix: np.ndarray) -> np.ndarray:
    values, vectors = np.linalg.eigh(matrix)
    return vectors * np.sqrt(values.clip(0)) @ vectors.T
