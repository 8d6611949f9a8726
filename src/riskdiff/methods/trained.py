"""The training loop that every network shares: optimiser, schedule, EMA, seeding and logging."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

import torch
from lightning import Callback
from lightning.pytorch.utilities.types import OptimizerLRScheduler
from torch import Tensor

from riskdiff.diffusion.sde import SDE
from riskdiff.errors import InputError
from riskdiff.methods.base import Method
from riskdiff.methods.ema import EMA
from riskdiff.observation.batch import Batch, Layout
from riskdiff.observation.noise import Noise
from riskdiff.seeds import mix, reseed


@dataclass(frozen=True)
class Optim:
    """Adam, whose rate rises over the first 3% of the steps and then falls linearly to zero."""

    lr: float = 6e-3
    ema: float = 0.999

    def __post_init__(self) -> None:
        if not self.lr > 0:
            raise InputError(f"method.optim.lr is {self.lr}; it must be positive.")
        if not 0 <= self.ema < 1:
            raise InputError(f"method.optim.ema is {self.ema}; it must be at least 0 and under 1.")


class Trained(Method):
    """A method that is fitted by gradient descent on its `loss`."""

    def __init__(self, layout: Layout, sde: SDE, noise: Noise, optim: Optim) -> None:
        super().__init__(layout, sde, noise)
        self.optim = optim
        self._compile_mode: str | None = None
        self._compiled_loss: Callable[[Batch], Tensor] | None = None
        self._losses: list[Tensor] = []

    @abstractmethod
    def loss(self, batch: Batch) -> Tensor: ...

    def accelerate(self, mode: str | None) -> None:
        self._compile_mode = mode

    def configure_optimizers(self) -> OptimizerLRScheduler:
        steps = self.trainer.max_steps
        adam = torch.optim.Adam(self.parameters(), self.optim.lr, betas=(0.9, 0.99), fused=True)
        schedule = torch.optim.lr_scheduler.LambdaLR(
            adam, lambda step: min((step + 1) / (0.03 * steps + 1), 1 - step / max(steps, 1))
        )
        return {"optimizer": adam, "lr_scheduler": {"scheduler": schedule, "interval": "step"}}

    def configure_callbacks(self) -> Callback:
        return EMA(self.optim.ema)

    def on_train_start(self) -> None:
        # Compiled here, since a compiled function cannot be sent to a spawned process.
        if self._compile_mode is not None:
            self._compiled_loss = torch.compile(self.loss, mode=self._compile_mode)

    def training_step(self, batch: Batch, batch_idx: int) -> Tensor:
        # Each rank draws its own noise, and a resumed run draws what an unbroken one would.
        step = self.global_step
        reseed(mix(self.seed, "noise", self.global_rank, step))
        loss = (self._compiled_loss or self.loss)(batch)
        self._losses.append(loss.detach().clone())
        every = self.trainer.log_every_n_steps or 100  # type: ignore[attr-defined]
        if (step + 1) % every and step + 1 != self.trainer.max_steps:
            return loss
        # Only this waits for the device, so it is not done at every step.
        mean = self.trainer.strategy.reduce(torch.stack(self._losses).mean())
        self._losses.clear()
        self.log("train/loss", mean, prog_bar=True, batch_size=1)
        if mean.isfinite():
            return loss
        # An error would not leave a spawned process intact. Spoilt weights do, and `fit` sees them.
        self.trainer.should_stop = True
        return loss * torch.nan
