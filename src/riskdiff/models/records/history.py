"""What the readings before a step say of it, in time and memory linear in the cells."""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from riskdiff.models.records.ranked_columns import Cells
from riskdiff.networks.backbone import mixed_precision

FEATURES = 12
ANCHORS = 4
"""The first features are values that the next reading may lie near."""
HALF_WEIGHT = 0.3
"""A reading with this risk counts half in a mean."""


class Past(NamedTuple):
    own: Tensor
    """(..., signals, FEATURES). The first is the last reading's score."""
    last: Tensor
    """(..., signals): the last reading itself if it was exact, and otherwise NaN."""
    summary: Tensor
    """(..., size), of all the signals."""

    def at(self, *index: Tensor | slice) -> "Past":
        return Past(*(field[index] for field in self))

    @property
    def known(self) -> Tensor:
        return self.own[..., ANCHORS] > 0


class State(NamedTuple):
    running: Tensor
    hidden: Tensor
    memory: list[Tensor] | None

    def take(self, rows: Tensor) -> "State":
        memory = self.memory and [part[rows] for part in self.memory]
        return State(self.running[:, rows], self.hidden[rows], memory)


class History(nn.Module):
    """Running statistics of each signal, and a network over them all: one of `networks.causal`."""

    def __init__(self, signals: int, memory: Any) -> None:
        super().__init__()
        self.signals, self.memory, self.size = signals, memory, memory.size + 4 * signals

    def forward(self, cells: Cells) -> Past:
        """From (records, steps, signals) to the past of each step, and of one more."""
        states = [self.start(len(cells.z), cells.z.device).running]
        for step, now in enumerate(zip(*(field.unbind(1) for field in cells), strict=True)):
            states.append(_updated(states[-1], Cells(*now), step))
        running = torch.stack(states, dim=2)
        with mixed_precision(running):
            hidden = self.memory(innovations(cells, running[0, :, :-1]))[0].float()
        steps = torch.arange(len(states), device=hidden.device)[:, None]
        return _past(running, nn.functional.pad(hidden, (0, 0, 1, 0)), steps)

    def start(self, records: int, device: torch.device) -> State:
        running = torch.zeros(10, records, self.signals, device=device)
        return State(running, running.new_zeros(records, self.memory.size), None)

    def past(self, state: State, step: int) -> Past:
        """With `start` and `advance`, this does the work of `forward` a step at a time."""
        return _past(state.running, state.hidden, step)

    def advance(self, state: State, now: Cells, step: int) -> State:
        hidden, memory = self.memory(innovations(now, state.running[0])[:, None], state.memory)
        return State(_updated(state.running, now, step), hidden[:, 0].float(), memory)


def innovations(cells: Cells, expected: Tensor) -> Tensor:
    """Return what is read in a step, its score and its change from the `expected` one."""
    return torch.cat([cells.seen, cells.z, (cells.z - expected) * cells.seen], dim=-1)


def _updated(running: Tensor, now: Cells, step: int) -> Tensor:
    last, _, recent, mean, count, when, _, change, _, _ = running
    weight, again = 1 / (1 + (now.risk / HALF_WEIGHT) ** 2), count > 0
    second, part = last.where(again, now.z), weight / (count + weight)
    new = [
        now.z,
        second,
        recent.lerp(now.z, part.maximum(0.35 * weight)),
        mean.lerp(now.z, part),
        count + weight,
        torch.full_like(when, step),
        (step - when) * again,
        change.lerp((now.z - second).abs(), (2 * part).clamp(0.2, 1)),
        now.risk,
        now.x,
    ]
    return torch.stack(new).where(now.seen, running)


def _past(running: Tensor, hidden: Tensor, step: Tensor | int) -> Past:
    last, second, recent, mean, count, when, interval, change, risk, x = running
    known, age = count > 0, (step - when).clamp(min=1)
    fresh, often = known / age, count.log1p() / 2
    repeats = (last == second) & (interval > 0)
    own = [last, second, recent, mean, known, fresh, known * age.log() / 2, often]
    own += [interval.log1p() / 2, change.sqrt(), risk.sqrt(), repeats]
    summary = torch.cat([hidden, last, mean, fresh.sqrt(), often], dim=-1)
    return Past(torch.stack(own, dim=-1), x.where(known & (risk == 0), torch.nan), summary)
