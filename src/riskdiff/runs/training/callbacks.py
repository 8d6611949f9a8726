"""Callbacks that do nearly nothing on most steps, since a step takes only milliseconds."""

from pathlib import Path
from typing import Any

import torch
from lightning import LightningModule, Trainer
from lightning.pytorch.callbacks import Checkpoint, ModelCheckpoint

from riskdiff.files import atomic
from riskdiff.methods.ema import AfterSteps
from riskdiff.methods.method import VAL_LOSS
from riskdiff.progress import Progress
from riskdiff.runs.training.losses import LOSS

STEPS = "steps"


def twentieth(steps: float) -> int:
    """The steps between two validations, and between two checkpoints."""
    return int(min(max(steps / 20, 100), 5000))


def stepped(trainer: Trainer) -> bool:
    """Whether the batch that just ended made a step, and did not only accumulate gradients."""
    return not trainer.fit_loop._should_accumulate()


class SaveCheckpoint(AfterSteps, Checkpoint):
    """Keeps one checkpoint, which a kill at any moment leaves whole.

    Lightning calls a `Checkpoint` after the other callbacks, so the EMA has taken the step too.
    """

    def __init__(self, path: Path) -> None:
        self.path = path

    def on_train_start(self, trainer: Trainer, _: LightningModule) -> None:
        self.every = twentieth(trainer.estimated_stepping_batches)
        # No logged mean may span a restart.
        self.every += -self.every % trainer.log_every_n_steps  # type: ignore[attr-defined]

    def on_train_batch_end(self, trainer: Trainer, *_: Any) -> None:
        if trainer.global_step % self.every == 0 and stepped(trainer):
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


class BestCheckpoint(ModelCheckpoint):
    """Keeps best.ckpt in the run's folder. The run's model is the one in it."""

    def __init__(self, monitor: str = VAL_LOSS, mode: str = "min") -> None:
        super().__init__(filename="best", monitor=monitor, mode=mode, enable_version_counter=False)

    def setup(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        self.dirpath = trainer.default_root_dir
        super().setup(trainer, pl_module, stage)

    def restore(self, trainer: Trainer, module: Any) -> None:
        if (path := Path(trainer.default_root_dir, "best.ckpt")).exists():
            best = torch.load(path, map_location="cpu")
            module.load_state_dict(best["state_dict"])
            module.facts["best_step"] = best["global_step"]


class CountSteps(AfterSteps):
    def on_train_batch_end(self, trainer: Trainer, *_: Any) -> None:
        # Between its intervals, Lightning logs and validates only when it is told to stop.
        if trainer.global_step == trainer.estimated_stepping_batches:
            trainer.should_stop = True

    def on_fit_end(self, trainer: Trainer, _: LightningModule) -> None:
        # Unlike `global_step`, these come back from a spawned worker.
        trainer.callback_metrics[STEPS] = torch.tensor(trainer.global_step)


class ProgressBar(AfterSteps):
    """Shows the training as `riskdiff.progress` shows any phase, with the latest losses."""

    progress: Progress | None = None

    def on_train_start(self, trainer: Trainer, _: LightningModule) -> None:
        if trainer.is_global_zero:
            total, done = _total(trainer), trainer.global_step
            self.progress = Progress("Training", total, done=done, at_once=True).__enter__()

    def on_train_batch_end(self, trainer: Trainer, *_: Any) -> None:
        if self.progress:
            if self.progress.done % 20 == 0:
                self.progress.note = _losses(trainer)
                self.progress.total = _total(trainer)
            self.progress.advance(trainer.global_step - self.progress.done)

    def on_train_end(self, trainer: Trainer, _: LightningModule) -> None:
        self._close(trainer, None)

    def on_exception(self, trainer: Trainer, _: LightningModule, error: BaseException) -> None:
        self._close(trainer, type(error))

    def _close(self, trainer: Trainer, error: type[BaseException] | None) -> None:
        if self.progress:
            self.progress.note = _losses(trainer)
            self.progress.__exit__(error)
            self.progress = None


def _total(trainer: Trainer) -> float:
    """Under a budget of time, a stage's steps are planned only when it starts."""
    method = trainer.lightning_module
    is_open = getattr(method, "budget", None) and hasattr(method, "stage")
    return float("inf") if is_open else trainer.estimated_stepping_batches


def _losses(trainer: Trainer) -> str:
    logged, shown = trainer.logged_metrics, {LOSS: "loss", VAL_LOSS: VAL_LOSS}
    notes = [f"{shown[key]} {float(logged[key]):.4g}" for key in shown if key in logged]
    schedule = getattr(trainer.lightning_module, "schedule", None)
    if schedule and not schedule.is_done:
        notes.insert(0, f"{schedule.stage.name} stage")
    return ", ".join(notes)
