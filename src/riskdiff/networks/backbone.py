"""What the backbones share."""

from contextlib import AbstractContextManager, nullcontext
from typing import TypeVar

import torch
from torch import Tensor, nn

from riskdiff.errors import InputError

Layer = TypeVar("Layer", bound=nn.Module)

NATIVE_BFLOAT16 = torch.cpu.get_capabilities().get("avx512_bf16", False)

# glibc hands a step's activations back to the system, and faults them in again at the next step,
# until it has seen one large block freed (see M_MMAP_THRESHOLD in mallopt(3)).
torch.empty(30 << 20, dtype=torch.uint8, device="cpu")


class Backbone(nn.Module):
    """A network, which a method builds as `Backbone(layout, inputs, outputs, **keys_of_its_file)`.

    `forward` takes channels of (rows, inputs, cells) and a noise level of (rows, 1), and returns
    (rows, outputs, cells). Pass its sizes, such as `width`, on to this class, which checks them.
    """

    steps = 7_000
    """The cap on the default number of training steps."""

    def __init__(self, **sizes: int) -> None:
        super().__init__()
        self.sizes = sizes
        for name, size in sizes.items():
            if size < 1:
                raise InputError(f"backbone.{name} is {size}; it must be at least 1.")


class LevelEmbedding(nn.Module):
    """Fourier features of the noise level, (rows, 1), through one hidden layer."""

    frequencies: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.register_buffer("frequencies", torch.logspace(-0.5, 1.2, 8))
        self.linear = nn.Linear(16, width)

    def forward(self, level: Tensor) -> Tensor:
        shared = level.stride(0) == 0  # One level that was expanded, as in sampling.
        angles = (level[:1] if shared else level) * self.frequencies
        waves = torch.cat([angles.sin(), angles.cos()], dim=1)
        return nn.functional.silu(self.linear(waves)).expand(len(level), -1)


def mixed_precision(like: Tensor) -> AbstractContextManager[object]:
    """Multiply in bfloat16 on a CPU that has instructions for it, which is several times faster.

    Only hidden layers go inside: the first and last must resolve the smallest noise level.
    """
    if like.is_cpu and NATIVE_BFLOAT16:
        return torch.autocast("cpu", torch.bfloat16)
    return nullcontext()


def full_precision(like: Tensor) -> AbstractContextManager[object]:
    """For the first and last layers, also where the Trainer's `precision` is mixed."""
    if like.is_meta or not torch.is_autocast_enabled(like.device.type):
        return nullcontext()
    return torch.autocast(like.device.type, enabled=False)


def zeroed(layer: Layer) -> Layer:
    """Start a layer at zero, so that an untrained network changes nothing."""
    for weight in layer.parameters():
        nn.init.zeros_(weight)
    return layer
