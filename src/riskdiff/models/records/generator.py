"""Writes a record a step at a time: what is measured in the step, and then each reading."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, pad, silu

from riskdiff.models.records.head import Context, Head, at_steps, repeated
from riskdiff.models.records.history import ANCHORS, FEATURES, History, Past, news
from riskdiff.models.records.law import POINT_SCALE, Law
from riskdiff.models.records.scores import Cells, Scores
from riskdiff.networks.backbone import mixed_precision, zeroed
from riskdiff.observation import Batch
from riskdiff.observation.tokens import Tokens

PANEL_GAIN = 8.0
"""Tests that are ordered together need large weights, which this lets the optimiser reach."""


class Generator(nn.Module):
    """p(record | attributes, length) as a product over steps, and over the signals in a step."""

    def __init__(self, columns: Sequence[Tokens], steps: int, attributes: int, width: int) -> None:
        super().__init__()
        self.signals, self.steps, self.width = len(columns), steps, width
        self.history = History(self.signals, width)
        self.context = Context(self.history.size, attributes, steps, 3 * width // 2, 2 * width)
        self.pattern = Pattern(self.signals, width)
        self.measured = nn.Linear(self.signals, width, bias=False)
        self.head = Head(columns, width, FEATURES + 1, ANCHORS + 1, copies=1)
        # An outcome shifts each reading a little. Only a path of its own learns that in good time.
        self.effects = zeroed(nn.Linear(attributes, 2 * self.signals))

    def forward(
        self, cells: Cells, attributes: Tensor, length: Tensor, at: tuple[Tensor, ...]
    ) -> tuple[Tensor, Law]:
        """Return −ln p of each record's pattern, and the laws of the readings `at`."""
        past = self.history(cells).at(slice(None), slice(-1))
        step = torch.arange(self.steps, device=length.device)
        left = length[:, None] - 1 - step
        context = self.context(past.summary, attributes[:, None], step, left)
        for_pattern, for_values = context.chunk(2, dim=-1)
        surprise = self.pattern.surprise(for_pattern, past.own, cells.seen, left)
        for_values = for_values + self.measured(cells.seen.float()).to(for_values)
        now = at_steps(news(cells, past.own[..., 0]), *at[:2])
        return surprise, self._law(at_steps(for_values, *at[:2]), attributes, past, now, at)

    def draw(self, scores: Scores, attributes: Tensor, length: Tensor) -> Batch:
        """Return readings and gaps, as (records, steps, signals)."""
        x = attributes.new_zeros(len(length), self.steps, self.signals)
        seen, state = torch.zeros_like(x, dtype=torch.bool), self.history.start(len(x), x.device)
        for step in range(int(length.max())):
            past, left = self.history.past(state, step), length - 1 - step
            context = self.context(past.summary, attributes, torch.tensor(step).to(x.device), left)
            for_pattern, for_values = context.chunk(2, dim=-1)
            seen[:, step] = read = self.pattern.draw(for_pattern, past.own, left)
            now = Cells(read, x[:, step], torch.zeros_like(x[:, 0]), torch.zeros_like(x[:, 0]))
            for_values = for_values + self.measured(read.float()).to(for_values)
            # Each round draws the next reading of every record that has one more in this step.
            turn = read.cumsum(dim=1) * read
            for number in range(1, int(turn.max()) + 1):
                at = row, column = (turn == number).nonzero(as_tuple=True)
                law = self._law(
                    for_values[row], attributes, past, news(now, past.own[..., 0])[row], at
                )
                z = law.sample()
                originals = past.last[at][:, None]
                copies = law.centre[:, -1:] + 0 * originals
                now.x[at] = repeated(z, scores.value(z, column), copies, originals)
                now.z[at] = scores.score(now.x[at], column)
            state = self.history.advance(state, now, step)
        return Batch.exact(x).hidden(~seen)

    def _law(
        self, context: Tensor, attributes: Tensor, past: Past, now: Tensor, at: tuple[Tensor, ...]
    ) -> Law:
        own, column = past.own[at], at[-1]
        earlier = torch.arange(self.signals, device=now.device).repeat(3) < column[:, None]
        copies = own[:, :1] + 0 * past.last[at][:, None]
        effects = self.effects(attributes).unflatten(1, (self.signals, 2))
        level, drift = at_steps(effects, at[0], column).split(1, dim=1)
        first = own[:, ANCHORS, None] == 0
        anchors = torch.cat([own[:, :ANCHORS], level], dim=1)
        law = self.head(column, context, torch.cat([own, level], 1), now * earlier, anchors, copies)
        shift = torch.where(first, level, 0.2 * drift)
        return law._replace(centre=law.centre + shift * (law.scale > POINT_SCALE))


class Pattern(nn.Module):
    """Whether anything is measured in a step, and then each signal given those before it (MADE)."""

    def __init__(self, signals: int, width: int) -> None:
        super().__init__()
        flags, units = signals + 1, 2 * width
        self.hidden, self.direct = nn.Linear(width, units), zeroed(nn.Linear(width, flags))
        self.read = nn.Parameter(torch.randn(flags, units) * 0.3)
        self.write = nn.Parameter(torch.zeros(units, flags))
        self.panel = nn.Parameter(torch.zeros(flags, flags))
        self.own = nn.Linear(FEATURES, 12)
        self.own_shift, self.own_out = (nn.Parameter(torch.zeros(signals, 12)) for _ in range(2))

    def fit(self, seen: Tensor, length: Tensor) -> None:
        """Start from how often each flag is set."""
        visits = seen.any(dim=2).sum()
        rates = torch.cat([(visits / length.sum())[None], seen.sum(dim=(0, 1)) / visits])
        self.direct.bias.data.copy_(rates.logit(eps=1e-5))

    def surprise(self, context: Tensor, own: Tensor, seen: Tensor, left: Tensor) -> Tensor:
        visit = seen.any(dim=2, keepdim=True)
        flags, (read, write, panel) = torch.cat([visit, seen], dim=2).float(), self._ordered()
        with mixed_precision(flags):
            logits = self._base(context, own) + silu(self.hidden(context) + flags @ read) @ write
        logits = logits + flags @ panel
        each = binary_cross_entropy_with_logits(logits, flags, reduction="none")
        return (each * torch.cat([left[..., None] > 0, visit.expand_as(seen)], dim=2)).sum((1, 2))

    def draw(self, context: Tensor, own: Tensor, left: Tensor) -> Tensor:
        """A record's last step is a visit, and a visit has a reading."""
        (read, write, panel), context = self._ordered(), context.float()
        logits, hidden = self._base(context, own), self.hidden(context)
        flags = torch.zeros_like(logits)
        for i in range(flags.shape[1]):
            logit = logits[:, i] + flags @ panel[:, i] + silu(hidden) @ write[:, i]
            flag = torch.rand_like(logit) < logit.sigmoid()
            flags[:, i] = flag & (flags[:, 0] > 0) if i else (flag & (left > 0)) | (left == 0)
            hidden = hidden.addr(flags[:, i], read[i])
        empty = (flags.sum(dim=1) == 1).nonzero()[:, 0]
        flags[empty, 1 + logits[empty, 1:].argmax(dim=1)] = 1
        return flags[:, 1:] > 0

    def _base(self, context: Tensor, own: Tensor) -> Tensor:
        each = (silu(self.own(own) + self.own_shift) * self.own_out).sum(dim=-1)
        return self.direct(context).float() + pad(each, (1, 0))

    def _ordered(self) -> tuple[Tensor, Tensor, Tensor]:
        """Cut every path from a flag to itself or to an earlier one."""
        flags, units = self.read.shape
        flag = torch.arange(flags, device=self.read.device)
        turn = torch.arange(units, device=self.read.device) * flags // units
        read, write = self.read * (flag[:, None] < turn), self.write * (turn[:, None] <= flag)
        return read, write, PANEL_GAIN * self.panel.triu(diagonal=1)
