"""What is trained and saved: plain torch modules that draw clean rows, freely or given evidence."""

from riskdiff.models.amortised import AmortisedModel
from riskdiff.models.base import GenerativeModel
from riskdiff.models.cascade import Cascade
from riskdiff.models.records.model import RecordModel
from riskdiff.models.risk_guided import RiskConditionalModel, RiskRegressorModel, RiskVariableModel
from riskdiff.models.score import ScoreModel
from riskdiff.models.xd import MixtureModel

__all__ = [
    "AmortisedModel",
    "Cascade",
    "GenerativeModel",
    "MixtureModel",
    "RecordModel",
    "RiskConditionalModel",
    "RiskRegressorModel",
    "RiskVariableModel",
    "ScoreModel",
]
