"""What metrics compare of arrays: responses to random convolutions, which need no download."""

import math

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from riskdiff.observation.batch import NARROW

FILTERS, SCALES = 32, 3
CELLS_AT_ONCE = 2**16


@torch.no_grad()
def features(arrays: np.ndarray) -> np.ndarray:
    """Return the mean of each rectified filter, at each scale. A narrow row is its own features."""
    if math.prod(arrays.shape[1:]) <= NARROW:
        return arrays.reshape(-1, math.prod(arrays.shape[1:]))
    x = torch.as_tensor(arrays)
    # With no bias anywhere, the features scale with the arrays, whatever their unit.
    return np.vstack(
        [_responses(part) for part in x.split(CELLS_AT_ONCE // x.shape[1:].numel() + 1)]
    )


def _responses(x: Tensor) -> np.ndarray:
    x = x.float().view(len(x), *(1, 1, *x.shape[1:])[-3:])
    generator, means = torch.Generator().manual_seed(0), []
    for _ in range(SCALES):
        size = (3, 3) if x.shape[2] > 1 else (1, 7)
        filters = torch.randn(FILTERS, x.shape[1], *size, generator=generator, dtype=x.dtype)
        # Most filters ignore the local mean, or brightness would hide all else.
        filters[1:] -= filters[1:].mean(dim=(2, 3), keepdim=True)
        x = functional.pad(x, [side // 2 for side in size[::-1] for _ in range(2)], "replicate")
        x = functional.conv2d(x, filters / filters[0].numel() ** 0.5).relu()
        means.append(x.mean(dim=(2, 3)))
        x = functional.avg_pool2d(x, [min(2, side) for side in x.shape[2:]])
    return torch.cat(means, dim=1).double().numpy()
