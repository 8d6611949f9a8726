"""Comparisons of generated rows with real ones, as torchmetrics classes."""

from riskdiff.evaluation.metrics.columns import ShapeError, Shift, Tails, TrendError, Utility, Width
from riskdiff.evaluation.metrics.detector import DetectorAUC
from riskdiff.evaluation.metrics.mmd import MMD
from riskdiff.evaluation.metrics.nearness import NearTrain
from riskdiff.evaluation.metrics.prd import PRD
from riskdiff.evaluation.metrics.wasserstein import Frechet, SlicedWasserstein, Wasserstein

__all__ = [
    "MMD",
    "PRD",
    "DetectorAUC",
    "Frechet",
    "NearTrain",
    "ShapeError",
    "Shift",
    "SlicedWasserstein",
    "Tails",
    "TrendError",
    "Utility",
    "Wasserstein",
    "Width",
]
