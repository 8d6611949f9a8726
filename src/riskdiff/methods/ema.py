"""The exponential moving average of the weights, which is what a model samples with."""

from typing import Any

import torch
from lightning import Callback, LightningModule, Trainer
from torch import Tensor


class EMA(Callback):
    def __init__(self, decay: float) -> None:
        self.decay = decay
        self.weights: list[Tensor] = []
        self.average: list[Tensor] = []

    def on_train_start(self, trainer: Trainer, module: LightningModule) -> None:
        self.weights = [weight.detach() for weight in module.parameters()]
        start = self.average or self.weights
        self.average = [weight.to(module.device, copy=True) for weight in start]

    def on_train_batch_end(self, trainer: Trainer, *_: Any, **__: Any) -> None:
        # A short run forgets its first steps sooner.
        decay = min(self.decay, trainer.global_step / (trainer.global_step + 10))
        torch._foreach_lerp_(self.average, self.weights, 1 - decay)

    def on_fit_end(self, trainer: Trainer, module: LightningModule) -> None:
        for weight, average in zip(module.parameters(), self.average, strict=False):
            weight.detach().copy_(average)

    def state_dict(self) -> dict[str, Any]:
        return {"average": self.average}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.average = state_dict["average"]
