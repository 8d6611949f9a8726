"""Methods. A new one says what its network sees, its loss, and the score to sample with."""

from riskdiff.methods.ambient import Ambient
from riskdiff.methods.clean_only import CleanOnly
from riskdiff.methods.diffem import DiffEM
from riskdiff.methods.diffusion import Diffusion, Standard
from riskdiff.methods.guided_baselines import RiskConditional, RiskRegressor, RiskVariable
from riskdiff.methods.method import Method
from riskdiff.methods.posterior import Posterior
from riskdiff.methods.risk_sensitive import RiskSensitive
from riskdiff.methods.stage import Stage
from riskdiff.methods.staged import Staged
from riskdiff.methods.trained import Optim
from riskdiff.methods.xd import XD

__all__ = [
    "XD",
    "Ambient",
    "CleanOnly",
    "DiffEM",
    "Diffusion",
    "Method",
    "Optim",
    "Posterior",
    "RiskConditional",
    "RiskRegressor",
    "RiskSensitive",
    "RiskVariable",
    "Stage",
    "Staged",
    "Standard",
]
