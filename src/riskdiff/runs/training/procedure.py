"""From an untrained method to one that is ready to sample."""

import logging
from collections.abc import Callable
from pathlib import Path

import torch
from lightning import Trainer

from riskdiff.data.datamodule import RiskData
from riskdiff.devices import current
from riskdiff.diffusion.samplers import Sampler
from riskdiff.errors import DivergedError, InputError
from riskdiff.evaluation.metrics.predictive import predictive_score
from riskdiff.methods import Method
from riskdiff.methods.method import VAL_LOSS
from riskdiff.methods.staged import Staged
from riskdiff.methods.trained import Trained
from riskdiff.runs.training.callbacks import STEPS, BestCheckpoint
from riskdiff.runs.training.sample_metrics import SampleMetrics
from riskdiff.runs.training.trainer import leave_process_group
from riskdiff.seeds import seeded

log = logging.getLogger(__name__)

TUNING_SAMPLES = 1024


def fit(
    method: Method,
    data: RiskData,
    sampler: Sampler,
    make_trainer: Callable[..., Trainer],
    *,
    steps: int | None,
    seed: int,
    checkpoint: Path | None = None,
) -> None:
    """Train for `steps`, going on from `checkpoint` if given, then choose any sampling options.

    With no `steps`, the method chooses them. Of the ranks that torchrun or srun started, only the
    first goes beyond training.
    """
    method.seed, method.chooses_length = seed, steps is None
    if steps is None:
        steps = method.default_steps(data.splits.train.rows)
    elif steps > 0:
        method.step_limit = steps
    trainer = make_trainer(max_steps=steps)
    if method.budget and (trainer.world_size > 1 or steps < 0):
        raise InputError("A budget of time needs one device, and steps in place of max_epochs.")
    device = trainer.strategy.root_device if trainer.world_size == 1 else torch.device("cpu")
    with current(device), seeded(seed, "fit"):
        data.feed(method)
        if method.default_steps(data.splits.train.rows):
            if method.chooses_length:  # It has now seen all the rows.
                trainer = make_trainer(
                    max_steps=(steps := method.default_steps(data.splits.train.rows))
                )
            if method.budget and isinstance(method, Trained) and not isinstance(method, Staged):
                trainer = make_trainer(
                    max_steps=(steps := _affordable(method.to(device), data, steps))
                )
            trainer.fit(method, datamodule=data, ckpt_path=checkpoint)
    if not leave_process_group(trainer):
        return
    if not all(weight.isfinite().all() for weight in method.parameters()):
        raise DivergedError(
            "The loss stopped being finite, so training stopped and no model was saved. "
            "Try a lower method.optim.lr."
        )
    counts = {name: int(n) for name, n in trainer.callback_metrics.items() if name.endswith(STEPS)}
    method.facts |= {STEPS: 0} | counts
    if 0 < (taken := method.facts[STEPS]) < steps and not (method.budget or method.chooses_length):
        log.info("Training stopped after %d of %d steps.", taken, steps)
    for callback in trainer.checkpoint_callbacks:
        if isinstance(callback, BestCheckpoint):
            callback.restore(trainer, method)
    method.to(trainer.strategy.root_device).eval()
    if not data.rejoin:
        method.facts |= validate(method, data)
    tune(method, data, sampler, seed)
    for callback in trainer.callbacks:  # type: ignore[attr-defined]
        if isinstance(callback, SampleMetrics):
            method.facts |= callback.measure(method, data)


def _affordable(method: Trained, data: RiskData, steps: int) -> int:
    batch = next(iter(data.train_dataloader())).to(method.device)
    steps = method.budget.afford(steps, lambda: method.loss(batch).backward(), share=0.95)
    method.zero_grad()
    return steps


def validate(method: Method, data: RiskData) -> dict[str, float]:
    """Return `val_loss`, if the data has validation rows and the method a loss on them."""
    rows = next(iter(data.val_dataloader()), None)
    loss = None if rows is None else method.held_out_loss(rows.to(method.device))
    return {} if loss is None else {VAL_LOSS: float(loss)}


def tune(method: Method, data: RiskData, sampler: Sampler, seed: int) -> None:
    def validation_error() -> float:
        # Every candidate gets the same noise, so that only the option differs.
        with seeded(seed, "tune"):
            generated = method.sample(sampler, TUNING_SAMPLES)
        return predictive_score(generated, data.splits.validation, data.splits.codec, method.noise)

    if data.splits.validation.rows:
        method.tune(validation_error)
