"""Trains, evaluates and saves one job in this process."""

import logging
import math
import sys
import time
import traceback
import uuid
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

from filelock import FileLock, Timeout
from lightning.pytorch.loggers import Logger

from riskdiff import store
from riskdiff.errors import NotApplicableError, RiskdiffError
from riskdiff.evaluation.scoring import evaluate
from riskdiff.imports import add_code_dirs
from riskdiff.runs.config import Pieces, build, train
from riskdiff.runs.sweep.job import Job, write_json
from riskdiff.runs.sweep.superseded import clear_run_folder
from riskdiff.runs.training.tracking import wandb_run

log = logging.getLogger(__name__)


def run(job: Job) -> None:
    """Do what is missing of `job`. A mistake in the data options leaves its folder untouched."""
    add_code_dirs(job.code_dirs)
    pieces = build(job.cfg, begun=job.folder if job.record() else None)
    with _locked(job):
        clear_run_folder(job)
        wandb_id = job.record().get("wandb")
        if job.cfg.logger.get("wandb") and not wandb_id:
            wandb_id = uuid.uuid4().hex[:12]
        if job.has_results():
            if not job.finished():
                with _tracked(job, pieces, wandb_id):
                    log.info("Logging the finished run to W&B.")
                job.write("done", wandb=wandb_id)
            return
        job.write("running", wandb=wandb_id, private=pieces.data.private)
        try:
            with _tracked(job, pieces, wandb_id) as loggers:
                _produce(job, pieces, loggers)
        except Exception as error:
            _record_failure(job, error)
            raise
        job.write("done")


def run_in_sweep(job: Job) -> None:
    """Like `run`, but the outcome goes to the job's record and its log to standard error."""
    logging.getLogger("riskdiff").setLevel(logging.INFO)
    logging.basicConfig(format="%(message)s")
    try:
        run(job)
    except Exception as error:
        _record_failure(job, error)
        print(
            error if isinstance(error, RiskdiffError) else traceback.format_exc(), file=sys.stderr
        )


def _produce(job: Job, pieces: Pieces, loggers: list[Logger]) -> None:
    cfg, (data, method, sampler) = job.cfg, pieces
    start = time.perf_counter()
    train(cfg, pieces, job.folder, loggers)
    seconds = time.perf_counter() - start
    metrics = evaluate(method, data, sampler, job.folder, samples=cfg.samples, seed=cfg.seed)
    store.save(job.folder / "model", store.Saved.trained(cfg, method, sampler, data.splits.codec))
    metrics |= method.facts | {"train_seconds": round(seconds, 2)}
    finite = {name: float(value) for name, value in metrics.items() if math.isfinite(value)}
    write_json(job.folder / "metrics.json", finite)


def _tracked(
    job: Job, pieces: Pieces, wandb_id: str | None
) -> AbstractContextManager[list[Logger]]:
    options = job.config["logger"].get("wandb")
    if not options:
        return nullcontext([])
    return wandb_run(
        job.folder,
        config=job.config | {f"{group}_name": name for group, name in job.choices.items()},
        private=pieces.data.private,
        id=wandb_id,
        **{"name": job.name} | options | {"group": options["group"] or job.folder.parent.name},
    )


def _record_failure(job: Job, error: Exception) -> None:
    if isinstance(error, NotApplicableError):
        job.write("not_applicable", str(error))
    elif isinstance(error, RiskdiffError):
        job.write("failed", str(error))
    else:
        job.write("failed", f"{type(error).__name__}: {error}")


@contextmanager
def _locked(job: Job) -> Iterator[None]:
    job.folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(job.folder / ".lock")
    try:
        lock.acquire(timeout=1)
    except Timeout:
        log.info("Waiting for another process that is working in %s.", job.folder)
        lock.acquire()
    try:
        yield
    finally:
        lock.release()
