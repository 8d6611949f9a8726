"""The paper's method."""

import logging

from torch import Tensor

from riskdiff.errors import NotApplicableError
from riskdiff.methods.diffusion import Diffusion
from riskdiff.observation.batch import Batch

log = logging.getLogger(__name__)


class RiskSensitive(Diffusion):
    """A noisy row has already travelled part of the way, so it gets less noise, and only later."""

    def psi(self, risk: Tensor) -> Tensor:
        return self.noise.psi(risk)

    def prepare(self, rows: Batch) -> Batch:
        start = self.sde.interval_start(self.psi(rows.risk))[:, 0]
        empty = int((start >= 1).sum())
        self.facts["empty_interval_rows"] = empty
        if empty == rows.rows:
            raise NotApplicableError(
                "Every row is noisier than the end of the diffusion, so no stability interval is "
                "left. Check the risks' units, or use method=posterior."
            )
        if empty:
            log.warning("%d rows have an empty stability interval and teach nothing.", empty)
        # A forced interval can still use such a row's other cells.
        return super().prepare(rows if self.forced_probability else rows.take(start < 1))

    prepare_batch = Diffusion.prepare_batch
