"""The model of series that earlier releases stored, with LSTMs and a rank map of its own."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.special import ndtr, ndtri

from riskdiff.models.records.ranked_columns import OPEN, SAME, RankedColumns
from riskdiff.models.records.record_model import AutoregressiveModel
from riskdiff.observation.noise import Noise

KNOTS = 256


class RecordModel(AutoregressiveModel):
    """It is only ever loaded, from a model's folder or from a checkpoint."""

    least_pool = 0

    def make_ranked(self) -> RankedColumns:
        self.register_load_state_dict_pre_hook(_rename_weights)
        most_points = max(len(column.points) for column in self.layout.tokens)
        return LinearShares(len(self.layout.tokens) + 1, most_points, self.noise)

    def make_memories(self, backbone: Any, width: int) -> list[Any]:
        return [LSTM(3 * self.signals, size) for size in (width, 3 * width // 4, 3 * width // 4)]


class LSTM(nn.LSTM):
    def __init__(self, inputs: int, size: int) -> None:
        super().__init__(inputs, size, batch_first=True)
        self.size = size

    def forward(self, x: Tensor, state: Any = None) -> Any:  # type: ignore[override]
        outputs, state = super().forward(x, state and (state[0][None], state[1][None]))
        return outputs, [part[0] for part in state]


class LinearShares(RankedColumns):
    """A piecewise linear distribution function for each column. A knot's two entries are a jump."""

    values: Tensor
    shares: Tensor

    def __init__(self, columns: int, most_points: int, noise: Noise) -> None:
        super().__init__(columns, noise)
        del self.ranks
        for name in ("values", "shares"):
            self.register_buffer(name, torch.zeros(columns, 2 * max(KNOTS + 1, most_points)))

    def fit(self, *_: Any) -> None:
        """Its networks were trained on the stored map."""

    def ends(self, x: Tensor, column: Tensor) -> tuple[Tensor, Tensor]:
        low, high = (ndtri(share).clamp(-OPEN, OPEN) for share in self._shares(x, column))
        return low, high

    def score(self, x: Tensor, column: Tensor) -> Tensor:
        return ndtri(torch.stack(self._shares(x, column)).mean(dim=0).clamp(1e-6, 1 - 1e-6))

    def value(self, z: Tensor, column: Tensor) -> Tensor:
        return _interpolate(ndtr(z), column, self.shares, self.values, False)

    def _shares(self, x: Tensor, column: Tensor) -> list[Tensor]:
        sides = (x - SAME, False), (x + SAME, True)
        return [_interpolate(at, column, self.values, self.shares, right) for at, right in sides]


def renamed(weights: dict[str, Tensor]) -> dict[str, Tensor]:
    return {
        name.replace("scores.", "ranked.").replace(".lstm.", ".memory."): weight
        for name, weight in weights.items()
    }


def _rename_weights(model: nn.Module, weights: dict[str, Tensor], *_: Any) -> None:
    new = renamed(weights)
    weights.clear()
    weights.update(new)


def _interpolate(at: Tensor, column: Tensor, xs: Tensor, ys: Tensor, right: bool) -> Tensor:
    """Look each value up in its own column's table. At a jump, take its left or its right side."""
    width = xs.shape[1]
    at, column = at.clamp(xs[column, 0], xs[column, -1]), column.expand_as(at)

    def key(x: Tensor, row: Tensor) -> Tensor:  # One rising list holds all the tables.
        return nn.functional.softsign(x.double()) + 2 * row

    keys = key(xs, torch.arange(len(xs), device=xs.device)[:, None]).flatten()
    found = torch.searchsorted(keys, key(at, column).contiguous(), right=right) - width * column
    after = width * column + found.clamp(1, width - 1)
    start, stop = xs.take(after - 1), xs.take(after)
    along = ((at - start) / (stop - start)).nan_to_num(float(right)).clamp(0, 1)
    return ys.take(after - 1).lerp(ys.take(after), along)
