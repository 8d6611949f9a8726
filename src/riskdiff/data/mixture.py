"""The paper's proof of concept: four Gaussians in the plane."""

from typing import Any

import numpy as np
import pandas as pd
import torch

from riskdiff.data.benchmark import BenchmarkData

CENTRES = {
    "upper_right": (4.0, 4.0),
    "upper_left": (-4.0, 4.0),
    "lower_left": (-4.0, -4.0),
    "lower_right": (4.0, -4.0),
}
DEVIATION = 0.5


class Mixture(BenchmarkData):
    def __init__(self, rows: int = 16_000, **options: Any) -> None:
        super().__init__(**options)
        self.rows = rows

    def load(self) -> pd.DataFrame:
        centres = torch.tensor(list(CENTRES.values()), dtype=torch.float64)
        means = centres[torch.arange(self.rows) % len(centres)]
        return pd.DataFrame(torch.normal(means, DEVIATION).numpy(), columns=["x", "y"])

    def extra_metrics(self, samples: pd.DataFrame) -> dict[str, float]:
        """The share outside every three-sigma circle, and how the rest divides among them."""
        offsets = samples[["x", "y"]].to_numpy(float)[:, None] - list(CENTRES.values())
        inside = (np.linalg.norm(offsets, axis=-1) <= 3 * DEVIATION).sum(axis=0)
        shares = inside / max(inside.sum(), 1)
        return {
            "outside": float(1 - inside.sum() / len(samples)),
            **{f"share_{name}": float(share) for name, share in zip(CENTRES, shares, strict=True)},
        }
