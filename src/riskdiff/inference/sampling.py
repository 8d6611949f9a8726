"""New rows, under any condition or none."""

import logging
import math
from collections.abc import Iterator

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from riskdiff.columns.rules import Values
from riskdiff.diffusion.samplers import Sampler
from riskdiff.errors import InputError
from riskdiff.inference.conditions import Condition
from riskdiff.models import GenerativeModel
from riskdiff.progress import Progress

log = logging.getLogger(__name__)

PILOT = 2048
"""Draws in the first round, which shows how rare the condition is."""
WORKABLE = 0.05
AFFORDABLE = 50_000
"""Plain rejection goes on if it keeps a `WORKABLE` share, or will end within this many draws."""
HOPELESS = 0.002
PATIENCE = 10_000
"""Sampling stops if, after this many steered draws, it keeps a `HOPELESS` share."""


def sample_rows(
    model: GenerativeModel,
    sampler: Sampler,
    condition: Condition,
    n: int,
    chunk: int,
    gaps: bool = False,
) -> Iterator[pd.DataFrame]:
    """Yield n rows in all. Rejection is exact, so the draws are steered only to what is rare."""
    test = condition if model.takes_conditions else condition.as_test()
    evidence = test.evidence()
    bounds = test.bounds() if test is condition and test.ranged else None
    wanted, drawn, kept = n, 0, 0
    with Progress("Sampling", n, "row") as progress:
        while wanted:
            if kept < drawn or (test.ranged and bounds is None):
                size = math.ceil(1.2 * wanted * drawn / kept) + 16 if kept else PILOT
            else:
                size = wanted
            size = min(size, chunk)
            measured = None
            if gaps or test.courses:
                measured = model.sample_measured(evidence.repeat(size), bounds)
            if measured and gaps:
                values = test.select(measured.x, measured.gaps)
            elif measured:
                values = test.select(model.sample_given(sampler, measured))
            elif bounds is None and evidence.gaps.all():
                values = test.select(model.sample(sampler, size))
            else:
                values = test.select(model.sample_given(sampler, evidence.repeat(size), bounds))
            met = len(next(iter(values.values())))
            drawn, kept = drawn + size, kept + met
            if met:
                values = {name: column[:wanted] for name, column in values.items()}
                rows = test.codec.write(values, n - wanted)
                if gaps and not measured:
                    rows = test.codec.blank(rows, _gaps(model, condition, values))
                yield rows
            progress.advance(min(met, wanted))
            wanted = max(wanted - met, 0)

            steered = test is condition
            if not steered and kept < WORKABLE * drawn and wanted * drawn > AFFORDABLE * kept:
                log.info("Only %d of %d draws met the condition: steering towards it.", kept, drawn)
                test, drawn, kept = condition, 0, 0
                evidence, bounds = test.evidence(), test.bounds() if test.ranged else None
            elif wanted and steered and drawn >= PATIENCE and kept < HOPELESS * drawn:
                raise InputError(
                    f"The model finds the condition all but impossible: {kept} of {drawn:,} draws "
                    "that were steered towards it met it and the table's rules. Widen the ranges, "
                    "or drop one."
                )


def _gaps(model: GenerativeModel, condition: Condition, values: Values) -> Tensor:
    """A column that is given is never a gap."""
    codec, rows = condition.codec, len(next(iter(values.values())))
    never = torch.zeros(codec.layout.cells, dtype=torch.bool)
    for name in condition.values | condition.ranges:
        never[codec.spans[name]] = True
    exact = {name: (column, np.zeros_like(column)) for name, column in values.items()}
    return model.draw_gaps(codec.encode_values(exact, rows).x, never)
