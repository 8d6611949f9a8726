"""Callbacks that do nearly nothing on most steps, since a step takes only milliseconds."""

import sys
from pathlib import Path
from typing import Any

from lightning import Callback, LightningModule, Trainer
from lightning.pytorch.callbacks import Checkpoint
from rich.console import Console
from rich.progress import (
    BarColumn,
    MofNCompleteColumn,
    Progress,
    TextColumn,
    TimeRemainingColumn,
)

from riskdiff.files import atomic
from riskdiff.runs.training.losses import LOSS


class SaveCheckpoint(Checkpoint):
    """Keeps one checkpoint, which a kill at any moment leaves whole.

    Lightning calls a `Checkpoint` after the other callbacks, so the EMA has taken the step too.
    """

    def __init__(self, path: Path) -> None:
        self.path = path

    def on_train_batch_end(self, trainer: Trainer, *_: Any) -> None:
        every = min(max(trainer.max_steps // 20, 100), 5000)
        # No logged mean may span a restart.
        every += -every % trainer.log_every_n_steps  # type: ignore[attr-defined]
        if trainer.global_step % every == 0:
            self._save(trainer)

    def on_train_end(self, trainer: Trainer, _: LightningModule) -> None:
        self._save(trainer)

    def _save(self, trainer: Trainer) -> None:
        if not all(weight.isfinite().all() for weight in trainer.lightning_module.parameters()):
            return  # the last sound checkpoint stays
        if trainer.is_global_zero:
            with atomic(self.path) as temporary:
                trainer.save_checkpoint(temporary, weights_only=False)
        else:
            trainer.save_checkpoint(self.path, weights_only=False)  # joins in, but writes nothing


class LogLastStep(Callback):
    """Lightning logs between its intervals only when told to stop, and a run may end there."""

    def on_train_batch_end(self, trainer: Trainer, *_: Any) -> None:
        if trainer.global_step == trainer.max_steps:
            trainer.should_stop = True


class ProgressBar(Callback):
    """A bar on a terminal's standard error; anywhere else, a line for each tenth of the run."""

    bar: Progress | None = None

    def on_train_start(self, trainer: Trainer, _: LightningModule) -> None:
        console = Console(stderr=True)
        if trainer.is_global_zero and (console.is_terminal or console.is_jupyter):
            self.bar = Progress(
                TextColumn("Training"),
                BarColumn(),
                MofNCompleteColumn(),
                TimeRemainingColumn(elapsed_when_finished=True),
                TextColumn("{task.description}"),
                console=console,
                refresh_per_second=4,
            )
            self.task = self.bar.add_task(
                "", total=trainer.max_steps, completed=trainer.global_step
            )
            self.bar.start()

    def on_train_batch_end(self, trainer: Trainer, *_: Any) -> None:
        step, steps = trainer.global_step, trainer.max_steps
        if step % max(steps // (200 if self.bar else 10), 1) and step != steps:
            return
        loss = trainer.logged_metrics.get(LOSS)
        text = "" if loss is None else f"loss {float(loss):.4g}"
        if self.bar:
            self.bar.update(self.task, completed=step, description=text)
        elif trainer.is_global_zero:
            print(f"Step {step} of {steps}  {text}".strip(), file=sys.stderr, flush=True)

    def on_train_end(self, *_: Any) -> None:
        if self.bar:
            self.bar.stop()
            self.bar = None

    def on_exception(self, *_: Any) -> None:
        self.on_train_end()
