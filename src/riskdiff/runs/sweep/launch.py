"""Runs what is missing of a sweep."""

import logging
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import replace

from riskdiff.runs.sweep.cluster import largest_array, launch_through_hydra
from riskdiff.runs.sweep.job import Job
from riskdiff.runs.sweep.local import launch_locally
from riskdiff.runs.sweep.plan import Sweep
from riskdiff.runs.sweep.sharing import is_trained, trained_runs
from riskdiff.runs.sweep.superseded import ARCHIVE, clear_sweep_folder
from riskdiff.runs.sweep.twins import set_twins_aside

log = logging.getLogger(__name__)


def launch(sweep: Sweep) -> None:
    """Return when every job has ended. Each job's record says how."""
    sweep.folder.mkdir(parents=True, exist_ok=True)
    clear_sweep_folder(sweep.folder, sweep.jobs)
    missing = [job for job in sweep.jobs if not job.finished()]
    missing = set_twins_aside(sweep, missing)
    log.info("%s: %d of %d jobs to run.", sweep.folder, len(missing), len(sweep.jobs))
    if missing:
        announce(_training_each_once(sweep, missing), len(missing))


def announce(ended: Iterator[Job], total: int) -> None:
    for count, job in enumerate(ended, start=1):
        log.info("[%d/%d] %s: %s", count, total, job.label, job.outcome())
        if note := job.record().get("note"):
            warnings.warn(f"{note}.", stacklevel=1)


def start(sweep: Sweep, jobs: Sequence[Job]) -> Iterator[Job]:
    """Yield each job as it ends, however it ends."""
    launcher = sweep.settings.hydra.launcher
    limits = (
        len(jobs),
        sweep.settings.hydra.sweeper.get("max_batch_size"),
        largest_array(launcher),
    )
    size = min((limit for limit in limits if limit), default=1)
    for batch in (jobs[i : i + size] for i in range(0, len(jobs), size)):
        if sweep.is_local:
            yield from launch_locally(sweep, batch, launcher.n_jobs)
        else:
            yield from launch_through_hydra(sweep, batch)


def _training_each_once(sweep: Sweep, missing: Sequence[Job]) -> Iterator[Job]:
    """First the jobs that train or have a donor already, and then those that waited for one."""
    donors = trained_runs([sweep.folder / ARCHIVE, sweep.folder], sweep.composer.code_dirs)
    trains: dict[str, Job] = {}
    first, waiting = [], []
    # A job that has begun to train goes on from its checkpoint.
    for job in sorted(missing, key=lambda job: not (job.folder / "last.ckpt").exists()):
        training = job.identity.training
        if training in donors or trains.setdefault(training, job) is job:
            first.append(replace(job, donor=donors.get(training)))
        else:
            waiting.append((job, trains[training]))
    yield from start(sweep, first)
    second = []
    for job, donor in waiting:
        if is_trained(donor.folder, record := donor.record()):
            second.append(replace(job, donor=donor.folder))
        elif record.get("status") in ("failed", "not_applicable"):
            job.write(record["status"], record["message"], private=record.get("private"))
            yield job
    yield from start(sweep, second)
