"""Which part of a cascade draws a noisy measurement: the masked model's bins, or the mixture."""

import torch
from torch import Tensor

from riskdiff.models import Cascade
from riskdiff.models.vocabulary import UNKNOWN
from riskdiff.observation import Batch
from riskdiff.observation.kinds import censored, correlated, cut_of

PASSES = 8
"""Each hides one column in so many, and predicts those from the rest."""
SIGNIFICANT = 2.0
"""Standard errors. The mixture is smoother, and so has the benefit of the doubt."""


def bins_are_likelier(model: Cascade, rows: Batch) -> Tensor:
    """Mark the columns whose held-out cells the bins predict better, given the rest of the row."""
    vocabulary, gains = model.vocabulary, []
    assert model.discrete is not None
    if not vocabulary.has_bins.any():
        return torch.zeros_like(vocabulary.has_bins)
    known = vocabulary.identify(rows)
    likelihood = vocabulary.likelihood(rows, known, model.noise)
    turn = (vocabulary.has_bins.cumsum(dim=0) % PASSES).where(vocabulary.has_bins, -1)
    for hidden in turn[vocabulary.has_bins].unique()[:, None] == turn:
        others = likelihood.masked_fill(hidden[vocabulary.column, None], 1)
        by_bins = model.discrete.prediction(others, torch.zeros_like(known == UNKNOWN))
        cells = torch.zeros_like(rows.gaps)
        cells[:, vocabulary.first_cells[hidden]] = True
        # Either way, the masked model says whether a cell is an atom.
        in_bins = vocabulary.column_sum(by_bins * vocabulary.is_bin[:, None])[vocabulary.column]
        by_mixture = (in_bins * _bin_shares(model, rows.hidden(cells))).where(
            vocabulary.is_bin[:, None], by_bins
        )
        first, second = (vocabulary.column_sum(p * likelihood) for p in (by_bins, by_mixture))
        gains.append((first / second).log().where(hidden[:, None], 0))
    gain = torch.stack(gains).sum(dim=0)
    likelier = gain.sum(dim=1) > SIGNIFICANT * gain.norm(dim=1)
    scaled = likelier.new_tensor([column.scaled_by is not None for column in model.layout.tokens])
    # Only the mixture continues a column past its limits, and knows correlated errors.
    past, shared = (f(rows).any(dim=0)[vocabulary.first_cells] for f in (censored, correlated))
    if cut := cut_of(rows):
        past |= (cut.low.isfinite() | cut.high.isfinite()).any(dim=0)[vocabulary.first_cells]
    return (scaled | likelier & ~past) & ~shared


def _bin_shares(model: Cascade, rows: Batch) -> Tensor:
    """Return the mixture's posterior over each column's bins, (tokens, rows)."""
    vocabulary = model.vocabulary
    seen, _ = model.mixture.infer(rows, model.noise)
    mass = rows.x.new_full((rows.rows, vocabulary.size), 1e-6)
    for mean, std in zip(*(m.unbind(1) for m in model.mixture.moments(seen)), strict=True):
        mean, std = mean[:, vocabulary.cell], std[:, vocabulary.cell].clamp(min=1e-6)
        below, above = (
            torch.special.ndtr((end - mean) / std) for end in (vocabulary.low, vocabulary.high)
        )
        mass += above - below
    return vocabulary.normalised(mass.T * vocabulary.is_bin[:, None]).nan_to_num()
