"""How likely each row is as it was observed, with its true values integrated out.

A mixture gives the density of the measurements. Levels and atoms have probabilities instead: from
a cascade's discrete stage, or else from how often each of the mixture's components gives them.
"""

import math
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from riskdiff.columns.column_codec import ColumnCodec, Values
from riskdiff.columns.measures import NumberCoder
from riskdiff.columns.schema import Name
from riskdiff.columns.stated_errors import Measurements
from riskdiff.diffusion.samplers import Sampler
from riskdiff.mixtures import marginal
from riskdiff.models import GenerativeModel
from riskdiff.models.generative import UNSEEN
from riskdiff.observation import Batch

DRAWS = 500
"""From each component, to count its levels and atoms."""
MOST_ROWS, ENTRIES_AT_ONCE = 2048, 2**23


class RowLikelihood:
    def __init__(self, codec: ColumnCodec, model: GenerativeModel, sampler: Sampler) -> None:
        self.codec, self.model, self.mixture_for = codec, model, model.as_mixture(sampler)
        self.components = self.mixture_for(torch.zeros(1, codec.layout.cells))

    @torch.no_grad()
    def encoded(self, readings: Measurements, rows: Batch) -> np.ndarray:
        """Return ln p of each row, as a density of its cells."""
        components, cells, factors = self.components.loading.shape
        size = min(MOST_ROWS, ENTRIES_AT_ONCE // (components * max(cells, factors**2)) + 8)
        parts = np.split(np.arange(rows.rows), np.arange(size, rows.rows, size))
        return np.concatenate(
            [self._part(readings.take(at), rows.take(torch.tensor(at))) for at in parts]
        )

    def in_own_units(self, readings: Measurements, rows: Batch) -> np.ndarray:
        """An atom's probability is spread over the column's precision, as a density would be."""
        total = self.encoded(readings, rows)
        for name, (values, risks) in readings.items():
            if isinstance(coder := self.codec.coders[name], NumberCoder):
                scale = coder.scale
                least = 1e-6 * (abs(values) + scale.pivot) if scale.pivot else scale.spread
                least = 1e-3 * scale.law.error(values) if scale.law else least
                reach = np.fmax(risks / coder.risk_unit, least)
                slope = scale.encode_risk(values, reach) / reach
                atom = (risks == 0) & (coder.is_atom(values) | (coder.grid is not None))
                measured = ~np.isnan(values) & (readings.details[name].side == 0)
                slope = np.where(atom & (not coder.column.blunders), 1 / (scale.step or 1), slope)
                total += _by_row(np.log(np.where(measured, slope, 1)))
        return total

    def _part(self, readings: Measurements, rows: Batch) -> np.ndarray:
        mixture, derived = self.mixture_for(rows.risk), torch.ones_like(rows.gaps)
        for span in self.codec.spans.values():
            derived[:, span] = False
        tokens, total = self.model.token_likelihood(rows := rows.hidden(derived))
        hidden, log_weight = tokens.repeat(rows.rows, 1), mixture.log_weight.clone()
        for name, (values, risks) in readings.items():
            coder, span = self.codec.coders[name], self.codec.spans[name]
            if not isinstance(coder, NumberCoder):
                total += UNSEEN * torch.from_numpy(_by_row(values < 0))
            if not tokens[span].any() and (not isinstance(coder, NumberCoder) or _has_atoms(coder)):
                keys = np.where(risks == 0, self._keys(name, values), np.nan).reshape(rows.rows, -1)
                log_weight += self._log_shares(name, keys)
                hidden[:, span] = True
                hidden[:, span][:, :: coder.width] = torch.from_numpy(np.isfinite(keys))
        rest = rows.hidden(hidden).to(mixture.mean.dtype)
        mixture = mixture._replace(log_weight=log_weight)
        return (total + marginal.log_likelihood(mixture, rest, self.model.noise)).double().numpy()

    def _keys(self, name: Name, values: np.ndarray) -> np.ndarray:
        """Return each level or atom itself, ∞ for any other number, and NaN for a gap."""
        coder = self.codec.coders[name]
        if not isinstance(coder, NumberCoder):
            return np.where(values < 0, np.nan, values)
        return np.where(coder.is_atom(values) | np.isnan(values), values, np.inf)

    def _log_shares(self, name: Name, seen: np.ndarray) -> Tensor:
        """Return ln P(these keys | component) as (components, rows)."""
        total = np.zeros((len(self.components.mean), len(seen)))
        made = self._keys(name, self._draws[name]).reshape(len(total), -1, seen.shape[1])
        for key in np.unique(seen[~np.isnan(seen)]):
            total += np.log((made == key).mean(axis=1) + math.exp(UNSEEN)) @ (seen == key).T
        return torch.from_numpy(total)

    @cached_property
    def _draws(self) -> Values:
        return self.codec.decode_columns(self.components.sample_each(DRAWS).flatten(0, 1))


def _has_atoms(coder: NumberCoder) -> bool:
    return not coder.column.blunders and (coder.grid is not None or coder.least_nonzero is not None)


def _by_row(cells: np.ndarray) -> np.ndarray:
    return cells.reshape(len(cells), -1).sum(axis=1)
