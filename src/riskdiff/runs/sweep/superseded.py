"""Results that a changed config replaces are moved out of sight, and back when asked for again."""

import logging
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from riskdiff.errors import InputError
from riskdiff.evaluation.record import RECORD, read_record
from riskdiff.runs.sweep.job import RESULTS, Job, read_config, run_name

log = logging.getLogger(__name__)

ARCHIVE = ".superseded"
# The record goes last, so that a move that is cut short leaves a folder that is still riskdiff's.
RUN_FILES = (
    *RESULTS,
    "samples.csv",
    "samples.npz",
    "best.ckpt",
    "config.yaml",
    "csv",
    "figures",
    "last.ckpt",
    "loss.csv",
    "prd.csv",
    "projection.csv",
    "tensorboard",
    "validation.csv",
    RECORD,
)
# Runs that differ in these, or in a key that their sweep varied, are compared and not replaced.
COMPARED = (
    "data",
    "method",
    "sde",
    "backbone",
    "noise",
    "corruption",
    "sampler",
    "optimizer",
    "callbacks",
    "seed",
)


def clear_run_folder(job: Job) -> None:
    """Make room for `job` in a folder that the user named, which may hold anything."""
    folder, record = job.folder, read_record(job.folder)
    if record.get("hash") == job.hash:
        return
    if record:
        kept = folder / ARCHIVE / run_name(record["choices"], record["seed"], record["hash"])
        _move_run(folder, kept)
        log.info("The folder held a run with other settings or inputs. It is now in %s.", kept)
    elif taken := [name for name in RUN_FILES if (folder / name).exists()]:
        raise InputError(
            f"{folder} is not a run folder, and its {taken[0]} would be overwritten. "
            "Choose another with hydra.run.dir=FOLDER."
        )
    if (earlier := folder / ARCHIVE / job.name).exists():
        _move_run(earlier, folder)
        earlier.rmdir()


def clear_sweep_folder(folder: Path, jobs: Sequence[Job]) -> None:
    """Leave one run for each point of the comparison: the one that `jobs` asks for."""
    archive, wanted = folder / ARCHIVE, {job.name for job in jobs}
    others = [path.parent for path in folder.glob(f"*/{RECORD}") if path.parent.name not in wanted]
    replaced = [run for run in others if _is_replaced(run, jobs)]
    for run in replaced:
        archive.mkdir(exist_ok=True)
        shutil.rmtree(archive / run.name, ignore_errors=True)
        run.rename(archive / run.name)
    if replaced:
        log.info("Moved %d runs with other settings or inputs to %s.", len(replaced), archive)
    for job in jobs:
        if (archive / job.name).exists() and not job.folder.exists():
            (archive / job.name).rename(job.folder)


def _move_run(source: Path, target: Path) -> None:
    target.mkdir(parents=True, exist_ok=True)
    for name in RUN_FILES:
        if (source / name).exists():
            (source / name).replace(target / name)


def _is_replaced(run: Path, jobs: Sequence[Job]) -> bool:
    record = read_record(run)
    choices = record["choices"]
    named_by_a_sweep = run.name == run_name(choices, record["seed"], record["hash"])
    if not (named_by_a_sweep and (run / "config.yaml").exists()):
        return False
    config = read_config(run)
    point = {
        key: _value(key, choices, config) for key in (*COMPARED, *record["swept"], *jobs[0].swept)
    }
    return any(
        all(_value(key, job.choices, job.config) == value for key, value in point.items())
        for job in jobs
    )


def _value(key: str, choices: dict[str, str | None], config: Any) -> object:
    if key in choices:
        return choices[key]
    for part in key.split("."):
        config = config.get(part) if isinstance(config, dict) else None
    return config
