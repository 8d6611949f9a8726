"""Comparisons of generated rows with real ones, as torchmetrics classes."""

from riskdiff.metrics.detector import DetectorAUC
from riskdiff.metrics.mmd import MMD
from riskdiff.metrics.nearness import NearTrain
from riskdiff.metrics.prd import PRD
from riskdiff.metrics.wasserstein import Frechet, SlicedWasserstein, Wasserstein

__all__ = ["MMD", "PRD", "DetectorAUC", "Frechet", "NearTrain", "SlicedWasserstein", "Wasserstein"]
