"""Runs what is missing of a sweep."""

import logging
from collections.abc import Iterator

from riskdiff.runs.config.mistakes import check_count
from riskdiff.runs.sweep.cluster import launch_through_hydra
from riskdiff.runs.sweep.job import Job
from riskdiff.runs.sweep.local import launch_locally
from riskdiff.runs.sweep.plan import Sweep
from riskdiff.runs.sweep.superseded import clear_sweep_folder

log = logging.getLogger(__name__)


def launch(sweep: Sweep) -> None:
    """Return when every job has ended. Each job's record says how."""
    launcher = sweep.settings.hydra.launcher
    is_local = "_target_" not in launcher
    if is_local and launcher.n_jobs is not None:
        check_count("hydra.launcher.n_jobs", launcher.n_jobs, least=1)
    sweep.folder.mkdir(parents=True, exist_ok=True)
    clear_sweep_folder(sweep.folder, sweep.jobs)
    missing = [job for job in sweep.jobs if not job.finished()]
    log.info("%s: %d of %d jobs to run.", sweep.folder, len(missing), len(sweep.jobs))
    if not missing:
        return
    ended: Iterator[Job] = (
        launch_locally(sweep, missing, launcher.n_jobs)
        if is_local
        else launch_through_hydra(sweep, missing)
    )
    for count, job in enumerate(ended, start=1):
        log.info("[%d/%d] %s: %s", count, len(missing), job.label, outcome(job))


def outcome(job: Job) -> str:
    return job.record().get("status", "not started").replace("_", " ")
