"""The discrete stage: a masked diffusion over one token for each column (Sahoo et al., 2024)."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import hardtanh, layer_norm, pad, silu

from riskdiff.models.vocabulary import UNKNOWN, Vocabulary
from riskdiff.networks.backbone import mixed_precision, zeroed
from riskdiff.observation.tokens import Tokens

WAVES = 10
"""The smooth functions of its rank through which a number's tokens share what they learn."""
OWN = 0.2
"""The scale of what a bin learns beyond those. A level or an atom has 1."""


class MaskedModel(nn.Module):
    """Gives p(a column's token | the evidence on any other columns)."""

    marginal: Tensor
    features: Tensor

    def __init__(self, columns: Sequence[Tokens], width: int, depth: int = 3) -> None:
        super().__init__()
        self.vocabulary = vocabulary = Vocabulary(columns)
        size, scale = vocabulary.size, 0.3 / math.sqrt(len(columns))
        self.register_buffer("marginal", vocabulary.normalised(torch.ones(size, 1))[:, 0])
        self.register_buffer("features", torch.zeros(size, 1 + WAVES))
        # Each token's vector as an input is beside its vector as an output.
        start = torch.tensor([scale, 0]).repeat_interleave(width)
        self.own = nn.Parameter(torch.randn(size, 2 * width) * start)
        self.waves = nn.Parameter(
            torch.randn(sum(c.is_number for c in columns), WAVES, 2 * width) * start
        )
        self.bias = nn.Parameter(torch.zeros(size))
        self.blocks = nn.ModuleList(GatedBlock(width) for _ in range(depth))
        self.start = nn.Parameter(torch.randn(width) * 0.3)

    def describe(self, marginal: Tensor) -> None:
        """Take each token's overall probability, and from it the ranks of a number's tokens."""
        vocabulary = self.vocabulary
        self.marginal.copy_(marginal)
        rank = torch.empty_like(marginal)
        for span in vocabulary.spans:
            order = span.start + (vocabulary.low + vocabulary.high)[span].argsort()
            rank[order] = marginal[order].cumsum(0) - marginal[order] / 2
        z = torch.special.ndtri(rank.clamp(1e-4, 1 - 1e-4))[:, None]
        k = torch.arange(2, WAVES, device=rank.device)
        waves = torch.cat([z, (z**2 - 1) / 2, (math.pi * k * rank[:, None]).cos() / k.sqrt()], 1)
        self.features[:, 1:] = waves * vocabulary.is_number[:, None]
        self.features[:, 0] = torch.where(vocabulary.is_bin, OWN, 1.0)

    def embeddings(self) -> tuple[Tensor, Tensor]:
        """Return each token's vector as an input, and as an output."""
        waves, blocks = iter(self.waves), []
        own = (self.features[:, :1] * self.own).split([len(c) for c in self.vocabulary.columns])
        for column, span, block in zip(
            self.vocabulary.columns, self.vocabulary.spans, own, strict=True
        ):
            blocks.append(
                block.addmm(self.features[span, 1:], next(waves)) if column.is_number else block
            )
        reading, writing = torch.cat(blocks).chunk(2, dim=1)
        return reading, writing

    def shown(self, likelihood: Tensor, unmasked: Tensor | float = 1.0) -> Tensor:
        """What the network sees of a cell: how far its evidence raises each token toward 1.

        That is one-hot for an exact cell, and zero for a gap as for a masked cell.
        """
        vocabulary, marginal = self.vocabulary, self.marginal[:, None]
        raised = marginal * likelihood
        raised *= vocabulary.by_token(unmasked / vocabulary.column_sum(raised))
        return raised.sub_(marginal).clamp_(min=0).mul_(1 / (1 - marginal).clamp(min=1e-6))

    def logits(self, inputs: Tensor, writing: Tensor, span: slice = slice(None)) -> Tensor:
        hidden = inputs + self.start
        with mixed_precision(hidden):
            for block in self.blocks:
                hidden = block(hidden)
            hidden = layer_norm(hidden, hidden.shape[1:]) * (4 / math.sqrt(hidden.shape[1]))
            return (self.marginal.log() + self.bias)[span, None] + writing[span] @ hidden.T

    def forward(self, shown: Tensor) -> Tensor:
        """Return p, up to a factor for each column. It means something for those not shown."""
        reading, writing = self.embeddings()
        with mixed_precision(shown):
            inputs = shown.T @ reading
        return hardtanh(self.logits(inputs, writing), -25, 25).exp()  # a clamp, but quicker

    def surprise(self, shown: Tensor, likelihood: Tensor) -> Tensor:
        """Return −ln Σ p·L as (columns, rows), which needs no clean value."""
        p, total = self(shown), self.vocabulary.column_sum
        return total(p).log() - total(p * likelihood).log()

    @torch.no_grad()
    def prediction(self, likelihood: Tensor, seen: Tensor) -> Tensor:
        """Return p from the rest of the row, for all gaps in one pass and for the cells `seen`."""
        shown = self.shown(likelihood)
        p = self(shown)
        reading, writing = self.embeddings()
        inputs = shown.T @ reading
        for j in seen.any(dim=0).nonzero()[:, 0].tolist():
            at, span = seen[:, j], self.vocabulary.spans[j]
            masked = inputs[at] - shown[span, at].T @ reading[span]
            p[span, at] = self.logits(masked, writing, span).softmax(dim=0) + 1e-11
        return self.vocabulary.normalised(p)

    @torch.no_grad()
    def chain(self, likelihood: Tensor, columns: Tensor) -> Tensor:
        """Return ln p for each marked column, given the unmarked ones and those before it."""
        shown, (reading, writing) = self.shown(likelihood), self.embeddings()
        inputs = (shown * ~columns[self.vocabulary.column, None]).T @ reading
        log_p = torch.zeros_like(shown)
        for j in columns.nonzero()[:, 0].tolist():
            span = self.vocabulary.spans[j]
            log_p[span] = self.logits(inputs, writing, span).log_softmax(dim=0)
            inputs += shown[span].T @ reading[span]
        return log_p

    @torch.no_grad()
    def draw(self, likelihood: Tensor, wanted: Tensor, copies: int = 1) -> Tensor:
        """Unmask the `wanted` cells, (rows, columns), jointly, in a random order of the columns.

        Each order has small errors of its own, so half of the draws take the reverse one.
        """
        columns, device = wanted.any(dim=0).nonzero()[:, 0], wanted.device
        order = columns[torch.randperm(len(columns))].tolist()
        rows = torch.arange(len(wanted), device=device).repeat(copies)
        tokens = rows.new_empty(len(rows), wanted.shape[1])
        shown, vectors = self.shown(likelihood), self.embeddings()
        for half, turn in zip(
            torch.randperm(len(rows), device=device).chunk(2), (1, -1), strict=False
        ):
            tokens[half] = self._unmask(
                likelihood, shown, wanted, rows[half], order[::turn], vectors
            )
        return tokens

    def _unmask(
        self,
        likelihood: Tensor,
        shown: Tensor,
        wanted: Tensor,
        rows: Tensor,
        order: list[int],
        vectors: tuple[Tensor, Tensor],
    ) -> Tensor:
        """Draws of one row that agree so far are one branch, and share a pass of the network."""
        (reading, writing), size = vectors, self.vocabulary.size + 1
        row, branch = rows.unique(return_inverse=True)
        inputs, or_nothing = (shown.T @ reading)[row], pad(reading, (0, 0, 1, 0))
        tokens = branch.new_full((len(branch), wanted.shape[1]), UNKNOWN)
        for j in order:
            asks, span = wanted[row, j], self.vocabulary.spans[j]
            at, drawing = asks.nonzero()[:, 0], asks[branch]
            own, masked = row[at], inputs.index_select(0, at)
            masked.addmm_(shown[span].index_select(1, own).T, reading[span], alpha=-1)
            inputs.index_copy_(0, at, masked)
            p = self.logits(masked, writing, span).softmax(dim=0) + 1e-11
            below = (p * likelihood[span].index_select(1, own)).T.cumsum(dim=1)
            below = below.index_select(0, asks.cumsum(dim=0)[branch[drawing]] - 1)
            token = torch.searchsorted(below, torch.rand_like(below[:, :1]) * below[:, -1:])
            tokens[drawing, j] = span.start + token[:, 0]
            pairs, branch = (branch * size + tokens[:, j] + 1).unique(return_inverse=True)
            parent, added = pairs // size, pairs % size
            row, inputs = row[parent], inputs.index_select(0, parent)
            inputs += or_nothing.index_select(0, added)
        return tokens


class GatedBlock(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.open = nn.Linear(width, 2 * width)
        self.close = zeroed(nn.Linear(width, width))

    def forward(self, hidden: Tensor) -> Tensor:
        value, gate = self.open(layer_norm(hidden, hidden.shape[1:])).chunk(2, dim=1)
        return hidden + self.close(value * silu(gate))
