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
LEAST_STEPS, MOST_STEPS = 300, 500
MOST_VALIDATED = 128


class MixtureStage(DrawingStage):
    name = "mixture"

    def __init__(self, draws: Draws, steps: int | None) -> None:
        super().__init__(draws)
        self.mixture, self.steps = draws.model.mixture, steps

    def groups(self) -> list[Group]:
        return [([self.mixture.axes], AXES_RATE), (self.mixture.parameters(), RATE)]

    def default_steps(self, rows: int) -> int:
        """A small table is learnt sooner, and a wide one costs more in each step.

        Only measurements are drawn from the mixture, so it matters less where they are few.
        """
        cells, columns = len(self.mixture.centre), self.draws.model.layout.tokens
        share = sum(bool(column.edges) for column in columns) / len(columns) if columns else 1
        usual = max(LEAST_STEPS, min(MOST_STEPS, 15_000 // cells, rows * cells // 10))
        return self.steps or round(usual * max(share, 0.25) ** 0.5)

    def prepare(self, rows: Batch) -> None:
        self.draws.start(rows)
        self.mixture.start(rows, self.noise, self.draws.model.layout.dependent_risks)
        self.rows = effective_rows(rows)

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
