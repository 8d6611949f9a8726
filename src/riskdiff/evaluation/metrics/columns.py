"""What synthetic tables are compared by: column shapes, pair trends, moments and use for learning.

Each takes one cell a column, as `Space.codes` gives them: `categories` lists the places of those
that number levels from the commonest, and a gap is NaN. The result is NaN if too little is known.
"""

import math
from abc import abstractmethod
from collections.abc import Collection, Hashable
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
import torch
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.metrics import r2_score, roc_auc_score
from torch import Tensor

from riskdiff.evaluation.metrics.space import MAX_LEVELS, Space
from riskdiff.evaluation.metrics.two_sample import TwoSampleMetric

MIN_KNOWN = 10
"""A column or pair is left out if either set has fewer rows that show it."""


class ColumnMetric(TwoSampleMetric[Tensor]):
    max_rows = 100_000

    def __init__(self, categories: Collection[int] = (), **options: Any) -> None:
        super().__init__(**options)
        self.categories = categories


class ShapeError(ColumnMetric):
    """In percent, the mean over columns of the Kolmogorov-Smirnov statistic, or for a category
    of the total variation distance."""

    higher_is_better = False

    def compare(self, generated: np.ndarray, real: np.ndarray) -> Tensor:
        return _mean_percent([self.error(place, generated, real) for place in range(real.shape[1])])

    def error(self, place: int, generated: np.ndarray, real: np.ndarray) -> float:
        excess = _excess(generated[:, place], real[:, place])
        return abs(excess).sum() / 2 if place in self.categories else abs(excess.cumsum()).max()


class TrendError(ColumnMetric):
    """In percent, the mean total variation distance between the joint tables of two columns.

    Numbers are cut at the real rows' deciles.
    """

    higher_is_better = False
    max_pairs = 300

    def compare(self, generated: np.ndarray, real: np.ndarray) -> Tensor:
        bins = [self._bins(place, generated, real) for place in range(real.shape[1])]
        pairs = np.array(list(combinations(range(len(bins)), 2)))
        errors = []
        for a, b in np.random.default_rng(0).permutation(pairs)[: self.max_pairs]:
            joint = np.split(bins[a] * (MAX_LEVELS + 1) + bins[b], [len(generated)])
            errors.append(abs(_excess(*joint)).sum() / 2)
        return _mean_percent(errors)

    def _bins(self, place: int, generated: np.ndarray, real: np.ndarray) -> np.ndarray:
        both = np.concatenate([generated[:, place], real[:, place]])
        if place in self.categories:
            return both.clip(max=MAX_LEVELS)
        deciles = pd.Series(real[:, place]).quantile(np.arange(1, 10) / 10, "lower")
        return np.where(np.isnan(both), np.nan, np.searchsorted(deciles, both))


class PopulationMetric(ColumnMetric):
    """A figure that a scientist would publish, on average over the numbers that vary."""

    def compare(self, generated: np.ndarray, real: np.ndarray) -> Tensor:
        figures = []
        for place in set(range(real.shape[1])) - set(self.categories):
            made, true = (rows[~np.isnan(rows[:, place]), place] for rows in (generated, real))
            if min(len(made), len(true)) >= MIN_KNOWN and np.ptp(true):
                figures.append(self.figure(made.astype(float), true.astype(float)))
        return torch.tensor(figures, dtype=torch.float64).mean()

    @abstractmethod
    def figure(self, generated: np.ndarray, real: np.ndarray) -> float: ...


class Shift(PopulationMetric):
    """The error of the mean, in standard deviations."""

    higher_is_better = False

    def figure(self, generated: np.ndarray, real: np.ndarray) -> float:
        return abs(generated.mean() - real.mean()) / real.std()


class Width(PopulationMetric):
    """The standard deviation over the real one."""

    def figure(self, generated: np.ndarray, real: np.ndarray) -> float:
        return generated.std() / real.std()


class Tails(PopulationMetric):
    """The share outside the real central 95%, over what it should be. Ties count in part."""

    def figure(self, generated: np.ndarray, real: np.ndarray) -> float:
        below, up_to = (np.searchsorted(np.sort(real), generated, s) for s in ("left", "right"))
        start, stop = below / (len(real) + 1), (up_to + 1) / (len(real) + 1)
        inside = (stop.clip(0.025, 0.975) - start.clip(0.025, 0.975)) / (stop - start)
        return (1 - inside.mean()) / 0.05


class Utility(ColumnMetric):
    """The score on real rows of boosted trees that learnt `target` from the generated ones.

    It is R² for a number. For a category it is the AUC of telling its commonest level.
    """

    higher_is_better = True

    def __init__(self, target: int, categories: Collection[int] = (), **options: Any) -> None:
        super().__init__(categories, **options)
        self.target = target

    def compare(self, generated: np.ndarray, real: np.ndarray) -> Tensor:
        learn, test = (rows[~np.isnan(rows[:, self.target])] for rows in (generated, real))
        shown = np.flatnonzero(np.isfinite(learn).any(axis=0))
        shown, is_level = shown[shown != self.target], self.target in self.categories
        levels = np.isin(shown, list(self.categories))
        (x, y), (test_x, test_y) = (
            (
                np.where(levels, rows[:, shown].clip(max=MAX_LEVELS), rows[:, shown]),
                rows[:, self.target] == 0 if is_level else rows[:, self.target],
            )
            for rows in (learn, test)
        )
        if min(len(y), len(test_y)) < MIN_KNOWN or not len(shown) or len(set(test_y)) < 2:
            return torch.tensor(math.nan)
        if is_level and len(set(y)) < 2:
            return torch.tensor(0.5)
        trees = (HistGradientBoostingClassifier if is_level else HistGradientBoostingRegressor)(
            max_iter=50,
            max_leaf_nodes=16,
            min_samples_leaf=min(20, len(y) // 10 + 1),
            categorical_features=levels,
            early_stopping=False,
            random_state=0,
        ).fit(x, y)
        if is_level:
            return torch.tensor(roc_auc_score(test_y, trees.decision_function(test_x)))
        return torch.tensor(r2_score(test_y, trees.predict(test_x)))


def column_metrics(
    rows: pd.DataFrame, reference: pd.DataFrame, target: Hashable | None = None
) -> dict[str, float]:
    """Return those that the tables have enough cells for."""
    space = Space(reference)
    metrics = {
        "shape_error": ShapeError(space.categories),
        "trend_error": TrendError(space.categories),
        "shift": Shift(space.categories),
        "width": Width(space.categories),
        "tails": Tails(space.categories),
    }
    if target is not None:
        metrics["utility"] = Utility(space.columns.index(target), space.categories)
    made, real = space.codes(rows), space.codes(reference)
    scores = {name: metric.between(made, real) for name, metric in metrics.items()}
    return {name: score for name, score in scores.items() if math.isfinite(score)}


def _excess(generated: np.ndarray, real: np.ndarray) -> np.ndarray:
    """Return each value's share among the generated less that among the real, in rising order."""
    a, b = generated[~np.isnan(generated)], real[~np.isnan(real)]
    if min(len(a), len(b)) < MIN_KNOWN:
        return np.array([np.nan])
    places = pd.factorize(np.concatenate([a, b]), sort=True)[0]
    return np.bincount(places, np.repeat([1 / len(a), -1 / len(b)], [len(a), len(b)]))


def _mean_percent(errors: list[float]) -> Tensor:
    return 100 * torch.tensor(errors, dtype=torch.float64).nanmean()
