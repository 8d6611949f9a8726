"""The Lightning Trainer of a run."""

import logging
import multiprocessing
import os
import re
import threading
import warnings
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import Any

import torch
from lightning import Callback, Trainer
from lightning.pytorch.accelerators import MPSAccelerator
from lightning.pytorch.callbacks import Checkpoint
from lightning.pytorch.loggers import Logger
from lightning.pytorch.plugins.environments import (
    LightningEnvironment,
    SLURMEnvironment,
    TorchElasticEnvironment,
)
from lightning.pytorch.profilers import PassThroughProfiler
from lightning.pytorch.strategies import DDPStrategy
from lightning.pytorch.utilities.exceptions import MisconfigurationException

from riskdiff.devices import native_precision, trainer_device
from riskdiff.errors import InputError
from riskdiff.runs.training.callbacks import CountSteps, ProgressBar, SaveCheckpoint, twentieth
from riskdiff.runs.training.launchers import launched_by
from riskdiff.runs.training.losses import LossLogger
from riskdiff.runs.training.sample_metrics import SampleMetrics

CHECKPOINT = "last.ckpt"
_ENVIRONMENTS: dict[str | None, Any] = {
    None: LightningEnvironment,  # the run starts its own workers, also inside a SLURM allocation
    "torchrun": TorchElasticEnvironment,
    "srun": partial(SLURMEnvironment, auto_requeue=False),
}
_EXPECTED = (
    "LeafSpec",
    "GPU available but not used",
    "`srun` command is available",
    "exists and is not empty",
    "resuming from a checkpoint",
    "in eval mode at the start",
)
"""Warnings of Lightning's about what a run does on purpose."""
_LOGS = [logging.getLogger(name) for name in ("lightning.pytorch", "lightning.fabric")]


def make_trainer(
    *,
    folder: Path | None = None,
    checkpoint: Path | None = None,
    loggers: Sequence[Logger] = (),
    enable_progress_bar: bool = True,
    devices: int = 1,
    strategy: Any = "auto",
    callbacks: Sequence[Callback] = (),
    validate: bool = False,
    **options: Any,
) -> Trainer:
    """Return a Trainer that writes the curves into `folder`, and keeps a `checkpoint`."""
    callbacks = [*callbacks, CountSteps()]
    if enable_progress_bar:
        callbacks.append(ProgressBar())
    if checkpoint := checkpoint or (folder and folder / CHECKPOINT):
        callbacks.append(SaveCheckpoint(checkpoint))
    if folder:
        loggers = [LossLogger(folder), *loggers]
    launcher = launched_by(options | {"devices": devices})
    if strategy in ("ddp", "ddp_spawn") or (strategy == "auto" and (devices > 1 or launcher)):
        strategy = "ddp" if launcher else SpawnedDDP()
    defaults: dict[str, Any] = {
        "strategy": strategy,
        "logger": list(loggers) or False,
        "default_root_dir": folder,
        "max_epochs": -1,
        "check_val_every_n_epoch": None,
        "limit_val_batches": None if validate else 0,
        "num_sanity_val_steps": 0,
        "enable_checkpointing": any(isinstance(each, Checkpoint) for each in callbacks),
        "enable_model_summary": False,
        "enable_progress_bar": False,
        "profiler": NoProfiler(),
    }
    if not options.get("check_val_every_n_epoch"):
        steps = twentieth(options.get("max_steps", -1))
        for every in (each.every for each in callbacks if isinstance(each, SampleMetrics)):
            steps = next(n for n in range(min(steps, every), every + 1) if every % n == 0)
        defaults["val_check_interval"] = steps * options.get("accumulate_grad_batches", 1)
    options["accelerator"] = usable_accelerator(options.get("accelerator", "auto"))
    if "precision" in options:
        device = trainer_device(options["accelerator"])
        options["precision"] = native_precision(options["precision"], device)
    chosen: Any = devices
    if numbered := re.fullmatch("cuda:([0-9]+)", str(options["accelerator"])):
        options["accelerator"], chosen = "cuda", [int(numbered[1]) + i for i in range(devices)]
    try:
        defaults["plugins"] = [_ENVIRONMENTS[launcher]()]
        return Trainer(callbacks=callbacks, devices=chosen, **defaults | options)
    except (MisconfigurationException, RuntimeError, TypeError, ValueError) as error:
        raise InputError(f"The trainer options cannot be used: {error}") from error


def usable_accelerator(name: Any) -> Any:
    """Apple's MPS has no float64, in which mixtures and guides compute."""
    if not MPSAccelerator.is_available() or name not in ("auto", "gpu", "mps"):
        return name
    if name != "auto":
        raise InputError("Apple's GPU has no float64, which riskdiff needs. Train on the CPU.")
    return "cpu"


def leave_process_group(trainer: Trainer) -> bool:
    """Return whether this is the first rank, which goes on alone and must wait for no other."""
    if trainer.world_size > 1 and torch.distributed.is_initialized():
        trainer.strategy.barrier()
        torch.distributed.destroy_process_group()
    return trainer.is_global_zero


def find_checkpoint(folder: Path, name: str = CHECKPOINT) -> Path | None:
    path = folder / name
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


class NoProfiler(PassThroughProfiler):
    """Lightning's default times nothing either, but starts fifty generators a step to do so."""

    def profile(self, action_name: str) -> Any:
        return nullcontext()


class SpawnedDDP(DDPStrategy):
    """Plain DDP runs the whole command again in each worker, and with it a whole sweep."""

    def __init__(self) -> None:
        super().__init__(start_method="spawn")

    def __setstate__(self, state: dict[str, Any]) -> None:
        _hush()  # on reaching a worker, where Lightning warns before it calls any hook
        super().__setstate__(state)

    def setup_environment(self) -> None:
        exit_with_parent()
        super().setup_environment()


def _hush() -> None:
    for log in _LOGS:
        log.setLevel(logging.WARNING)
    for start in _EXPECTED:
        warnings.filterwarnings("ignore", f".*{start}")
