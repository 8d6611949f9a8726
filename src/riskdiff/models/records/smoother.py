"""Predicts each cell from all the rest of its record, earlier and later."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from riskdiff.models.records.head import Context, Head, at_steps
from riskdiff.models.records.history import ANCHORS, FEATURES, History, Past, innovations
from riskdiff.models.records.logistics import LogisticMixture
from riskdiff.models.records.ranked_columns import Cells
from riskdiff.observation.tokens import Tokens


class Surroundings(NamedTuple):
    before: Past
    after: Past
    between: Tensor
    """Each cell's neighbours, interpolated."""
    now: Tensor
    context: Tensor


class Smoother(nn.Module):
    """No cell is shown to its own prediction (a blind spot, as in Laine et al., 2019).

    So one pass trains on every reading, and that prediction times a reading's likelihood is the
    reading's posterior.
    """

    def __init__(
        self,
        columns: Sequence[Tokens],
        steps: int,
        attributes: int,
        width: int,
        memories: Sequence[nn.Module],
    ) -> None:
        super().__init__()
        self.signals = len(columns)
        self.earlier, self.later = (History(self.signals, memory) for memory in memories)
        self.context = Context(2 * self.earlier.size, attributes, steps, 3 * width // 2, width)
        self.head = Head(columns, width, 2 * FEATURES + 1, 2 * ANCHORS + 1, copies=2)

    def read(self, cells: Cells, past: Past, attributes: Tensor) -> Surroundings:
        """`past` is `self.earlier(cells)`, from which the attributes are estimated first."""
        step = torch.arange(cells.z.shape[1], device=cells.z.device)
        before = past.at(slice(None), slice(-1))
        backwards = self.later(Cells(*(field.flip(1) for field in cells)))
        after = Past(*(field[:, :-1].flip(1) for field in backwards))
        sides = torch.stack([side.own[..., [0, ANCHORS + 1]] for side in (before, after)])
        values, weights = sides.unbind(-1)
        between = (values * weights).sum(dim=0) / weights.sum(dim=0).clamp(min=1e-6)
        summary = torch.cat([before.summary, after.summary], dim=-1)
        context = self.context(summary, attributes[:, None], step, step.flip(0))
        return Surroundings(before, after, between, innovations(cells, between), context)

    def forward(
        self, around: Surroundings, at: tuple[Tensor, ...]
    ) -> tuple[LogisticMixture, Tensor]:
        """Return the mixtures of the cells `at`, and the readings that their last parts repeat."""
        before, after, between = around.before.own[at], around.after.own[at], around.between[at]
        # Where one side has no reading, the other stands in for it.
        anchors = [
            side[:, :ANCHORS].where(side[:, ANCHORS, None] > 0, other[:, :ANCHORS])
            for side, other in ((before, after), (after, before))
        ]
        originals = torch.stack([around.before.last[at], around.after.last[at]], dim=1)
        others = torch.arange(self.signals, device=before.device).repeat(3) != at[-1][:, None]
        mixture = self.head(
            at[-1],
            at_steps(around.context, *at[:2]),
            torch.cat([before, after, (before[:, :1] - after[:, :1]).abs().sqrt()], dim=1),
            at_steps(around.now, *at[:2]) * others,
            torch.cat([*anchors, between[:, None]], dim=1),
            torch.stack([before[:, 0], after[:, 0]], dim=1) + 0 * originals,
        )
        return mixture, originals
