"""What a model keeps of its ensemble: the populations that its training rows allow."""

from riskdiff.models.uncertainty.members import Members
from riskdiff.models.uncertainty.mixture_draws import MixtureDraws
from riskdiff.models.uncertainty.tilts import Tilts

__all__ = ["Members", "MixtureDraws", "Tilts"]
