"""Writes a record a step at a time: what is measured in the step, and then each reading."""

import warnings
from collections.abc import Sequence
from operator import itemgetter

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, pad, silu

from riskdiff.models.records.head import Context, Head, at_steps, repeated
from riskdiff.models.records.history import ANCHORS, FEATURES, History, Past, State, innovations
from riskdiff.models.records.logistics import POINT_SCALE, LogisticMixture
from riskdiff.models.records.ranked_columns import Cells, RankedColumns
from riskdiff.networks.backbone import mixed_precision, zeroed
from riskdiff.observation import Batch
from riskdiff.observation.tokens import Tokens

PARTICLES = 32
PANEL_GAIN = 8.0
"""Tests that are ordered together need large weights, which this lets the optimiser reach."""


class Generator(nn.Module):
    """p(record | attributes, length) as a product over steps, and over the signals in a step."""

    def __init__(
        self, columns: Sequence[Tokens], steps: int, attributes: int, width: int, memory: nn.Module
    ) -> None:
        super().__init__()
        self.signals, self.steps, self.width = len(columns), steps, width
        self.history = History(self.signals, memory)
        self.context = Context(self.history.size, attributes, steps, 3 * width // 2, 2 * width)
        self.pattern = Pattern(self.signals, width)
        self.measured = nn.Linear(self.signals, width, bias=False)
        self.head = Head(columns, width, FEATURES + 1, ANCHORS + 1, copies=1)
        # An outcome shifts each reading a little. Only a path of its own learns that in good time.
        self.effects = zeroed(nn.Linear(attributes, 2 * self.signals))

    def forward(
        self, cells: Cells, attributes: Tensor, length: Tensor, at: tuple[Tensor, ...]
    ) -> tuple[Tensor, LogisticMixture]:
        """Return −ln p of each record's pattern, and the distributions of the readings `at`."""
        past = self.history(cells).at(slice(None), slice(-1))
        step = torch.arange(self.steps, device=length.device)
        left = length[:, None] - 1 - step
        context = self.context(past.summary, attributes[:, None], step, left)
        for_pattern, for_values = context.chunk(2, dim=-1)
        pattern_loss = self.pattern.negative_log_likelihood(for_pattern, past.own, cells.seen, left)
        for_values = for_values + self.measured(cells.seen.float()).to(for_values)
        now = at_steps(innovations(cells, past.own[..., 0]), *at[:2])
        return pattern_loss, self._predict(at_steps(for_values, *at[:2]), attributes, past, now, at)

    def draw(
        self, ranked: RankedColumns, attributes: Tensor, length: Tensor, given: Batch | None = None
    ) -> tuple[Batch, Tensor]:
        """Return readings and gaps, as (records, steps, signals), and whose attributes each has.

        To meet `given` readings, (steps, signals), this is a particle filter. Each `PARTICLES`
        records compete at every such step by how likely they make it, and one of them is returned.
        """
        x = attributes.new_zeros(len(length), self.steps, self.signals)
        seen, state = torch.zeros_like(x, dtype=torch.bool), self.history.start(len(x), x.device)
        asked = seen.new_zeros(x.shape[1:]) if given is None else ~given.gaps
        stops = asked.any(dim=1).nonzero()[:, 0].tolist()
        origin = torch.arange(len(x), device=x.device)
        length = length.clamp(min=stops[-1] + 1) if stops else length
        for step in range(int(length.max())):
            wanted = None if given is None or step not in stops else given.map(itemgetter(step))
            now, log_weight = self._draw_step(ranked, state, attributes, length, step, wanted)
            x[:, step], seen[:, step] = now.x, now.seen
            state = self.history.advance(state, now, step)
            if wanted is not None:
                kept = _resampled(log_weight, 1 if step == stops[-1] else PARTICLES)
                x, seen, attributes, length = x[kept], seen[kept], attributes[kept], length[kept]
                state, origin = state.take(kept), origin[kept]
        return Batch.exact(x).hidden(~seen), origin

    def _draw_step(
        self,
        ranked: RankedColumns,
        state: State,
        attributes: Tensor,
        length: Tensor,
        step: int,
        given: Batch | None,
    ) -> tuple[Cells, Tensor]:
        """Return the step's readings, and each record's log-likelihood of those that are given."""
        past, left = self.history.past(state, step), length - 1 - step
        context = self.context(past.summary, attributes, torch.tensor(step).to(left.device), left)
        for_pattern, for_values = context.chunk(2, dim=-1)
        read = self.pattern.draw(
            for_pattern, past.own, left, None if given is None else ~given.gaps
        )
        now = Cells(read, *attributes.new_zeros(3, *read.shape))
        for_values = for_values + self.measured(read.float()).to(for_values)
        # Each round draws the next reading of every record that has one more in this step.
        turn, log_weight = read.cumsum(dim=1) * read, torch.zeros_like(now.x[:, 0])
        for number in range(1, int(turn.max()) + 1):
            at = row, column = (turn == number).nonzero(as_tuple=True)
            so_far = innovations(now, past.own[..., 0])[row]
            mixture = self._predict(for_values[row], attributes, past, so_far, at)
            z, originals = mixture.sample(), past.last[at][:, None]
            copies = mixture.centre[:, -1:] + 0 * originals
            x = repeated(z, ranked.value(z, column), copies, originals)
            if given is not None and (fixed := ~given.gaps[column]).any():
                each = mixture.take(fixed), given.take(column[fixed]), column[fixed]
                log_weight[row[fixed]] += ranked.log_likelihood(*each)
                x[fixed] = ranked.posterior(*each, torch.rand_like(x[fixed]))
            now.x[at], now.z[at] = x, ranked.score(x, column)
        return now, log_weight

    def _predict(
        self, context: Tensor, attributes: Tensor, past: Past, now: Tensor, at: tuple[Tensor, ...]
    ) -> LogisticMixture:
        own, column = past.own[at], at[-1]
        earlier = torch.arange(self.signals, device=now.device).repeat(3) < column[:, None]
        copies = own[:, :1] + 0 * past.last[at][:, None]
        effects = self.effects(attributes).unflatten(1, (self.signals, 2))
        level, drift = at_steps(effects, at[0], column).split(1, dim=1)
        first = own[:, ANCHORS, None] == 0
        anchors = torch.cat([own[:, :ANCHORS], level], dim=1)
        mixture = self.head(
            column, context, torch.cat([own, level], 1), now * earlier, anchors, copies
        )
        shift = torch.where(first, level, 0.2 * drift)
        return mixture._replace(centre=mixture.centre + shift * (mixture.scale > POINT_SCALE))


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

    def negative_log_likelihood(
        self, context: Tensor, own: Tensor, seen: Tensor, left: Tensor
    ) -> Tensor:
        visit = seen.any(dim=2, keepdim=True)
        flags, (read, write, panel) = torch.cat([visit, seen], dim=2).float(), self._ordered()
        with mixed_precision(flags):
            logits = self._base(context, own) + silu(self.hidden(context) + flags @ read) @ write
        logits = logits + flags @ panel
        each = binary_cross_entropy_with_logits(logits, flags, reduction="none")
        return (each * torch.cat([left[..., None] > 0, visit.expand_as(seen)], dim=2)).sum((1, 2))

    def draw(
        self, context: Tensor, own: Tensor, left: Tensor, asked: Tensor | None = None
    ) -> Tensor:
        """A record's last step is a visit, and a visit has a reading. `asked` signals are read."""
        (read, write, panel), context = self._ordered(), context.float()
        logits, hidden = self._base(context, own), self.hidden(context)
        flags = torch.zeros_like(logits)
        for i in range(flags.shape[1]):
            logit = logits[:, i] + flags @ panel[:, i] + silu(hidden) @ write[:, i]
            flag = torch.rand_like(logit) < logit.sigmoid()
            flags[:, i] = flag & (flags[:, 0] > 0) if i else (flag & (left > 0)) | (left == 0)
            if asked is not None and (i == 0 or asked[i - 1]):
                flags[:, i] = 1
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


def _resampled(log_weight: Tensor, count: int) -> Tensor:
    """Draw so many of each group of particles."""
    weights = log_weight.view(-1, PARTICLES).softmax(dim=1)
    if weights.square().sum(dim=1).mean() > 0.6:
        warnings.warn(
            "The model finds the given readings rare. The samples have them, but their attributes "
            "and earlier readings are more like those of usual series than they should be.",
            stacklevel=1,
        )
    firsts = torch.arange(0, len(log_weight), PARTICLES, device=weights.device)
    return (firsts[:, None] + weights.multinomial(count, replacement=True)).flatten()
