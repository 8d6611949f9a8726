"""That a follow-up was answered, or left empty, tells about a gate that is missing."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from riskdiff.columns.column_codec import ColumnCodec, Readings, Values
from riskdiff.columns.rules import Asked, uniform
from riskdiff.observation.batch import Batch

TRIES = 40


def reweighted(
    codec: ColumnCodec,
    readings: Readings,
    evidence: Batch,
    copies: np.ndarray,
    x: Tensor,
    sample: Callable[[Batch, Tensor], Tensor],
) -> Tensor:
    """Accept each drawn gate with the likelihood of its follow-ups' gaps, or else draw it again."""
    rules = [rule for rule in codec.rules if isinstance(rule, Asked)]
    pending = {rule.gate: np.isnan(readings[rule.gate][0]) for rule in rules}
    for _ in range(TRIES if rules else 0):
        if not len(rows := np.flatnonzero(np.any([*pending.values()], axis=0))):
            break
        values = {
            gate: codec.coders[gate].decode(codec.cells_of(x[rows], gate)) for gate in pending
        }
        answered = {rule.column: ~np.isnan(readings[rule.column][0][rows]) for rule in rules}
        settled = torch.zeros_like(x, dtype=torch.bool)
        for gate, likelihood in _likelihoods(rules, values, answered).items():
            accepted = rows[pending[gate][rows] & (uniform(len(rows)) < likelihood)]
            pending[gate][accepted], settled[accepted, codec.spans[gate]] = False, True
        evidence = evidence.fixed(settled, x)
        if (again := torch.from_numpy(np.any([*pending.values()], axis=0))).any():
            x = x.index_put((again,), sample(evidence.take(again), torch.from_numpy(copies)[again]))
    return x


def _likelihoods(rules: list[Asked], gates: Values, answered: Values) -> Values:
    found = {gate: np.ones(len(values)) for gate, values in gates.items()}
    for rule in rules:
        closed = [other.closes(gates[other.gate]) for other in rules if other.column == rule.column]
        if_empty = np.where(np.any(closed, axis=0), 1, 1 - rule.rate)
        found[rule.gate] *= np.where(
            answered[rule.column], ~rule.closes(gates[rule.gate]), if_empty
        )
    return found
