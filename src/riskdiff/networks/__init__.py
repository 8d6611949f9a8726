"""Backbones, from channels (rows, inputs, cells) and a noise level to (rows, outputs, cells)."""

from riskdiff.networks.backbone import Backbone
from riskdiff.networks.mlp import MLP
from riskdiff.networks.temporal import Temporal
from riskdiff.networks.transformer import Transformer
from riskdiff.networks.unet import UNet

__all__ = ["MLP", "Backbone", "Temporal", "Transformer", "UNet"]
