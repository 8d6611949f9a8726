"""The import paths of earlier releases, which programs, configs and saved models still name."""

import sys
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType

MOVED = {
    "batch": "observation.batch",
    "noise": "observation.noise",
    "sde": "diffusion.sde",
    "score": "diffusion.score",
    "samplers": "diffusion.samplers",
    "instability": "diffusion.instability",
    "guidance": "diffusion.guidance",
    "gaussians": "mixtures.gaussian",
    "tables.cells": "columns.cells",
    "tables.categories": "columns.categories",
    "tables.measures": "columns.measures",
    "tables.scale": "columns.scale",
    "tables.schema": "columns.schema",
    "tables.inference": "columns.kinds",
    "tables.risks": "columns.risks",
    "tables.limits": "columns.sizes",
    "clinical.codec": "series.codec",
    "clinical.events": "series.events",
    "clinical.grid": "series.grid",
    "clinical": "data.clinical",
    "methods.risk_conditional": "methods.risk_guided",
    "methods.risk_regressor": "methods.risk_guided",
    "methods.risk_variable": "methods.risk_guided",
    "imputers": "data.imputers",
    "metrics": "evaluation.metrics",
    "reports": "evaluation.reports",
    "training.evaluation": "evaluation.scoring",
    "training": "runs.training",
    "config": "runs.config",
    "sweep": "runs.sweep",
}
"""Each old module or package, and its place now. The first entry that fits a path counts."""

RENAMED = {"riskdiff.reports.runs": {"Sweep": "Results"}}
"""The old names in an old module, and their names now."""


def current(path: str) -> str:
    """Return a module's or a class's dotted path as it is today."""
    return _renamed(path, MOVED)


def released(path: str) -> str:
    """The inverse of `current`, so that moving a class does not change a run's hash."""
    return _renamed(path, {new: old for old, new in MOVED.items()})


def _renamed(path: str, names: dict[str, str]) -> str:
    for before, after in names.items():
        if f"{path}.".startswith(f"riskdiff.{before}."):
            return path.replace(f"riskdiff.{before}", f"riskdiff.{after}", 1)
    return path


class OldPaths(MetaPathFinder, Loader):
    """Makes an old path a second name of the moved module itself."""

    def find_spec(self, name: str, *_: object, **__: object) -> ModuleSpec | None:
        return None if current(name) == name else ModuleSpec(name, self)

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = moved = import_module(current(module.__name__))
        for old, new in RENAMED.get(module.__name__, {}).items():
            setattr(moved, old, getattr(moved, new))
