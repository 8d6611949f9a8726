"""Attention between the columns of a table, or the hours of a series."""

import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel

from riskdiff.errors import InputError
from riskdiff.networks.backbone import Backbone, LevelEmbedding, full_precision, zeroed
from riskdiff.observation.batch import Layout


class Transformer(Backbone):
    """One token for each column of a table, with weights of its own, or for each hour."""

    steps = 2_000
    membership: Tensor

    def __init__(
        self,
        layout: Layout,
        inputs: int = 1,
        outputs: int = 1,
        width: int = 48,
        depth: int = 2,
        heads: int = 4,
    ) -> None:
        super().__init__(width=width, depth=depth)
        if heads < 1 or width % heads:
            raise InputError(f"backbone.heads is {heads}; it must divide backbone.width, {width}.")
        is_series = layout.is_series
        token = torch.arange(layout.cells) % layout.shape[1] if is_series else layout.columns()
        self.register_buffer("membership", nn.functional.one_hot(token).float(), persistent=False)
        self.read = nn.Parameter(torch.randn(inputs, layout.cells, width) / 2)
        self.position = nn.Parameter(torch.randn(self.membership.shape[1], width) / 2)
        self.level = LevelEmbedding(width)
        self.layers = nn.Sequential(*(Block(width, heads) for _ in range(depth)))
        self.write = nn.Parameter(torch.zeros(outputs, layout.cells, width))

    def forward(self, channels: Tensor, level: Tensor) -> Tensor:
        with full_precision(channels):
            read = torch.einsum("icw,ct->ictw", self.read, self.membership)
            tokens = torch.einsum("ric,ictw->rtw", channels, read) + self.position
            tokens = tokens + self.level(level)[:, None]
        tokens = self.layers(tokens)
        with full_precision(tokens):
            write = torch.einsum("ocw,ct->octw", self.write, self.membership)
            return torch.einsum("rtw,octw->roc", tokens, write)


class Block(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.project = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.merge = nn.Linear(width, width)
        self.feed = nn.Sequential(
            nn.LayerNorm(width),
            nn.Linear(width, 2 * width),
            nn.SiLU(),
            zeroed(nn.Linear(2 * width, width)),
        )

    def forward(self, tokens: Tensor) -> Tensor:
        projected = self.project(tokens).unflatten(2, (3, self.heads, -1))
        query, key, value = projected.permute(2, 0, 3, 1, 4)
        # The fused kernels are built for long sequences and are slower on a few tokens.
        with sdpa_kernel(SDPBackend.MATH):
            attended = nn.functional.scaled_dot_product_attention(query, key, value)
        tokens = tokens + self.merge(attended.transpose(1, 2).flatten(2))
        return tokens + self.feed(tokens)
