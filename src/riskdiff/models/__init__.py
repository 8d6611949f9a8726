"""What is trained and saved: plain torch modules that draw clean rows, freely or given evidence."""

from riskdiff.models.amortised import AmortisedModel
from riskdiff.models.cascade import Cascade
from riskdiff.models.generative import GenerativeModel
from riskdiff.models.mixture_model import MixtureModel
from riskdiff.models.records.lstm_model import RecordModel
from riskdiff.models.records.record_model import AutoregressiveModel
from riskdiff.models.risk_guided import RiskConditionalModel, RiskRegressorModel, RiskVariableModel
from riskdiff.models.score_model import ScoreModel

__all__ = [
    "AmortisedModel",
    "AutoregressiveModel",
    "Cascade",
    "GenerativeModel",
    "MixtureModel",
    "RecordModel",
    "RiskConditionalModel",
    "RiskRegressorModel",
    "RiskVariableModel",
    "ScoreModel",
]
