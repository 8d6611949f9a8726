"""How the unknown cells of a record vary together, once each has its own distribution."""

import torch
from torch import Tensor, nn

from riskdiff.models.records.ranked_columns import Cells

SPANS = (1e-3, 1 / 16, 1 / 3, 20.0)
"""How long each part of a signal remembers, as a share of the window: from noise to a level."""
FAST = 2
"""The first so many parts are tied across signals as changes are, and the rest as means are."""
HALVING_PAIRS = 20
"""A correlation over so many pairs is halved."""


class Copula(nn.Module):
    """The correlations of a Gaussian process given the readings: a sum of AR(1) parts a signal."""

    variances: Tensor
    roots: Tensor
    memory: Tensor

    def __init__(self, signals: int, steps: int) -> None:
        super().__init__()
        self.register_buffer("memory", (-1 / (torch.tensor(SPANS) * steps)).exp())
        self.register_buffer("variances", torch.full((signals, len(SPANS)), 1 / len(SPANS)))
        self.register_buffer("roots", torch.eye(signals).repeat(len(SPANS), 1, 1))

    def fit(self, cells: Cells) -> None:
        """Match each signal's variogram, and the signals' correlations."""
        from scipy.optimize import nnls  # slow to import, and sampling has no use for it

        seen, z, noise = cells.seen, cells.z, cells.risk**2
        steps, counts = z.shape[1], seen.sum(dim=(0, 1)).clamp(min=1)
        lags = torch.logspace(0, 1, 24, base=max(steps - 1, 1)).round().long().unique()
        centred = (z - z.sum(dim=(0, 1)) / counts) * seen
        halves, pairs = [(centred**2 - noise).sum(dim=(0, 1)) / counts], [counts]
        for lag in lags.tolist():
            both = seen[:, lag:] & seen[:, :-lag]
            squares = (z[:, lag:] - z[:, :-lag]) ** 2 - noise[:, lag:] - noise[:, :-lag]
            pairs.append(both.sum(dim=(0, 1)))
            halves.append((squares * both).sum(dim=(0, 1)) / (2 * pairs[-1].clamp(min=1)))
        design = nn.functional.pad(1 - self.memory ** lags[:, None], (0, 0, 1, 0), value=1)
        for i, (half, count) in enumerate(
            zip(torch.stack(halves).T, torch.stack(pairs).T, strict=True)
        ):
            weight = count.sqrt() / (half.abs() + 0.05 * half[0].abs() + 1e-6)
            found = torch.from_numpy(nnls(design * weight[:, None], half * weight)[0]).float()
            self.variances[i] = found + 1e-4 * (found.sum() + 1e-2)
        latest = (seen * torch.arange(1, steps + 1)[:, None]).cummax(dim=1).values[:, :-1] - 1
        changed, read = seen[:, 1:] & (latest >= 0), seen.any(dim=1)
        changes = (z[:, 1:] - z.gather(1, latest.clamp(min=0))) * changed
        self.roots[:FAST] = _root(changes.flatten(0, 1), changed.flatten(0, 1))
        self.roots[FAST:] = _root(centred.sum(dim=1) / seen.sum(dim=1).clamp(min=1), read)

    def draw(self, cells: Cells) -> Tensor:
        """Return a uniform number for each cell, (records, steps, signals).

        A free draw less its Kalman smoothing is a draw of what the readings leave open (Durbin and
        Koopman, 2002).
        """
        (records, steps, signals), memory = cells.z.shape, self.memory
        shocks = torch.randn(steps, records, len(memory), signals, device=memory.device)
        shocks = torch.einsum("trpu,pvu->trvp", shocks, self.roots) * self.variances.sqrt()
        both, renewal = memory[:, None] * memory, self.variances.diag_embed() * (1 - memory**2)
        # `error` is the free draw less its prediction from the steps before.
        error, covariance = shocks[0], self.variances.diag_embed().expand(records, -1, -1, -1)
        forward = []
        for step in range(steps):
            if step:
                error = memory * error + (1 - memory**2).sqrt() * shocks[step]
                covariance = both * covariance + renewal
            shared, risk = covariance.sum(dim=-1), cells.risk[:, step, :, None]
            total = error.sum(dim=-1, keepdim=True)
            precision = cells.seen[:, step, :, None] / (shared.sum(-1, keepdim=True) + risk**2)
            surprise = precision * (total + risk * torch.randn_like(risk))
            forward.append((total, shared, precision, surprise))
            error = error - shared * surprise
            covariance = covariance - (shared * precision)[..., None] * shared[..., None, :]
        pull, information, scores = torch.zeros_like(error), torch.zeros_like(covariance), []
        for total, shared, precision, surprise in reversed(forward):
            pull, information, gain = memory * pull, both * information, shared * precision
            pull = pull + surprise - (gain * pull).sum(dim=-1, keepdim=True)
            told = (information * gain[..., None, :]).sum(dim=-1)
            own = precision + (told * gain).sum(dim=-1, keepdim=True)
            information = information - told[..., None] - (told - own)[..., None, :]
            explained = ((information * shared[..., None, :]).sum(dim=-1) * shared).sum(dim=-1)
            prior = shared.sum(dim=-1)
            variance = prior - explained
            score = (total[..., 0] - (shared * pull).sum(dim=-1)) / variance.sqrt()
            # A reading that is all but exact leaves too few digits, and is tied to nothing.
            scores.append(score.where(variance > 1e-4 * prior, torch.randn_like(score)))
        return torch.special.ndtr(torch.stack(scores[::-1], dim=1))


def _root(values: Tensor, known: Tensor) -> Tensor:
    """Return a root of the correlations about zero, each over the rows that have both columns."""
    known = known.float()
    squares, pairs = values.square().T @ known, known.T @ known
    correlations = values.T @ values / (squares * squares.T).sqrt().clamp(min=1e-12)
    variances, axes = torch.linalg.eigh(
        (correlations * pairs / (pairs + HALVING_PAIRS)).fill_diagonal_(1)
    )
    return nn.functional.normalize(axes * variances.clamp(min=1e-3).sqrt(), dim=1)
