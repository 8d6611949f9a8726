"""Any backbone as a memory: a network whose output at a step depends on no later step.

From inputs (rows, steps, channels) and any state, a memory gives outputs (rows, steps, size) and
the state to go on from: a list of tensors that each start with (rows,).
"""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn.functional import pad, silu

from riskdiff.networks.backbone import Backbone
from riskdiff.networks.temporal import Temporal, dilation_of
from riskdiff.observation.batch import Layout

WINDOW, WINDOW_OUTPUTS = 6, 32


class CausalConvolutions(nn.Module):
    """The temporal backbone's dilated convolutions, looking back alone (as in WaveNet)."""

    def __init__(self, inputs: int, width: int, depth: int) -> None:
        super().__init__()
        self.size, self.sizes = width, {"width": width, "depth": depth}
        self.read = nn.Linear(inputs, width)
        self.convolve = nn.ModuleList(nn.Linear(3 * width, width) for _ in range(depth))
        self.mix = nn.ModuleList(nn.Linear(width, width) for _ in range(depth))

    def forward(self, x: Tensor, state: list[Tensor] | None = None) -> tuple[Tensor, list[Tensor]]:
        hidden, steps, kept = self.read(x), x.shape[1], []
        for i, (convolve, mix) in enumerate(zip(self.convolve, self.mix, strict=True)):
            apart = dilation_of(i)
            seen = _after(state[i] if state else None, hidden, 2 * apart)
            kept.append(seen[:, steps:])
            taps = torch.cat([seen[:, :steps], seen[:, apart:-apart], hidden], dim=2)
            hidden = hidden + mix(silu(convolve(taps)))
        return hidden.tanh(), kept


class Windows(nn.Module):
    """Runs a backbone at each step on the last few steps, since it may look both ways in them."""

    size = WINDOW_OUTPUTS

    def __init__(self, backbone: Backbone) -> None:
        super().__init__()
        self.backbone, self.sizes = backbone, backbone.sizes

    def forward(self, x: Tensor, state: list[Tensor] | None = None) -> tuple[Tensor, list[Tensor]]:
        seen = _after(state[0] if state else None, x, WINDOW - 1)
        windows = seen.unfold(1, WINDOW, 1).flatten(0, 1)
        outputs = self.backbone(windows, x.new_zeros(1, 1).expand(len(windows), 1))[..., -1]
        return outputs.unflatten(0, x.shape[:2]).tanh(), [seen[:, x.shape[1] :]]


def memory_of(backbone: Callable[..., Backbone], inputs: int) -> CausalConvolutions | Windows:
    network = backbone(Layout((1, WINDOW)), inputs, WINDOW_OUTPUTS)
    if type(network) is Temporal:
        return CausalConvolutions(inputs, **network.sizes)
    return Windows(network)


def _after(earlier: Tensor | None, x: Tensor, steps: int) -> Tensor:
    """Put the steps before `x` in front of it. Before the start they are zero."""
    return pad(x, (0, 0, steps, 0)) if earlier is None else torch.cat([earlier, x], dim=1)
