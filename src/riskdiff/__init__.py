"""Diffusion models of clean data, learnt from noisy, imputed or irregularly measured data."""

import sys
from importlib import import_module
from typing import TYPE_CHECKING, Any

from riskdiff.errors import InputError, NotApplicableError, RiskdiffError
from riskdiff.moved import OldPaths

if TYPE_CHECKING:
    from riskdiff.api.building import build
    from riskdiff.api.fitting import fit
    from riskdiff.api.model import Model, load
    from riskdiff.data.array_data import ArrayData
    from riskdiff.data.benchmark import BenchmarkData
    from riskdiff.data.corruption import Corruption
    from riskdiff.data.datamodule import RiskData, Splits
    from riskdiff.diffusion.samplers import Sampler
    from riskdiff.diffusion.sde import SDE
    from riskdiff.evaluation.metrics.two_sample import TwoSampleMetric
    from riskdiff.inference.pooling import pool
    from riskdiff.methods import Diffusion, Method, Stage, Staged
    from riskdiff.networks import Backbone
    from riskdiff.observation.batch import Batch, Layout
    from riskdiff.observation.evidence import Observation
    from riskdiff.observation.noise import Noise
    from riskdiff.observation.operators import Operator

__all__ = [
    "SDE",
    "ArrayData",
    "Backbone",
    "Batch",
    "BenchmarkData",
    "Corruption",
    "Diffusion",
    "InputError",
    "Layout",
    "Method",
    "Model",
    "Noise",
    "NotApplicableError",
    "Observation",
    "Operator",
    "RiskData",
    "RiskdiffError",
    "Sampler",
    "Splits",
    "Stage",
    "Staged",
    "TwoSampleMetric",
    "build",
    "fit",
    "load",
    "pool",
]

_HOMES = {
    "build": "api.building",
    "fit": "api.fitting",
    "load": "api.model",
    "pool": "inference.pooling",
    "Model": "api.model",
    "RiskData": "data.datamodule",
    "ArrayData": "data.array_data",
    "Operator": "observation.operators",
    "Splits": "data.datamodule",
    "Corruption": "data.corruption",
    "BenchmarkData": "data.benchmark",
    "Sampler": "diffusion.samplers",
    "SDE": "diffusion.sde",
    "TwoSampleMetric": "evaluation.metrics.two_sample",
    "Diffusion": "methods",
    "Method": "methods",
    "Stage": "methods",
    "Staged": "methods",
    "Backbone": "networks",
    "Batch": "observation.batch",
    "Layout": "observation.batch",
    "Observation": "observation.evidence",
    "Noise": "observation.noise",
}

sys.meta_path.insert(0, OldPaths())


def __getattr__(name: str) -> Any:
    # torch takes seconds to import, and `riskdiff --help` has no use for it.
    if name in _HOMES:
        return getattr(import_module(f"riskdiff.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'riskdiff' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
