"""The Bayesian bootstrap (Rubin, 1981): the same rows, under random weights."""

from collections.abc import Iterator

import torch

from riskdiff.errors import InputError
from riskdiff.observation import Batch, Evidence

MOST_MEMBERS = 100


def ensemble_size(members: int | None) -> int:
    """One fit is the model itself, and no ensemble."""
    if members is not None and not (isinstance(members, int) and 1 <= members <= MOST_MEMBERS):
        raise InputError(f"`ensemble` must be from 1 to {MOST_MEMBERS}, not {members!r}.")
    return 0 if members in (None, 1) else int(members or 0)


def replicates(rows: Batch, count: int) -> Iterator[Batch]:
    """Each row's weights are spread evenly over an exponential law, so their mean is near 1.

    The members then centre on the model itself, however few they are.
    """
    ranks = torch.rand(count, rows.rows).argsort(dim=0) + torch.rand(count, rows.rows)
    for weight in -(-(ranks / count).clamp(1e-6, 1 - 1e-6)).log1p().to(rows.x):
        yield Evidence(
            rows.x, rows.risk, rows.kinds, weight * (1 if rows.weight is None else rows.weight)
        )
