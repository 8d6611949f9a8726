"""A run of the chains over a table: its sizes, its sweeps, and the draws that it keeps."""

import math
from typing import Any

import torch
from torch import Tensor

from riskdiff.mixtures.bayesian.chains import Chains
from riskdiff.mixtures.bayesian.levels import indicators
from riskdiff.mixtures.bayesian.populations import Populations
from riskdiff.mixtures.bayesian.variables import Variables
from riskdiff.observation.batch import Batch, Layout
from riskdiff.observation.kinds import censored, cut_of
from riskdiff.observation.likelihood import Likelihood
from riskdiff.observation.noise import Noise

DRAWS = 400
"""Enough for the ends of a 95% interval."""
FEWEST_CHAINS = 4
WORK = 1.2e5
"""Chains are dropped until a sweep handles about so many numbers."""
MOST_WORK = 4e7
"""Past this for the fewest chains, they see a random part of the rows, and intervals widen."""
MOST_NUMBERS, MOST_CATEGORIES = 48, 24
MOST_ENTRIES = 2**13
"""Of one population's covariances, or of its odds, since every draw is stored."""


def sweeps_for(rows: int) -> int:
    """The first half are discarded. Components are born and die more slowly among more rows."""
    return 2 * min(250, 50 + int(4 * math.sqrt(rows)))


def suits(rows: Batch, layout: Layout) -> bool:
    """Whether these rows are those of a table that is narrow enough, and has no cut."""
    if len(layout.shape) > 1 or cut_of(rows):
        return False
    variables = Variables.fit(rows, layout)
    sizes = variables.sizes
    odds = sizes.sum() ** 2 - sizes.square().sum() + sizes.sum() * (2 * len(variables.numbers) + 32)
    narrow = len(variables.numbers) <= MOST_NUMBERS and len(variables.spans) <= MOST_CATEGORIES
    return narrow and bool(odds / 2 <= 2 * MOST_ENTRIES)


class PopulationSampler:
    def __init__(self, rows: Batch, layout: Layout, noise: Noise, chains: int) -> None:
        self.variables = variables = Variables.fit(rows, layout)
        sizes, numbers = variables.sizes.tolist(), len(variables.numbers)
        components = min(16, 3 + int(math.sqrt(rows.rows) / 8), MOST_ENTRIES // (numbers**2 + 1))
        # With categories, the rows of a small table are each unlike the rest.
        distinct = min(1, math.prod(sizes) / rows.rows)
        for_a_row = (components + numbers) * (numbers**2 / 2 + 4)
        for_a_row += distinct * (len(sizes) + 1) * (sum(sizes) + components) / 2
        if rows.rows > (most := int(MOST_WORK / FEWEST_CHAINS / for_a_row)):
            rows = rows.take(torch.randperm(rows.rows)[:most])
        self.rows = rows.rows
        chains = max(FEWEST_CHAINS, min(chains, int(WORK / for_a_row / rows.rows)))

        seen = variables.read(rows, noise, training=True)
        weight = torch.ones_like(rows.x[:, 0]) if rows.weight is None else rows.weight
        weight = weight.double() * weight.sum() / weight.square().sum()
        scores = []
        for trend, column in enumerate(range(len(variables.spans), len(sizes))):
            member = indicators(seen.levels[None, column], sizes[column])[0]
            total = member @ variables.trends(rows)[:, trend]
            scores.append(total / member.sum(dim=1).clamp(min=1))
        self.chains = Chains(seen, sizes, scores, weight, chains, components)

        self.sweeps = sweeps_for(rows.rows)
        self.rounds = min(math.ceil(DRAWS / chains), self.sweeps // 2)
        self.kept: list[Populations] = []
        self.cautious: list[Tensor] = []
        self.seen_range = _seen_range(rows, noise)

    def sweep(self) -> None:
        self.chains.sweep()
        half = self.sweeps // 2
        if (self.chains.sweeps - half) * self.rounds >= (len(self.kept) + 1) * half:
            self.kept.append(self.chains.draw())
            self.cautious.append(self.chains.now.covariance.clone())

    def state_dict(self) -> dict[str, Any]:
        rows = self.chains.rows
        return {
            "sweeps": self.chains.sweeps,
            "now": self.chains.now.tensors(),
            "rows": {name: getattr(rows, name) for name in ("levels", "x", "risk", "clean")},
            "cautious": self.cautious,
            "kept": [draw.tensors() for draw in self.kept],
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        def here(tensor: Tensor) -> Tensor:
            return tensor.to(self.chains.weight.device, copy=True)

        self.chains.sweeps, self.chains.now = (
            state["sweeps"],
            Populations.of(state["now"]).map(here),
        )
        vars(self.chains.rows).update({name: here(field) for name, field in state["rows"].items()})
        self.cautious = [*map(here, state["cautious"])]
        self.kept = [Populations.of(draw).map(here) for draw in state["kept"]]

    def populations(self) -> Populations:
        """Return the draws so far. Neighbours are from different chains."""
        return Populations.of(
            [*map(torch.cat, zip(*(d.tensors() for d in self.kept), strict=True))]
        )


def _seen_range(rows: Batch, noise: Noise) -> Tensor:
    """Return each cell's outermost values and limits, or ∓∞ on a side that has no limit."""
    cells, limited = Likelihood.of(rows, noise), censored(rows)
    ends = []
    for sign, limit in ((1, cells.high), (-1, cells.low)):
        # An upper limit has a lower end too, where the column cannot be negative.
        one_sided = limited & limit.isfinite() & ((sign > 0) | cells.high.isinf())
        values = (sign * rows.x).masked_fill(rows.gaps | limited, torch.inf)
        least = (sign * limit).where(one_sided, values).amin(dim=0)
        ends.append(sign * least.where(one_sided.any(dim=0), -torch.inf))
    return torch.stack(ends)
