"""The start of EM: a mixture, fitted by the likelihood of the rows as they were observed."""

import torch
from torch import Tensor

from riskdiff.methods.stage import Group
from riskdiff.methods.stages.draws import DrawingStage, Draws
from riskdiff.mixtures import gibbs, marginal, selection
from riskdiff.mixtures.variational import effective_rows
from riskdiff.networks.backbone import full_precision
from riskdiff.observation import Batch

RATE, AXES_RATE = 10.0, 3.3
LEAST_STEPS, NARROW_STEPS, MOST_WORK = 300, 500, 20_000
"""The last is of steps × cells."""
MOST_VALIDATED = 128


class MixtureStage(DrawingStage):
    name = "mixture"
    is_damaged = True

    def __init__(self, draws: Draws, steps: int | None) -> None:
        super().__init__(draws)
        self.mixture, self.steps = draws.model.mixture, steps

    def groups(self) -> list[Group]:
        return [([self.mixture.axes], AXES_RATE), (self.mixture.parameters(), RATE)]

    def default_steps(self, rows: int) -> int:
        """Damage hides thin directions, which take steps in the square of the cells to find.

        Only measurements are drawn from the mixture, so it matters less where they are few.
        """
        cells, columns = len(self.mixture.centre), self.draws.model.layout.tokens
        share = sum(bool(column.edges) for column in columns) / len(columns) if columns else 1
        needed = max(NARROW_STEPS, 5 * cells**2 * self.is_damaged)
        usual = max(LEAST_STEPS, min(needed, MOST_WORK // cells, rows * cells // 10))
        return self.steps or round(usual * max(share, 0.25) ** 0.5)

    def prepare(self, rows: Batch) -> None:
        self.draws.start(rows)
        self.mixture.start(rows, self.noise, self.draws.model.layout.dependent_risks)
        self.rows, self.is_damaged = effective_rows(rows), bool(rows.risk.any())

    def begin(self, steps: int) -> int:
        self.draws.to_device()
        self.draws.is_current = False
        return steps

    def loss(self, batch: Batch) -> Tensor:
        """Evidence that is not Gaussian needs a Gibbs chain for each row, which moves a sweep."""
        batch, chain = batch.take(slice(self.mixture.batch)), self.draws.x[-1]
        with full_precision(batch.x):
            if batch.index is None:
                with torch.no_grad():
                    clean = self.mixture.posterior(batch, self.noise)
                return self.mixture.loss(batch, self.noise, clean, self.rows, self.progress)[0]
            index, first = _once_each(batch.index)
            loss, state = self.mixture.loss(
                batch.take(first), self.noise, chain[index], self.rows, self.progress
            )
        chain[index] = state.clean
        return loss

    def held_out_loss(self, rows: Batch) -> Tensor:
        """The negative log-likelihood of a cell."""
        if not gibbs.is_gaussian(rows, self.noise):
            rows = rows.take(slice(MOST_VALIDATED))
        given = self.mixture.predictive(rows.risk), rows, self.noise
        each = marginal.log_likelihood(*given) - selection.log_pass(*given)
        return -each.mean() / rows.x.shape[1]


def _once_each(index: Tensor) -> tuple[Tensor, Tensor]:
    """Return the distinct rows of a batch, and a place of each in it."""
    distinct, inverse = index.unique(return_inverse=True)
    places = torch.arange(len(index), device=index.device)
    return distinct, distinct.scatter_reduce(0, inverse, places, "amin", include_self=False)
