"""Whether a model and the stated errors explain measured arrays."""

import json
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from matplotlib.figure import Figure
from torch import Tensor

from riskdiff.arrays.array_codec import ArrayCodec
from riskdiff.arrays.measured import Arrays
from riskdiff.diffusion.samplers import Sampler
from riskdiff.evaluation.array_scoring import pictures
from riskdiff.evaluation.reports.array_figures import MOST_IMAGES
from riskdiff.evaluation.reports.page import render
from riskdiff.evaluation.reports.style import data_uri
from riskdiff.files import atomic
from riskdiff.inference.restoring import restore
from riskdiff.observation import Batch, Observation

CHECKED_CELLS, REPORTED_CELLS = 400_000, 100_000
TOLERANCES = {"mean": 0.15, "spread": 0.15, "roughness": 0.15, "tails": 0.15}
"""A fault is a difference beyond these, and beyond three standard errors. The mean's is in standard
deviations of the measurements, and the others are shares."""


@dataclass(frozen=True)
class ArrayCheck:
    rows: int
    differences: dict[str, tuple[float, float]]
    """Of the samples from the arrays, each with its standard error."""
    figure: Figure

    @property
    def faults(self) -> list[str]:
        return [
            f"Measured as these arrays were, the samples differ from them in their {name}, by "
            + (f"{size:+.2f} standard deviations." if name == "mean" else f"{size:+.0%}.")
            for name, (size, error) in self.differences.items()
            if abs(size) > max(TOLERANCES[name], 3 * error)
        ]

    def summary(self) -> dict[str, Any]:
        sizes = {name: size for name, (size, _) in self.differences.items()}
        verdict = {"consistent": not self.faults, "faults": self.faults, "errors_untold": []}
        return verdict | {"rows": self.rows} | sizes

    def page(self) -> str:
        return render("arrays.html", found=self, figure=data_uri(self.figure))

    def write(self, folder: Path) -> None:
        with atomic(folder / "report.html") as page, atomic(folder / "check.json") as numbers:
            page.write_text(self.page(), encoding="utf-8")
            numbers.write_text(json.dumps(self.summary(), indent=1), encoding="utf-8")


def check_arrays(
    codec: ArrayCodec, model: Any, sampler: Sampler, arrays: Arrays, cells: int = CHECKED_CELLS
) -> ArrayCheck:
    """Give each sample the operator, errors and gaps of one real array, and compare the two."""
    most = max(4, min(cells // codec.layout.cells, 4000))
    seen = codec.encode(arrays.take(slice(None, None, -(-len(arrays) // most))))
    samples = model.sample(sampler, seen.rows)
    simulated = Observation.of(seen).simulate(samples, model.noise)
    ours, theirs = (_statistics(rows, seen, arrays.x.shape[1:]) for rows in (simulated, seen))
    differences = {}
    for name, real in theirs.items():
        known = real.isfinite()
        unit = theirs["spread"].nanmean() if name == "mean" else real.nanmean()
        if known.sum() > 1 and unit > 0:
            each = (ours[name] - real)[known] / unit
            differences[name] = float(each.mean()), float(each.std() / math.sqrt(len(each)))
    shown = seen.take(slice(MOST_IMAGES))
    figure = pictures(codec, shown, restore(model, sampler, shown), samples)
    return ArrayCheck(seen.rows, differences, figure)


def _statistics(rows: Batch, real: Batch, shape: tuple[int, ...]) -> dict[str, Tensor]:
    """Each array's own. Cells whose errors are far above the usual would hide the rest."""
    usual = np.quantile(real.risk[~real.gaps].numpy(), 0.9) if (~real.gaps).any() else 0
    x = rows.x.masked_fill(real.gaps | (real.risk > max(3 * usual, 1)), torch.nan)
    distance = (x - real.x.masked_fill(x.isnan(), torch.nan).nanmean()).abs()
    return {
        "mean": x.nanmean(dim=1),
        "spread": distance.nanmean(dim=1),
        "roughness": x.view(-1, *shape).diff().abs().flatten(1).nanmean(dim=1),
        "tails": distance.nanquantile(0.99, dim=1),
    }
