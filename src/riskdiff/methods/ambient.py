"""Ambient Diffusion (Daras et al., 2023): hide more cells, and predict all that were seen."""

from typing import Any

import torch
from torch import Tensor

from riskdiff.errors import InputError, NotApplicableError
from riskdiff.methods.diffusion import Diffusion, log_normal_levels
from riskdiff.models.ambient_model import MASKS, AmbientModel, doubt
from riskdiff.observation.batch import Batch


class Ambient(Diffusion):
    """The network cannot tell a gap from a hidden cell, so it learns to predict both."""

    sees_gaps = True
    model: AmbientModel
    model_class = AmbientModel
    inputs = 2

    def __init__(self, *args: Any, hidden_share: float = 0.1, **kwargs: Any) -> None:
        if not 0 < hidden_share < 1:
            raise InputError(f"method.hidden_share is {hidden_share}; it must lie between 0 and 1.")
        super().__init__(*args, **kwargs)
        self.hidden_share = hidden_share
        self.register_buffer("columns", self.layout.columns(), persistent=False)

    def prepare(self, rows: Batch) -> Batch:
        if any((part.risk.nan_to_num(posinf=0) > 0).any() for part in rows.chunks(MASKS)):
            raise NotApplicableError("method=ambient takes gaps alone, and these rows have noise.")
        self.prepared = True
        self.model.masks.copy_(self._shown(rows.take(torch.randint(rows.rows, (MASKS,)))))
        return rows

    def loss(self, batch: Batch) -> Tensor:
        """Their Eq. 3.2, ‖A·(h(Ã·x_t, Ã, t) − x₀)‖².

        At low noise a hidden cell's error dwarfs a shown one's, so its weight lies between theirs.
        """
        shown, sigma = self._shown(batch), log_normal_levels(batch.x)
        denoised = self.model.denoise(batch.x + sigma * torch.randn_like(batch.x), sigma, shown)
        weight = (1 + sigma**2).sqrt() / (sigma * doubt(sigma, shown))
        return (~batch.gaps * weight * (denoised - batch.x) ** 2).mean()

    def _shown(self, rows: Batch) -> Tensor:
        chance = torch.rand_like(rows.x)[:, self.get_buffer("columns").to(rows.x.device)]
        return ~rows.gaps & (chance >= self.hidden_share)
