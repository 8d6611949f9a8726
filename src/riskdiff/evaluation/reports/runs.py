"""Read a folder of runs, and work out what tells them apart."""

import filecmp
import re
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
import yaml

from riskdiff.errors import InputError
from riskdiff.evaluation.catalogue import COSTS, METRICS
from riskdiff.evaluation.record import NEWER_GROUPS, read_record, run_folders, samples_file
from riskdiff.files import read_json

GROUPS = (
    "data",
    "method",
    "sde",
    "backbone",
    "corruption",
    "noise",
    "sampler",
    "experiment",
    *NEWER_GROUPS,
)
PROBLEM_GROUPS = {"data", "corruption", "noise", "experiment"}
"""Options under these change the problem. `noise` does, being what a corruption injects."""
IRRELEVANT_GROUPS = {"seed", "hydra", "logger", "objective"}
BUDGET = ("trainer.max_steps", "data.batch_size")
"""These are stated even where an experiment's file set them, and not an override."""
METHODS = (
    "standard",
    "clean_only",
    "risk_regressor",
    "risk_variable",
    "risk_conditional",
    "risk_sensitive",
    "xd",
    "posterior",
)
"""The order of a table's rows. Other methods follow, by name."""


@dataclass(frozen=True)
class Run:
    folder: Path
    name: str
    status: str
    message: str
    seed: int
    private: bool
    options: dict[str, str]
    """The option chosen in each group, and each override as it was typed."""
    config: dict[str, Any]
    metrics: dict[str, float]
    directions: dict[str, int] = field(default_factory=dict)
    """Which way is better, for each metric of the user's own."""
    original: "Run | None" = None
    """If it is a twin, the run whose result it shares."""
    note: str = ""
    """Which of its options made no difference."""

    @property
    def result(self) -> str:
        return (self.original or self).name

    def option(self, key: str) -> str | None:
        """Prefer the resolved value, which is there even where the key was left at its default."""
        value: Any = self.config
        for part in key.split("."):
            value = value.get(part) if isinstance(value, dict) else None
        if key in GROUPS or value is None or isinstance(value, dict):
            return self.options.get(key)
        return str(value)

    def table(self, name: str) -> pd.DataFrame | None:
        """Return one of the run's CSV files, if it has a readable one."""
        try:
            return pd.read_csv((self.original or self).folder / name)
        except (FileNotFoundError, ValueError):
            return None


class Label(NamedTuple):
    """A data set or a method, with the options that set it apart from others of that name."""

    name: str
    details: tuple[str, ...] = ()

    def __str__(self) -> str:
        return f"{self.name} ({', '.join(self.details)})" if self.details else self.name

    def order(self) -> list[str | float]:
        """Sort numbers by value, so that level=2 comes before level=10."""
        parts = re.split(r"(\d+(?:\.\d+)?)", str(self))
        return [float(part) if index % 2 else part for index, part in enumerate(parts)]


class Results:
    """Runs, grouped by problem and by model so that only seeds are ever averaged."""

    def __init__(self, runs: list[Run]) -> None:
        self.runs = runs
        typed = sorted({key for run in runs for key in run.options})
        keys = dict.fromkeys([*GROUPS, *BUDGET, *typed])
        self.keys = [key for key in keys if _group(key) not in IRRELEVANT_GROUPS]

        # What differs only between data sets, such as their default backbone, separates nothing.
        by_data = defaultdict(list)
        for run in runs:
            by_data[run.option("data")].append(run)
        varied = {data: self._varied(some) for data, some in by_data.items()}
        anywhere = [key for key in self.keys if any(key in keys for keys in varied.values())]
        self.varied = ["data"] * (len(by_data) > 1) + anywhere
        """The keys that tell the runs apart, except for the seed."""
        model_keys = [key for key in anywhere if _group(key) not in PROBLEM_GROUPS]

        def problem_keys(run: Run) -> list[str]:
            return [k for k in varied[run.option("data")] if _group(k) in PROBLEM_GROUPS]

        problems = self._labels("data", problem_keys)
        models = self._labels("method", lambda _: model_keys)
        self.cells: dict[tuple[Label, Label], list[Run]] = defaultdict(list)
        for run in sorted(runs, key=lambda run: (run.seed, run.original is not None)):
            cell = self.cells[problems[run.name], models[run.name]]
            if all(run.result != other.result for other in cell):
                cell.append(run)
        self.problems = sorted({problem for problem, _ in self.cells}, key=Label.order)
        self.models = sorted(
            {model for _, model in self.cells},
            key=lambda model: ([*METHODS, model.name].index(model.name), model.order()),
        )

        self.directions = {name: sign for run in runs for name, sign in run.directions.items()}
        found = {name for run in runs for name in run.metrics if not name.startswith("floor_")}
        self.metrics = [name for name in METRICS if name in found] + sorted(found - set(METRICS))

    def on(self, problem: Label) -> list[Run]:
        return [run for model in self.models for run in self.cells.get((problem, model), [])]

    def finished(self, problem: Label, model: Label) -> list[Run]:
        runs = self.cells.get((problem, model), [])
        return [run for run in runs if run.status == "done" and not run.original]

    def same_as(self, runs: list[Run]) -> str:
        """If a cell holds twins alone, say which other cell has their result."""
        if not (runs and runs[0].original and all(run.original for run in runs)):
            return ""
        twin, original = runs[0], runs[0].original
        return "as " + ", ".join(_details(original, self._varied([twin, original])))

    def shared(self, runs: list[Run]) -> list[str]:
        """Return the options that all of `runs` have in common, as `key=value`."""
        varied = self._varied(runs)
        keys = [key for key in self.keys if key not in varied]
        return _details(runs[0], [k for k in keys if runs[0].option(k) != NEWER_GROUPS.get(k)])

    def results(self) -> pd.DataFrame:
        """Return one row for each run."""
        return pd.DataFrame(
            {key: run.option(key) for key in self.keys}
            | {"seed": run.seed, "status": run.status, "run": run.name}
            | ({"same_as": run.result} if run.original else {})
            | ({} if run.status == "twin" else run.metrics)
            for run in self.runs
        )

    def _labels(self, group: str, keys: Callable[[Run], list[str]]) -> dict[str, Label]:
        """Label each run, without the keys that tell only twins apart."""
        peers = defaultdict(list)
        for run in self.runs:
            for key in keys(run):
                peers[key, _label(run, group, [k for k in keys(run) if k != key])].append(run)
        idle = {
            (key, run.name)
            for (key, _), some in peers.items()
            if self._idle(key, some)
            for run in some
        }
        return {
            run.name: _label(run, group, [key for key in keys(run) if (key, run.name) not in idle])
            for run in self.runs
        }

    def _idle(self, key: str, runs: list[Run]) -> bool:
        if not any(run.original for run in runs):
            return False
        alike = defaultdict(list)
        for run in runs:
            alike[run.seed, *(run.option(k) for k in self.keys if k != key)].append(run.result)
        return all(len(results) > 1 and len(set(results)) == 1 for results in alike.values())

    def _varied(self, runs: list[Run]) -> list[str]:
        return [key for key in self.keys if len({run.option(key) for run in runs}) > 1]


def read_runs(folder: Path) -> tuple[list[Run], dict[str, str]]:
    """Return the runs at any depth under `folder`, and why any others cannot be read."""
    runs, unreadable = [], {}
    for run in run_folders(folder):
        relative = run.relative_to(folder)
        name = relative.as_posix() if relative.parts else folder.resolve().name
        try:
            runs.append(_read(run, name))
        except (OSError, ValueError, KeyError, TypeError, AttributeError, yaml.YAMLError) as error:
            unreadable[name] = f"{type(error).__name__}: {error}"
    if not runs:
        reasons = "".join(f"\n  {name}: {reason}" for name, reason in unreadable.items())
        raise InputError(
            f"{folder} holds no readable run. Name a folder that `riskdiff train` wrote.{reasons}"
        )
    return _with_originals(runs), unreadable


def _with_originals(runs: list[Run]) -> list[Run]:
    """Earlier releases ran every twin in full, so those are known by their equal results."""
    by_folder = {run.folder: run for run in runs}
    seen: dict[object, list[Run]] = defaultdict(list)

    def linked(run: Run) -> Run:
        if run.status == "twin":
            original = by_folder.get(run.folder.with_name(read_record(run.folder)["same_as"]))
            if original is None or original.status == "twin":
                return replace(run, status="running", message="The run with its result is gone.")
            return replace(run, original=original, metrics=original.metrics)
        if not (run.metrics and (samples := samples_file(run.folder)).exists()):
            return run
        scores = [(name, y) for name, y in run.metrics.items() if name not in COSTS]
        equals = seen[run.option("data"), run.option("method"), run.seed, *scores]
        for other in equals:
            if other.options != run.options and filecmp.cmp(samples, other.folder / samples.name):
                return replace(run, original=other)
        equals.append(run)
        return run

    return [linked(run) for run in runs]


def _read(folder: Path, name: str) -> Run:
    record = read_record(folder)
    typed = (override.lstrip("+").partition("=") for override in record["overrides"])
    options = {key: value for key, _, value in typed} | record["choices"]
    done = record["status"] == "done"
    metrics = read_json(folder / "metrics.json") if done else {}
    return Run(
        folder,
        name,
        status=record["status"],
        message=record.get("message") or "",
        seed=int(record["seed"]),
        private=bool(record.get("private")),
        options={key: str(value) for key, value in options.items() if value is not None},
        config=yaml.safe_load((folder / "config.yaml").read_bytes()),
        metrics={key: float(value) for key, value in metrics.items() if value is not None},
        directions=record.get("directions", {}),
        note=record.get("note", ""),
    )


def _group(key: str) -> str:
    return re.split(r"[./@]", key.lstrip("~"))[0]


def _label(run: Run, group: str, keys: list[str]) -> Label:
    return Label(str(run.option(group)), tuple(_details(run, [k for k in keys if k != group])))


def _details(run: Run, keys: list[str]) -> list[str]:
    return [f"{key}={run.option(key)}" for key in keys if run.option(key) is not None]
