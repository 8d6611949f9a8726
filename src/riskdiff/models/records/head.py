"""From what is known around a cell to the distribution of its score."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import dropout, embedding, pad, silu

from riskdiff.models.records.logistics import POINT_SCALE, LogisticMixture
from riskdiff.models.records.ranked_columns import RankedColumns
from riskdiff.networks.backbone import full_precision, mixed_precision, zeroed
from riskdiff.observation.tokens import Tokens

FREE = 4
"""The components of a number's distribution."""
MOST_LEVELS = 64
"""A category of no more levels has a component for each. One of more is treated as a number."""
NEVER = -1e4
DROPOUT = 0.1


class Components(nn.Module):
    """Turns a network's outputs into a mixture, of free components or of one on each level."""

    levels: Tensor
    start: Tensor

    def __init__(self, columns: Sequence[Tokens | None]) -> None:
        super().__init__()
        self.points = [
            [point[0] for point in c.points]
            if c and not c.is_number and 2 < len(c.points) <= MOST_LEVELS
            else []
            for c in columns
        ]
        self.size = max(FREE, *map(len, self.points))
        self.register_buffer("levels", torch.full((len(columns), self.size), torch.nan))
        start = torch.where(torch.arange(self.size) < FREE, 0.0, NEVER)
        self.register_buffer("start", start.repeat(len(columns), 1))

    def fit(self, ranked: RankedColumns, first: int) -> None:
        for i, points in enumerate(self.points):
            if count := len(points):
                x = torch.tensor(points, device=self.levels.device).sort().values
                column = torch.full_like(x, first + i, dtype=torch.long)
                low, high = map(torch.special.ndtr, ranked.ends(x, column))
                self.levels[i, :count] = ranked.score(x, column)
                self.start[i] = NEVER
                self.start[i, :count] = (high - low).clamp(min=1e-6).log()

    def forward(
        self, column: Tensor, logit: Tensor, centre: Tensor, log_scale: Tensor
    ) -> LogisticMixture:
        """The weights are not yet normalised."""
        levels, unused = self.levels[column], (0, self.size - FREE)
        free = levels.isnan()
        centre = pad(centre, unused).where(free, levels)
        scale = pad(log_scale, unused).clamp(-7, 1).exp().where(free, POINT_SCALE)
        return LogisticMixture(logit + self.start[column], centre, scale)


class Head(nn.Module):
    """One network for all the signals, on a list of cells.

    A component's centre is a gated sum of nearby values, and further components repeat the nearest
    readings exactly, as a dose or a ventilator's setting does.
    """

    def __init__(
        self, columns: Sequence[Tokens], width: int, own: int, anchors: int, copies: int
    ) -> None:
        super().__init__()
        signals = len(columns)
        self.components = Components(columns)
        self.own, self.gain = nn.Linear(own + signals, width), nn.Linear(signals, width)
        self.now = nn.Linear(3 * signals, width, bias=False)
        self.layers = nn.ModuleList(nn.Linear(width, width) for _ in range(2))
        self.parts = [self.components.size, copies, FREE, FREE, FREE * (anchors + 1)]
        self.out = zeroed(nn.Linear(width, sum(self.parts)))
        self.bias = nn.Parameter(torch.zeros(signals, sum(self.parts)))
        self.slopes = nn.Parameter(torch.zeros(signals, 3 * signals))
        with torch.no_grad():
            self.own.weight.normal_(std=0.25), self.gain.weight.normal_(std=0.3)
            self.gain.bias.fill_(1)
            _, copy, _, log_scale, gates = self.out.bias.split(self.parts)
            copy.fill_(-2), log_scale.copy_(torch.linspace(-2.5, -0.7, FREE))
            gates.view(FREE, -1).fill_(0.9 / anchors)[:, -1] = 1

    def forward(
        self,
        column: Tensor,
        context: Tensor,
        own: Tensor,
        now: Tensor,
        anchors: Tensor,
        copies: Tensor,
    ) -> LogisticMixture:
        """`now` holds the step's other innovations. A copy is a score, or NaN."""
        with full_precision(own):
            out = self.out(self._hidden(column, context, own, now)) + embedding(column, self.bias)
        logit, copy, offset, log_scale, gates = out.split(self.parts, dim=1)
        regression = 0.3 * (embedding(column, self.slopes) * now).sum(dim=1, keepdim=True)
        anchors = torch.cat([anchors, regression], dim=1)
        centre = offset + (gates.unflatten(1, (FREE, -1)) * anchors[:, None]).sum(dim=2)
        mixture = self.components(column, logit, centre, log_scale)
        logit = torch.cat([mixture.log_weight, copy.masked_fill(copies.isnan(), NEVER)], dim=1)
        return LogisticMixture(
            logit.log_softmax(dim=1),
            torch.cat([mixture.centre, copies.nan_to_num()], dim=1),
            torch.cat([mixture.scale, torch.full_like(copies, POINT_SCALE)], dim=1),
        )

    def _hidden(self, column: Tensor, context: Tensor, own: Tensor, now: Tensor) -> Tensor:
        cells, which = len(column), nn.functional.one_hot(column, len(self.bias))
        # A kernel is compiled for each new shape, so there must be few.
        which, context, own, now = (
            pad(part.to(context), (0, 0, 0, -cells % 256)) for part in (which, context, own, now)
        )
        with mixed_precision(own):
            hidden = self.own(torch.cat([own, which], dim=1))
            hidden = silu(hidden.addcmul(context + self.now(now), self.gain(which)))
            for layer in self.layers:
                hidden = hidden + silu(layer(hidden))
        return hidden[:cells].float()


class Context(nn.Module):
    """What all the signals share in one step: the history, the attributes and the time."""

    def __init__(self, history: int, attributes: int, steps: int, width: int, out: int) -> None:
        super().__init__()
        self.history, self.attributes = nn.Linear(history, width), nn.Linear(attributes, width)
        self.clock, self.each_step = nn.Linear(5, width), nn.Parameter(torch.zeros(steps, width))
        self.out = nn.Linear(width, out)

    def forward(self, history: Tensor, attributes: Tensor, step: Tensor, left: Tensor) -> Tensor:
        """`left` counts the steps to come. The leading axes broadcast to those of `history`."""
        steps = len(self.each_step)
        along, left = torch.broadcast_tensors(step / steps, left.clamp(min=0))
        clock = [along, (along * steps).log1p() / 2, along == 0, left.log1p() / 2, left == 0]
        with mixed_precision(history):
            hidden = self.history(self._dropped(history)) + self.attributes(attributes)
            hidden = hidden + self.clock(torch.stack(clock, dim=-1))
            return self.out(self._dropped(silu(hidden + self.each_step[step].to(hidden))))

    def _dropped(self, units: Tensor) -> Tensor:
        """Drop the same units at every step of a record."""
        return units * dropout(torch.ones_like(units[:, :1]), DROPOUT) if self.training else units


def repeated(z: Tensor, x: Tensor, copies: Tensor, originals: Tensor) -> Tensor:
    """Where a drawn score is that of a nearby reading, take that reading's very value."""
    for copy, original in zip(copies.T, originals.T, strict=True):
        x = original.where((z - copy).abs() < 10 * POINT_SCALE, x)
    return x


def at_steps(by_step: Tensor, row: Tensor, step: Tensor) -> Tensor:
    """This is `by_step[row, step]`, with a much quicker gradient."""
    return by_step.flatten(0, 1).index_select(0, row * by_step.shape[1] + step)
