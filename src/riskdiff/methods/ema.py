"""The exponential moving average of the weights, which is what a model samples with."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import compress
from typing import Any

import torch
from lightning import Callback, LightningModule, Trainer
from torch import Tensor


class AfterSteps(Callback):
    """A callback that waits for a step's end. Lightning skips a hook that is None."""

    on_train_batch_start: Any = None
    on_before_zero_grad: Any = None
    on_before_backward: Any = None
    on_after_backward: Any = None
    on_before_optimizer_step: Any = None


class EMA(AfterSteps):
    """The module holds the average while it validates, and once it is fitted."""

    def __init__(self, decay: float) -> None:
        self.decay = decay
        self.weights: list[Tensor] = []
        """The module's own tensors, from the start of training on."""
        self.average: list[Tensor] = []
        self.set_aside: list[Tensor] = []
        """The optimiser's weights, while the module holds their average."""
        self.step = self.origin = 0
        """The latest step, and the one from which the average runs."""

    def on_train_start(self, trainer: Trainer, module: LightningModule) -> None:
        self.weights = [weight.detach() for weight in module.parameters()]
        learnt = [weight.requires_grad for weight in module.parameters()]
        self._put_back()
        start = self.average or self.weights
        self.average = [weight.to(module.device, copy=True) for weight in start]
        self.moving = [list(compress(each, learnt)) for each in (self.average, self.weights)]
        self.step = trainer.global_step

    def on_train_batch_end(self, trainer: Trainer, *_: Any, **__: Any) -> None:
        if (step := trainer.global_step) == self.step:
            return  # gradients are still accumulating
        self.step, (averages, weights) = step, self.moving
        # A short run forgets its first steps sooner.
        torch._foreach_lerp_(
            averages, weights, 1 - min(self.decay, 1 - 10 / (step - self.origin + 10))
        )

    def settle(self) -> None:
        """Give the module its average for good."""
        _copy(self.average, self.weights)

    def restart(self, step: int) -> None:
        _copy(self.weights, self.average)
        self.origin = step

    @contextmanager
    def applied(self) -> Iterator[None]:
        self.on_validation_start()
        yield
        self.on_validation_end()

    def on_validation_start(self, *_: Any) -> None:
        if self.weights:
            self.set_aside = [weight.clone() for weight in self.weights]
            _copy(self.average, self.weights)

    def on_validation_end(self, *_: Any) -> None:
        if self.weights:
            self._put_back()

    def on_fit_end(self, trainer: Trainer, module: LightningModule) -> None:
        self.set_aside = self.set_aside or [weight.clone() for weight in self.weights]
        self.weights = []
        _copy(self.average, [weight.detach() for weight in module.parameters()])

    def averaged(self, module: LightningModule) -> dict[str, Tensor]:
        """The entries of the module's `state_dict` that a checkpoint holds the average of."""
        average = dict(zip(module.parameters(), self.average, strict=False))
        state = module.state_dict(keep_vars=True) if self.weights else {}
        return {name: average[weight] for name, weight in state.items() if weight in average}

    def state_dict(self) -> dict[str, Any]:
        return {
            "average": self.average,
            "weights": self.set_aside or self.weights,
            "origin": self.origin,
        }

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        # In a run folder of format 1, the optimiser's weights are the checkpoint's `state_dict`.
        self.average, self.set_aside = state_dict["average"], state_dict.get("weights", [])
        self.origin = state_dict.get("origin", 0)

    def _put_back(self) -> None:
        _copy(self.set_aside, self.weights)
        self.set_aside = []


def _copy(sources: list[Tensor], targets: list[Tensor]) -> None:
    for source, target in zip(sources, targets, strict=False):
        target.copy_(source)
