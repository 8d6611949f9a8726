"""From overrides to a config, and on to a trained method. Importing it loads no torch."""

from riskdiff.runs.config.assembly import Pieces, build, make, train
from riskdiff.runs.config.composer import Composer, Composition, compose

__all__ = ["Composer", "Composition", "Pieces", "build", "compose", "make", "train"]
