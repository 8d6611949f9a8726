"""The default backbone for images and spectra."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from riskdiff.errors import InputError, NotApplicableError
from riskdiff.networks.backbone import (
    Backbone,
    LevelEmbedding,
    full_precision,
    mixed_precision,
    zeroed,
)
from riskdiff.observation.batch import Layout

COARSEST = 16
"""The grid is halved until it has at most so many places, which then attend to each other."""


class UNet(Backbone):
    """Convolutions over one or two axes of any size. A spectrum is an image of height 1.

    The finest grid has a place for each `patch` cells along an axis, and `width` channels. The
    coarser ones have twice as many channels. Each has `depth` blocks on the way down, and up.
    """

    steps = 5_000

    def __init__(
        self,
        layout: Layout,
        inputs: int = 1,
        outputs: int = 1,
        width: int = 32,
        depth: int = 1,
        patch: int = 2,
        dropout: float = 0.0,
    ) -> None:
        super().__init__(width=width, depth=depth, patch=patch)
        if layout.attributes or len(layout.shape) > 3:
            raise NotApplicableError("backbone=unet takes one or two axes, and no attributes.")
        if not 0 <= dropout < 1:
            raise InputError(f"backbone.dropout is {dropout}; it must be at least 0 and under 1.")
        channels, *sides = layout.shape if len(layout.shape) > 1 else (1, *layout.shape)
        self.sides = (1, *sides)[-2:]
        self.patch = tuple(min(patch, side) for side in self.sides)
        grids = [_divided(self.sides, self.patch)]
        while math.prod(grids[-1]) > COARSEST:
            grids.append(_divided(grids[-1], (2, 2)))
        widths = [width * min(2, 1 + i) for i in range(len(grids))]

        def blocks(i: int) -> nn.ModuleList:
            return nn.ModuleList(Block(widths[i], width, grids[i], dropout) for _ in range(depth))

        area, finer = math.prod(self.patch), range(len(grids) - 1)
        self.read = _convolution(inputs * channels * area, width, grids[0])
        self.positions = nn.ParameterList(
            torch.zeros(1, size, *grid) for size, grid in zip(widths, grids, strict=True)
        )
        self.level = LevelEmbedding(width)
        self.down = nn.ModuleList(blocks(i) for i in range(len(grids)))
        self.halve = nn.ModuleList(nn.Conv2d(widths[i], widths[i + 1], 1) for i in finer)
        self.attend = Attention(widths[-1])
        self.restore = nn.ModuleList(nn.Conv2d(widths[i + 1], widths[i], 1) for i in finer)
        self.up = nn.ModuleList(blocks(i) for i in range(len(grids)))
        self.write = zeroed(_convolution(width, outputs * channels * area, grids[0]))

    def forward(self, channels: Tensor, level: Tensor) -> Tensor:
        with full_precision(channels):
            hidden, level = self.read(self._patches(channels)), self.level(level)
        with mixed_precision(hidden):
            skips = []
            for i, blocks in enumerate(self.down):
                if i:
                    skips.append(hidden)
                    hidden = self.halve[i - 1](_pooled(hidden))
                hidden = _through(blocks, hidden + self.positions[i], level)
            hidden = _through(self.up[-1], self.attend(hidden), level)
            for i, skip in reversed(list(enumerate(skips))):
                hidden = skip + functional.interpolate(self.restore[i](hidden), skip.shape[2:])
                hidden = _through(self.up[i], hidden, level)
        with full_precision(hidden):
            return self._cells(self.write(hidden.float())).unflatten(1, (-1, channels.shape[2]))

    def _patches(self, channels: Tensor) -> Tensor:
        (height, width), (tall, wide) = self.sides, self.patch
        x = channels.reshape(len(channels), -1, height, width)
        x = functional.pad(x, (0, -width % wide, 0, -height % tall))
        x = x.unflatten(3, (-1, wide)).unflatten(2, (-1, tall))
        # Channels last, in which convolutions are fastest.
        return x.permute(0, 2, 4, 1, 3, 5).flatten(3).permute(0, 3, 1, 2)

    def _cells(self, patches: Tensor) -> Tensor:
        x = patches.unflatten(1, (-1, *self.patch)).permute(0, 1, 4, 2, 5, 3)
        return x.flatten(4).flatten(2, 3)[..., : self.sides[0], : self.sides[1]].flatten(1)


class Block(nn.Module):
    def __init__(self, width: int, embedding: int, grid: tuple[int, ...], dropout: float) -> None:
        super().__init__()
        self.first = _convolution(width, width, grid)
        self.modulate = nn.Linear(embedding, 2 * width)
        self.dropout = nn.Dropout(dropout)
        self.second = zeroed(_convolution(width, width, grid))

    def forward(self, hidden: Tensor, level: Tensor) -> Tensor:
        scale, shift = self.modulate(level)[..., None, None].chunk(2, dim=1)
        inner = torch.addcmul(shift, self.first(_normalised(hidden)), 1 + scale)
        return hidden + self.second(self.dropout(functional.silu(inner)))


class Attention(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.project, self.write = nn.Linear(width, 3 * width), zeroed(nn.Linear(width, width))

    def forward(self, hidden: Tensor) -> Tensor:
        query, key, value = self.project(_normalised(hidden).flatten(2).mT).chunk(3, dim=2)
        mixed = functional.scaled_dot_product_attention(query, key, value)
        return hidden + self.write(mixed).mT.reshape(hidden.shape)


def _normalised(hidden: Tensor) -> Tensor:
    """At each place alone, so that one bright source changes nothing far from it."""
    return functional.layer_norm(hidden.movedim(1, 3), hidden.shape[1:2]).movedim(3, 1)


def _through(blocks: nn.Module, hidden: Tensor, level: Tensor) -> Tensor:
    for block in blocks.children():
        hidden = block(hidden, level)
    return hidden


def _pooled(hidden: Tensor) -> Tensor:
    return functional.avg_pool2d(hidden, [min(2, n) for n in hidden.shape[2:]], ceil_mode=True)


def _convolution(inputs: int, outputs: int, grid: tuple[int, ...]) -> nn.Conv2d:
    tall, wide = (min(3, 2 * side - 1) for side in grid)
    return nn.Conv2d(inputs, outputs, (tall, wide), padding=(tall // 2, wide // 2))


def _divided(sides: tuple[int, ...], by: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(-(-side // factor) for side, factor in zip(sides, by, strict=True))
