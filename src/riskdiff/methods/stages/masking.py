"""The loss of a masked model, on cells that may be noisy or missing."""

import torch
from torch import Tensor

from riskdiff.models.discrete import MaskedModel
from riskdiff.models.vocabulary import UNKNOWN, Vocabulary
from riskdiff.observation import Batch
from riskdiff.observation.noise import Noise

AS_IN_SAMPLING = 0.1
"""The share of rows that show no measurement and predict none, as the sampler does."""


def masked_loss(
    model: MaskedModel,
    rows: Batch,
    noise: Noise,
    targets: Tensor | None = None,
    drawn: Tensor | None = None,
    predicts_draws: bool = False,
    as_in_sampling: float = AS_IN_SAMPLING,
) -> Tensor:
    """Mask a uniform share of each row's `targets` columns, and return their mean −ln Σ p·L.

    `drawn` has a token for each cell. A random share of them is shown in place of the evidence.
    """
    vocabulary = model.vocabulary
    damaged = rows.risk[:, vocabulary.first_cells] > 0
    known = vocabulary.identify(rows) if drawn is None else drawn.masked_fill(damaged, UNKNOWN)
    likelihood = evidence = vocabulary.likelihood(rows, known, noise)
    share, drawn_share, free = torch.rand(3, rows.rows, device=known.device)
    chance = torch.rand_like(known.T, dtype=torch.float)
    masked = chance <= share.maximum(chance.amin(dim=0))
    unused = ~vocabulary.has_points[:, None] & (free < as_in_sampling)
    masked |= unused
    if targets is not None:
        masked &= targets.to(masked.device)[:, None]
    if drawn is not None:
        withheld = torch.rand_like(chance) > 2 * drawn_share - 0.3
        if predicts_draws:  # A gap that looked like a masked cell would tell on its row.
            withheld &= ~rows.gaps[:, vocabulary.first_cells].T
        evidence = vocabulary.one_hot(drawn.masked_fill(withheld.T, UNKNOWN), likelihood)
        _pretend_noise(vocabulary, evidence, rows, known)
        if predicts_draws:
            likelihood = vocabulary.one_hot(drawn, 0.0)
    shown = model.shown(evidence, ~masked)
    weight = (masked & ~unused) / (masked & ~unused).sum(dim=0).clamp(min=1)
    if rows.weight is not None:
        weight = weight * rows.weight / rows.weight.mean()
    return (weight * model.surprise(shown, likelihood)).sum(dim=0).mean()


def _pretend_noise(vocabulary: Vocabulary, evidence: Tensor, rows: Batch, known: Tensor) -> None:
    """Blur the numbers of a few rows, so that a model of clean rows can denoise noisy ones."""
    few = slice(len(known) // 16)
    x = rows.x[few][:, vocabulary.first_cells].T
    risk = (torch.randn_like(x) - 1).exp()
    seen, middle = x + risk * torch.randn_like(x), (vocabulary.low + vocabulary.high)[:, None] / 2
    logs = -0.5 * ((vocabulary.by_token(seen) - middle) / vocabulary.by_token(risk)) ** 2
    blurred = (logs - vocabulary.column_max(logs, vocabulary.column)).clamp(min=-30).exp()
    chosen = vocabulary.is_number[:, None] & (known[few].T != UNKNOWN)[vocabulary.column]
    evidence[:, few] = blurred.where(chosen, evidence[:, few])
