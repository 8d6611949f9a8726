"""Diffusion models of clean data, learnt from noisy, imputed or irregularly measured data."""

import sys
from importlib import import_module
from typing import TYPE_CHECKING, Any

from riskdiff.errors import InputError, RiskdiffError
from riskdiff.moved import OldPaths

if TYPE_CHECKING:
    from riskdiff.api.fitting import fit
    from riskdiff.api.model import Model, load

__all__ = ["InputError", "Model", "RiskdiffError", "fit", "load"]

sys.meta_path.insert(0, OldPaths())


def __getattr__(name: str) -> Any:
    # torch takes seconds to import, and `riskdiff --help` has no use for it.
    if name in __all__:
        module = "riskdiff.api.fitting" if name == "fit" else "riskdiff.api.model"
        return getattr(import_module(module), name)
    raise AttributeError(f"module 'riskdiff' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
