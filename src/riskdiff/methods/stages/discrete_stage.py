"""Fit the masked model: first to the rows as they were observed, and then to completed ones."""

from copy import deepcopy
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from riskdiff.methods.stage import Group
from riskdiff.methods.stages.binning import bins_are_likelier
from riskdiff.methods.stages.draws import DrawingStage, Draws
from riskdiff.methods.stages.masking import masked_loss
from riskdiff.models import Cascade
from riskdiff.models.discrete import MaskedModel
from riskdiff.models.vocabulary import UNKNOWN
from riskdiff.observation import Batch
from riskdiff.seeds import seeded

BATCH = 512
TOKEN_RATE, HIDDEN_RATE = 2.0, 0.4
STEPS, MOST_WORK = 1400, 8e5
"""The usual steps, and the most steps × tokens, which bounds the time that a wide table takes."""
LARGE = 25_000
"""A table with more rows has finer structure to learn, so its steps grow with their square root."""
HELD_OUT, MOST_HELD_OUT = 0.1, 2000
PATIENCE = 3
FEW_ROWS = 30
"""Of a small table, the last slight gains come with samples that are nearer to its rows."""
MOST_REDRAWN = 40_000


def growth(rows: int) -> float:
    return float(max(1, rows / LARGE) ** 0.5)


class MaskedStage(DrawingStage):
    """Trains a masked model until some held-out rows stop growing likelier."""

    weight_decay = 0.02
    longest_wait = 150
    """The most steps between two looks at those rows."""
    targets: Tensor | None = None
    """The columns to learn, if not all."""

    def __init__(self, draws: Draws, masked: MaskedModel, steps: int | None) -> None:
        super().__init__(draws)
        self.masked, self.vocabulary, self.steps = masked, masked.vocabulary, steps
        self.least, self.best_step, self.best = torch.inf, 0, dict[str, Tensor]()
        self.is_overfitted = False

    def groups(self) -> list[Group]:
        masked = self.masked
        return [(masked.blocks.parameters(), HIDDEN_RATE), (masked.parameters(), TOKEN_RATE)]

    def rows_of(self, batch: Batch) -> Batch:
        """Return the rows that the masked model learns from."""
        return batch

    def prepare(self, rows: Batch) -> None:
        order = torch.randperm(rows.rows)
        self.held_out = order[: min(MOST_HELD_OUT, max(1, round(HELD_OUT * rows.rows)))]
        self.is_held_out = order.argsort() < len(self.held_out)
        self.every = max(10, min(self.longest_wait, rows.rows // 100))
        self.masked.describe(
            self.vocabulary.marginal(self.start_from(rows.take(order[:10_000])), self.noise)
        )

    def start_from(self, rows: Batch) -> Batch:
        return rows

    def begin(self, steps: int) -> int:
        self.least, self.best_step, self.best = torch.inf, 0, {}
        return steps

    def loss(self, batch: Batch) -> Tensor:
        if batch.index is None:
            return self.training_loss(batch.take(slice(BATCH)))
        self.is_held_out = self.is_held_out.to(batch.index.device)
        kept = ~self.is_held_out[batch.index]
        return self.training_loss(batch.take(kept.nonzero()[:BATCH, 0]))

    def training_loss(self, batch: Batch) -> Tensor:
        return masked_loss(self.masked, self.rows_of(batch), self.noise, self.targets)

    def goes_on(self, taken: int) -> bool:
        rows = self.draws.rows
        with seeded("masks"):
            loss = self.loss_of(self.rows_of(rows.take(self.held_out))).item()
        if loss < self.least - (FEW_ROWS / rows.rows) ** 2:
            self.least, self.best_step, self.best = loss, taken, deepcopy(self.masked.state_dict())
        elif taken >= self.best_step + PATIENCE * self.every:
            self.is_overfitted = True
        return not self.is_overfitted

    def end(self) -> None:
        if self.is_overfitted:
            self.masked.load_state_dict(self.best)
        self.is_overfitted = False

    def loss_of(self, rows: Batch) -> Tensor:
        """A few rows are masked several times."""
        parts = rows.repeat(max(1, min(8, 4000 // rows.rows))).chunks(1024)
        losses = [p.rows * masked_loss(self.masked, p, self.noise, self.targets) for p in parts]
        return torch.stack(losses).sum() / sum(part.rows for part in parts)

    def state_dict(self) -> dict[str, Any]:
        own = ("least", "best_step", "best", "is_overfitted")
        return super().state_dict() | {name: getattr(self, name) for name in own}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        for name in ("least", "best_step", "best", "is_overfitted"):
            setattr(self, name, state[name])


class DiscreteStage(MaskedStage):
    """Learns from the evidence itself. Its own draws stand in as inputs, as they do in sampling."""

    name = "discrete"

    def __init__(self, draws: Draws, model: Cascade, steps: int | None) -> None:
        assert model.discrete is not None
        super().__init__(draws, model.discrete, steps)
        self.model = model

    def default_steps(self, rows: int) -> int:
        columns = self.vocabulary.columns
        share = max(sum(bool(column.points) for column in columns) / len(columns), 0.25)
        usual = min(STEPS * share**0.5, MOST_WORK / self.vocabulary.size) * growth(rows)
        return self.steps or max(1, round(usual))

    @cached_property
    def drawn(self) -> Tensor:
        """Each training cell's token, which for a damaged cell is a draw or else unknown."""
        return self.vocabulary.identify(self.draws.rows)

    def begin(self, steps: int) -> int:
        self.draws.to_device()
        vars(self).pop("drawn", None)
        return super().begin(steps)

    def training_loss(self, batch: Batch) -> Tensor:
        drawn = self.vocabulary.identify(batch) if batch.index is None else self.drawn[batch.index]
        return masked_loss(self.masked, batch, self.noise, drawn=drawn)

    def goes_on(self, taken: int) -> bool:
        if taken // self.every % 5 == 1:
            self._redraw()
        return super().goes_on(taken)

    def end(self) -> None:
        super().end()
        self.model.binned.copy_(bins_are_likelier(self.model, self.draws.rows.take(self.held_out)))

    def held_out_loss(self, rows: Batch) -> Tensor:
        return self.loss_of(rows)

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"drawn": self.drawn[self._damaged()].int().cpu()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self.drawn[self._damaged()] = state["drawn"].to(self.drawn)

    def _damaged(self) -> Tensor:
        return self.draws.rows.risk[:, self.vocabulary.first_cells] > 0

    def _redraw(self) -> None:
        chosen = self._damaged().any(dim=1).nonzero()[:, 0]
        for at in (
            chosen[torch.randperm(len(chosen))[:MOST_REDRAWN]].split(2048) if len(chosen) else ()
        ):
            rows = self.draws.rows.take(at)
            known = self.vocabulary.identify(rows)
            likelihood = self.vocabulary.likelihood(rows, known, self.noise)
            self.drawn[at] = known.maximum(self.masked.draw(likelihood, known == UNKNOWN))


class RefitStage(DrawingStage):
    """An M step on all the rows, completed.

    The evidence alone tells little of a noisy column's tails, and nothing of rows whose gaps
    depend on their other cells. Their draws do.
    """

    name = "refit"
    peak = 0.3
    LEAST_STEPS = 200

    def __init__(self, first: DiscreteStage) -> None:
        super().__init__(first.draws)
        self.first = first

    def groups(self) -> list[Group]:
        return self.first.groups()

    def default_steps(self, rows: int) -> int:
        return -(-self.first.default_steps(rows) // 3)

    def begin(self, steps: int) -> int:
        self.draws.complete(3 * steps)
        return min(steps, max(self.LEAST_STEPS, self.first.best_step // 3))

    def loss(self, batch: Batch) -> Tensor:
        batch, masked = self.draws.with_lost(batch.take(slice(BATCH))), self.first.masked
        drawn = masked.vocabulary.identify(Batch.exact(self.draws.of(batch).x))
        return masked_loss(
            masked, batch, self.noise, drawn=drawn, predicts_draws=True, as_in_sampling=0.5
        )


class GapStage(MaskedStage):
    """Learns which cells are gaps, given the completed row."""

    name = "gap"
    longest_wait = 25

    def __init__(self, draws: Draws, model: Cascade, steps: int | None) -> None:
        assert model.gap_model is not None
        super().__init__(draws, model.gap_model, steps)
        self.cells = model.vocabulary.first_cells[model.gappy]
        self.targets = torch.arange(len(self.vocabulary.columns)) >= len(model.layout.tokens)

    def default_steps(self, rows: int) -> int:
        return min(self.steps or 300, 300)

    def start_from(self, rows: Batch) -> Batch:
        flags = self._flags(rows)
        return Batch(torch.cat([rows.x, flags], 1), torch.cat([rows.risk, 0 * flags], 1))

    def rows_of(self, batch: Batch) -> Batch:
        return Batch.exact(torch.cat([self.draws.of(batch).x, self._flags(batch)], dim=1))

    def begin(self, steps: int) -> int:
        """The untrained model takes gaps to fall at random, and training must do better."""
        self.draws.complete(3 * steps)
        super().begin(steps)
        self.goes_on(0)
        return steps

    def _flags(self, rows: Batch) -> Tensor:
        return 2.0 * rows.gaps[:, self.cells] - 1
