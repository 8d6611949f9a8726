"""The classical baseline: a Gaussian mixture fitted through the noise, with no network."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from riskdiff.diffusion.samplers import Sampler
from riskdiff.diffusion.score import Score, score_from_denoiser
from riskdiff.diffusion.sde import SDE
from riskdiff.errors import InputError
from riskdiff.methods.base import Method
from riskdiff.mixtures import deconvolution
from riskdiff.mixtures.gaussian import GaussianMixture
from riskdiff.mixtures.scales import as_gaussian, gibbs
from riskdiff.observation.batch import Batch, Bounds, Layout
from riskdiff.observation.noise import Gaussian, Noise

HELD_OUT = 0.15
MOST_ROWS = 20_000
"""EM sees a random subset of a larger table."""

MOST_WORK = 2e9
"""Unless `max_components` is given, components × rows × cells³ stays under this."""


class XD(Method):
    """Extreme deconvolution. Components are doubled for as long as held-out rows grow likelier."""

    sees_gaps = True
    weights: Tensor
    means: Tensor
    covariances: Tensor

    def __init__(
        self,
        layout: Layout,
        sde: SDE,
        noise: Noise,
        max_components: int | None = None,
        iterations: int = 40,
    ) -> None:
        super().__init__(layout, sde, noise)
        if iterations < 1 or (max_components is not None and max_components < 1):
            raise InputError("method.max_components and method.iterations must be at least 1.")
        self.max_components = max_components
        self.iterations = iterations
        cells = layout.cells
        self._keep([torch.ones(1), torch.zeros(1, cells), torch.eye(cells)[None]])
        self.register_load_state_dict_pre_hook(_resize)

    @property
    def mixture(self) -> GaussianMixture:
        return GaussianMixture(self.weights, self.means, self.covariances)

    def prepare(self, rows: Batch) -> Batch:
        used = rows.take(torch.randperm(rows.rows)[:MOST_ROWS]).to(torch.float64)
        cut = int(HELD_OUT * used.rows)
        held_out, train = used.take(slice(cut)), used.take(slice(cut, None))
        best = self._em(self.mixture, train, self.iterations)
        best_score = self._log_likelihood(best, held_out) if cut else torch.inf
        most = self.max_components or min(32, max(2, MOST_WORK / used.rows / self.layout.cells**3))
        while cut and 2 * len(best.weights) <= most:
            wider = self._em(deconvolution.split(best), train, self.iterations)
            score = self._log_likelihood(wider, held_out)
            if score <= best_score:
                break
            best, best_score = wider, score
        self._keep(self._em(best, used, self.iterations // 2))
        self.facts["components"] = len(self.weights)
        return rows

    def default_steps(self, rows: int) -> int:
        return 0

    def score(self) -> Score:
        return self.mixture.score(self.sde)

    def draw(self, sampler: Sampler, n: int) -> Tensor:
        return self.mixture.sample(n)

    def draw_given(self, sampler: Sampler, evidence: Batch, bounds: Bounds | None) -> Tensor:
        if bounds is not None:
            return super().draw_given(sampler, evidence, bounds)
        seen = self._as_gaussian(self.mixture, evidence.to(torch.float64))
        return deconvolution.draw_clean(self.mixture, seen)

    def score_given(self, evidence: Batch) -> Score:
        def denoise(z: Tensor, levels: Tensor, _: Tensor) -> Tensor:
            return deconvolution.posterior_mean(
                self.mixture, Batch(z, levels).to(torch.float64)
            ).to(z)

        seen = self._as_gaussian(self.mixture, evidence.to(torch.float64))
        return score_from_denoiser(denoise, self.sde, seen.to(evidence.x.dtype))

    def _em(self, mixture: GaussianMixture, rows: Batch, iterations: int) -> GaussianMixture:
        seen = self._as_gaussian(mixture, rows)
        for _ in range(iterations):
            mixture = deconvolution.em_step(mixture, seen)
            if not isinstance(self.noise, Gaussian):
                seen = as_gaussian(rows, deconvolution.draw_clean(mixture, seen), self.noise)
        return mixture

    def _as_gaussian(self, mixture: GaussianMixture, rows: Batch) -> Batch:
        return gibbs(rows, self.noise, partial(deconvolution.draw_clean, mixture))

    def _log_likelihood(self, mixture: GaussianMixture, rows: Batch) -> float:
        return deconvolution.log_likelihood(mixture, self._as_gaussian(mixture, rows)).mean().item()

    def _keep(self, mixture: Sequence[Tensor]) -> None:
        for name, field in zip(GaussianMixture._fields, mixture, strict=True):
            self.register_buffer(name, field.double().contiguous())


def _resize(xd: XD, state: dict[str, Tensor], prefix: str, *_: Any) -> None:
    """A stored model brings its own number of components."""
    components = len(state.get(f"{prefix}weights", xd.weights))
    xd._keep([field.new_zeros(components, *field.shape[1:]) for field in xd.mixture])
