"""One part of a method's training: some weights, a loss, and a number of steps."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any

from torch import Tensor, nn

from riskdiff.observation import Batch

Group = tuple[Iterable[nn.Parameter], float]
"""Some weights, and their learning rate as a multiple of `optim.lr`."""


class Stage(ABC):
    """The Trainer calls `loss` once a step. All else happens between steps, on averaged weights."""

    name: str
    """Its loss is logged as `train/<name>_loss`, and its steps are the metric `<name>_steps`."""

    stretches = False
    """Whether it takes the steps that are left over in a run whose length the user states."""

    compiles = False
    """Whether its loss suits `trainer.compile`."""

    peak = 1.0
    """The share of its groups' learning rates that it rises to."""

    weight_decay = 0.0
    """Of its groups, decoupled, where the optimiser is Adam or AdamW and states none itself."""

    every = 0
    """The steps between two calls of `goes_on`. With 0 there are none."""

    progress = 1.0
    """The share of its steps that it has taken, which the method sets before each."""

    @abstractmethod
    def groups(self) -> list[Group]:
        """Pairs of some weights that it trains, and their rate as a multiple of `optim.lr`."""

    @abstractmethod
    def default_steps(self, rows: int) -> int:
        """How long to train on this many rows, unless the user states the run's length."""

    @abstractmethod
    def loss(self, batch: Batch) -> Tensor:
        """One step's loss. `batch.index` is each row's place among those that `prepare` saw."""

    def prepare(self, rows: Batch) -> None:  # noqa: B027
        """Look at the training rows, before any stage has begun."""

    def begin(self, steps: int) -> int:
        """Get ready for at most so many steps, and return how many to take. An E step goes here."""
        return steps

    def is_needed(self) -> bool:
        """Asked after `begin`, where the method chooses its own length."""
        return True

    def goes_on(self, taken: int) -> bool:
        return True

    def end(self) -> None:  # noqa: B027
        """Called once the weights are final."""

    def conclude(self) -> None:  # noqa: B027
        """Called when training is over, however far it got."""

    def held_out_loss(self, rows: Batch) -> Tensor | float | None:
        """Its term of `val_loss`, on rows as they were observed. It may use only the weights."""
        return None

    def state_dict(self) -> dict[str, Any]:
        """What a checkpoint in the middle of the stage needs, besides the weights."""
        return {}

    def load_state_dict(self, state: dict[str, Any]) -> None:  # noqa: B027
        """Called in place of `begin` when a run resumes."""
