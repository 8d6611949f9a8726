"""A Gaussian mixture, whose samples and posteriors are exact."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from riskdiff.diffusion.samplers import Sampler
from riskdiff.diffusion.score import Score, score_from_denoiser
from riskdiff.diffusion.sde import SDE
from riskdiff.mixtures import deconvolution, gibbs, precision
from riskdiff.mixtures.factors import FactorAnalysers
from riskdiff.mixtures.gaussian import GaussianMixture
from riskdiff.models.generative import GenerativeModel
from riskdiff.observation.batch import Batch, Bounds, Layout
from riskdiff.observation.kinds import stated_noise
from riskdiff.observation.noise import Noise
from riskdiff.observation.operators import operator_of


class MixtureModel(GenerativeModel):
    weights: Tensor
    means: Tensor
    covariances: Tensor
    """After the row's own cells come the scores of the risks of the `telling` ones."""
    telling: Tensor
    usual_risks: Tensor

    def __init__(self, layout: Layout, sde: SDE, noise: Noise) -> None:
        super().__init__(layout, sde, noise)
        cells = layout.cells
        self.keep([torch.ones(1), torch.zeros(1, cells), torch.eye(cells)[None]])
        self.attend_to(torch.arange(0), torch.empty(0, precision.LEVELS))
        self.register_load_state_dict_pre_hook(_resize)

    @property
    def joint(self) -> GaussianMixture:
        return GaussianMixture(self.weights, self.means, self.covariances)

    @property
    def mixture(self) -> GaussianMixture:
        """The population, whatever its errors."""
        own = slice(self.layout.cells)
        return GaussianMixture(self.weights, self.means[:, own], self.covariances[:, own, own])

    def attend_to(self, cells: Tensor, usual_risks: Tensor) -> None:
        self.register_buffer("telling", cells.clone())
        self.register_buffer("usual_risks", usual_risks.double().clone())

    def with_scores(self, rows: Batch) -> Batch:
        return precision.with_scores(rows.to(torch.float64), self.telling, self.usual_risks)

    def new_member(self) -> "MixtureModel":
        return MixtureModel(self.layout, self.sde, self.noise)

    def as_mixture(self, sampler: Sampler) -> Callable[[Tensor], FactorAnalysers]:
        return lambda risk: FactorAnalysers.of(self.mixture, len(risk))

    def score(self) -> Score:
        return self.mixture.score(self.sde)

    def draw(self, sampler: Sampler, n: int) -> Tensor:
        return self.mixture.sample(n)

    def draw_given(self, sampler: Sampler, evidence: Batch, bounds: Bounds | None) -> Tensor:
        if bounds is not None:
            return super().draw_given(sampler, evidence, bounds)
        if operator_of(evidence):
            seen = self.gaussian_view(self.mixture, evidence.to(torch.float64))
            return deconvolution.draw_clean(self.mixture, seen)
        rows, cells = self.with_scores(evidence), self.layout.cells
        # A row with no noisy cell may be a condition, which says nothing of errors.
        scores = torch.arange(rows.x.shape[1], device=self.device) >= cells
        rows = rows.hidden(scores & ~stated_noise(evidence).any(dim=1, keepdim=True))
        return deconvolution.draw_clean(self.joint, self.gaussian_view(self.joint, rows))[:, :cells]

    def score_given(self, evidence: Batch) -> Score:
        def denoise(z: Tensor, levels: Tensor, _: Tensor) -> Tensor:
            return deconvolution.posterior_mean(
                self.mixture, Batch(z, levels).to(torch.float64)
            ).to(z)

        seen = self.gaussian_view(self.mixture, evidence.to(torch.float64))
        return score_from_denoiser(denoise, self.sde, seen.to(evidence.x.dtype))

    def gaussian_view(self, mixture: GaussianMixture, rows: Batch) -> Batch:
        return gibbs.view(mixture, rows, self.noise)

    def keep(self, mixture: Sequence[Tensor]) -> None:
        for name, field in zip(GaussianMixture._fields, mixture, strict=True):
            self.register_buffer(name, field.double().contiguous())


def _resize(model: MixtureModel, state: dict[str, Tensor], prefix: str, *_: Any) -> None:
    """A stored model brings its own sizes. One of an earlier release has no telling cells."""
    for name in ("telling", "usual_risks"):
        state.setdefault(prefix + name, getattr(model, name)[:0])
    for name, own in list(model.named_buffers(recurse=False)):
        if prefix + name in state:
            setattr(model, name, own.new_zeros(state[prefix + name].shape))
