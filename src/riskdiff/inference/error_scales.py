"""Ask rows about their own errors, through a mixture that is fitted for the purpose."""

from typing import NamedTuple

import numpy as np
import torch

from riskdiff.columns.column_codec import ColumnCodec, Values
from riskdiff.columns.measures import NumberCoder
from riskdiff.columns.schema import Name
from riskdiff.mixtures.calibration import Calibration
from riskdiff.mixtures.variational import VariationalMixture, mixture_sizes
from riskdiff.observation import Batch
from riskdiff.observation.kinds import stated_noise
from riskdiff.observation.noise import Noise

STEPS = 350
TELLS = 0.2
"""A factor counts as known if its standard error is under this share of it, or of 1."""


class Factor(NamedTuple):
    """The true errors over the stated ones."""

    value: float
    error: float


class Findings(NamedTuple):
    factors: dict[Name, Factor | None]
    """For each column with errors. None where the data cannot tell."""
    rates: dict[Name, float]
    blunders: Values
    """One draw of which cells are blunders."""
    clean: Values
    """One draw of the true values."""


def calibrate(codec: ColumnCodec, rows: Batch, noise: Noise, learn_factors: bool) -> Findings:
    cells = codec.layout.cells
    columns = torch.full((cells,), len(codec.spans))
    for i, span in enumerate(codec.spans.values()):
        columns[span] = i
    mixture = VariationalMixture(cells, **mixture_sizes(cells, None, None))
    errors = Calibration(columns, learn_factors)
    seen, clean, standard_errors = mixture.calibrate(rows, noise, STEPS, errors)
    wrong, noisy = seen.gaps & ~rows.gaps, stated_noise(rows)
    found = Findings({}, {}, {}, codec.decode_values(clean))
    for i, (name, coder) in enumerate(codec.coders.items()):
        if isinstance(coder, NumberCoder):
            found.rates[name] = errors.rates[i].item()
            marked = codec.cells_of(wrong, name)[:, 0] > 0
            found.blunders[name] = np.reshape(marked, (rows.rows, *codec.extents[name]))
            if noisy[:, codec.spans[name]].any():
                value, share = errors.factors[i].item(), standard_errors[i].item()
                found.factors[name] = _factor(value, share)
    return found


def _factor(value: float, share: float) -> Factor | None:
    """The data tell the factor's square, so a factor near 0 has a finite error too."""
    if not share * value**2 < TELLS * max(value, 1) ** 2:
        return None
    return Factor(value, value * ((1 + 2 * share) ** 0.5 - 1))
