"""The Lightning Trainer of a run."""

import logging
import multiprocessing
import os
import threading
import warnings
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from lightning import Callback, Trainer
from lightning.pytorch.loggers import Logger
from lightning.pytorch.plugins.environments import LightningEnvironment
from lightning.pytorch.strategies import DDPStrategy
from lightning.pytorch.utilities.exceptions import MisconfigurationException

from riskdiff.errors import InputError
from riskdiff.runs.training.callbacks import LogLastStep, ProgressBar, SaveCheckpoint
from riskdiff.runs.training.losses import LossLogger

CHECKPOINT = "last.ckpt"
_LOGS = [logging.getLogger(name) for name in ("lightning.pytorch", "lightning.fabric")]


def make_trainer(
    *,
    folder: Path | None = None,
    loggers: Sequence[Logger] = (),
    enable_progress_bar: bool = True,
    devices: int = 1,
    strategy: Any = "auto",
    callbacks: Sequence[Callback] = (),
    **options: Any,
) -> Trainer:
    """Return a Trainer that writes a checkpoint and loss.csv into `folder`, or else nothing."""
    callbacks = list(callbacks)
    if enable_progress_bar:
        callbacks.append(ProgressBar())
    if folder:
        callbacks += [SaveCheckpoint(folder / CHECKPOINT), LogLastStep()]
        loggers = [LossLogger(folder), *loggers]
    if strategy in ("ddp", "ddp_spawn") or (strategy == "auto" and devices > 1):
        strategy = SpawnedDDP()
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
def tamed_lightning() -> Iterator[None]:
    """Run a block without Lightning's banners, and let an interruption be seen as one."""
    levels = [log.level for log in _LOGS]
    try:
        with warnings.catch_warnings():
            _hush()
            yield
    except SystemExit:
        # Lightning answers Ctrl-C and SIGTERM by exiting in silence, the latter with status 0.
        raise KeyboardInterrupt from None
    finally:
        for log, level in zip(_LOGS, levels, strict=True):
            log.setLevel(level)


def exit_with_parent() -> None:
    """End this process when the one that started it dies, or it would compete with a rerun."""

    def watch() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


class SpawnedDDP(DDPStrategy):
    """Plain DDP runs the whole command again in each worker, and with it a whole sweep."""

    def __init__(self) -> None:
        super().__init__(start_method="spawn")

    def setup_environment(self) -> None:
        exit_with_parent()
        _hush()
        super().setup_environment()


def _hush() -> None:
    for log in _LOGS:
        log.setLevel(logging.WARNING)
    warnings.filterwarnings("ignore", ".*LeafSpec.*")
