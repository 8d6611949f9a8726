"""Backbones, from channels (rows, inputs, cells) and a noise level to (rows, outputs, cells)."""

from riskdiff.networks.backbone import Backbone
from riskdiff.networks.mlp import MLP
from riskdiff.networks.temporal import Temporal
from riskdiff.networks.transformer import Transformer

__all__ = ["MLP", "Backbone", "Temporal", "Transformer"]
