"""The Lightning Trainer of a run."""

import logging
import warnings
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from lightning import Callback, Trainer
from lightning.pytorch.loggers import Logger
from lightning.pytorch.plugins.environments import LightningEnvironment
from lightning.pytorch.utilities.exceptions import MisconfigurationException

from riskdiff.errors import InputError
from riskdiff.training.callbacks import LogLastStep, ProgressBar, SaveCheckpoint
from riskdiff.training.losses import LossLogger

CHECKPOINT = "last.ckpt"


def make_trainer(
    *,
    folder: Path | None = None,
    loggers: Sequence[Logger] = (),
    enable_progress_bar: bool = True,
    devices: int = 1,
    strategy: Any = "auto",
    **options: Any,
) -> Trainer:
    """Return a Trainer that writes a checkpoint and loss.csv into `folder`, or else nothing."""
    callbacks: list[Callback] = []
    if enable_progress_bar:
        callbacks.append(ProgressBar())
    if folder:
        callbacks += [SaveCheckpoint(folder / CHECKPOINT), LogLastStep()]
        loggers = [LossLogger(folder), *loggers]
    if strategy == "ddp" or (strategy == "auto" and devices > 1):
        # Plain "ddp" runs the whole command again in each worker, and with it a whole sweep.
        strategy = "ddp_spawn"
    defaults = {
        "strategy": strategy,
        # A run starts its own workers, also inside a SLURM allocation.
        "plugins": [LightningEnvironment()],
        "logger": list(loggers) or False,
        "default_root_dir": folder,
        "max_epochs": -1,
        "enable_checkpointing": folder is not None,
        "enable_model_summary": False,
        "enable_progress_bar": False,
    }
    try:
        return Trainer(callbacks=callbacks, devices=devices, **defaults | options)
    except (MisconfigurationException, TypeError, ValueError) as error:
        raise InputError(f"The trainer options cannot be used: {error}") from error


def find_checkpoint(folder: Path) -> Path | None:
    path = folder / CHECKPOINT
    if not path.exists():
        return None
    if not zipfile.is_zipfile(path):
        raise InputError(f"{path} is damaged. Delete it to train this run from the start.")
    return path


@contextmanager
def quiet_lightning() -> Iterator[None]:
    """Hide Lightning's banners and tips, which no user of a finished config can act on."""
    logs = [logging.getLogger(name) for name in ("lightning.pytorch", "lightning.fabric")]
    levels = [log.level for log in logs]
    try:
        for log in logs:
            log.setLevel(logging.WARNING)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*LeafSpec.*")
            # Batches depend on the step alone, so resuming in the middle of the epoch is exact.
            warnings.filterwarnings("ignore", "You're resuming from a checkpoint that ended before")
            yield
    except SystemExit:
        # Lightning answers Ctrl-C and SIGTERM by exiting in silence, the latter with status 0.
        raise KeyboardInterrupt from None
    finally:
        for log, level in zip(logs, levels, strict=True):
            log.setLevel(level)
