"""The E step: draws of the training rows' true values, from the model's posterior."""

from typing import Any

import torch
from torch import Tensor

from riskdiff.methods.stage import Stage
from riskdiff.mixtures import gibbs
from riskdiff.models import AmortisedModel, Cascade
from riskdiff.networks.backbone import full_precision
from riskdiff.observation import Batch, Observation
from riskdiff.progress import tracked

MOST_COPIES, MOST_ROWS, MOST_WORK = 32, 100_000, 4e7
"""Bounds on the copies, on all their rows, and on those times the mixture's cells × factors."""
ROWS_A_STEP = 256


class Draws:
    """`x` is (copies, rows, cells). Before the E step it is the state of the mixture's chain."""

    rows: Batch
    x: Tensor

    def __init__(self, model: Cascade | AmortisedModel) -> None:
        self.model, self.is_started = model, False

    def start(self, rows: Batch) -> None:
        self.rows, self.is_started, self.is_current = rows, True, False
        self.x = gibbs.first_guess(rows, self.model.noise).where(rows.risk > 0, rows.x)[None]

    def to_device(self) -> None:
        self.rows, self.x = self.rows.to(self.model.device), self.x.to(self.model.device)

    def complete(self, steps: int) -> None:
        """Draw copies of the rows, once for all the stages that learn from them."""
        self.to_device()
        rows = self.rows
        if self.is_current or not rows.risk.any():
            return
        most = min(MOST_ROWS, MOST_WORK / self.model.mixture.axes.numel(), ROWS_A_STEP * steps)
        x, copies = self.x[-1], []
        for _ in tracked(range(max(1, min(MOST_COPIES, int(most / rows.rows)))), "E step", "copy"):
            copies.append(x := x.clone())
            for at in torch.randperm(rows.rows, device=x.device).split(8192):
                x[at] = self.model.complete(rows.take(at), x[at])
        self.x, self.is_current = torch.stack(copies), True

    def of(self, batch: Batch) -> Batch:
        """Return the batch completed. It keeps its risks, which tell a draw from a measurement."""
        if not self.is_started:
            return batch
        if batch.index is None:  # These rows come from a loader of the user's own.
            with torch.no_grad(), full_precision(batch.x):
                x = self.model.complete(batch) if batch.risk.any() else batch.x
        else:
            x = self.x[torch.randint_like(batch.index, len(self.x)), batch.index]
        return Observation(x, batch.risk, weight=batch.weight)

    def some(self, most: int) -> Batch:
        """Return at most so many completed rows, among which the copies of a row come last."""
        rows = self.rows
        order = torch.randperm(rows.rows, device=self.x.device)
        place = torch.arange(min(most, len(self.x) * rows.rows), device=order.device)
        at = order[place % rows.rows]
        weight = torch.ones_like(rows.x[:, 0]) if rows.weight is None else rows.weight
        return Observation(self.x[place // rows.rows, at], rows.risk[at], weight=weight[at])


class DrawingStage(Stage):
    """A stage that shares the draws. A checkpoint holds those of damaged cells, and no others."""

    def __init__(self, draws: Draws) -> None:
        self.draws, self.noise = draws, draws.model.noise

    def state_dict(self) -> dict[str, Any]:
        draws = self.draws
        return {"draws": draws.x[:, draws.rows.risk > 0].cpu(), "is_current": draws.is_current}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        draws = self.draws
        draws.to_device()
        if "draws" not in state:  # A checkpoint from before the stages has none.
            draws.complete(MOST_ROWS)
            return
        draws.x, draws.is_current = (
            draws.rows.x.repeat(len(state["draws"]), 1, 1),
            state["is_current"],
        )
        draws.x[:, draws.rows.risk > 0] = state["draws"].to(draws.x)
