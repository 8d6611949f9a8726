"""From a command line to jobs."""

import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path

from hydra.core.override_parser.types import Override
from omegaconf import DictConfig

from riskdiff.errors import InputError
from riskdiff.runs.config import Composer
from riskdiff.runs.config.mistakes import explained, key_of
from riskdiff.runs.sweep.job import Job

log = logging.getLogger(__name__)

MAX_JOBS = 10_000


@dataclass(frozen=True)
class Sweep:
    jobs: list[Job]
    folder: Path
    settings: DictConfig
    """A config whose `hydra` node says how to launch the jobs."""
    composer: Composer


def plan_run(composer: Composer, overrides: Sequence[str]) -> Job:
    job = Job.compose(composer, _of_the_run(composer, overrides), swept=())
    hydra = composer.load(overrides).hydra
    if hydra.sweeper.get("params"):
        log.warning("This experiment is a sweep. Without -m, only its default settings are run.")
    return job.at(_folder(hydra.run, default=job.name))


def plan_sweep(composer: Composer, overrides: Sequence[str]) -> Sweep:
    """Compose every job, so that a mistake in any of them stops the sweep before it starts."""
    settings = _settings(composer, overrides)
    hydra = settings.hydra
    folder = _folder(hydra.sweep, default=hydra.runtime.choices.get("experiment") or "sweep")
    if "subdir" in hydra.sweep:
        log.warning("hydra.sweep.subdir is not used: a run's folder is named after its settings.")
    with explained():
        params = [f"{key}={values}" for key, values in (hydra.sweeper.get("params") or {}).items()]
    parsed = composer.parse([*params, *_of_the_run(composer, overrides)])
    # The command line comes last, so it narrows or widens what the experiment sweeps.
    axes = {key_of(str(override.input_line)): _values(override) for override in parsed}
    swept = sorted({key_of(str(each.input_line)) for each in parsed if each.is_sweep_override()})
    if (count := math.prod(map(len, axes.values()))) > MAX_JOBS:
        raise InputError(f"This sweep has {count:,} jobs. Split it into at most {MAX_JOBS:,} each.")
    if count > 50:
        log.info("Checking the configs of %d jobs.", count)
    jobs = {}
    for point in product(*axes.values()):
        job = Job.compose(composer, point, swept)
        jobs[job.hash] = job.at(folder / job.name)
    if not jobs:
        raise InputError("This sweep has no jobs, because one of its ranges or globs is empty.")
    return Sweep(list(jobs.values()), folder, settings, composer)


def _values(override: Override) -> list[str]:
    if not override.is_sweep_override():
        return [str(override.input_line)]
    if not override.is_discrete_sweep():
        raise InputError(f"Cannot sweep {override.input_line}. List the values, or use range().")
    return [f"{override.get_key_element()}={value}" for value in override.sweep_string_iterator()]


def _of_the_run(composer: Composer, overrides: Sequence[str]) -> list[str]:
    parsed = composer.parse(overrides)
    return [str(each.input_line) for each in parsed if not each.is_hydra_override()]


def _settings(composer: Composer, overrides: Sequence[str]) -> DictConfig:
    lines = []
    for override in composer.parse(overrides):
        if override.is_hydra_override() or override.key_or_group == "experiment":
            if override.is_sweep_override():
                raise InputError(f"{override.key_or_group} cannot be swept. Give it one value.")
            lines.append(str(override.input_line))
    return composer.load(lines)


def _folder(node: DictConfig, default: str) -> Path:
    with explained():
        return Path(str(node.dir)) if "dir" in node else Path("runs", default)
