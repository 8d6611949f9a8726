"""A Gaussian mixture, whose samples and posteriors are exact."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from riskdiff.diffusion.samplers import Sampler
from riskdiff.diffusion.score import Score, score_from_denoiser
from riskdiff.diffusion.sde import SDE
from riskdiff.mixtures import deconvolution, gibbs
from riskdiff.mixtures.factors import FactorAnalysers
from riskdiff.mixtures.gaussian import GaussianMixture
from riskdiff.models.generative import GenerativeModel
from riskdiff.observation.batch import Batch, Bounds, Layout
from riskdiff.observation.noise import Noise


class MixtureModel(GenerativeModel):
    weights: Tensor
    means: Tensor
    covariances: Tensor

    def __init__(self, layout: Layout, sde: SDE, noise: Noise) -> None:
        super().__init__(layout, sde, noise)
        cells = layout.cells
        self.keep([torch.ones(1), torch.zeros(1, cells), torch.eye(cells)[None]])
        self.register_load_state_dict_pre_hook(_resize)

    @property
    def mixture(self) -> GaussianMixture:
        return GaussianMixture(self.weights, self.means, self.covariances)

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
        seen = self.gaussian_view(self.mixture, evidence.to(torch.float64))
        return deconvolution.draw_clean(self.mixture, seen)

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
    """A stored model brings its own number of components."""
    components = len(state.get(f"{prefix}weights", model.weights))
    model.keep([field.new_zeros(components, *field.shape[1:]) for field in model.mixture])
