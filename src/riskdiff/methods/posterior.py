"""Our method: EM, which learns from every cell. docs/posterior.md derives it."""

import warnings
from typing import Any

from torch import Tensor

from riskdiff.errors import InputError
from riskdiff.methods.diffusion import Diffusion
from riskdiff.methods.ensemble_fit import ensemble_size
from riskdiff.methods.old_checkpoints import into_stages, keep_lstms
from riskdiff.methods.stage import Stage
from riskdiff.methods.staged import Staged
from riskdiff.methods.stages.amortised_stage import AmortisedStage
from riskdiff.methods.stages.array_stages import CompletedStage, MeasuredStage
from riskdiff.methods.stages.continuous_stage import ContinuousStage
from riskdiff.methods.stages.discrete_stage import DiscreteStage, GapStage, RefitStage
from riskdiff.methods.stages.draws import Draws
from riskdiff.methods.stages.ensemble import EnsembleStage
from riskdiff.methods.stages.mixture_stage import MixtureStage
from riskdiff.methods.stages.records import RecordStage
from riskdiff.methods.xd import XD
from riskdiff.models import (
    AmortisedModel,
    AutoregressiveModel,
    Cascade,
    GenerativeModel,
    MixtureModel,
    Restorer,
)
from riskdiff.observation.batch import NARROW, Batch


class Posterior(Staged, Diffusion):
    """Simple parts learn from the rows as observed, and complete them. Networks learn from those.

    The layout decides the model. One with tokens gets the cascade or, if it runs over time, the
    model of records. Arrays get the restorer, unless they are so narrow that a mixture is all they
    need. Any other gets one network for the whole row.
    """

    sees_gaps = sees_kinds = sees_operators = True
    model: Cascade | AutoregressiveModel | AmortisedModel | Restorer | MixtureModel  # type: ignore[assignment]
    inputs = 3

    def __init__(
        self,
        *args: Any,
        mixtures: int | None = None,
        components: int | None = None,
        factors: int | None = None,
        mixture_steps: int | None = None,
        guess_weight: float = 0.03,
        evidence_share: float = 0.3,
        cascade: bool | None = None,
        discrete_steps: int | None = None,
        discrete_width: int | None = None,
        ensemble: int | None = None,
        **kwargs: Any,
    ) -> None:
        counts = mixtures, components, factors, mixture_steps, discrete_steps, discrete_width
        if any(n is not None and n < 1 for n in counts):
            raise InputError(
                "method.mixtures, components, factors, mixture_steps, discrete_steps and "
                "discrete_width must be at least 1."
            )
        if not (0 <= guess_weight <= 1 and 0 <= evidence_share <= 1):
            raise InputError("method.guess_weight and method.evidence_share must be from 0 to 1.")
        if mixtures not in (None, 1):
            warnings.warn("method.mixtures has no effect: there is one mixture.", stacklevel=2)
        self.mixture_sizes: dict[str, Any] = {"components": components, "factors": factors}
        self.mixture_steps, self.discrete_steps = mixture_steps, discrete_steps
        self.cascade, self.discrete_width = cascade, discrete_width
        self.guess_weight, self.evidence_share = guess_weight, evidence_share
        super().__init__(*args, **kwargs)
        self.ensemble = ensemble_size(ensemble, self.layout)

    def make_model(self, inputs: int = 3, outputs: int = 1, **parts: Any) -> GenerativeModel:
        if self.layout.is_array and self.layout.cells <= NARROW:
            return MixtureModel(self.layout, self.sde, self.noise)
        if self.layout.is_array:
            return Restorer(**parts)
        if not self.layout.tokens or self.cascade is False:
            return AmortisedModel(**parts, inputs=inputs, outputs=outputs, **self.mixture_sizes)
        if self.layout.is_series:
            return AutoregressiveModel(**parts, width=self.discrete_width)
        return Cascade(**parts, **self.mixture_sizes, width=self.discrete_width)

    def make_stages(self) -> list[Stage]:
        model, weights = self.model, (self.guess_weight, self.evidence_share)
        if isinstance(model, MixtureModel):
            return []
        if isinstance(model, Restorer):
            return [MeasuredStage(model), CompletedStage(model, self.guess_weight)]
        last = [EnsembleStage(model, self.ensemble)] if self.ensemble else []
        if isinstance(model, AutoregressiveModel):
            return [RecordStage(model), *last]
        draws = Draws(model)
        stages: list[Stage] = [MixtureStage(draws, self.mixture_steps)]
        if isinstance(model, AmortisedModel):
            return [*stages, AmortisedStage(draws, model, *weights), *last]
        if model.discrete:
            discrete = DiscreteStage(draws, model, self.discrete_steps)
            stages += [discrete, RefitStage(discrete)]
        if model.gap_model:
            stages.append(GapStage(draws, model, self.discrete_steps))
        if model.continuous:
            stages.append(ContinuousStage(draws, model, *weights))
        return [*stages, *last]

    def prepare(self, rows: Batch) -> Batch:
        if isinstance(self.model, MixtureModel):
            deconvolution = XD(self.layout, self.sde, self.noise, self.mixture_sizes["components"])
            deconvolution.model, deconvolution.budget = self.model, self.budget
            deconvolution.prepare(rows)
        return super().prepare(rows)

    def validation_loss(self, rows: Batch) -> Tensor | None:
        return super().validation_loss(rows) if self.stages else None

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        keep_lstms(self, checkpoint)
        into_stages(self, checkpoint)
