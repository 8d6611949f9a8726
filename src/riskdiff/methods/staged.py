"""A method that trains in stages, such as the rounds of EM, as phases of one LightningModule."""

import math
from abc import abstractmethod
from functools import cached_property, partial
from typing import Any

import torch
from lightning import Callback
from torch import Tensor

from riskdiff.methods.ema import EMA
from riskdiff.methods.schedule import Schedule
from riskdiff.methods.stage import Stage
from riskdiff.methods.trained import Trained, rate
from riskdiff.observation import Batch, Observation

LONGEST = 10
"""With a budget of time, a stage that stretches may take so many times its usual steps."""


class Staged(Trained):
    """A method that trains in stages, such as the rounds of EM.

    One optimiser serves all the stages, and each stage has a schedule and average of its own.
    """

    training_rows = 0

    @abstractmethod
    def make_stages(self) -> list[Stage]:
        """Return the stages in the order in which they train."""

    @cached_property
    def stages(self) -> list[Stage]:
        return self.make_stages()

    @cached_property
    def schedule(self) -> Schedule:
        """A Trainer replaces it with its own."""
        return Schedule(self, EMA(self.optim.ema))

    @property
    def stage(self) -> Stage:
        return self.schedule.stage

    @property
    def total_steps(self) -> float:
        return self._steps if self._steps >= 0 else math.inf

    def stage_steps(self, rows: int) -> list[int]:
        longer = LONGEST if self.budget else 1
        return [s.default_steps(rows) * (longer if s.stretches else 1) for s in self.stages]

    def default_steps(self, rows: int) -> int:
        return sum(self.stage_steps(self.training_rows or rows))

    def prepare(self, rows: Batch) -> Batch:
        """Return the rows numbered, so that a stage can look up what it has drawn for each."""
        rows = Observation.of(rows)._replace(index=torch.arange(rows.rows, device=rows.x.device))
        self.prepared, self.training_rows, self._trial_rows = True, rows.rows, rows
        with torch.no_grad():
            for stage in self.stages:
                stage.prepare(rows)
        return rows

    def prepare_phases(self, rows: Batch, held_out: int) -> tuple[Batch, Batch]:
        """A stage holds out rows for itself if it needs to, so all are served from the start."""
        rows = self.prepare(rows)
        return rows, rows

    def loss(self, batch: Batch) -> Tensor:
        return self.stage.loss(batch)

    def validation_loss(self, rows: Batch) -> Tensor | None:
        terms = [term for s in self.stages if (term := s.held_out_loss(rows)) is not None]
        return rows.x.new_zeros(()) + sum(terms) if terms else super().validation_loss(rows)

    def parameter_groups(self) -> list[dict[str, Any]]:
        """Weights that no stage names, such as a subclass's own, learn at the plain rate."""
        groups, named, make = [], set(), partial(self.optim.optimizer)
        is_adam = make.func in (torch.optim.Adam, torch.optim.AdamW)
        may_decay = is_adam and not make.keywords.get("weight_decay")
        wanted = [(*group, stage.weight_decay) for stage in self.stages for group in stage.groups()]
        for weights, factor, decay in [*wanted, (self.parameters(), 1, 0)]:
            if new := [weight for weight in weights if weight not in named]:
                groups.append({"params": new, "lr": factor * self.optim.lr})
                if decay and may_decay:
                    groups[-1] |= {"weight_decay": decay, "decoupled_weight_decay": True}
                named.update(new)
        return groups

    def rate(self, step: int) -> float:
        at = self.schedule.at
        return self.stage.peak * rate(step - at.start, at.steps)

    def configure_callbacks(self) -> list[Callback]:
        ema = EMA(self.optim.ema)
        return [ema, Schedule(self, ema)] if self.stages else []

    def afford(self, steps: int, share: float) -> int:
        """Return as many of the stage's steps as fit in its share of the time that is left."""
        if not (self.budget and steps):
            return steps
        some = torch.randint(self.training_rows, (self.trainer.datamodule.batch_size,))  # type: ignore[attr-defined]
        batch = self._trial_rows.take(some).to(self.device)
        steps = self.budget.afford(steps, lambda: self.loss(batch).backward(), share)
        self.zero_grad()
        return steps

    def step_loss(self, batch: Batch) -> Tensor:
        at = self.schedule.at
        self.stage.progress = (self.global_step - at.start) / max(at.steps, 1)
        loss = super().step_loss(batch) if self.stage.compiles else self.loss(batch)
        if self.trainer.world_size > 1:  # DDP waits for a gradient of every weight.
            loss = loss + 0 * sum(
                w.flatten()[:1].sum() for w in self.parameters() if w.requires_grad
            )
        # A stage may do its work without a gradient, as a Gibbs sweep does.
        return loss if loss.requires_grad else loss.clone().requires_grad_()

    def log_loss(self, mean: Tensor) -> None:
        super().log_loss(mean)
        self.log(f"train/{self.stage.name}_loss", mean, batch_size=1)

    def configure_gradient_clipping(self, optimizer: Any, *args: Any, **kwargs: Any) -> None:
        if self.trainer.world_size > 1:  # Momentum would move a weight whose gradient is zero.
            own = {weight for weights, _ in self.stage.groups() for weight in weights}
            for stage in self.stages:
                for weight in {w for weights, _ in stage.groups() for w in weights} - own:
                    weight.grad = None
        super().configure_gradient_clipping(optimizer, *args, **kwargs)
