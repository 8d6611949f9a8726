"""From a command line to jobs."""

import logging
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path

from hydra.core.override_parser.types import Override, RangeSweep
from omegaconf import DictConfig

from riskdiff.errors import InputError
from riskdiff.runs.config import Composer
from riskdiff.runs.config.mistakes import check_count, explained, key_of
from riskdiff.runs.sweep.job import Job
from riskdiff.runs.training.launchers import launched_by

log = logging.getLogger(__name__)

MAX_JOBS = 10_000


@dataclass(frozen=True)
class Sweep:
    jobs: list[Job]
    folder: Path
    settings: DictConfig
    """A config whose `hydra` node says how to launch the jobs."""
    composer: Composer
    earlier: Sequence[Job] = ()
    """In a search, the jobs that were asked for before these."""

    @property
    def is_search(self) -> bool:
        return self.settings.hydra.runtime.choices["hydra/sweeper"] == "optuna"

    @property
    def is_local(self) -> bool:
        return "_target_" not in self.settings.hydra.launcher

    def job(self, overrides: Sequence[str], swept: Sequence[str]) -> Job:
        return Job.compose(self.composer, overrides, swept).placed(self.folder.joinpath)


def plan_run(composer: Composer, overrides: Sequence[str]) -> Job:
    job = Job.compose(composer, _of_the_run(composer, overrides), swept=())
    hydra = composer.load(overrides).hydra
    _check_settings(hydra)
    for line in overrides:
        if key_of(line) in (
            "hydra/sweeper",
            "hydra/launcher",
            "hydra.sweeper.n_trials",
            "objective",
        ):
            raise InputError(f"{line} is for a sweep. Add -m.")
    if hydra.sweeper.get("params") or "_target_" in hydra.launcher:
        log.warning("This experiment is a sweep. Without -m, only its default settings are run.")
    launched_by(job.config["trainer"])
    return job.placed(lambda name: _folder(hydra.run, default=name))


def plan_sweep(composer: Composer, overrides: Sequence[str]) -> Sweep:
    """Compose every job, so that a mistake in any of them stops the sweep before it starts."""
    sweep = empty_sweep(composer, overrides)
    axes, swept = read_axes(sweep, overrides)
    if sweep.is_search or "objective" in axes:
        raise InputError("A search needs `riskdiff train -m hydra/sweeper=optuna`.")
    count = check_size(axes.values())
    if count > 50:
        log.info("Checking the configs of %d jobs.", count)
    jobs = [sweep.job(point, swept) for point in product(*map(values, axes.values()))]
    if sweep.is_local:
        check_local(jobs)
    return replace(sweep, jobs=list({job.hash: job for job in jobs}.values()))


def empty_sweep(composer: Composer, overrides: Sequence[str]) -> Sweep:
    """Return a sweep with its folder and its launcher, but no jobs yet."""
    lines = []
    for override in composer.parse(overrides):
        if override.is_hydra_override() or override.key_or_group == "experiment":
            if override.is_sweep_override():
                raise InputError(f"{override.key_or_group} cannot be swept. Give it one value.")
            lines.append(str(override.input_line))
    settings = composer.load(lines)
    hydra = settings.hydra
    _check_settings(hydra)
    folder = _folder(hydra.sweep, default=hydra.runtime.choices.get("experiment") or "sweep")
    return Sweep([], folder, settings, composer)


def read_axes(sweep: Sweep, overrides: Sequence[str]) -> tuple[dict[str, Override], list[str]]:
    """Return the override of each key, and the keys that are swept."""
    hydra = sweep.settings.hydra
    if "subdir" in hydra.sweep:
        log.warning("hydra.sweep.subdir is not used: a run's folder is named after its settings.")
    with explained():
        params = [f"{key}={values}" for key, values in (hydra.sweeper.get("params") or {}).items()]
    parsed = sweep.composer.parse([*params, *_of_the_run(sweep.composer, overrides)])
    swept = sorted({key_of(str(each.input_line)) for each in parsed if each.is_sweep_override()})
    # The command line comes last, so it narrows or widens what the experiment sweeps.
    return {key_of(str(override.input_line)): override for override in parsed}, swept


def check_size(axes: Iterable[Override], times: int = 1) -> int:
    """Count the jobs without listing them."""
    count = times * math.prod(map(size, axes))
    if count > MAX_JOBS:
        raise InputError(f"This sweep has {count:,} jobs. Split it into at most {MAX_JOBS:,} each.")
    if not count:
        raise InputError("This sweep has no jobs, because one of its ranges or globs is empty.")
    return count


def check_local(jobs: Sequence[Job]) -> None:
    for job in jobs:
        if launched_by(job.config["trainer"]):
            raise InputError("The ranks of torchrun or srun make one run together. Leave out -m.")


def size(override: Override) -> int:
    span = override.value()
    if not isinstance(span, RangeSweep):
        return len(values(override))
    start, stop = span.start or 0, span.stop or 0
    if not span.step or not math.isfinite((stop - start) / span.step):
        raise InputError(f"The range of {override.input_line} has no end.")
    return max(math.ceil((stop - start) / span.step), 0)


def values(override: Override) -> list[str]:
    if not override.is_sweep_override():
        return [str(override.input_line)]
    if not override.is_discrete_sweep():
        raise InputError(
            f"Cannot sweep {override.input_line}. List the values, use range(), or search it with "
            "hydra/sweeper=optuna."
        )
    return [f"{override.get_key_element()}={value}" for value in override.sweep_string_iterator()]


def _check_settings(hydra: DictConfig) -> None:
    """Refuse what Hydra would act on and riskdiff does not."""
    sweeper, launcher = (hydra.runtime.choices[f"hydra/{x}"] for x in ("sweeper", "launcher"))
    own = hydra.sweeper.get("_target_", ".BasicSweeper").endswith(".BasicSweeper")
    if not own or (sweeper != "optuna" and "_target_" not in hydra.sweeper):
        raise InputError(f"hydra/sweeper={sweeper} cannot be used. Choose basic or optuna.")
    if launcher == "ray_aws":
        raise InputError(
            "ray_aws shares no disk with its jobs. Start a cluster that does, and use ray."
        )
    if hydra.callbacks:
        raise InputError("hydra.callbacks are never called. Lightning's go into `callbacks`.")
    for group, key in [("launcher", "n_jobs"), ("sweeper", "max_batch_size")]:
        value = hydra[group].get(key)
        if value is not None and (group == "sweeper" or "_target_" not in hydra.launcher):
            check_count(f"hydra.{group}.{key}", value, least=1)


def _of_the_run(composer: Composer, overrides: Sequence[str]) -> list[str]:
    parsed = composer.parse(overrides)
    return [str(each.input_line) for each in parsed if not each.is_hydra_override()]


def _folder(node: DictConfig, default: str) -> Path:
    with explained():
        return Path(str(node.dir)) if "dir" in node else Path("runs", default)
