"""Estimates of clean arrays, a batch at a time."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from riskdiff.arrays.array_codec import ArrayCodec
from riskdiff.arrays.measured import Arrays
from riskdiff.diffusion.samplers import Sampler
from riskdiff.errors import DivergedError
from riskdiff.observation.batch import Batch
from riskdiff.progress import in_parts

CELLS_AT_ONCE = 2**16


@torch.no_grad()
def restore(model: Any, sampler: Sampler, seen: Batch) -> Batch:
    """Return each cell's posterior mean and standard deviation."""
    parts = seen.chunks(CELLS_AT_ONCE // model.layout.cells + 1)
    found = [model.moments(sampler, part.to(model.device)).to("cpu") for part in parts]
    mean, spread = (torch.cat(field).float() for field in zip(*found, strict=True))
    if not (mean + spread).isfinite().all():
        raise DivergedError("The estimates are not finite. Check the unit of these arrays.")
    return Batch(mean, spread)


def restored_parts(
    model: Any, sampler: Sampler, codec: ArrayCodec, arrays: Arrays, draws: int | None
) -> Iterator[dict[str, np.ndarray]]:
    """Yield `x` and `err`, or `x` of shape (rows, draws, ...). Exact cells stay as they were."""
    size = CELLS_AT_ONCE // (codec.layout.cells * (draws or 1)) + 1
    for at in in_parts(len(arrays), size, "Denoising"):
        part = arrays.take(at)
        seen = codec.encode(part)
        x, err = part.values(codec.risk)
        exact = np.zeros((), bool) if part.operator else (err == 0).reshape(part.x.shape)
        known = 0 if part.operator else x.reshape(part.x.shape)
        if draws:
            drawn = codec.decode(model.sample_given(sampler, seen.repeat(draws)))["x"]
            drawn = drawn.reshape(draws, -1, *codec.shape)
            yield {"x": np.where(exact, known, drawn).astype(_wider(part, drawn)).swapaxes(0, 1)}
        else:
            restored = restore(model, sampler, seen)
            mean = codec.decode(restored.x)["x"]
            mean = np.where(exact, known, mean).astype(_wider(part, mean))
            yield {"x": mean, "err": codec.scaled(restored.risk)}


def _wider(part: Arrays, estimates: np.ndarray) -> np.dtype:
    return np.promote_types(part.x.dtype, estimates.dtype)
