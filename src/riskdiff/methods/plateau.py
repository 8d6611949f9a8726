"""End a run early once held-out rows stop improving."""

import math
from collections.abc import Callable
from typing import Any

from lightning import LightningModule, Trainer

from riskdiff.methods.ema import EMA, AfterSteps

CHECKS, PATIENCE = 10, 3
LEAST_GAIN = 5e-4
"""A loss that falls by a smaller share in `PATIENCE` checks has stopped improving."""


class Plateau(AfterSteps):
    """Rows are held out for the first half of a run, so a plateau at step s makes it end at 2·s.

    They then rejoin, and the learning rate falls to zero, as in any run of that length.
    """

    def __init__(self, loss: Callable[[], float], ema: EMA) -> None:
        self.loss, self.ema = loss, ema
        self.losses: list[float] = []

    def on_train_start(self, trainer: Trainer, _: LightningModule) -> None:
        every = math.ceil(trainer.max_steps / (2 * CHECKS))
        self.due = [every * check for check in range(1, CHECKS)]

    def on_train_batch_end(self, trainer: Trainer, module: Any, *_: Any) -> None:
        if not self.due or trainer.global_step != self.due[0]:
            return
        step = self.due.pop(0)
        self.ema.on_validation_start()
        self.losses.append(trainer.strategy.broadcast(self.loss()))
        self.ema.on_validation_end()
        before, since = self.losses[:-PATIENCE], self.losses[-PATIENCE:]
        if before and min(since) > (1 - LEAST_GAIN) * min(before):
            trainer.fit_loop.epoch_loop.max_steps = module._steps = 2 * step
            self.due.clear()
