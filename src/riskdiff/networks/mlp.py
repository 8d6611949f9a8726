"""The default backbone for tables."""

from torch import Tensor, nn

from riskdiff.networks.backbone import (
    Backbone,
    LevelEmbedding,
    full_precision,
    mixed_precision,
    zeroed,
)
from riskdiff.observation.batch import Layout


class MLP(Backbone):
    """A residual perceptron over the whole row."""

    def __init__(
        self,
        layout: Layout,
        inputs: int = 1,
        outputs: int = 1,
        width: int | None = None,
        depth: int = 4,
    ) -> None:
        if width is None:
            width = min(512, max(128, 2 * layout.cells))
        super().__init__(width=width, depth=depth)
        self.read = nn.Linear(inputs * layout.cells, width)
        self.level = LevelEmbedding(width)
        self.layers = nn.ModuleList(nn.Linear(width, width) for _ in range(depth))
        self.write = zeroed(nn.Linear(width, outputs * layout.cells))

    def forward(self, channels: Tensor, level: Tensor) -> Tensor:
        with full_precision(channels):
            hidden = self.read(channels.flatten(1)) + self.level(level)
        with mixed_precision(hidden):
            for layer in self.layers:
                hidden = hidden + layer(nn.functional.silu(hidden))
        with full_precision(hidden):
            return self.write(nn.functional.silu(hidden)).unflatten(1, (-1, channels.shape[2]))
