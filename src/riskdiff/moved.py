"""The import paths of earlier releases, which programs, configs and saved models still name."""

import sys
from functools import reduce
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType

_AFTER_FIRST_RELEASE = {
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
_AFTER_SECOND_RELEASE = {
    "evaluation.reports.marginals": "evaluation.reports.marginal_figures",
    "evaluation.reports.fit": "evaluation.reports.fit_page",
    "evaluation.reports.check": "evaluation.reports.check_page",
    "evaluation.reports.series": "evaluation.reports.series_figures",
    "evaluation.reports.search": "evaluation.reports.search_page",
    "evaluation.check": "evaluation.diagnostics",
    "evaluation.metrics.series": "evaluation.metrics.dynamics",
    "evaluation.metrics.records": "evaluation.metrics.whole_records",
    "evaluation.metrics.base": "evaluation.metrics.two_sample",
    "runs.training.fit": "runs.training.procedure",
    "runs.training.workspace": "runs.training.dashboard",
    "runs.training.ranks": "runs.training.launchers",
    "runs.sweep.devices": "runs.sweep.allocation",
    "tables.measurements": "tables.error_bars",
    "tables.codec": "tables.table_codec",
    "series.codec": "series.series_codec",
    "columns.codec": "columns.column_codec",
    "series.sheet": "series.timesheet",
    "series.writer": "series.output",
    "series.events": "series.long_file",
    "api.statics": "api.static_tables",
    "columns.evidence": "columns.stated_errors",
    "columns.kinds": "columns.recognition",
    "inference.likelihood": "inference.row_likelihood",
    "inference.calibration": "inference.error_scales",
    "methods.arguments": "methods.saved_arguments",
    "methods.base": "methods.method",
    "methods.risk_guided": "methods.guided_baselines",
    "models.base": "models.generative",
    "models.score": "models.score_model",
    "models.xd": "models.mixture_model",
    "models.records.model": "models.records.lstm_model",
    "models.records.law": "models.records.logistics",
    "models.records.scores": "models.records.ranked_columns",
    "networks.base": "networks.backbone",
    "diffusion.guidance.base": "diffusion.guidance.guide",
    "data.base": "data.datamodule",
}
MOVES = (_AFTER_FIRST_RELEASE, _AFTER_SECOND_RELEASE)
"""Each module or package of a release, and its next place. The first entry that fits counts."""

RENAMED = {
    "riskdiff.reports.runs": {"Sweep": "Results"},
    "riskdiff.models.records.law": {"Law": "LogisticMixture"},
    "riskdiff.models.records.scores": {"Scores": "RankedColumns"},
}
"""The old names in an old module, and their names now."""


def current(path: str) -> str:
    """Return a module's or a class's dotted path as it is today."""
    return reduce(_renamed, MOVES, path)


def released(path: str) -> str:
    """The inverse of `current`, so that moving a class does not change a run's hash."""
    backwards = [{new: old for old, new in moves.items()} for moves in reversed(MOVES)]
    return reduce(_renamed, backwards, path)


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
