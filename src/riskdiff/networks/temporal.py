"""The default backbone for series."""

import torch
from torch import Tensor, nn

from riskdiff.networks.backbone import (
    Backbone,
    LevelEmbedding,
    full_precision,
    mixed_precision,
    zeroed,
)
from riskdiff.observation.batch import Layout


class Temporal(Backbone):
    """Dilated convolutions along the hours, with the variables as channels.

    Each block also sees the mean over all hours, since much of a series is its patient's own
    level and variability. A table is read as a series of one hour.
    """

    steps = 6_000

    def __init__(
        self, layout: Layout, inputs: int = 1, outputs: int = 1, width: int = 64, depth: int = 5
    ) -> None:
        super().__init__(width=width, depth=depth)
        self.attributes, channels = layout.attributes, layout.shape[0] + layout.attributes
        self.hours = (layout.cells - layout.attributes) // layout.shape[0]
        self.read = nn.Linear(inputs * channels, width)
        self.position = nn.Parameter(torch.zeros(self.hours, width))
        self.level = LevelEmbedding(width)
        self.blocks = nn.ModuleList(Block(width, dilation_of(i)) for i in range(depth))
        self.write = zeroed(nn.Linear(width, outputs * channels))

    def forward(self, channels: Tensor, level: Tensor) -> Tensor:
        rows, _, cells = channels.shape
        grid = cells - self.attributes
        if self.attributes:  # Each is a channel that is the same at every hour.
            repeated = channels[..., grid:].repeat_interleave(self.hours, dim=2)
            channels = torch.cat([channels[..., :grid], repeated], dim=2)
        with full_precision(channels):
            hidden = self.read(channels.reshape(rows, -1, self.hours).mT) + self.position
            embedded = self.level(level)
        with mixed_precision(hidden):
            for block in self.blocks:
                hidden = block(hidden, embedded)
        with full_precision(hidden):
            out = self.write(hidden).mT.reshape(rows, -1, channels.shape[2])
        if not self.attributes:
            return out
        means = out[..., grid:].unflatten(2, (-1, self.hours)).mean(dim=3)
        return torch.cat([out[..., :grid], means], dim=2)


def dilation_of(block: int) -> int:
    return 1 << block % 4


class Block(nn.Module):
    def __init__(self, width: int, dilation: int) -> None:
        super().__init__()
        self.convolve = nn.Conv2d(
            width, width, (1, 3), padding=(0, dilation), dilation=(1, dilation)
        )
        self.summary = nn.Sequential(
            nn.Linear(2 * width, width), nn.SiLU(), nn.Linear(width, 2 * width)
        )
        self.mix = nn.Linear(width, width)

    def forward(self, hidden: Tensor, level: Tensor) -> Tensor:
        # A 2-d convolution reads (rows, hours, width) in place, as channels-last; a 1-d one copies.
        local = self.convolve(hidden.mT[:, :, None])[:, :, 0].mT
        scale, shift = self.summary(torch.cat([hidden.mean(1), level], 1))[:, None].chunk(2, 2)
        gain = 1 + scale.tanh()  # Unbounded, it squares the activations and training can diverge.
        return hidden + self.mix(nn.functional.silu(torch.addcmul(shift, local, gain)))
