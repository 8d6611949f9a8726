"""How few steps a model's solver needs. Smooth tables need few, and thin curves many."""

import torch
from torch import Tensor

from riskdiff.diffusion.samplers import Exponential
from riskdiff.evaluation.metrics import DetectorAUC
from riskdiff.models import Cascade, GenerativeModel
from riskdiff.progress import hidden, tracked

FEWER_STEPS = (8, 14)
ROWS, MOST_COLUMNS = 8000, 40
ALIKE = 0.52
"""A detector's AUC. So slight a difference adds little to a model's own, larger error."""


def shortest_solver(model: GenerativeModel) -> Exponential:
    """Return the fewest steps whose samples a detector can hardly tell from the default's."""
    careful = Exponential()
    if not isinstance(model, Cascade) or not (model.continuous and model.continuous.is_corrected):
        return careful
    if len(model.layout.tokens) > MOST_COLUMNS:
        return careful
    reference = _columns(model, careful)
    for solver in tracked([*map(Exponential, FEWER_STEPS)], "Choosing the solver", "trial"):
        if DetectorAUC().between(_columns(model, solver), reference) < ALIKE:
            return solver
    return careful


def _columns(model: Cascade, solver: Exponential) -> Tensor:
    """Sample rows with one cell for each column, which trees learn from soonest."""
    with hidden():
        x = model.sample(solver, ROWS).to(model.device)
    cells = [
        x[:, column.cell] if column.is_number else model.vocabulary.nearest(j, x)
        for j, column in enumerate(model.layout.tokens)
    ]
    return torch.stack(cells, dim=1).cpu()
