"""What a training costs."""

import os

from torch import nn


def cpu_seconds() -> float:
    """Of all this process's threads, and of the workers that it has waited for."""
    return sum(os.times()[:4])


def count_parameters(model: nn.Module) -> int:
    """A model that no optimiser fits, such as a mixture by EM, keeps what it learnt in buffers."""
    tensors = [*model.parameters()] or model.state_dict().values()
    return sum(tensor.numel() for tensor in tensors)
