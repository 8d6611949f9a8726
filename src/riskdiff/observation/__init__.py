"""What was seen of each cell, as a likelihood of its clean value."""

from riskdiff.observation.batch import Batch
from riskdiff.observation.evidence import Evidence, Kind, Observation
from riskdiff.observation.likelihood import log_mass

__all__ = ["Batch", "Evidence", "Kind", "Observation", "log_mass"]
