"""Takes a method through its stages, within one run of a Trainer."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from typing import Any

import torch
from lightning import Trainer

from riskdiff.methods.ema import EMA, AfterSteps
from riskdiff.methods.stage import Stage
from riskdiff.seeds import seeded


@dataclass
class Position:
    stage: int = -1
    start: int = 0
    steps: int = 0
    """The step at which the stage began, and its length."""
    taken: dict[str, int] = field(default_factory=dict)
    """The steps of the stages that have ended."""


def share(wanted: Sequence[int]) -> float:
    """The first stage's part of a run that is too short for all. Short stages lose the least."""
    return math.sqrt(wanted[0]) / sum(map(math.sqrt, wanted))


def allot(wanted: Sequence[int], left: float, stretches: bool) -> int:
    """Return the first stage's steps, of so many that are left for them all."""
    if math.isinf(left):
        return wanted[0]
    available = max(1, round(share(wanted) * left), int(left) - sum(wanted[1:]))
    return available if stretches else min(available, wanted[0])


class Schedule(AfterSteps):
    """A callback, so that a subclass of the method is free to override any of its hooks."""

    def __init__(self, method: Any, ema: EMA) -> None:
        self.method, self.ema = method, ema
        self.at = Position()
        self._restored: dict[str, Any] | None = None

    @property
    def stage(self) -> Stage:
        """Outside training, it is the last one that stretches."""
        stages: list[Stage] = self.method.stages
        if 0 <= self.at.stage < len(stages):
            return stages[self.at.stage]
        return max(reversed(stages), key=lambda stage: stage.stretches)

    @property
    def is_done(self) -> bool:
        return self.at.stage >= len(self.method.stages)

    def setup(self, trainer: Trainer, _: Any, stage: str) -> None:
        if stage == "fit":
            self.method.schedule = self

    def on_train_start(self, trainer: Trainer, _: Any) -> None:
        if self._restored is not None and not self.is_done:
            with self._between_steps("resume"):
                self.stage.load_state_dict(self._restored)
            if self.stage.stretches and not self.method.chooses_length:
                self.at.steps = self._allotted(self.at.start)  # The run may have been lengthened.
        self._restored = None
        self._advance(trainer)

    def on_train_batch_end(self, trainer: Trainer, *_: Any) -> None:
        taken, stage = trainer.global_step - self.at.start, self.stage
        if trainer.fit_loop._should_accumulate() or self.is_done:
            return
        if stage.every and taken % stage.every == 0:
            with self.ema.applied(), self._between_steps(taken):
                if not trainer.strategy.broadcast(stage.goes_on(taken)):
                    self.at.steps = taken
        self._advance(trainer)

    def on_train_end(self, trainer: Trainer, _: Any) -> None:
        with self.ema.applied(), torch.no_grad(), seeded(self.method.seed, "conclude"):
            for stage in self.method.stages:
                stage.conclude()

    def on_fit_end(self, trainer: Trainer, _: Any) -> None:
        taken = dict.fromkeys((stage.name for stage in self.method.stages), 0) | self.at.taken
        if self.at.stage >= 0 and not self.is_done:
            taken[self.stage.name] = trainer.global_step - self.at.start
        for name, steps in taken.items():
            self.method.facts[f"{name}_steps"] = steps
            # Unlike the facts, these come back from a spawned worker.
            trainer.callback_metrics[f"{name}_steps"] = torch.tensor(steps)

    def state_dict(self) -> dict[str, Any]:
        is_under_way = self.at.stage >= 0 and not self.is_done
        return asdict(self.at) | {"state": self.stage.state_dict() if is_under_way else None}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.at = Position(**{k: v for k, v in state_dict.items() if k != "state"})
        self._restored = state_dict["state"]

    def _advance(self, trainer: Trainer) -> None:
        """While the stage has had its steps, end it and begin the next."""
        now, at = trainer.global_step, self.at
        while not self.is_done and at.start + at.steps <= now < self.method.total_steps:
            self.ema.settle()
            if at.stage >= 0:
                self._end(trainer)
            at.stage, at.start, at.steps = at.stage + 1, now, 0
            if not self.is_done:
                at.steps = trainer.strategy.broadcast(self._begin(now))
            self.ema.restart(now)
            if now and not self.is_done:  # The moments of another loss would give wild steps.
                trainer.optimizers[0].state.clear()
        if self.is_done:
            trainer.should_stop = True

    def _begin(self, now: int) -> int:
        stage, method = self.stage, self.method
        with self._between_steps("begin"):
            steps = stage.begin(self._allotted(now))
            if method.chooses_length and not stage.is_needed():
                return 0
        return int(method.afford(steps, share(self._wanted())))

    def _end(self, trainer: Trainer) -> None:
        with self._between_steps("end"):
            if trainer.world_size > 1:  # Each rank drew for other rows. All go on from the first's.
                self.stage.load_state_dict(trainer.strategy.broadcast(self.stage.state_dict()))
            self.stage.end()
        self.at.taken[self.stage.name] = trainer.global_step - self.at.start

    def _allotted(self, start: int) -> int:
        stretches = self.stage.stretches and not self.method.chooses_length
        return allot(self._wanted(), self.method.total_steps - start, stretches)

    def _wanted(self) -> list[int]:
        return list(self.method.stage_steps(self.method.training_rows)[self.at.stage :])

    @contextmanager
    def _between_steps(self, event: str | int) -> Iterator[None]:
        """Every rank draws the same numbers here, and a resumed run those of an unbroken one."""
        with torch.no_grad(), seeded(self.method.seed, self.stage.name, event):
            yield
