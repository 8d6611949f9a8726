"""Hands jobs to one of Hydra's own launchers, such as submitit's for SLURM."""

from collections.abc import Iterator, Sequence
from functools import partial

from hydra._internal.callbacks import Callbacks
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.core.plugins import Plugins
from hydra.types import HydraContext
from omegaconf import DictConfig

from riskdiff.errors import RiskdiffError
from riskdiff.runs.config.mistakes import explained
from riskdiff.runs.sweep.job import Job
from riskdiff.runs.sweep.plan import Sweep


def launch_through_hydra(sweep: Sweep, missing: Sequence[Job]) -> Iterator[Job]:
    """Yield the jobs once the launcher has returned."""
    settings = sweep.settings
    settings.hydra.sweep.dir = folder = str(sweep.folder.absolute())
    with explained():
        launcher = Plugins.instance().instantiate_launcher(
            hydra_context=HydraContext(sweep.composer.loader, Callbacks()),
            task_function=partial(_work, missing),
            config=settings,
        )
    # Hydra composes a config for each job, makes a folder and enters it. `_work` needs none of it.
    quoted = QuotedString(folder, Quote.single).with_quotes()
    overrides = [f"hydra.sweep.dir={quoted}", "hydra.sweep.subdir=.", "hydra.job.chdir=false"]
    try:
        launcher.launch([overrides] * len(missing), initial_job_idx=0)
    except Exception as error:
        raise RiskdiffError(
            f"The launcher stopped waiting: {error}\n"
            "Jobs that it had submitted go on. The same command does what is then still missing."
        ) from error
    yield from missing


def _work(jobs: Sequence[Job], _: DictConfig) -> None:
    from riskdiff.runs.sweep.run import run_in_sweep

    run_in_sweep(jobs[HydraConfig.get().job.num])
