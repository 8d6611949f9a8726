"""The training range and precision shape a draw, but never override a measurement."""

import numpy as np
import torch

from riskdiff.columns.measures import NumberCoder
from riskdiff.observation.batch import Batch
from riskdiff.observation.kinds import Lopsided
from riskdiff.observation.noise import Noise

RESOLUTION = 0.01
"""The least risk that a sampler resolves, in standard deviations. Under it, the prior is flat."""
BEYOND = 3.0
"""A measurement is beyond the training range if it is outside by so many times its risk."""
CONTRADICTED = 4.5
"""So many standard deviations of the noise between a measurement and a draw are no chance."""
THROWN = 30 * RESOLUTION
"""A fine measurement that the model moves further than this is one that heavy tails had thrown."""


def respect(
    coder: NumberCoder,
    noise: Noise,
    cells: np.ndarray,
    valid: np.ndarray,
    values: np.ndarray,
    risks: np.ndarray,
    extrapolated: np.ndarray,
    skew: np.ndarray | float = 0.0,
) -> tuple[np.ndarray, np.ndarray]:
    """Return one column's draws in its own units, and which of them contradicted a measurement.

    `cells` are the model's draws, and `valid` the same as a sample would have them. An error is
    1 + `skew` times its risk above the value, and 1 − `skew` times below.
    """
    scale, unrounded = coder.scale, coder.off_step(values, risks)
    risks = risks / coder.risk_unit
    raw, (least, most) = scale.invert(cells), scale.support
    outside = extrapolated | (values < scale.low) | (values > scale.high)
    drawn = np.where(outside & ((raw < least) | (raw > most)), scale.round(raw), valid)
    drawn = np.where(unrounded, raw, drawn)

    fine = (scale.encode_risk(values, risks) < RESOLUTION) & ~np.isnan(values)
    if noise.heavy_tailed:
        contradicted = np.zeros_like(fine)
        stands = fine & (abs(cells - scale.encode(values)) < THROWN)
    else:
        beyond = (values - BEYOND * risks > scale.high) | (values + BEYOND * risks < scale.low)
        reach = CONTRADICTED * noise.coefficient(1) ** 0.5 * risks
        missed = abs(drawn - values - skew * reach) > reach
        stands = beyond | missed | (fine & ~coder.is_atom(drawn))
        contradicted = missed & ~fine & ~unrounded & (risks > 0)
    measured = values + risks * offsets(noise, values.shape, skew)
    drawn = np.where(stands, np.where(unrounded, measured, scale.round(measured)), drawn)
    negative = values + BEYOND * risks < 0
    return np.where((scale.support[0] < 0) | negative, drawn, drawn.clip(min=0)) + 0.0, contradicted


def offsets(noise: Noise, shape: tuple[int, ...], skew: np.ndarray | float) -> np.ndarray:
    """Draw truth minus value, in units of the risk."""
    zero, lean = torch.zeros(shape), torch.tensor(skew, dtype=torch.float32)
    bars = Lopsided(zero, zero + 1 + lean, zero + 1 - lean)
    return -bars.simulate(Batch.exact(zero), zero, noise)[1].value.double().numpy()


def confine(
    coder: NumberCoder, cells: np.ndarray, drawn: np.ndarray, low: np.ndarray, high: np.ndarray
) -> np.ndarray:
    """Undo any rounding, or clipping to the training range, that took a draw past a limit."""
    raw = coder.scale.invert(cells)
    raw = raw.round() if coder.column.kind == "integer" else raw
    return np.where((drawn < low) | (drawn > high), raw.clip(low, high), drawn)
