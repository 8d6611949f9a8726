"""Hands jobs to one of Hydra's own launchers, such as submitit's for SLURM, or Ray's."""

import logging
import os
import pickle
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from hydra._internal.callbacks import Callbacks
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.core.plugins import Plugins
from hydra.types import HydraContext
from omegaconf import DictConfig, open_dict

from riskdiff.errors import InputError, RiskdiffError
from riskdiff.runs.config.mistakes import explained
from riskdiff.runs.sweep.job import Job
from riskdiff.runs.sweep.local import run_apart
from riskdiff.runs.sweep.plan import Sweep


def largest_array(launcher: DictConfig) -> int | None:
    """Ask SLURM how many jobs one array may have."""
    if not str(launcher.get("_target_")).endswith(".SlurmLauncher"):
        return None
    try:
        shown = subprocess.run(["scontrol", "show", "config"], capture_output=True, text=True)
    except FileNotFoundError:
        raise InputError(
            "SLURM's commands are not on the PATH. Submit from a login node."
        ) from None
    limits = re.findall(r"(?:MaxArraySize|max_array_tasks)\s*=\s*(\d+)", shown.stdout)
    return max(min(map(int, limits)), 1) if limits else None


def launch_through_hydra(sweep: Sweep, missing: Sequence[Job]) -> Iterator[Job]:
    """Yield the jobs once the launcher has returned."""
    settings = sweep.settings
    settings.hydra.sweep.dir = folder = str(sweep.folder.absolute())
    if (init := settings.hydra.launcher.get("ray", {}).get("init")) is not None:
        with open_dict(init):
            # The launcher would set a size, with which Ray refuses to join a running cluster.
            init.setdefault("object_store_memory", None)
    # A launcher pickles its task for each job, so the task names only where the jobs are.
    tickets = Path(tempfile.mkdtemp(prefix=".jobs-", dir=folder))
    environment = {
        name: value for name, value in os.environ.items() if name.startswith("RISKDIFF_")
    }
    for number, job in enumerate(missing):
        (tickets / str(number)).write_bytes(pickle.dumps((job, Path.cwd(), environment)))
    # Launchers give up on all jobs when one's process dies. Only `basic`, for debuggers, lets it.
    apart = settings.hydra.runtime.choices["hydra/launcher"] != "basic"
    with explained():
        launcher = Plugins.instance().instantiate_launcher(
            hydra_context=HydraContext(sweep.composer.loader, Callbacks()),
            task_function=partial(_work, tickets, apart),
            config=settings,
        )
    # Hydra composes a config for each job, makes a folder and enters it. `_work` needs none of it.
    quoted = QuotedString(folder, Quote.single).with_quotes()
    overrides = [f"hydra.sweep.dir={quoted}", "hydra.sweep.subdir=.", "hydra.job.chdir=false"]
    overrides += settings.hydra.overrides.task  # the experiment, which may choose the launcher
    handlers, level = logging.root.handlers.copy(), logging.root.level
    try:
        returned = launcher.launch([overrides] * len(missing), initial_job_idx=0)
        for each in returned:
            _ = each.return_value  # raises what kept a job from starting
    except Exception as error:
        raise RiskdiffError(
            f"The launcher stopped waiting: {error}\n"
            "Jobs that it had submitted may go on. The same command does what is then missing."
        ) from error
    finally:  # Hydra has put its own there, which would repeat each of our lines
        logging.root.handlers = handlers
        logging.root.setLevel(level)
    shutil.rmtree(tickets)
    yield from missing


def _work(tickets: Path, apart: bool, _: DictConfig) -> None:
    ticket = tickets / str(HydraConfig.get().job.num)
    if not ticket.exists():
        raise InputError(f"This node cannot see {tickets.parent}. It must be on a shared disk.")
    job, directory, environment = pickle.loads(ticket.read_bytes())
    os.chdir(directory)  # a Ray worker has that of its node's daemon, and its environment
    os.environ.update(environment)
    if apart:
        run_apart(job)
    else:
        from riskdiff.runs.sweep.run import run_in_sweep

        run_in_sweep(job)
