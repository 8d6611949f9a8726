"""A search over Optuna's ask and tell.

The folder keeps only which trials were asked for. Their values are read from their runs, so a
search resumes, and retries what failed, like any other sweep.
"""

import logging
import math
import statistics
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import optuna
import yaml
from hydra.core.override_parser.types import IntervalSweep, Override, RangeSweep
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)

from riskdiff.errors import InputError
from riskdiff.evaluation.catalogue import (
    COSTS,
    HIGHER,
    LOWER,
    METRICS,
    OWN_SCALES,
    VAL_SCORE,
    entry,
)
from riskdiff.evaluation.record import SEARCH
from riskdiff.files import atomic, read_json
from riskdiff.runs.config import make
from riskdiff.runs.config.mistakes import check_count
from riskdiff.runs.sweep.job import Job, write_json
from riskdiff.runs.sweep.launch import launch
from riskdiff.runs.sweep.plan import Sweep, check_local, check_size, read_axes, size, values

log = logging.getLogger(__name__)

DIRECTIONS = {"minimize": LOWER, "maximize": HIGHER}
BEST = "best.yaml"
HOPELESS = 8
"""A search stops if so many trials have all failed."""


@dataclass(frozen=True)
class Trial:
    params: dict[str, Any]
    jobs: list[Job]
    """One for each seed."""


class Search:
    def __init__(self, sweep: Sweep, overrides: Sequence[str]) -> None:
        self.sweep, self.options = sweep, sweep.settings.hydra.sweeper
        for key in ("n_trials", "n_jobs"):
            check_count(f"hydra.sweeper.{key}", self.options[key], least=1)
        if self.options.direction not in (None, *DIRECTIONS):
            raise InputError("hydra.sweeper.direction must be minimize or maximize.")
        axes, self.swept = read_axes(sweep, overrides)
        searched = {k: axis for k, axis in axes.items() if axis.is_sweep_override() and k != "seed"}
        if not searched or "objective" in searched:
            raise InputError(
                "A search needs one objective, and something to vary, such as "
                "'method.optim.lr=tag(log,interval(1e-4,1e-2))'."
            )
        fixed = [axis for key, axis in axes.items() if key not in searched]
        check_size(fixed, times=self.options.n_trials)
        self.fixed = list(product(*map(values, fixed)))
        self.space = {axis.get_key_element(): _distribution(axis) for axis in searched.values()}
        self.objective = self._check_every_choice()
        path = sweep.folder / SEARCH
        self.begun = read_json(path) if path.exists() else {"trials": []}
        if self.objective == VAL_SCORE and "objective" not in axes:
            self.objective = self._objective_of_a_release() or VAL_SCORE
        if self.objective == VAL_SCORE and searched.keys() & {"data", "corruption"}:
            log.warning(
                "val_score compares runs on the same rows, so not data sets or corruptions."
            )
        if self.objective == "val_loss" and searched.keys() & {"data", "method", "noise"}:
            log.warning(
                "val_loss compares neither data sets, nor noise families, nor %s with others.",
                " or ".join(OWN_SCALES),
            )
        if self.objective in METRICS and self.objective not in ("val_loss", VAL_SCORE, *COSTS):
            log.warning(
                "%s is scored against the truth, so the search tunes on it. val_score is not.",
                self.objective,
            )
        self.trials = [self._trial(params) for params in self._asked_before()]

    @property
    def jobs(self) -> list[Job]:
        return _jobs(self.trials)

    def run(self) -> None:
        """Do what is missing, and write best.yaml."""
        if self.trials:
            launch(replace(self.sweep, jobs=self.jobs))
        while len(self.trials) < self.options.n_trials:
            if len(self.trials) >= HOPELESS and not self.best():
                break
            asked = self._ask(min(self.options.n_jobs, self.options.n_trials - len(self.trials)))
            self.trials += asked
            self._write()
            launch(replace(self.sweep, jobs=_jobs(asked), earlier=self.jobs))
        self._write()

    def best(self) -> Trial | None:
        losses = self._losses()
        least = min(losses, default=math.inf)
        return self.trials[losses.index(least)] if least < math.inf else None

    def value(self, trial: Trial) -> float | None:
        """The objective's mean over the seeds, or None unless each of them has it."""
        results = [job.result() for job in trial.jobs]
        complete = all(self.objective in metrics for metrics in results)
        return statistics.fmean(each[self.objective] for each in results) if complete else None

    def _losses(self) -> list[float]:
        """A trial that failed counts as the worst, so that the search moves away from it."""
        better, found = self._better(), map(self.value, self.trials)
        return [math.inf if value is None else better * value for value in found]

    def _better(self) -> int:
        """Only a finished run can say whether a user's own metric exists, and its direction."""
        done = [job for job in self.jobs if job.has_results()]
        if done and not any(self.objective in job.metrics() for job in done):
            names = ", ".join(name for name in done[0].metrics() if not name.startswith("floor_"))
            raise InputError(f"The runs have no objective={self.objective}. Choose from: {names}.")
        if self.options.direction or not done:
            return DIRECTIONS[self.options.direction or "minimize"]
        if better := entry(self.objective, done[0].record().get("directions", {})).better:
            return better
        raise InputError(
            f"Nothing says whether a lower {self.objective} is better. Add "
            "hydra.sweeper.direction=minimize or maximize."
        )

    def _ask(self, count: int) -> list[Trial]:
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        node = self.options.sampler
        # A resumed search must not draw the first trials again.
        seed = {} if node.get("seed") is None else {"seed": node.seed * 10_007 + len(self.trials)}
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", optuna.exceptions.ExperimentalWarning)
            study = optuna.create_study(sampler=make(node, **seed))
        for trial, loss in zip(self.trials, self._losses(), strict=True):
            study.add_trial(self._told(trial.params, loss))
        asked = [study.ask(self.space).params for _ in range(count)]
        return [self._trial({k: _rounded(v, self.space[k]) for k, v in p.items()}) for p in asked]

    def _trial(self, params: dict[str, Any]) -> Trial:
        lines = _lines(params)
        return Trial(params, [self.sweep.job([*fixed, *lines], self.swept) for fixed in self.fixed])

    def _check_every_choice(self) -> str:
        """Compose each value of each key once, so that a mistake stops the search at once."""
        ends = {key: _ends(distribution) for key, distribution in self.space.items()}
        first = {key: some[0] for key, some in ends.items()}
        points = [first, *(first | {key: end} for key, some in ends.items() for end in some[1:])]
        jobs = [self.sweep.job([*self.fixed[0], *_lines(point)], self.swept) for point in points]
        if self.sweep.is_local:
            check_local(jobs)
        return str(jobs[0].config["objective"])

    def _asked_before(self) -> list[dict[str, Any]]:
        """Those of an earlier search in this folder count too, if they lie in this one's space."""
        return [trial["params"] for trial in self.begun["trials"] if self._holds(trial["params"])]

    def _objective_of_a_release(self) -> str | None:
        """A search that began before there was a `val_score` goes on as it began."""
        names = (name for trial in self.begun["trials"] for name in trial["runs"])
        results = (self.sweep.folder / name / "metrics.json" for name in names)
        lacking = any(path.exists() and VAL_SCORE not in read_json(path) for path in results)
        return self.begun["objective"] if lacking else None

    def _holds(self, params: dict[str, Any]) -> bool:
        try:
            self._told(params, 0)
        except ValueError:
            return False
        return True

    def _told(self, params: dict[str, Any], loss: float) -> optuna.trial.FrozenTrial:
        return optuna.trial.create_trial(params=params, distributions=self.space, value=loss)

    def _write(self) -> None:
        trials = [{"params": t.params, "runs": [job.name for job in t.jobs]} for t in self.trials]
        content = {"objective": self.objective, "better": self._better(), "trials": trials}
        content["log"] = [key for key, each in self.space.items() if getattr(each, "log", False)]
        write_json(self.sweep.folder / SEARCH, content)
        if best := self.best():
            shared = [line for line in self.fixed[0] if all(line in fixed for fixed in self.fixed)]
            kept = [line for line in shared if not line.startswith("objective=")]
            with atomic(self.sweep.folder / BEST) as path:
                text = yaml.safe_dump(
                    [*kept, *_lines(best.params)], allow_unicode=True, width=2**20
                )
                path.write_text(text, encoding="utf-8")


def _jobs(trials: Sequence[Trial]) -> list[Job]:
    return list({job.hash: job for trial in trials for job in trial.jobs}.values())


def _lines(params: dict[str, Any]) -> list[str]:
    return [f"{key}={value}" for key, value in params.items()]


def _distribution(axis: Override) -> BaseDistribution:
    span: Any = axis.value()
    if unknown := getattr(span, "tags", set[str]()) - {"log"}:
        raise InputError(f"{axis.input_line} has the tag {min(unknown)}. The only tag is log.")
    try:
        if isinstance(span, IntervalSweep | RangeSweep):
            logarithmic = "log" in span.tags
            low: Any = span.start
            if isinstance(span, IntervalSweep):
                kind: Any = IntDistribution if isinstance(low, int) else FloatDistribution
                return kind(low, span.end, log=logarithmic)
            kind = FloatDistribution if isinstance(low + span.step, float) else IntDistribution
            high = low + (size(axis) - 1) * span.step
            return kind(min(low, high), max(low, high), log=logarithmic, step=abs(span.step))
        return CategoricalDistribution(list(axis.sweep_string_iterator()))
    except ValueError as error:
        raise InputError(f"Cannot search {axis.input_line}: {error}") from None


def _ends(distribution: Any) -> Sequence[Any]:
    return getattr(distribution, "choices", None) or (distribution.low, distribution.high)


def _rounded(value: Any, distribution: Any) -> Any:
    """Four digits are as good as seventeen, and can be read and typed."""
    if not isinstance(value, float):
        return value
    short = float(f"{value:.{12 if distribution.step else 4}g}")
    return short if distribution.low <= short <= distribution.high else value
