"""The sceptic's baseline."""

from riskdiff.errors import NotApplicableError
from riskdiff.methods.diffusion import Diffusion
from riskdiff.observation.batch import Batch


class CleanOnly(Diffusion):
    """Ordinary training on the rows that have no risk and no gap."""

    sees_gaps = True

    def prepare(self, rows: Batch) -> Batch:
        exact = rows.take((rows.risk == 0).all(dim=1))
        if not exact.rows:
            raise NotApplicableError(
                "method=clean_only needs exact rows, and every training row has a noisy or "
                "missing cell. Use another method, such as posterior."
            )
        self.facts["exact_rows"] = exact.rows
        return super().prepare(exact)

    def prepare_batch(self, batch: Batch) -> Batch:
        exact = batch.take((batch.risk == 0).all(dim=1))
        return super().prepare_batch(exact) if exact.rows else exact
