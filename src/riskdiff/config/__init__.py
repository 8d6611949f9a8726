"""From overrides to a config, and from a config to a trained method. Importing it loads no torch."""

from riskdiff.config.assembly import Pieces, build, train
from riskdiff.config.composer import Composer, Composition, compose

__all__ = ["Composer", "Composition", "Pieces", "build", "compose", "train"]
