"""The last stage: the populations that the rows allow, drawn together."""

from typing import Any

from torch import Tensor

from riskdiff.methods.ensemble_fit import EnsembleFit
from riskdiff.methods.stage import Group, Stage
from riskdiff.mixtures.bayesian.sampler import sweeps_for
from riskdiff.models import GenerativeModel
from riskdiff.observation import Batch
from riskdiff.seeds import seeded

SWEEPS_A_STEP = 4
"""One sweep of a small table costs no more than the step around it."""


class EnsembleStage(Stage):
    name = "ensemble"

    def __init__(self, model: GenerativeModel, chains: int) -> None:
        self.model, self.chains = model, chains
        self.fit: EnsembleFit | None = None

    def groups(self) -> list[Group]:
        return []

    def default_steps(self, rows: int) -> int:
        return 1 if self.model.layout.is_series else -(-sweeps_for(rows) // SWEEPS_A_STEP)

    def prepare(self, rows: Batch) -> None:
        self.rows = rows

    def begin(self, steps: int) -> int:
        return min(steps, -(-self._begun().steps // SWEEPS_A_STEP))

    def loss(self, batch: Batch) -> Tensor:
        """The chains see all the rows, and need no gradient."""
        for _ in range(SWEEPS_A_STEP):
            self._begun().step()
        return batch.x.new_zeros((), requires_grad=True)

    def end(self) -> None:
        self._begun().finish()
        self.fit = None

    def conclude(self) -> None:
        """A run that is cut short still gets a whole ensemble."""
        if self.fit or not self.model.uncertainty:
            self.end()

    def state_dict(self) -> dict[str, Any]:
        return self._begun().state_dict()

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._begun().load_state_dict(state)

    def _begun(self) -> EnsembleFit:
        if self.fit is None:
            with seeded("ensemble"):  # A resumed run must see the same part of a large table.
                self.fit = EnsembleFit(self.model, self.rows.to(self.model.device), self.chains)
        return self.fit
