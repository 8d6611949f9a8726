"""The training loop that every network shares: optimiser, schedule, EMA, seeding and logging."""

import inspect
import math
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from lightning import Callback
from lightning.pytorch.utilities.types import OptimizerLRScheduler
from torch import Tensor

from riskdiff.diffusion.sde import SDE
from riskdiff.errors import InputError
from riskdiff.methods.ema import EMA
from riskdiff.methods.method import Method
from riskdiff.observation.batch import Batch, Layout
from riskdiff.observation.noise import Noise
from riskdiff.seeds import seeded

ENDLESS_WARM_UP = 100


@dataclass(frozen=True)
class Optim:
    """The rate rises over the first 3% of the steps, and then falls linearly to zero.

    Where the Trainer cannot know its number of steps, the rate stays up.
    """

    lr: float = 6e-3
    ema: float = 0.999
    optimizer: Callable[..., torch.optim.Optimizer] = partial(torch.optim.Adam, betas=(0.9, 0.99))  # noqa: RUF009

    def __post_init__(self) -> None:
        if not self.lr > 0:
            raise InputError(f"method.optim.lr is {self.lr}; it must be positive.")
        if not 0 <= self.ema < 1:
            raise InputError(f"method.optim.ema is {self.ema}; it must be at least 0 and under 1.")
        if "lr" in getattr(self.optimizer, "keywords", ()):
            raise InputError("Give the learning rate as method.optim.lr, not in the optimizer.")


def rate(step: int, steps: float) -> float:
    """The share of `Optim.lr` that this step takes."""
    if not 0 <= steps < math.inf:
        return min((step + 1) / ENDLESS_WARM_UP, 1)
    return max(min((step + 1) / (0.03 * steps + 1), 1 - step / max(steps, 1)), 0)


class Trained(Method):
    """A method that is fitted by gradient descent on its `loss`."""

    def __init__(self, layout: Layout, sde: SDE, noise: Noise, optim: Optim) -> None:
        super().__init__(layout, sde, noise)
        self.optim = optim
        self._compile_mode: str | None = None
        self._compiled_loss: Callable[[Batch], Tensor] | None = None
        self._losses: list[Tensor] = []
        self._steps: float = 0

    @abstractmethod
    def loss(self, batch: Batch) -> Tensor: ...

    def accelerate(self, mode: str | None) -> None:
        self._compile_mode = mode

    def validation_loss(self, rows: Batch) -> Tensor | None:
        """The training loss. For a method that takes no gaps, a gap is the mean at full risk."""
        return self.loss(rows if self.sees_gaps else Batch(rows.x, rows.risk.nan_to_num(posinf=1)))

    def configure_optimizers(self) -> OptimizerLRScheduler:
        self._steps = self.trainer.estimated_stepping_batches if self.default_steps(1) else 0
        if not self._steps:
            return super().configure_optimizers()
        make, options = self.optim.optimizer, dict[str, Any](lr=self.optim.lr)
        fused = inspect.signature(make).parameters.get("fused")
        if fused and fused.default is None:
            # Under mixed precision, Lightning cannot clip the gradients of a fused optimiser.
            clips = self.trainer.gradient_clip_val and "mixed" in self.trainer.precision
            options["fused"] = not clips
        optimizer = make(self.parameter_groups(), **options)
        schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: self.rate(step))
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": schedule, "interval": "step"}}

    def parameter_groups(self) -> list[dict[str, Any]]:
        return [{"params": list(self.parameters())}]

    def rate(self, step: int) -> float:
        return rate(step, self._steps)

    def configure_callbacks(self) -> list[Callback]:
        return [EMA(self.optim.ema)] if self.default_steps(1) else []

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_save_checkpoint(checkpoint)
        for callback in self.trainer.callbacks:  # type: ignore[attr-defined]
            if isinstance(callback, EMA):
                checkpoint["state_dict"].update(callback.averaged(self))

    def on_train_start(self) -> None:
        # Compiled here, since a compiled function cannot be sent to a spawned process.
        if self._compile_mode is not None:
            self._compiled_loss = torch.compile(self.loss, mode=self._compile_mode)

    def training_step(self, batch: Batch, batch_idx: int) -> Tensor:
        if not self._steps:
            return super().training_step(batch, batch_idx)
        # Each rank and batch draws its own noise, and a resumed run what an unbroken one would.
        step, accumulated = self.global_step, batch_idx % self.trainer.accumulate_grad_batches
        with seeded(self.seed, "noise", self.global_rank, step, *[accumulated] * bool(accumulated)):
            batch = self.as_batch(batch)
            if not self.prepared:
                batch = self._streamed(batch)
            loss = self.step_loss(batch)
        if not batch.rows:
            loss = loss.nan_to_num()  # a mean over no rows, whose gradient is zero
        self._losses.append(loss.detach().clone())
        every = self.trainer.log_every_n_steps or 100  # type: ignore[attr-defined]
        due = (step + 1) % every == 0 or step + 1 == self._steps
        if not due or self.trainer.fit_loop._should_accumulate():
            return loss
        # Only this waits for the device, so it is not done at every step.
        mean = self.trainer.strategy.reduce(torch.stack(self._losses).mean())
        self._losses.clear()
        self.log_loss(mean)
        if mean.isfinite():
            return loss
        # An error would not leave a spawned process intact. Spoilt weights do, and `fit` sees them.
        self.trainer.should_stop = True
        return loss * torch.nan

    def step_loss(self, batch: Batch) -> Tensor:
        return (self._compiled_loss or self.loss)(batch)

    def log_loss(self, mean: Tensor) -> None:
        self.log("train/loss", mean, prog_bar=True, batch_size=1)

    def _streamed(self, batch: Batch) -> Batch:
        if not self.sees_gaps and batch.gaps.any():
            raise InputError(
                f"{type(self).__name__} takes no gaps. Give each a guess, and that guess's risk."
            )
        return self.prepare_batch(batch)
