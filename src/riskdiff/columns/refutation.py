"""Whether noisy cells contradict a bound that the exact cells keep."""

import numpy as np
import torch

from riskdiff.observation.noise import Noise

DISTANCES = (1.0, 2.0, 3.0, 5.0, 10.0, 100.0)
"""In risks. A near one finds many small breaches, and a far one a few large ones."""
CHANCE = 1e-4


def refutes(excess: np.ndarray, risks: np.ndarray, noise: Noise, sides: int = 1) -> bool:
    """Tell whether more cells lie past a bound than their noise can have carried there.

    `excess` is how far each lies past it, and negative inside. An equation has two `sides`.
    """
    noisy = (risks > 0) & np.isfinite(excess + risks)
    if not noisy.any():
        return False
    z, distances = torch.from_numpy(excess[noisy] / risks[noisy]), torch.tensor(DISTANCES)[:, None]
    found = (z > distances).sum(dim=1).double()
    # Seen places stand in for true ones. That halves the count if all truly lie on the bound.
    expected = 2 * sides * noise.cdf((z.clamp(max=0) - distances).float()).sum(dim=1).double()
    at_least = torch.special.gammainc(found, expected)  # Poisson's tail
    return bool(((found > 0) & (at_least < CHANCE)).any())
