"""Trains, saves and scores one job in this process."""

import logging
import math
import shutil
import sys
import time
import traceback
import uuid
import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from filelock import FileLock, Timeout
from lightning.pytorch.loggers import Logger

from riskdiff import store
from riskdiff.devices import trainer_device
from riskdiff.errors import InputError, NotApplicableError, RiskdiffError
from riskdiff.evaluation.catalogue import METRICS
from riskdiff.evaluation.metrics.restoration import restoration
from riskdiff.evaluation.metrics.two_sample import directions
from riskdiff.evaluation.record import read_record
from riskdiff.evaluation.scoring import evaluate
from riskdiff.files import read_json
from riskdiff.imports import add_code_dirs
from riskdiff.methods import Method
from riskdiff.runs.config import Pieces, build, train
from riskdiff.runs.config.assembly import make_metrics
from riskdiff.runs.sweep.job import Job, write_json
from riskdiff.runs.sweep.sharing import is_trained, trained_runs
from riskdiff.runs.sweep.superseded import ARCHIVE, clear_run_folder
from riskdiff.runs.sweep.twins import is_twin
from riskdiff.runs.sweep.usage import essence, idle_overrides
from riskdiff.runs.training.callbacks import STEPS
from riskdiff.runs.training.cost import count_parameters, cpu_seconds
from riskdiff.runs.training.launchers import is_first_rank
from riskdiff.runs.training.losses import read_losses
from riskdiff.runs.training.procedure import tune
from riskdiff.runs.training.tracking import lightning_logger, wandb_run
from riskdiff.seeds import seeded

log = logging.getLogger(__name__)

TRAINING_FILES = ("best.ckpt", "last.ckpt", "loss.csv", "validation.csv")
RANK_PATIENCE = 1800
"""The seconds for which a rank waits for the first to open the run's folder."""


def run(job: Job, in_sweep: bool = False) -> None:
    """Do what is missing of `job`. A mistake in its options leaves its folder untouched."""
    add_code_dirs(job.code_dirs)
    pieces = build(job.cfg, begun=job.folder if job.record() else None)
    metrics = make_metrics(job.cfg)
    if not (job.again or is_first_rank(job.config["trainer"])):
        _train_beside_the_first_rank(job, pieces)
        return
    with _locked(job):
        clear_run_folder(job)
        wandb_id = job.record().get("wandb")
        if "wandb" in job.loggers and not wandb_id:
            wandb_id = uuid.uuid4().hex[:12]
        if job.has_results() and not job.again:
            if unlogged := job.unlogged():
                with _tracked(job, pieces, unlogged, wandb_id):
                    log.info("Logging the finished run to %s.", " and ".join(unlogged))
                logged = [*job.record().get("logged", ()), *unlogged]
                job.write("done", wandb=wandb_id, logged=logged)
            return
        donor = _donor(job)
        job.write("running", wandb=wandb_id, private=pieces.data.private, note="", digests={})
        # A sweep sets one option for all its methods, and so warns only of those that it varies.
        idle = [] if in_sweep else _warn_of_idle_overrides(job, pieces)
        try:
            taken = _take(job, pieces, donor) if donor else None
            with _tracked(job, pieces, job.loggers, wandb_id) as loggers:
                saved, facts = taken or _train(job, pieces, loggers)
                kept = _score(job, pieces, saved, facts, metrics, in_sweep and not job.again)
        except Exception as error:
            _record_failure(job, error)
            raise
        if kept:
            job.write("done", logged=job.loggers, directions=directions(metrics, job.metrics()))
        if not (in_sweep or taken):
            _warn_of_idle_overrides(job, pieces, known=idle)


def run_in_sweep(job: Job) -> None:
    """Like `run`, but the outcome goes to the job's record and its log to standard error."""
    logging.getLogger("riskdiff").setLevel(logging.INFO)
    logging.basicConfig(format="%(message)s")
    try:
        run(job, in_sweep=True)
    except Exception as error:
        print(
            error if isinstance(error, RiskdiffError) else traceback.format_exc(), file=sys.stderr
        )
        _record_failure(job, error)


def _warn_of_idle_overrides(job: Job, pieces: Pieces, known: Sequence[str] = ()) -> list[str]:
    if idle := [key for key in idle_overrides(job, pieces) if key not in known]:
        subject = f"method={job.choices['method']} on these rows"
        warnings.warn(f"{' and '.join(idle)} cannot have an effect on {subject}.", stacklevel=1)
    return idle


def _donor(job: Job) -> Path | None:
    if is_trained(job.folder, job.record()):
        return job.folder
    return job.donor or trained_runs([job.folder / ARCHIVE], job.code_dirs).get(
        job.identity.training
    )


def _train(job: Job, pieces: Pieces, loggers: list[Logger]) -> tuple[store.Saved, dict[str, float]]:
    data, method, sampler = pieces
    resumes = (job.folder / "last.ckpt").exists()
    start, cpu_start = time.perf_counter(), cpu_seconds()
    train(job.cfg, pieces, job.folder, loggers)
    method.facts["train_seconds"] = round(time.perf_counter() - start, 2)
    if not resumes:  # or it would pass for cheaper than it was
        method.facts["cpu_seconds"] = round(cpu_seconds() - cpu_start, 2)
    saved = store.Saved.trained(job.cfg, method, sampler, data.splits.codec)
    method.facts["parameters"] = count_parameters(saved.model)
    _keep(job, saved, method.facts)
    return saved, method.facts


def _take(job: Job, pieces: Pieces, donor: Path) -> tuple[store.Saved, dict[str, float]]:
    """Load a trained model, and choose its sampling options anew for this job's sampler."""
    data, method, sampler = pieces
    saved, facts = store.load(donor / "model", trust=True), read_record(donor).get("trained")
    saved.model.to(trainer_device(job.config["trainer"]["accelerator"]))
    if facts is None:
        facts = _facts_of_format_1(donor)
    elif saved.codec.state() == data.splits.codec.state():
        if isinstance(saved.model, Method):
            method = saved.model
        else:
            method.hold(saved.model)
        tune(method, data, sampler, job.cfg.seed)
        facts |= method.facts
    if donor != job.folder:
        log.info("Taking the model that %s trained.", donor.name)
        for name in TRAINING_FILES:
            if (donor / name).exists():
                shutil.copy2(donor / name, job.folder / name)
        saved = replace(saved, config=saved.config | {"sampler": job.config["sampler"]})
        _keep(job, saved, facts)
    return saved, facts


def _facts_of_format_1(folder: Path) -> dict[str, float]:
    path = folder / "metrics.json"
    found = read_json(path) if path.exists() else {}
    scores = {
        *METRICS,
        *(name.removeprefix("floor_") for name in found if name.startswith("floor_")),
    }
    facts = {name: y for name, y in found.items() if name.removeprefix("floor_") not in scores}
    return {STEPS: max(read_losses(folder), default=0)} | facts


def _keep(job: Job, saved: store.Saved, facts: dict[str, float]) -> None:
    store.save(job.folder / "model", saved)
    job.write("running", trained=_finite(facts))


def _score(
    job: Job,
    pieces: Pieces,
    saved: store.Saved,
    facts: dict[str, float],
    metrics: dict[str, Any],
    once: bool,
) -> bool:
    """Earlier results stay until all of the new ones exist. With `once`, a twin's are not kept."""
    with TemporaryDirectory(dir=job.folder, prefix=".scoring-") as scratch:
        new, cfg = Path(scratch), job.cfg
        options = {"samples": cfg.samples, "seed": cfg.seed, "codec": saved.codec, "own": metrics}
        scores = evaluate(saved.model, pieces.data, pieces.sampler, new, **options)
        with seeded(cfg.seed, "restoration"):
            scores |= restoration(
                saved.model, saved.codec, pieces.data, pieces.sampler, cfg.samples
            )
        # A callback may have taken `val_score` from fewer samples.
        write_json(new / "metrics.json", _finite(scores | facts | scores))
        if (
            once
            and not (job.folder / "metrics.json").exists()
            and is_twin(job, new, essence(job, pieces))
        ):
            return False
        shutil.rmtree(job.folder / "figures", ignore_errors=True)
        for path in new.iterdir():
            path.replace(job.folder / path.name)
    return True


def _finite(numbers: dict[str, float]) -> dict[str, float]:
    kept = {name: value for name, value in numbers.items() if math.isfinite(value)}
    return {name: value if isinstance(value, int) else float(value) for name, value in kept.items()}


def _train_beside_the_first_rank(job: Job, pieces: Pieces) -> None:
    """The first rank may have to move another run out of the folder, and its checkpoint with it."""
    deadline = time.monotonic() + RANK_PATIENCE
    while not job.record():
        if time.monotonic() > deadline:
            raise InputError(f"This node sees no run in {job.folder}. It must be on a shared disk.")
        time.sleep(0.2)
    if not _donor(job):
        train(job.cfg, pieces, job.folder)


@contextmanager
def _tracked(
    job: Job, pieces: Pieces, names: Sequence[str], wandb_id: str | None
) -> Iterator[list[Logger]]:
    config = job.config | {f"{group}_name": name for group, name in job.choices.items()}
    with ExitStack() as stack:
        loggers: list[Logger] = []
        for name in names:
            if name == "wandb":
                options = {"name": job.name} | job.config["logger"][name]
                private = pieces.data.private
                if not options["group"] and (job.swept or not private):
                    options["group"] = job.folder.parent.name
                tracked = wandb_run(
                    job.folder, config=config, private=private, id=wandb_id, **options
                )
            else:
                tracked = lightning_logger(job.folder, job.cfg.logger[name], config)
            loggers += stack.enter_context(tracked)
        yield loggers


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
