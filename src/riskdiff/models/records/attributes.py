"""A masked model of a record's attributes, given any others and the readings so far."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import dropout, silu

from riskdiff.models.records.head import FREE, MOST_LEVELS, Components
from riskdiff.models.records.logistics import LogisticMixture
from riskdiff.models.records.ranked_columns import Cells
from riskdiff.networks.backbone import zeroed
from riskdiff.observation.tokens import Tokens

WIDTH = 64
OWN_PRIOR, READINGS_PRIOR = 0.7, 0.2
"""The prior's standard deviations, for weights on other attributes and on the readings."""


class Attributes(nn.Module):
    """The record's length, in steps, is one more attribute: the last."""

    points: Tensor
    owners: Tensor
    gap_logits: Tensor

    def __init__(self, columns: Sequence[Tokens], evidence: int) -> None:
        super().__init__()
        self.count = len(columns) + 1
        self.components = Components([*columns, None])
        flagged = [
            (i, point[0])
            for i, column in enumerate(columns)
            if 2 < len(column.points) <= (8 if column.is_number else MOST_LEVELS)
            for point in column.points
        ]
        self.register_buffer("owners", torch.tensor([i for i, _ in flagged]).long(), False)
        self.register_buffer("points", torch.tensor([x for _, x in flagged]), False)
        self.register_buffer("gap_logits", torch.zeros(self.count))
        self.size = 4 * self.count + len(flagged)
        self.parts = [self.components.size, FREE, FREE, 1, 1]
        outputs = self.count * sum(self.parts)
        self.read, self.weigh = nn.Linear(self.size, WIDTH), nn.Linear(evidence, WIDTH, bias=False)
        self.middle, self.out = nn.Linear(WIDTH, WIDTH), zeroed(nn.Linear(WIDTH, outputs))
        self.slopes = zeroed(nn.Linear(self.size + evidence, self.count))
        with torch.no_grad():
            _, centre, log_scale, _, _ = self.out.bias.view(self.count, -1).split(self.parts, dim=1)
            centre.copy_(torch.linspace(-0.9, 0.9, FREE)), log_scale.fill_(-1)

    def embed(self, cells: Cells, gaps: Tensor | None = None) -> Tensor:
        """`gaps` marks those that are known to be empty, as opposed to unknown."""
        flags = cells.seen[:, self.owners] & torch.isclose(cells.x[:, self.owners], self.points)
        gaps = torch.zeros_like(cells.seen) if gaps is None else gaps
        return torch.cat([cells.seen, cells.z, cells.risk, gaps, flags], dim=1)

    def forward(
        self, shown: Tensor, evidence: Tensor, at: tuple[Tensor, ...]
    ) -> tuple[LogisticMixture, Tensor]:
        """Return the distributions of the cells `at`, and the logits of their being empty."""
        hidden = silu(self.read(shown) + self.weigh(evidence))
        hidden = hidden + silu(self.middle(dropout(hidden, 0.1, self.training)))
        out = self.out(hidden).unflatten(1, (self.count, -1))[at]
        logit, centre, log_scale, shift, gap = out.split(self.parts, dim=1)
        shift = shift + self.slopes(torch.cat([shown, evidence], dim=1))[at][:, None]
        mixture = self.components(at[1], logit, centre + shift, log_scale)
        normalised = mixture._replace(log_weight=mixture.log_weight.log_softmax(dim=1))
        return normalised, gap[:, 0] + self.gap_logits[at[1]]

    def penalty(self) -> Tensor:
        """−ln of a Gaussian prior on the weights. Each record gives one example to learn from."""
        own, weighed = self.slopes.weight.split([self.size, self.weigh.in_features], dim=1)
        loose = [self.read.weight, self.middle.weight, self.out.weight, own]
        tight = [self.weigh.weight, weighed]
        squares = (torch.stack([w.square().sum() for w in group]).sum() for group in (loose, tight))
        return next(squares) / (2 * OWN_PRIOR**2) + next(squares) / (2 * READINGS_PRIOR**2)
