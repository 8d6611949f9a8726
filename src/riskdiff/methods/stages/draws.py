"""The E step: draws of the training rows' true values, from the model's posterior."""

from typing import Any

import torch
from torch import Tensor

from riskdiff.methods.stage import Stage
from riskdiff.mixtures import gibbs, selection
from riskdiff.mixtures.gaussian import GaussianMixture
from riskdiff.models import AmortisedModel, Cascade
from riskdiff.networks.backbone import full_precision
from riskdiff.observation import Batch, Observation
from riskdiff.observation.kinds import cut_of
from riskdiff.progress import tracked

MOST_COPIES, MOST_ROWS, MOST_WORK = 32, 100_000, 4e7
"""Bounds on the copies, on all their rows, and on those times the mixture's cells × factors."""
ROWS_A_STEP = 256
FOR_THE_LOST = 10_000
"""So many listed rows are drawn, to find those that a cut removed beside them."""


class Draws:
    """`x` is (copies, rows, cells). Before the E step it is the state of the mixture's chain."""

    rows: Batch
    x: Tensor
    lost: Tensor | None = None
    """Draws of the rows that a cut removed, which are `lost_share` of the population."""
    lost_share = 0.0

    def __init__(self, model: Cascade | AmortisedModel) -> None:
        self.model, self.is_started = model, False

    def start(self, rows: Batch) -> None:
        self.rows, self.is_started, self.is_current = rows, True, False
        self.lost = None
        self.x = gibbs.first_guess(rows, self.model.noise).where(rows.risk > 0, rows.x)[None]

    def to_device(self) -> None:
        self.rows, self.x = self.rows.to(self.model.device), self.x.to(self.model.device)

    def complete(self, steps: int) -> None:
        """Draw copies of the rows, once for all the stages that learn from them."""
        self.to_device()
        rows = self.rows
        if self.lost is None and cut_of(rows):
            self._draw_lost()
        if self.is_current or not rows.risk.any():
            return
        most = min(MOST_ROWS, MOST_WORK / self.model.mixture.axes.numel(), ROWS_A_STEP * steps)
        x, copies = self.x[-1], []
        for _ in tracked(range(max(1, min(MOST_COPIES, int(most / rows.rows)))), "E step", "copy"):
            copies.append(x := x.clone())
            for at in torch.randperm(rows.rows, device=x.device).split(8192):
                x[at] = self.model.complete(rows.take(at), x[at])
        self.x, self.is_current = torch.stack(copies), True

    def _draw_lost(self) -> None:
        """The mixture says where they lay, and the model what their other cells were."""
        rows, cut = self.rows, cut_of(self.rows)
        assert cut is not None
        weight = torch.ones_like(rows.x[:, 0]) if rows.weight is None else rows.weight
        some = rows.take(torch.multinomial(weight, FOR_THE_LOST, replacement=True))
        log_weight, mean, loading, own, _ = self.model.mixture.predictive(rows.risk[:1])
        mixture = GaussianMixture(
            log_weight[:, 0].exp(), mean, loading @ loading.mT + own.diag_embed()
        )
        lost, _ = selection.lost_rows(mixture.sample, some, self.model.noise)
        self.lost_share = len(lost) / (len(lost) + some.rows)
        lost = lost[torch.randperm(len(lost))[: 4 * FOR_THE_LOST]]
        others = ~(cut.low.isfinite() | cut.high.isfinite()).any(dim=0)
        self.lost = self.model.complete(Batch.exact(lost).hidden(others)) if len(lost) else lost

    def with_lost(self, batch: Batch) -> Batch:
        """Put rows that a cut removed in place of some, so that the batch is of the population."""
        if self.lost is None or not len(self.lost):
            return batch
        lost = self.lost.to(batch.x)[torch.randint(len(self.lost), (batch.rows,))]
        return batch.fixed(torch.rand_like(lost[:, :1]) < self.lost_share, lost)

    def of(self, batch: Batch) -> Batch:
        """Return the batch completed. It keeps its risks, which tell a draw from a measurement."""
        if not self.is_started:
            return batch
        if batch.index is None:  # These rows come from a loader of the user's own.
            with torch.no_grad(), full_precision(batch.x):
                x = self.model.complete(batch) if batch.risk.any() else batch.x
        else:
            x = self.x[torch.randint_like(batch.index, len(self.x)), batch.index]
            x = x if self.lost is None else x.where(batch.risk > 0, batch.x)
        return Observation(x, batch.risk, weight=batch.weight)

    def some(self, most: int) -> Batch:
        """Return at most so many completed rows, among which the copies of a row come last."""
        rows = self.rows
        order = torch.randperm(rows.rows, device=self.x.device)
        place = torch.arange(min(most, len(self.x) * rows.rows), device=order.device)
        at = order[place % rows.rows]
        weight = torch.ones_like(rows.x[:, 0]) if rows.weight is None else rows.weight
        copy = (place // rows.rows + at) % len(self.x)
        return self.with_lost(Observation(self.x[copy, at], rows.risk[at], weight=weight[at]))


class DrawingStage(Stage):
    """A stage that shares the draws. A checkpoint holds those of damaged cells, and no others."""

    def __init__(self, draws: Draws) -> None:
        self.draws, self.noise = draws, draws.model.noise

    def state_dict(self) -> dict[str, Any]:
        draws = self.draws
        lost = {} if draws.lost is None else {"lost": (draws.lost.cpu(), draws.lost_share)}
        return {
            "draws": draws.x[:, draws.rows.risk > 0].cpu(),
            "is_current": draws.is_current,
        } | lost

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
        draws.lost, draws.lost_share = state.get("lost", (None, 0.0))
