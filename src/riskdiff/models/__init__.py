"""What is trained and saved: plain torch modules that draw clean rows, freely or given evidence."""

from riskdiff.models.ambient_model import AmbientModel
from riskdiff.models.amortised import AmortisedModel
from riskdiff.models.cascade import Cascade
from riskdiff.models.conditional_model import ConditionalModel
from riskdiff.models.generative import GenerativeModel
from riskdiff.models.mixture_model import MixtureModel
from riskdiff.models.records.lstm_model import RecordModel
from riskdiff.models.records.record_model import AutoregressiveModel
from riskdiff.models.restorer import Restorer
from riskdiff.models.risk_guided import RiskConditionalModel, RiskRegressorModel, RiskVariableModel
from riskdiff.models.score_model import ScoreModel

__all__ = [
    "AmbientModel",
    "AmortisedModel",
    "AutoregressiveModel",
    "Cascade",
    "ConditionalModel",
    "GenerativeModel",
    "MixtureModel",
    "RecordModel",
    "Restorer",
    "RiskConditionalModel",
    "RiskRegressorModel",
    "RiskVariableModel",
    "ScoreModel",
]
