"""All the columns' tokens in one list, and evidence as a likelihood of each."""

from collections.abc import Sequence
from itertools import accumulate, pairwise

import torch
from torch import Tensor, nn

from riskdiff.models.generative import UNSEEN
from riskdiff.observation import Batch, log_mass
from riskdiff.observation.likelihood import Likelihood
from riskdiff.observation.noise import Noise
from riskdiff.observation.tokens import Tokens

UNKNOWN = -1


class Vocabulary(nn.Module):
    """Tensors over the tokens are (tokens, rows), so that a column's own lie together."""

    column: Tensor
    cell: Tensor
    low: Tensor
    high: Tensor
    is_bin: Tensor
    is_number: Tensor
    exact_only: Tensor
    first_cells: Tensor
    has_bins: Tensor
    has_points: Tensor

    def __init__(self, columns: Sequence[Tokens]) -> None:
        super().__init__()
        self.columns = columns
        self.spans = [slice(*ends) for ends in pairwise(accumulate(map(len, columns), initial=0))]
        self.size = self.spans[-1].stop
        tokens = [
            (
                j,
                c.cell,
                low,
                high,
                k >= len(c.points),
                c.is_number,
                c.atoms_are_exact and low == high,
            )
            for j, c in enumerate(columns)
            for k, (low, high) in enumerate([*((p[0], p[0]) for p in c.points), *pairwise(c.edges)])
        ]
        names = ("column", "cell", "low", "high", "is_bin", "is_number", "exact_only")
        for name, field in zip(names, zip(*tokens, strict=True), strict=True):
            self.register_buffer(name, torch.tensor(field), persistent=False)
        self.register_buffer("first_cells", torch.tensor([c.cell for c in columns]), False)
        self.register_buffer("has_bins", torch.tensor([bool(c.edges) for c in columns]), False)
        self.register_buffer("has_points", torch.tensor([bool(c.points) for c in columns]), False)
        self._points = [
            torch.tensor(c.points).view(len(c.points), -1 if c.points else 1) for c in columns
        ]

    def points(self, column: int) -> Tensor:
        return self._points[column].to(self.low.device)

    def identify(self, rows: Batch) -> Tensor:
        """Return (rows, columns): the token of each exact cell, and UNKNOWN for any other."""
        tokens = [self.nearest(j, rows.x) + span.start for j, span in enumerate(self.spans)]
        return torch.stack(tokens, dim=1).masked_fill(rows.risk[:, self.first_cells] > 0, UNKNOWN)

    def nearest(self, j: int, x: Tensor) -> Tensor:
        """Return which of column j's own tokens each row has."""
        column, points = self.columns[j], self.points(j)
        cells = x[:, column.cells]
        if not column.is_number:
            closeness = [2 * part @ points.T - points.square().sum(1) for part in cells.split(4096)]
            return torch.cat([part.argmax(dim=1) for part in closeness])
        value, atoms = cells[:, 0].contiguous(), points[:, 0]
        atom = torch.bucketize(value, (atoms[1:] + atoms[:-1]) / 2)
        if not column.edges:
            return atom
        inner = self.low[self.spans[j]][len(atoms) + 1 :]
        binned = len(atoms) + torch.bucketize(value, inner, right=True)
        return atom.where(atoms[atom] == value, binned) if len(atoms) else binned

    def likelihood(self, rows: Batch, known: Tensor, noise: Noise) -> Tensor:
        """Return L: one-hot for a `known` token, flat for a gap, and the noise's mass otherwise."""
        likelihood = self.one_hot(known, 1.0)
        noisy = (known == UNKNOWN) & ~rows.gaps[:, self.first_cells]
        if noisy.any():
            at = noisy.any(dim=0)[self.column].nonzero()[:, 0]
            logs = log_mass(rows, noise, self.cell[at], self.low[at], self.high[at]).T
            logs = logs.masked_fill(self.exact_only[at, None], -1e9)
            mass = (logs - self.column_max(logs, self.column[at])).clamp(min=-60).exp()
            likelihood[at] = mass.where(
                noisy.T.contiguous().index_select(0, self.column[at]), likelihood[at]
            )
        return likelihood

    def log_likelihood(self, rows: Batch, known: Tensor, noise: Noise) -> Tensor:
        """Return ln L with its constant, so that an exact value in a bin has a density."""
        x, exact = rows.x.T[self.cell], (known != UNKNOWN).T[self.column]
        low, high = self.low[:, None], self.high[:, None]
        outside = (x - x.clamp(low, high)).abs() * self.is_number[:, None]
        of_exact = self.one_hot(known, 0.0).log() + (outside > 1e-5) * (UNSEEN - outside**2 / 2)
        of_exact -= (high - low).clamp(min=1e-6).log() * self.is_bin[:, None]
        of_noisy = log_mass(rows, noise, self.cell, self.low, self.high).T
        of_noisy = of_noisy.masked_fill(self.exact_only[:, None], -torch.inf)
        return of_exact.where(exact, of_noisy.masked_fill(rows.gaps.T[self.cell], 0))

    def marginal(self, rows: Batch, noise: Noise) -> Tensor:
        """Return each token's overall probability, by a few steps of EM on each column alone."""
        known = self.identify(rows)
        likelihood = self.likelihood(rows, known, noise) * ~rows.gaps.T[self.cell]
        weight = 1 if rows.weight is None else rows.weight / rows.weight.mean()
        marginal = torch.ones_like(likelihood[:, :1])
        for _ in range(10 if (known == UNKNOWN).any() else 1):
            shares = self.normalised(marginal * likelihood).nan_to_num()
            marginal = self.normalised((weight * shares).sum(dim=1, keepdim=True) + 0.2)
        return marginal[:, 0]

    def one_hot(self, tokens: Tensor, unknown: Tensor | float) -> Tensor:
        """From (rows, columns) to (tokens, rows), with `unknown` where a cell has no token."""
        known = tokens.T != UNKNOWN
        others = self.by_token(~known).mul_(unknown)
        return others.scatter_add_(0, tokens.T.clamp(min=0), known.float())

    def by_token(self, values: Tensor) -> Tensor:
        """From (columns, rows) to (tokens, rows)."""
        return values.float().contiguous().index_select(0, self.column)

    def column_sum(self, values: Tensor) -> Tensor:
        """From (tokens, rows) to (columns, rows)."""
        return values.new_zeros(len(self.columns), values.shape[1]).index_add_(
            0, self.column, values
        )

    def column_max(self, values: Tensor, column: Tensor) -> Tensor:
        """Give each token the greatest value in its column."""
        top = values.new_full((len(self.columns), values.shape[1]), -torch.inf)
        index = column[:, None].expand_as(values)
        return top.scatter_reduce(0, index, values.detach(), "amax").index_select(0, column)

    def normalised(self, values: Tensor) -> Tensor:
        return values / self.column_sum(values).index_select(0, self.column)

    def settle(self, rows: Batch, tokens: Tensor, binned: Tensor, noise: Noise) -> Batch:
        """Make each cell exact that has a level or an atom for its token.

        A cell with a bin is too, where `binned`: its value is drawn in the bin, given its evidence.
        """
        x, settled = rows.x.clone(), torch.zeros_like(rows.gaps)
        open_cells = (rows.risk[:, self.first_cells] > 0) & (tokens != UNKNOWN)
        in_bin = open_cells & self.is_bin[tokens]
        for j in (open_cells & ~in_bin).any(dim=0).nonzero()[:, 0].tolist():
            at, cells = open_cells[:, j] & ~in_bin[:, j], self.columns[j].cells
            x[at, cells] = self.points(j)[tokens[at, j] - self.spans[j].start]
            settled[at, cells] = True
        row, column = (in_bin & binned).nonzero(as_tuple=True)
        if len(row):
            token, cell = tokens[row, column], self.first_cells[column]
            low, high = self.low[token], self.high[token]
            seen = Likelihood.of(rows, noise).at(row, cell)
            start, stop = low.clamp(seen.low, seen.high), high.clamp(seen.low, seen.high)
            flat = (10 * (high - low)).square().clamp(min=1e-12)
            x[row, cell] = seen._replace(low=start, high=stop).under((low + high) / 2, flat)[0].x
            settled[row, cell] = True
        return rows.fixed(settled, x)
