"""The classical baseline: a Gaussian mixture fitted through the noise, with no network."""

import torch

from riskdiff.diffusion.sde import SDE
from riskdiff.errors import InputError
from riskdiff.methods.bootstrap import ensemble_size, replicates
from riskdiff.methods.method import Method
from riskdiff.mixtures import deconvolution, gibbs, marginal
from riskdiff.mixtures.factors import FactorAnalysers
from riskdiff.mixtures.gaussian import GaussianMixture
from riskdiff.models import MixtureModel
from riskdiff.observation.batch import Batch, Layout
from riskdiff.observation.noise import Noise
from riskdiff.progress import tracked

HELD_OUT = 0.15
MOST_ROWS = 20_000
"""EM sees a random subset of a larger table."""

MOST_WORK = 2e9
"""Unless `max_components` is given, components × rows × cells³ stays under this."""


class XD(Method):
    """Extreme deconvolution. Components are doubled for as long as held-out rows grow likelier."""

    sees_gaps = sees_kinds = True
    model: MixtureModel

    def __init__(
        self,
        layout: Layout,
        sde: SDE,
        noise: Noise,
        max_components: int | None = None,
        iterations: int = 40,
        ensemble: int | None = None,
    ) -> None:
        super().__init__(layout, sde, noise)
        if iterations < 1 or (max_components is not None and max_components < 1):
            raise InputError("method.max_components and method.iterations must be at least 1.")
        self.max_components = max_components
        self.iterations = iterations
        self.ensemble = ensemble_size(ensemble)
        self.hold(MixtureModel(layout, sde, noise))

    def prepare(self, rows: Batch) -> Batch:
        used = rows.take(torch.randperm(rows.rows)[:MOST_ROWS]).to(torch.float64)
        cut = int(HELD_OUT * used.rows)
        held_out, train = used.take(slice(cut)), used.take(slice(cut, None))
        best = self._em(self.model.mixture, train, self.iterations)
        best_score = self._log_likelihood(best, held_out) if cut else torch.inf
        most = self.max_components or min(32, max(2, MOST_WORK / used.rows / self.layout.cells**3))
        while cut and 2 * len(best.weights) <= most:
            wider = self._em(deconvolution.split(best), train, self.iterations)
            score = self._log_likelihood(wider, held_out)
            if score <= best_score:
                break
            best, best_score = wider, score
        self.model.keep(self._em(best, used, self.iterations // 2))
        del self.model.members[:]
        for replicate in replicates(used, self.ensemble):
            self.model.members.append(member := self.model.new_member())
            member.keep(self._em(self.model.mixture, replicate, self.iterations // 2))
        self.facts["components"] = len(self.model.weights)
        return super().prepare(rows)

    def validation_loss(self, rows: Batch) -> torch.Tensor:
        """The negative log-likelihood of a row."""
        return torch.tensor(-self._log_likelihood(self.model.mixture, rows.to(torch.float64)))

    def default_steps(self, rows: int) -> int:
        return 0

    def _em(self, mixture: GaussianMixture, rows: Batch, iterations: int) -> GaussianMixture:
        seen = self.model.gaussian_view(mixture, rows)
        for _ in tracked(range(iterations), f"Fitting {len(mixture.weights)} components"):
            mixture = deconvolution.em_step(mixture, seen)
            if not gibbs.is_gaussian(rows, self.noise):
                seen = gibbs.view(
                    mixture, rows, self.noise, deconvolution.draw_clean(mixture, seen)
                )
        return mixture

    def _log_likelihood(self, mixture: GaussianMixture, rows: Batch) -> float:
        if rows.kinds:
            parts = rows.chunks(gibbs.rows_at_once(mixture))
            each = torch.cat(
                [
                    marginal.log_likelihood(FactorAnalysers.of(mixture, p.rows), p, self.noise)
                    for p in parts
                ]
            )
        else:
            each = deconvolution.log_likelihood(mixture, self.model.gaussian_view(mixture, rows))
        return (
            (each * (1 if rows.weight is None else rows.weight / rows.weight.mean())).mean().item()
        )
