"""What is scored and shown of arrays alone: their restoration, their pictures, and FID."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from matplotlib.figure import Figure
from torch import Tensor

from riskdiff.arrays.array_codec import ArrayCodec
from riskdiff.data.datamodule import Splits
from riskdiff.diffusion.samplers import Sampler
from riskdiff.errors import InputError
from riskdiff.evaluation.metrics.restoration import injected
from riskdiff.evaluation.reports.array_figures import MOST_IMAGES, array_figure
from riskdiff.inference.restoring import restore
from riskdiff.observation.batch import Batch
from riskdiff.observation.operators import operator_of

CELLS_FOR_A_SAMPLE = 10
"""So many cells are restored for each sample. A method that needs guidance takes long over them."""
NINETY_PERCENT = 1.645


def restoration_and_figure(
    model: Any, splits: Splits, sampler: Sampler, samples: Tensor
) -> tuple[dict[str, float], Figure]:
    codec: Any = splits.codec
    first = slice(max(2, CELLS_FOR_A_SAMPLE * len(samples) // codec.layout.cells))
    seen = splits.train.take(first)
    clean = None if splits.clean_train is None else splits.clean_train.x[first]
    restored = None
    if operator_of(seen) or seen.risk.any():
        try:
            restored = restore(model, sampler, seen)
        except NotImplementedError:  # A user's method need not take evidence.
            restored = None
    scores = {} if restored is None or clean is None else _scores(codec, seen, restored, clean)
    return scores, pictures(codec, seen, restored, samples, clean)


def pictures(
    codec: ArrayCodec,
    seen: Batch,
    restored: Batch | None,
    samples: Tensor,
    clean: Tensor | None = None,
) -> Figure:
    lines = {} if clean is None or restored is None else {"clean": clean}
    operator = operator_of(seen)
    if not operator or operator.seen_shape == operator.shape:
        # The cells hold what was measured beyond the centre, in the operator's unit.
        gain = 1 if operator is None else operator.gain
        lines["measured"] = (seen.x / gain).masked_fill(seen.gaps, torch.nan)
    lines |= {} if restored is None else {"restored": restored.x}
    shown = {name: codec.values(x[:MOST_IMAGES]) for name, x in lines.items()}
    shown["sampled"] = made = codec.decode(samples[:MOST_IMAGES])["x"]
    return array_figure(shown, shown.get("clean", made))


def takes_images(metric: object) -> bool:
    """torchmetrics' FID and KID have a network for features of their own."""
    return hasattr(metric, "feature_network")


def image_scores(metrics: Mapping[str, Any], samples: Tensor, splits: Splits) -> dict[str, float]:
    """Compare with all the clean training images, as is the custom. Values run from 0 to 1."""
    codec: Any = splits.codec
    if not metrics or splits.clean_train is None:
        return {}
    if len(codec.shape) == 1 or codec.layout.shape[0] not in (1, 3):
        raise InputError(f"metrics.{next(iter(metrics))} needs images of one or three channels.")
    ends = [codec.values(part.x) for part in splits.clean_train.chunks(1024)]
    low, high = min(part.min() for part in ends), max(part.max() for part in ends)
    scores = {}
    for name, metric in metrics.items():
        metric = metric.clone().to("cuda" if torch.cuda.is_initialized() else "cpu")
        for x, real in ((samples, False), (splits.clean_train.x, True)):
            for part in x.split(50):
                images = torch.tensor((codec.values(part) - low) / (high - low)).float().clamp(0, 1)
                images = images.view(-1, *codec.layout.shape).expand(-1, 3, -1, -1)
                metric.update(images.to(metric.device), real=real)
        scores[name] = float(torch.as_tensor(metric.compute()).flatten()[0])
    return scores


def _scores(codec: ArrayCodec, seen: Batch, restored: Batch, clean: Tensor) -> dict[str, float]:
    truth, spread = codec.values(clean), codec.scaled(restored.risk)
    miss, doubted = codec.decode(restored.x)["x"] - truth, spread > 0
    scores = {
        "restoration_rmse": np.sqrt(np.mean(miss[doubted] ** 2)) / truth.std(),
        "restoration_coverage": np.mean(abs(miss[doubted]) <= NINETY_PERCENT * spread[doubted]),
        "psnr": 10 * math.log10(np.ptp(truth) ** 2 / np.mean(miss**2, dtype=float).clip(1e-300)),
    }
    if operator_of(seen):
        return scores
    noisy = ((seen.risk > 0) & ~seen.gaps).view(truth.shape).numpy()
    return scores | injected(abs(codec.values(seen.x) - truth)[noisy] / truth.std())
